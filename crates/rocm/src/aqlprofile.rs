//! AMD's aqlprofile library, which writes the packets that start, read and stop performance counters.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::dl::{self, Symbol};
use crate::hsa::{Agent, BARRIER_BIT, Loader, Packet, Status, push};

const EXTENSION: u16 = 0x202;
/// Without this flag, ROCm 6.3 and later map host memory so that the command processor may not run it.
const POOL_EXECUTABLE: u32 = 1 << 2;
/// The members of `hsa_ven_amd_aqlprofile_1_00_pfn_t` that every release has, after `hsa_ven_amd_aqlprofile_`.
const TABLE: &str = "version_major version_minor error_string validate_event start stop read legacy_get_pm4 get_info \
    iterate_data";

/// `hsa_system_get_major_extension_table`
pub type GetExtensionTable = unsafe extern "C" fn(u16, u16, usize, *mut Loader) -> Status;

/// `hsa_ven_amd_aqlprofile_event_t`
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The block's number.
    pub block: u32,
    /// Its instance.
    pub instance: u32,
    /// The event's number.
    pub id: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Buffer {
    address: u64,
    bytes: u32,
}

/// `hsa_ven_amd_aqlprofile_profile_t`
#[repr(C)]
pub struct ProfileDescriptor {
    agent: Agent,
    kind: u32,
    events: usize,
    event_count: u32,
    parameters: usize,
    parameter_count: u32,
    output: Buffer,
    commands: Buffer,
}

/// `hsa_ven_amd_aqlprofile_info_data_t`
#[repr(C)]
pub struct SampleData {
    sample: u32,
    /// Where the union starts.
    aligned: [u64; 0],
    event: Event,
    result: u64,
}

const _: () = assert!(size_of::<ProfileDescriptor>() == 80 && std::mem::offset_of!(SampleData, result) == 24);

functions! {
    /// The library's functions. None may be called once the process's exit handlers have begun.
    Aqlprofile:
    error_string = "error_string": fn(*mut *const c_char) -> Status;
    validate_event = "validate_event": fn(Agent, *const Event, *mut bool) -> Status;
    start = "start": fn(*mut ProfileDescriptor, *mut Packet) -> Status;
    stop = "stop": fn(*const ProfileDescriptor, *mut Packet) -> Status;
    read = "read": fn(*const ProfileDescriptor, *mut Packet) -> Status;
    iterate_data = "iterate_data":
        fn(*const ProfileDescriptor, unsafe extern "C" fn(u32, *const SampleData, *mut c_void) -> Status, *mut c_void) -> Status;
}

impl Aqlprofile {
    /// Has the HSA runtime load the library, which takes the dynamic linker's lock. The runtime needs the unversioned
    /// file name. Opening another name does not help: the library then asks the runtime for itself, and aborts.
    ///
    /// `get_table` must belong to a runtime that is running.
    pub fn load_through(get_table: GetExtensionTable) -> Option<Aqlprofile> {
        // Some releases fill their whole table, whatever size they are given.
        let mut table: [usize; 32] = [0; 32];
        // SAFETY: the table has room for the size that is given.
        let status: Status = unsafe { get_table(EXTENSION, 1, 80, table.as_mut_ptr().cast()) };
        let find = |name: &str| Symbol::new(table[TABLE.split_whitespace().position(|known| known == name)?]);
        // SAFETY: the table has the library's functions in that order, and it is never unloaded.
        let loaded: Option<Aqlprofile> = unsafe { Aqlprofile::new(find) }.ok().filter(|_| status == 0);
        dl::clear_error();
        loaded
    }

    /// Whether a GPU has an event. It is an error if the library does not know the GPU.
    pub fn has(&self, agent: Agent, event: &Event) -> Result<bool, String> {
        let mut is_valid: bool = false;
        // SAFETY: the pointers are to values of their types.
        self.check(unsafe { (self.validate_event)(agent, event, &mut is_valid) }).map(|()| is_valid)
    }

    fn check(&self, status: Status) -> Result<(), String> {
        let mut text: *const c_char = null();
        // SAFETY: it gives a C string that lasts until this thread's next error, or leaves the pointer null.
        unsafe {
            match status {
                0 => Ok(()),
                _ if (self.error_string)(&mut text) != 0 || text.is_null() => Err(format!("status {status:#x}")),
                _ => Err(format!("{} (status {status:#x})", CStr::from_ptr(text).to_string_lossy().trim())),
            }
        }
    }
}

