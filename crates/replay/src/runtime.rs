//! The HIP runtime, behind safe functions.
//!
//! Host memory reaches it only as slices here. Device addresses and handles are numbers, and the callers' duty is to
//! pass only those that this replay has been given; `memory` and `player` look each one up first.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use hiptracer_model::{Device, Place, Source};
use hiptracer_rocm::dl::{Library, Symbol};
use hiptracer_rocm::hip::{COPY_DEFAULT, Hip, Status};
use hiptracer_store::Launch;

use crate::error::{Error, Result};

/// A stream, event, module or function of this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handle(u64);

pub struct Runtime {
    hip: Hip,
    place_next: extern "C" fn(u64, u64) -> bool,
    /// `hsa_amd_memory_fill`
    fill: unsafe extern "C" fn(u64, u32, u64) -> u32,
    device: Cell<Option<Device>>,
    devices: u32,
    spent: Cell<Duration>,
}

/// Calls a HIP function, counts its time, and turns its status into a result.
macro_rules! call {
    ($runtime:ident.$function:ident($($argument:expr),*) as $name:literal) => {{
        let began: Instant = Instant::now();
        // SAFETY: see the top of this file; every pointer is to a local or a slice that outlives the call, or the wait
        // that follows it.
        let status: Status = unsafe { ($runtime.hip.$function)($($argument),*) };
        $runtime.spent.set($runtime.spent.get() + began.elapsed());
        $runtime.check(status, $name)
    }};
}

fn open_hip() -> Result<Library> {
    let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
    let folders = std::env::var("ROCM_PATH").ok().map(|root| format!("{root}/lib/")).into_iter();
    let mut reason: String = "libamdhip64.so is not on the library path or in /opt/rocm".into();
    for folder in folders.chain([String::new(), "/opt/rocm/lib/".into()]) {
        for path in names.iter().filter_map(|name| CString::new(format!("{folder}{name}")).ok()) {
            match Library::open(&path) {
                Ok(library) => return Ok(library),
                Err(error) if !error.starts_with(&*path.to_string_lossy()) || !error.contains("No such file") => {
                    reason = error
                }
                Err(_) => {}
            }
        }
    }
    Err(Error::NoRuntime(reason))
}

impl Runtime {
    /// Loads and starts HIP. If this replay is itself recorded, the runtime's own memory is kept above `highest`.
    pub fn start(highest: u64) -> Result<Runtime> {
        let agent = |name: &str| Library::GLOBAL.symbol(name).ok_or(Error::NoAgent);
        let (place_next, steer_from) = (agent("hiptracer_place_next")?, agent("hiptracer_steer_from")?);
        let library: Library = open_hip()?;
        // SAFETY: these are the agent's two functions, and HIP's. The global scope is used, so that a preloaded tool
        // sees the calls.
        let (place_next, hip) = unsafe {
            std::mem::transmute::<Symbol, extern "C" fn(u64)>(steer_from)(highest);
            let hip = Hip::new(|name| library.symbol(name).and(Library::GLOBAL.symbol(name)));
            (std::mem::transmute::<Symbol, extern "C" fn(u64, u64) -> bool>(place_next), hip)
        };
        let hip: Hip = hip.map_err(|name| Error::NoRuntime(format!("the one here lacks {name}")))?;
        let fill: Symbol = library
            .symbol("hsa_amd_memory_fill")
            .ok_or(Error::NoRuntime("the one here does not link to HSA".into()))?;
        // SAFETY: that is its signature.
        let fill = unsafe { std::mem::transmute::<Symbol, unsafe extern "C" fn(u64, u32, u64) -> u32>(fill) };
        let runtime: Runtime =
            Runtime { hip, place_next, fill, device: Cell::new(None), devices: 0, spent: Cell::default() };
        let mut devices: i32 = 0;
        call!(runtime.get_device_count(&mut devices) as "hipGetDeviceCount")?;
        Ok(Runtime { devices: devices as u32, ..runtime })
    }

    fn check(&self, status: Status, function: &'static str) -> Result<()> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static C string for any status.
        let status: String = unsafe { CStr::from_ptr((self.hip.get_error_name)(status)) }.to_string_lossy().into();
        Err(Error::Hip { function, status })
    }

    /// The time spent in HIP since this was last asked.
    pub fn take_time(&self) -> Duration {
        self.spent.take()
    }

