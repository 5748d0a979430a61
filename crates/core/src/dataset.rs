//! `export --format parquet` of captures with ranks. Each is converted by itself, as it would be on its own node.

use std::path::Path;

use anyhow::{Context, Result};
use hiptracer_collect::say;
use hiptracer_formats::dataset::{Share, take_captures};
use hiptracer_formats::{Cut, Error, Input, RelationWriter, Source};
use hiptracer_model::timeline::{Event, Sink};
use hiptracer_store::Capture;

use crate::export::Options;
use crate::outputs::{Outputs, PARQUET};
use crate::source;

pub fn has_ranks(source: &Source) -> Result<bool> {
    for input in source::captures(source) {
        if Share::of_capture(input)?.has_ranks() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn convert(source: Source, cut: &Cut, mut writer: RelationWriter) -> Result<()> {
    source::read(&source.cut(Cut { is_share: true, ..cut.clone() })?, &mut writer)?;
    Ok(writer.finish()?)
}

pub fn write(mut source: Source, folder: &Path, options: &Options) -> Result<()> {
    let cut: &Cut = &options.cut;
    let captures: Vec<Input> = take_captures(&mut source);
    let shares: Vec<Share> = captures.iter().map(Share::of_capture).collect::<Result<_, _>>()?;
    let others: Option<Share> = source.inputs().next().map(|_| Share::of_files(&source));
    let files = shares.iter().chain(&others).flat_map(|share| share.files(folder));
    let inputs = captures.iter().chain(source.inputs().map(|(_, input)| input));
    Outputs { files: files.collect(), kind: PARQUET, force: options.force }.check(inputs.map(Input::name))?;

    let (mut written, mut unmatched): (Vec<Share>, Vec<(String, anyhow::Error)>) = Default::default();
    let mut note = |name: String, share: Share, ended: Result<()>| match ended {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Unmatched(_))) => {
            unmatched.push((name, error));
            Ok(())
        }
        ended => ended.map(|()| written.push(share)).with_context(|| format!("cannot export {name}")),
    };
    for (input, share) in captures.iter().zip(shares) {
        let capture = Capture::open(input.path()).map_err(|error| input.error(error))?;
        let writer =
            RelationWriter::create_share(folder, share.clone())?.with_traces(capture, options.dispatches.clone());
        note(input.name().display().to_string(), share, convert(Source::open(&[input.path().into()])?, cut, writer))?;
    }
    if let Some(share) = others {
        let writer = RelationWriter::create_share(folder, share.clone())?;
        note("the other tools' files".into(), share, convert(source.on_one_clock(), cut, writer))?;
    } else {
        // No events are left, but reading still reports the files that could not be opened.
        source::read(&source, &mut |_: &Event| Ok(()))?;
    }

    let count: usize = unmatched.len();
    match unmatched.into_iter().next() {
        Some((_, error)) if written.is_empty() => return Err(error),
        Some((name, _)) => say(format_args!(
            "skipped ({count}): {cut} matches nothing in some files, such as {name}; what an earlier export wrote of those stays"
        )),
        None => {}
    }
    if let Some((rank, run)) = Share::strangers(&written, folder).first() {
        say(format_args!(
            "{} also holds the run {run} for rank {rank}, and totals will count both; if that is another job's, give each its own folder",
            folder.display()
        ));
    }
    Ok(())
}