/// A set of events on one GPU, with the packets that count them. They may be used again once the values are taken.
pub struct Profile {
    library: Aqlprofile,
    descriptor: ProfileDescriptor,
    events: Box<[Event]>,
    output: &'static [AtomicU32],
    /// The packet that starts the counters, before a dispatch.
    pub start: Packet,
    /// The packets that read and stop the counters, after the dispatch.
    pub finish: Vec<Packet>,
}

impl Profile {
    /// `allocate` gives so many bytes of uncached host memory that the GPU can reach, with these flags of a pool.
    pub fn new(
        library: Aqlprofile,
        agent: Agent,
        events: Box<[Event]>,
        allocate: impl Fn(usize, u32) -> Option<&'static [AtomicU32]>,
    ) -> Result<Profile, String> {
        let mut descriptor = ProfileDescriptor {
            agent,
            kind: 0,
            events: events.as_ptr() as usize,
            event_count: events.len() as u32,
            parameters: 0,
            parameter_count: 0,
            output: Buffer::default(),
            commands: Buffer::default(),
        };
        // SAFETY: the events are alive, and with no buffers the library only writes their sizes.
        library.check(unsafe { (library.start)(&mut descriptor, null_mut()) })?;
        let fill = |buffer: &mut Buffer| {
            let bytes: usize = (buffer.bytes as usize + 1).next_multiple_of(4096);
            // Old runtimes refuse the flag, and need none.
            let memory: &[AtomicU32] = allocate(bytes, POOL_EXECUTABLE).or_else(|| allocate(bytes, 0))?;
            memory.iter().for_each(|word| word.store(0, Relaxed));
            buffer.address = memory.as_ptr() as u64;
            Some(memory)
        };
        let output: Option<&[AtomicU32]> = fill(&mut descriptor.commands).and_then(|_| fill(&mut descriptor.output));
        let output: &[AtomicU32] = output.ok_or("its buffers could not be allocated")?;
        // The library leaves each header alone. Their type, 0, is the vendor's.
        let [mut start, mut read, mut stop] = [Packet::default(); 3];
        // SAFETY: the buffers have the sizes that the library asked for, and each packet is an output of that type.
        let can_read: bool = unsafe {
            library.check((library.start)(&mut descriptor, &mut start))?;
            library.check((library.stop)(&descriptor, &mut stop))?;
            // This fails under AQLPROFILE_READ_API=0, and the stop packet then does the reading.
            (library.read)(&descriptor, &mut read) == 0
        };
        [&mut start, &mut read, &mut stop].into_iter().for_each(|packet| packet.header = BARRIER_BIT);
        let finish: Vec<Packet> = can_read.then_some(read).into_iter().chain([stop]).collect();
        Ok(Profile { library, descriptor, events, output, start, finish })
    }

    /// Zeroes the values. Some counters have no high half, and their packets write none.
    pub fn clear(&self) {
        self.output.iter().for_each(|word| word.store(0, Relaxed));
    }

    /// Each event's samples, from all XCCs and shader engines, once the packets have run.
    pub fn samples(&self) -> Result<Vec<Vec<u64>>, String> {
        unsafe extern "C" fn keep(_: u32, sample: *const SampleData, list: *mut c_void) -> Status {
            // SAFETY: the library passes a counter's sample, and `list` is the vector below.
            unsafe { push(sample.read(), list) }
        }
        let mut data: Vec<SampleData> = Vec::new();
        // SAFETY: the description and all that it points to are alive, and the callback is given its vector.
        self.library.check(unsafe { (self.library.iterate_data)(&self.descriptor, keep, (&raw mut data).cast()) })?;
        // One event may be in two registers, so samples are told apart by their order: by XCC, event and number.
        let mut samples: Vec<Vec<u64>> = vec![Vec::new(); self.events.len()];
        for (run, index) in data.chunk_by(|_, next| next.sample != 0).zip((0..self.events.len()).cycle()) {
            if run.iter().any(|sample_data| sample_data.event != self.events[index]) {
                return Err("it gives its samples in an unknown order".into());
            }
            samples[index].extend(run.iter().map(|sample_data| sample_data.result));
        }
        Ok(samples)
    }
}
