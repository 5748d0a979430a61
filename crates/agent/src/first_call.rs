//! Names the HIP call that started the HSA runtime, when `HSA_TOOLS_LIB` alone brought the agent in during that call.
//!
//! The runtime's own frames have no names, so it goes by the program's side: a frame that returns to just after a call
//! through a slot which now holds one of our hooks.

use std::ffi::c_void;

use hiptracer_model::timeline::Domain;
use hiptracer_rocm::calls::CallId;
use hiptracer_rocm::dl::{self, Object};

use crate::stubs;

const CALL: u8 = 0xe8;
const CALL_THROUGH_SLOT: [u8; 2] = [0xff, 0x15];
const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];
/// What a linker may put before the jump of a PLT entry: nothing, `bnd`, `endbr64`, or both.
const PLT_PREFIXES: [&[u8]; 4] = [&[], &[0xf2], &[0xf3, 0x0f, 0x1e, 0xfa], &[0xf3, 0x0f, 0x1e, 0xfa, 0xf2]];

/// Bytes of an object that has a frame on this thread's stack, unless they are not all in one readable segment.
fn read<const N: usize>(object: &Object, address: usize) -> Option<[u8; N]> {
    let segment = object.segment_at(libc::PT_LOAD, address).filter(|segment| segment.p_flags & libc::PF_R != 0)?;
    let within: bool =
        object.segment_at(libc::PT_LOAD, address.checked_add(N - 1)?).is_some_and(|last| std::ptr::eq(last, segment));
    // SAFETY: the bytes are mapped, and an object that is being run cannot be unloaded.
    within.then(|| unsafe { (address as *const [u8; N]).read_volatile() })
}

/// The target of an instruction that ends at `end` with a 32-bit displacement.
fn target(object: &Object, end: usize) -> Option<usize> {
    end.checked_add_signed(i32::from_le_bytes(read(object, end.checked_sub(4)?)?) as isize)
}

fn slot_called(object: &Object, return_address: usize) -> Option<usize> {
    match read(object, return_address.checked_sub(6)?)? {
        CALL_THROUGH_SLOT => target(object, return_address),
        [_, CALL] => {
            let entry: usize = target(object, return_address)?;
            let code: [u8; 8] = read(object, entry)?;
            let jumps =
                |prefix: &&[u8]| code.strip_prefix(*prefix).is_some_and(|rest| rest.starts_with(&JUMP_THROUGH_SLOT));
            target(object, entry + PLT_PREFIXES.into_iter().find(jumps)?.len() + 6)
        }
        _ => None,
    }
}

/// The outermost HIP call on this thread's stack, once the program's slots have been hooked.
pub fn find() -> Option<CallId> {
    let mut frames: [*mut c_void; 64] = [std::ptr::null_mut(); 64];
    // SAFETY: it fills no more than the array's length.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) } as usize;
    let objects: Vec<Object> = dl::objects();
    frames[..depth].iter().rev().find_map(|&address| {
        let object: &Object = objects.iter().find(|object| object.holds(address as usize))?;
        let hook = usize::from_le_bytes(read(object, slot_called(object, address as usize)?)?);
        CallId::all().find(|&id| stubs::stub(id) == hook && id.call().domain() == Domain::Hip)
    })
}