    pub fn use_device(&self, device: Device) -> Result<()> {
        if device.0 >= self.devices {
            return Err(Error::TooFewDevices { needed: device.0, found: self.devices });
        }
        if self.device.replace(Some(device)) == Some(device) {
            Ok(())
        } else {
            call!(self.set_device(device.0 as i32) as "hipSetDevice")
        }
    }

    /// Runs `work` with the runtime's next buffer of this size put at this address, and says whether one was.
    pub fn placing<T>(&self, address: u64, bytes: u64, work: impl FnOnce() -> T) -> (T, bool) {
        (self.place_next)(address, bytes);
        (work(), (self.place_next)(0, 0))
    }

    pub fn allocate(&self, bytes: u64, flags: u32, pinned: bool) -> Result<u64> {
        let mut address: u64 = 0;
        if pinned {
            call!(self.host_malloc(&mut address, bytes, flags) as "hipHostMalloc")?;
        } else {
            call!(self.ext_malloc_with_flags(&mut address, bytes, flags) as "hipMalloc")?;
        }
        Ok(address)
    }

    /// Zeroes new device memory as the recording did: at once, and on none of the program's streams.
    pub fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: see the top of this file. Blocks end on a page, so the last word lies within one too.
        match unsafe { (self.fill)(address, 0, bytes.div_ceil(4)) } {
            0 => Ok(()),
            status => Err(Error::Hip { function: "hsa_amd_memory_fill", status: format!("{status:#x}") }),
        }
    }

    pub fn free(&self, address: u64) -> Result<()> {
        call!(self.free(address) as "hipFree")
    }

    /// Copies or fills `rows` rows of `width` bytes on the device.
    pub fn write(&self, dst: Place, src: Source, [width, rows]: [u64; 2], Handle(stream): Handle) -> Result<()> {
        let (to, pitch) = (dst.address, dst.row_pitch);
        match (src, rows) {
            (Source::Memory(from), 1) => {
                call!(self.memcpy_async(to, from.address, width, COPY_DEFAULT, stream) as "hipMemcpyAsync")
            }
            (Source::Memory(from), _) => {
                call!(self.memcpy_2d_async(to, pitch, from.address, from.row_pitch, width, rows, COPY_DEFAULT, stream) as "hipMemcpy2DAsync")
            }
            (Source::Pattern { value, bytes: 2 }, _) => {
                call!(self.memset_d16_async(to, value as u16, width / 2, stream) as "hipMemsetD16Async")
            }
            (Source::Pattern { value, bytes: 4 }, _) => {
                call!(self.memset_d32_async(to, value, width / 4, stream) as "hipMemsetD32Async")
            }
            (Source::Pattern { value, .. }, 1) => {
                call!(self.memset_d8_async(to, value as u8, width, stream) as "hipMemsetD8Async")
            }
            (Source::Pattern { value, .. }, _) => {
                call!(self.memset_2d_async(to, pitch, value, width, rows, stream) as "hipMemset2DAsync")
            }
        }
    }

    /// Copies packed rows to the device, and waits.
    pub fn upload(&self, dst: Place, host: &[u8], size @ [width, rows]: [u64; 2], stream: Handle) -> Result<()> {
        assert_eq!(host.len() as u64, width * rows);
        let src: Place = Place { address: host.as_ptr() as u64, row_pitch: width, slice_pitch: 0 };
        self.write(dst, Source::Memory(src), size, stream).and(self.wait_for_stream(stream))
    }

    /// Copies rows from the device, packed, and waits.
    pub fn download(&self, host: &mut [u8], src: Place, size @ [width, rows]: [u64; 2], stream: Handle) -> Result<()> {
        assert_eq!(host.len() as u64, width * rows);
        let dst: Place = Place { address: host.as_mut_ptr() as u64, row_pitch: width, slice_pitch: 0 };
        self.write(dst, Source::Memory(src), size, stream).and(self.wait_for_stream(stream))
    }

    /// Loads an ELF file that has been checked to be whole. HIP keeps using the bytes.
    pub fn load_module(&self, image: &'static [u8]) -> Result<Handle> {
        let mut module: u64 = 0;
        call!(self.module_load_data(&mut module, image.as_ptr()) as "hipModuleLoadData").map(|()| Handle(module))
    }

    pub fn function(&self, Handle(module): Handle, name: &CStr) -> Result<Handle> {
        let mut function: u64 = 0;
        call!(self.module_get_function(&mut function, module, name.as_ptr()) as "hipModuleGetFunction")
            .map(|()| Handle(function))
    }

    /// The address of a module's variable, which copies can then use.
    pub fn variable(&self, Handle(module): Handle, name: &CStr) -> Result<u64> {
        let (mut address, mut bytes): (u64, u64) = (0, 0);
        call!(self.module_get_global(&mut address, &mut bytes, module, name.as_ptr()) as "hipModuleGetGlobal")
            .map(|()| address)
    }

    /// Launches a kernel whose explicit arguments take no more than `launch` has. Null events time nothing.
    pub fn launch(
        &self,
        Handle(function): Handle,
        launch: &Launch,
        Handle(stream): Handle,
        [start, stop]: [Handle; 2],
    ) -> Result<()> {
        let ([gx, gy, gz], [wx, wy, wz], size) = (launch.grid, launch.workgroup, launch.arguments.len());
        // HIP_LAUNCH_PARAM_BUFFER_POINTER, HIP_LAUNCH_PARAM_BUFFER_SIZE and HIP_LAUNCH_PARAM_END.
        let extra: [usize; 5] = [1, launch.arguments.as_ptr() as usize, 2, &raw const size as usize, 3];
        let (shared, none): (u64, *const usize) = (launch.shared_bytes.into(), std::ptr::null());
        call!(self.ext_module_launch_kernel(function, gx, gy, gz, wx, wy, wz, shared, stream, none, extra.as_ptr(), start.0, stop.0, 0)
            as "hipExtModuleLaunchKernel")
    }

    pub fn create_stream(&self, flags: u32, priority: i32) -> Result<Handle> {
        let mut stream: u64 = 0;
        call!(self.stream_create_with_priority(&mut stream, flags, priority) as "hipStreamCreate")
            .map(|()| Handle(stream))
    }

    pub fn destroy_stream(&self, Handle(stream): Handle) -> Result<()> {
        call!(self.stream_destroy(stream) as "hipStreamDestroy")
    }

    pub fn wait_for_stream(&self, Handle(stream): Handle) -> Result<()> {
        call!(self.stream_synchronize(stream) as "hipStreamSynchronize")
    }

    pub fn wait_for_device(&self) -> Result<()> {
        call!(self.device_synchronize() as "hipDeviceSynchronize")
    }

    pub fn create_event(&self, flags: u32) -> Result<Handle> {
        let mut event: u64 = 0;
        call!(self.event_create_with_flags(&mut event, flags) as "hipEventCreate").map(|()| Handle(event))
    }

    pub fn destroy_event(&self, Handle(event): Handle) -> Result<()> {
        call!(self.event_destroy(event) as "hipEventDestroy")
    }

    pub fn record_event(&self, Handle(event): Handle, Handle(stream): Handle) -> Result<()> {
        call!(self.event_record(event, stream) as "hipEventRecord")
    }

    pub fn wait_for_event(&self, Handle(event): Handle) -> Result<()> {
        call!(self.event_synchronize(event) as "hipEventSynchronize")
    }

    pub fn stream_wait_event(&self, Handle(stream): Handle, Handle(event): Handle) -> Result<()> {
        call!(self.stream_wait_event(stream, event, 0) as "hipStreamWaitEvent")
    }

    /// The time between two events that have happened.
    pub fn between(&self, [start, stop]: [Handle; 2]) -> Result<Duration> {
        let mut ms: f32 = 0.0;
        call!(self.event_elapsed_time(&mut ms, start.0, stop.0) as "hipEventElapsedTime")?;
        Ok(Duration::try_from_secs_f32(ms / 1000.0).unwrap_or_default())
    }

    /// HIP 5.2 lacks the function, and the agent's stand-in then says that it is not supported.
    pub fn set_limit(&self, limit: u32, bytes: u64) -> Result<()> {
        const NAME: &str = "hipDeviceSetLimit";
        let found: Symbol = Library::GLOBAL.symbol(NAME).ok_or(Error::NoAgent)?;
        // SAFETY: that is its type, and it takes any numbers.
        self.check(
            unsafe { std::mem::transmute::<Symbol, extern "C" fn(u32, u64) -> Status>(found)(limit, bytes) },
            NAME,
        )
    }

    pub fn enable_peer(&self, peer: Device) -> Result<()> {
        match call!(self.device_enable_peer_access(peer.0 as i32, 0) as "hipDeviceEnablePeerAccess") {
            Err(Error::Hip { status, .. }) if status == "hipErrorPeerAccessAlreadyEnabled" => Ok(()),
            result => result,
        }
    }
}
