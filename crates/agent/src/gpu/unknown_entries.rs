//! Notices calls of the functions in HSA's tables that are newer than this hiptracer.
//!
//! Their signatures are unknown, so each gets a stub that sets a flag and jumps on, and touches no register.

use std::arch::naked_asm;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use hiptracer_rocm::hsa::Tables;

/// Entries beyond this many cannot be watched, and count as called.
const STUBS: usize = 128;
const STUB_BYTES: usize = 16;

static CALLED: [AtomicBool; STUBS] = [const { AtomicBool::new(false) }; STUBS];
static REAL: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; STUBS];

/// The stubs, [`STUB_BYTES`] apart.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".set .Lhiptracer_entry, 0",
        ".rept {count}",
        "mov byte ptr [rip + {called} + .Lhiptracer_entry], 1",      // 7 bytes
        "jmp qword ptr [rip + {real} + 8 * .Lhiptracer_entry]",      // 6 bytes
        ".fill {padding}, 1, 0xcc",
        ".set .Lhiptracer_entry, .Lhiptracer_entry + 1",
        ".endr",
        count = const STUBS,
        padding = const STUB_BYTES - 13,
        called = sym CALLED,
        real = sym REAL,
    )
}

/// A slot of one of the tables.
pub struct UnknownEntry {
    pub table: &'static str,
    pub number: usize,
    pub was_reported: AtomicBool,
    stub: usize,
}

impl UnknownEntry {
    pub fn was_called(&self) -> bool {
        CALLED.get(self.stub).is_none_or(|called| called.load(Relaxed))
    }
}

/// Puts a stub into each slot that is unknown and holds a function.
pub fn watch(tables: &Tables) -> Vec<UnknownEntry> {
    let filled = tables.unknown().filter(|(.., slot)| slot.load(Acquire) != 0);
    let mut entries: Vec<UnknownEntry> = Vec::new();
    for (stub, (table, number, slot)) in filled.enumerate() {
        if stub < STUBS {
            CALLED[stub].store(false, Relaxed);
            REAL[stub].store(slot.load(Acquire), Release);
            slot.store(stubs as *const () as usize + STUB_BYTES * stub, Release);
        }
        entries.push(UnknownEntry { table, number, was_reported: false.into(), stub });
    }
    entries
}
