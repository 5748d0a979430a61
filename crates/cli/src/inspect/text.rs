//! A code object's description, for people.

use std::io::{Result, Write};

use hiptracer_codeobj::Target;
use hiptracer_core::inspect::{Argument, Kernel, Line, Object};

use crate::plain::Plain;

pub fn write(object: &Object<'_>, disassemble: bool, out: &mut dyn Write) -> Result<()> {
    let Object { number, target, version, bytes, .. } = object;
    writeln!(out, "code object {number}: {target}, version {version}, {bytes} bytes")?;
    for kernel in &object.kernels {
        write_kernel(kernel, out)?;
        match &kernel.instructions {
            Some(lines) => write_lines(lines, out)?,
            None if disassemble => {
                writeln!(out, "    code       only {} can be disassembled", Target::DESCRIBED_NAMES)?
            }
            None => {}
        }
    }
    for function in &object.functions {
        writeln!(out, "\n  function {}", Plain(&function.name))?;
        write_lines(&function.instructions, out)?;
    }
    Ok(())
}

fn write_kernel(kernel: &Kernel, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "\n  kernel {}", Plain(&kernel.name))?;
    writeln!(out, "    symbol     {} at {:#x}", Plain(&kernel.mangled_name), kernel.address)?;
    writeln!(out, "    registers  {}; allocated {}", kernel.registers, kernel.allocated_registers)?;
    if let (vgprs, sgprs) = (kernel.spilled_vgprs.unwrap_or(0), kernel.spilled_sgprs.unwrap_or(0))
        && (vgprs, sgprs) != (0, 0)
    {
        writeln!(out, "    spills     {vgprs} VGPRs, {sgprs} SGPRs")?;
    }
    writeln!(out, "    LDS        {} bytes for each workgroup", kernel.lds_bytes)?;
    let stack: &str = if kernel.dynamic_stack { ", and a dynamic stack" } else { "" };
    writeln!(out, "    scratch    {} bytes for each work-item{stack}", kernel.scratch_bytes)?;
    let most: String = kernel.max_workgroup_size.map(|size| format!("at most {size} work-items, ")).unwrap_or_default();
    writeln!(out, "    workgroup  {most}in waves of {}", kernel.wave_size)?;
    match &kernel.occupancy {
        Some(it) => {
            let limit: String = it.limited_by.map(|limit| format!(", limited by {limit}")).unwrap_or_default();
            writeln!(out, "    occupancy  at most {} of {} waves for each SIMD{limit}", it.waves, it.slots)?;
        }
        None => writeln!(out, "    occupancy  not known for this processor")?,
    }
    writeln!(out, "    arguments  {} bytes", kernel.argument_bytes)?;
    for Argument { offset, bytes, kind, name, r#type, address_space, access } in &kernel.arguments {
        let details = [Some(&**kind), *address_space, *access, r#type.as_deref(), name.as_deref()];
        let details: Vec<&str> = details.into_iter().flatten().collect();
        writeln!(out, "      at {offset:<4} {bytes:>3} bytes  {}", Plain(&details.join(" ")))?;
    }
    Ok(())
}

fn write_lines(lines: &[Line], out: &mut dyn Write) -> Result<()> {
    let mut shown: Option<&str> = None;
    for Line { address, text, branch_target, source } in lines {
        if let Some(source) = source.as_deref().filter(|&source| shown != Some(source)) {
            writeln!(out, "    ; {}", Plain(source))?;
            shown = Some(source);
        }
        let target: String = branch_target.map(|target| format!("  ; to {target:#x}")).unwrap_or_default();
        writeln!(out, "    {address:#10x}  {text}{target}")?;
    }
    Ok(())
}
