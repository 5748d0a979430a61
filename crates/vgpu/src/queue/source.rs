//! Finds the source line of a faulting instruction, in the way that a debugger does.
//!
//! Device memory holds only a code object's loaded segments. ROCr lists, for debuggers, where each was loaded and where
//! the whole file is: in the program's memory or on disk. Other threads may be changing that list, so it is read
//! through the kernel, which turns a stale pointer into an error.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

use hiptracer_codeobj::{CodeObject, LineTable, limits};

const OWN_MEMORY: &str = "/proc/self/mem";
/// Bounds on a walk through memory that may be changing.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_URI: u64 = 16 << 10;

/// `FILE:LINE` for the device address `pc`, if its code was compiled with line tables.
pub fn source_line(debug: u64, pc: u64) -> Option<String> {
    let memory = File::open(OWN_MEMORY).ok()?;
    let word = |address: u64| {
        let mut bytes: [u8; 8] = [0; 8];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_le_bytes(bytes))
    };
    // An `r_debug` points to a list of `link_map`s: a load address, a name, an unused word and the next.
    let maps = std::iter::successors(word(debug.checked_add(8)?), |map| word(map.checked_add(24)?));
    let loaded = maps.take_while(|&map| map != 0).take(MAX_OBJECTS).filter_map(|map| Some((word(map)?, map)));
    let (base, map): (u64, u64) = loaded.filter(|&(base, _)| base <= pc).max()?;
    let name: u64 = word(map + 8)?;
    let bytes = (name..name.checked_add(MAX_URI)?).step_by(8).map_while(word).flat_map(u64::to_le_bytes);
    let file: Vec<u8> = read_uri(&String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()?)?;
    Some(LineTable::read(&CodeObject::parse(&file).ok()?).ok()?.find(pc - base)?.to_string())
}

/// Reads `memory://PID#offset=N&size=N`, or `file://PATH` with or without such a range.
fn read_uri(uri: &str) -> Option<Vec<u8>> {
    let (place, range): (&str, &str) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
    let file: File = match place.split_once("://")? {
        ("memory", _) => File::open(OWN_MEMORY).ok()?,
        ("file", path) => File::open(percent_decoded(path)?).ok()?,
        _ => return None,
    };
    let number = |key: &str| {
        let text: &str = range.split('&').find_map(|part| part.strip_prefix(key))?;
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
    };
    let size: u64 = number("size=").or_else(|| Some(file.metadata().ok()?.len()))?;
    let mut bytes: Vec<u8> = vec![0; (size <= limits::MAX_IMAGE_SIZE).then_some(size as usize)?];
    file.read_exact_at(&mut bytes, number("offset=").unwrap_or(0)).ok()?;
    Some(bytes)
}

fn percent_decoded(text: &str) -> Option<OsString> {
    let mut parts = text.split('%');
    let mut bytes: Vec<u8> = parts.next()?.into();
    for part in parts {
        let (code, rest): (&str, &str) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(OsString::from_vec(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_names_part_of_memory_or_of_a_file() {
        let text: &[u8] = b"code object";
        let inside: String = format!("memory://1#offset={:p}&size=6", text[5..].as_ptr());
        assert_eq!(read_uri(&inside).as_deref(), Some(&text[5..]));
        let program: String = std::env::current_exe().unwrap().to_string_lossy().replace('/', "%2F");
        assert_eq!(read_uri(&format!("file://{program}#offset=1&size=3")).as_deref(), Some(&b"ELF"[..]));
        for bad in ["memory://1#offset=0x10&size=8", "file://%2", "file:///none", "memory://1#size=0xffffffffffff", ""]
        {
            assert_eq!(read_uri(bad), None, "{bad}");
        }
    }
}
