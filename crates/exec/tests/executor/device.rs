//! The least driver that can launch a kernel.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use hiptracer_codeobj::{CodeObject, Kernel};
use hiptracer_exec::{Config, Dispatch, Error, Executor, Host, Memory, Message, Region, Scratch, Stats, Target};
use hiptracer_isa::Isa;

use crate::tools;

pub const LDS_APERTURE: u64 = 1 << 48;
const SCRATCH_APERTURE: u64 = 2 << 48;
/// Each buffer starts on such a boundary, with unmapped addresses before it.
const SPACING: u64 = 1 << 16;

/// Device memory, which the host reads and writes a word at a time.
#[derive(Clone)]
pub struct Buffer {
    pub address: u64,
    pub words: Arc<Vec<AtomicU32>>,
}

impl Buffer {
    pub fn read(&self) -> Vec<u32> {
        self.words.iter().map(|word| word.load(SeqCst)).collect()
    }

    pub fn write(&self, words: &[u32]) {
        self.words.iter().zip(words).for_each(|(word, &value)| word.store(value, SeqCst));
    }
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))).collect()
}

pub struct Device {
    pub executor: Executor,
    /// What its assembly is for.
    pub isa: Isa,
    regions: Mutex<Vec<Region>>,
    next_address: AtomicU64,
    pub messages: Mutex<Vec<Message>>,
    pub cancelled: AtomicBool,
    clock: AtomicU64,
}

impl Memory for Device {
    fn translate(&self, address: u64) -> Option<Region> {
        self.regions.lock().unwrap().iter().find(|region| region.device().contains(&address)).cloned()
    }
}

impl Host for Device {
    fn message(&self, message: Message) {
        self.messages.lock().unwrap().push(message);
    }

    fn clock(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst)
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }
}

/// A kernel of a loaded code object.
pub struct Loaded {
    pub metadata: Kernel,
    descriptor: u64,
}

impl Device {
    /// A gfx90a with two threads.
    pub fn new() -> Device {
        Device::with(Target::Gfx90a, |_| {})
    }

    pub fn with(isa: impl Into<Isa>, adjust: impl FnOnce(&mut Config)) -> Device {
        let isa = isa.into();
        let mut config = Config::new(isa.target);
        config.threads = 2;
        adjust(&mut config);
        Device {
            executor: Executor::new(config),
            isa,
            regions: Mutex::default(),
            next_address: AtomicU64::new(0x7000_0000_0000),
            messages: Mutex::default(),
            cancelled: AtomicBool::new(false),
            clock: AtomicU64::new(0),
        }
    }

    pub fn map(&self, address: u64, contents: &[u32], writable: bool) -> Buffer {
        let words: Arc<Vec<_>> = Arc::new(contents.iter().map(|&word| AtomicU32::new(word)).collect());
        let range = address..address + 4 * words.len() as u64;
        let host = words.as_ptr().cast_mut().cast();
        // SAFETY: the region owns the vector, which has that many bytes and whose atomics allow shared writing.
        self.regions.lock().unwrap().push(unsafe { Region::new(range, host, writable, words.clone()) });
        Buffer { address, words }
    }

    pub fn buffer(&self, contents: &[u32]) -> Buffer {
        let size = (4 * contents.len() as u64).next_multiple_of(SPACING) + SPACING;
        self.map(self.next_address.fetch_add(size, SeqCst), contents, true)
    }

    pub fn run(&self, dispatch: &Dispatch) -> Result<Stats, Error> {
        self.executor.run(dispatch, self, self)
    }

    /// Loads a code object, which must need no relocation.
    pub fn load(&self, file: &[u8]) -> Vec<Loaded> {
        let object = CodeObject::parse(file).unwrap();
        let mut image = Vec::new();
        for segment in object.segments().unwrap() {
            image.resize(image.len().max((segment.address + segment.size) as usize), 0);
            image[segment.address as usize..][..segment.bytes.len()].copy_from_slice(segment.bytes);
        }
        let base = self.buffer(&words(&image)).address;
        let loaded =
            |metadata: Kernel| Loaded { descriptor: base + object.descriptor(&metadata.name).unwrap().0, metadata };
        object.kernels().unwrap().into_iter().map(loaded).collect()
    }

