//! `inspect`: the GPU code in a program, a library, a bundle, a code object or a capture.

mod describe;
mod kpack;
mod listing;
pub mod objects;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use hiptracer_codeobj::{CodeObject, demangle};
use hiptracer_collect::say;
use hiptracer_model::settings::parse_pattern;

use describe::Object;

#[derive(Args)]
pub struct Inspect {
    /// A program, a library, an offload bundle, a code object or a capture
    file: PathBuf,
    /// Show only the code for this processor, such as gfx90a
    #[arg(long, value_name = "ARCH")]
    target: Option<String>,
    /// Show only the kernels whose names, mangled or not, match
    #[arg(long, value_name = "REGEX", value_parser = |text: &str| parse_pattern(text).map(|_| text.to_owned()))]
    kernel: Option<String>,
    /// Show the instructions too
    #[arg(short, long)]
    disassemble: bool,
    /// Print a JSON array, with an element for each code object
    #[arg(long)]
    json: bool,
    /// Also write each code object that is shown to this folder
    #[arg(long, value_name = "FOLDER")]
    extract: Option<PathBuf>,
    #[command(flatten)]
    force: crate::outputs::Force,
}

/// What a file turned out to hold.
#[derive(Default)]
struct Tally {
    found: usize,
    shown: usize,
    damaged: usize,
    targets: Vec<String>,
}

pub fn command(args: &Inspect) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    match inspect(args, &mut out).and_then(|status| Ok(out.flush().map(|()| status)?)) {
        // A reader such as `head` has seen enough.
        Err(error) if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) => {
            Ok(ExitCode::SUCCESS)
        }
        ended => ended.with_context(|| format!("cannot inspect {}", args.file.display())),
    }
}

fn inspect(args: &Inspect, out: &mut impl Write) -> Result<ExitCode> {
    let pattern = args.kernel.as_deref().map(parse_pattern).transpose().map_err(anyhow::Error::msg)?;
    let wanted = |name: &str| pattern.as_ref().is_none_or(|it| it.is_match(name) || it.is_match(&demangle(name)));
    let mut tally: Tally = Tally::default();
    objects::each(&args.file, &mut |bytes: &[u8]| {
        tally.found += 1;
        let described = CodeObject::parse(bytes).and_then(|object| {
            let target: String = object.target()?.to_string();
            let chosen: bool =
                args.target.as_ref().is_none_or(|it| format!("{target}:").starts_with(&format!("{it}:")));
            tally.targets.extend((!tally.targets.contains(&target)).then_some(target));
            chosen.then(|| Object::describe(tally.found, &object, &wanted, args.disassemble)).transpose()
        });
        match described {
            Ok(Some(object)) if pattern.is_none() || !object.kernels.is_empty() || !object.functions.is_empty() => {
                show(args, &object, bytes, tally.shown == 0, out)?;
                tally.shown += 1;
            }
            Ok(_) => {}
            Err(error) => {
                say(format_args!("code object {} of {}: {error}", tally.found, args.file.display()));
                tally.damaged += 1;
            }
        }
        Ok(())
    })?;
    match (&args.kernel, &args.target) {
        _ if tally.shown > 0 => out.write_all(if args.json { b"\n]\n" } else { b"" })?,
        _ if tally.found == tally.damaged => bail!("it holds no readable GPU code"),
        (Some(kernel), None) => bail!("no kernel matches --kernel {kernel}"),
        (Some(kernel), Some(target)) => bail!("no kernel for --target {target} matches --kernel {kernel}"),
        _ => bail!("it has no code for that --target, only for {}", tally.targets.join(", ")),
    }
    Ok(if tally.damaged == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show(args: &Inspect, object: &Object<'_>, bytes: &[u8], first: bool, out: &mut impl Write) -> Result<()> {
    if let Some(folder) = &args.extract {
        let name = args.file.file_name().unwrap_or_default().display();
        let path: PathBuf = folder.join(format!("{name}.{}.{}", object.number, object.processor()));
        args.force.guard().reading([&args.file]).check(&path, crate::outputs::CODE_OBJECT)?;
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, bytes));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.json {
        out.write_all(if first { b"[\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *out, object).map_err(io::Error::from)?;
    } else {
        out.write_all(if first { b"" } else { b"\n" })?;
        text::write(object, args.disassemble, out)?;
    }
    Ok(())
}
