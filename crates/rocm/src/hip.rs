//! The HIP functions that hiptracer itself calls. Their signatures are the same from ROCm 5.2 to 7.2.

use std::ffi::{c_char, c_void};

/// A `hipError_t`.
#[must_use]
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub i32);

impl Status {
    /// `hipSuccess`
    pub const SUCCESS: Status = Status(0);
    /// `hipErrorNotSupported`
    pub const NOT_SUPPORTED: Status = Status(801);
}

/// The stream handle that means the calling thread's own stream.
pub const STREAM_PER_THREAD: u64 = 2;
/// The stream handle that means the null stream, even in code built for a stream per thread.
pub const STREAM_LEGACY: u64 = 1;
/// `hipMemcpyDefault`: the direction follows from the addresses.
pub const COPY_DEFAULT: u32 = 4;

/// `hipPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct PitchedPtr {
    /// The first byte.
    pub address: u64,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// The width that was asked for.
    pub width: u64,
    /// Rows from one slice to the next.
    pub rows: u64,
}

/// One side of a [`Copy3d`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Copy3dSide {
    /// A `hipArray_t`, or 0 if `memory` is used.
    pub array: u64,
    /// The byte, row and slice to start from.
    pub position: [u64; 3],
    /// The memory.
    pub memory: PitchedPtr,
}

/// The part of `hipMemcpy3DParms` before its direction.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Copy3d {
    /// Where to copy from.
    pub src: Copy3dSide,
    /// Where to copy to.
    pub dst: Copy3dSide,
    /// Bytes, rows and slices.
    pub extent: [u64; 3],
}

/// `hipStreamCallback_t`
pub type StreamCallback = unsafe extern "C" fn(stream: u64, status: Status, data: *mut c_void);

functions! {
    /// Entry points of one HIP runtime. Handles and device addresses are plain numbers.
    Hip:
    get_error_name = "hipGetErrorName": fn(Status) -> *const c_char;
    get_device_count = "hipGetDeviceCount": fn(*mut i32) -> Status;
    get_device = "hipGetDevice": fn(*mut i32) -> Status;
    set_device = "hipSetDevice": fn(i32) -> Status;
    device_synchronize = "hipDeviceSynchronize": fn() -> Status;
    device_enable_peer_access = "hipDeviceEnablePeerAccess": fn(i32, u32) -> Status;
    ext_malloc_with_flags = "hipExtMallocWithFlags": fn(*mut u64, u64, u32) -> Status;
    host_malloc = "hipHostMalloc": fn(*mut u64, u64, u32) -> Status;
    free = "hipFree": fn(u64) -> Status;
    memcpy_async = "hipMemcpyAsync": fn(u64, u64, u64, u32, u64) -> Status;
    memcpy_2d_async = "hipMemcpy2DAsync": fn(u64, u64, u64, u64, u64, u64, u32, u64) -> Status;
    memset_d8_async = "hipMemsetD8Async": fn(u64, u8, u64, u64) -> Status;
    memset_d16_async = "hipMemsetD16Async": fn(u64, u16, u64, u64) -> Status;
    memset_d32_async = "hipMemsetD32Async": fn(u64, u32, u64, u64) -> Status;
    memset_2d_async = "hipMemset2DAsync": fn(u64, u64, u32, u64, u64, u64) -> Status;
    get_symbol_address = "hipGetSymbolAddress": fn(*mut u64, u64) -> Status;
    stream_create_with_priority = "hipStreamCreateWithPriority": fn(*mut u64, u32, i32) -> Status;
    stream_destroy = "hipStreamDestroy": fn(u64) -> Status;
    stream_synchronize = "hipStreamSynchronize": fn(u64) -> Status;
    stream_wait_event = "hipStreamWaitEvent": fn(u64, u64, u32) -> Status;
    stream_is_capturing = "hipStreamIsCapturing": fn(u64, *mut u32) -> Status;
    stream_add_callback = "hipStreamAddCallback": fn(u64, StreamCallback, *mut c_void, u32) -> Status;
    event_create_with_flags = "hipEventCreateWithFlags": fn(*mut u64, u32) -> Status;
    event_destroy = "hipEventDestroy": fn(u64) -> Status;
    event_record = "hipEventRecord": fn(u64, u64) -> Status;
    event_synchronize = "hipEventSynchronize": fn(u64) -> Status;
    event_elapsed_time = "hipEventElapsedTime": fn(*mut f32, u64, u64) -> Status;
    module_load_data = "hipModuleLoadData": fn(*mut u64, *const u8) -> Status;
    module_get_function = "hipModuleGetFunction": fn(*mut u64, u64, *const c_char) -> Status;
    module_get_global = "hipModuleGetGlobal": fn(*mut u64, *mut u64, u64, *const c_char) -> Status;
    // The C++ symbol, since that is the one which every release exports. Its grid is in work-items.
    ext_module_launch_kernel =
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j":
        fn(u64, u32, u32, u32, u32, u32, u32, u64, u64, *const usize, *const usize, u64, u64, u32) -> Status;
}