    /// Prepares a launch of a compiled kernel whose arguments are all 64 bits wide.
    pub fn launch(&self, kernel: &Loaded, grid: [u32; 3], workgroup: [u32; 3], arguments: &[u64]) -> Dispatch {
        let metadata = &kernel.metadata;
        let mut kernarg: Vec<u8> = arguments.iter().flat_map(|argument| argument.to_le_bytes()).collect();
        kernarg.resize(metadata.kernarg_size.next_multiple_of(64) as usize, 0);
        for argument in &metadata.args {
            let (kind, axis) = argument.value_kind.rsplit_once('_').unwrap_or_default();
            let axis = "xyz".find(axis).unwrap_or(0);
            let value = match kind {
                "hidden_block_count" => grid[axis] / workgroup[axis],
                "hidden_group_size" => workgroup[axis],
                "hidden_remainder" => grid[axis] % workgroup[axis],
                _ => continue,
            };
            let size = argument.size as usize;
            kernarg[argument.offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        let stack = if metadata.uses_dynamic_stack { 4096 } else { 0 };
        let mut dispatch = self.dispatch(kernel.descriptor, grid, workgroup, &words(&kernarg));
        dispatch.lds_bytes = metadata.group_segment_size;
        self.give_scratch(&mut dispatch, metadata.private_segment_size + stack, 2);
        dispatch
    }

    fn dispatch(&self, descriptor: u64, grid: [u32; 3], workgroup: [u32; 3], kernarg: &[u32]) -> Dispatch {
        // Only what kernels read of the packet and of the queue is filled in.
        let packet = [0, workgroup[0] | workgroup[1] << 16, workgroup[2], grid[0], grid[1], grid[2], 0, 0];
        let mut queue = [0; 64];
        queue[16..18].copy_from_slice(&[LDS_APERTURE, SCRATCH_APERTURE].map(|base| (base >> 32) as u32));
        Dispatch {
            descriptor,
            packet: self.buffer(&packet).address,
            queue: self.buffer(&queue).address,
            kernarg: self.buffer(kernarg).address,
            grid,
            workgroup,
            lds_aperture: LDS_APERTURE,
            scratch_aperture: SCRATCH_APERTURE,
            ..Dispatch::default()
        }
    }

    /// Sets up scratch for `workgroups` at a time, with the resource descriptor that ROCr makes.
    pub fn give_scratch(&self, dispatch: &mut Dispatch, private_bytes: u32, workgroups: u32) {
        let lanes = dispatch.workgroup.iter().product::<u32>().next_multiple_of(64);
        let bytes = private_bytes.next_multiple_of(16) * lanes * workgroups;
        let base = self.buffer(&vec![0; bytes as usize / 4]).address;
        dispatch.private_bytes = private_bytes;
        dispatch.scratch =
            Scratch { descriptor: [base as u32, (base >> 32) as u32 | 1 << 31, bytes, 0xea4fac], bytes: bytes.into() };
    }

    /// Prepares one wave of assembly. It has 32 scalar, 64 vector and 64 accumulator registers, and starts with the
    /// address of `data` in `s[0:1]`, the base of scratch in `s[2:3]`, the workgroup's id in `s[4:6]`, its own offset
    /// in scratch in `s7` and its work-item ids in `v0`.
    pub fn assembly(&self, text: &str, data: &Buffer) -> Dispatch {
        self.machine_code(&words(&tools::assemble(self.isa, text)), data).0
    }

    /// The same for machine code. Also returns the buffer that holds the descriptor and, from word 64, the code.
    pub fn machine_code(&self, code: &[u32], data: &Buffer) -> (Dispatch, Buffer) {
        let mut image = vec![0; 64];
        image[4] = 256;
        image[11..15].copy_from_slice(&[15, 15 | 3 << 6 | 0xaf << 16, 1 | 4 << 1 | 7 << 7 | 2 << 11, 1 << 3 | 1 << 5]);
        image[14] |= u32::from(self.isa.wave32) << 10;
        image.extend(code);
        let image = self.buffer(&image);
        let wave = [self.isa.lanes(), 1, 1];
        (Dispatch { kernarg: data.address, ..self.dispatch(image.address, wave, wave, &[]) }, image)
    }
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }
}
