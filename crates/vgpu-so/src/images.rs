//! Makes the device say that it has no images, since the executor has no instructions for them.
//!
//! The runtimes decide that from the architecture's name, and the driver has no say. ROCr's switch `HSA_DISABLE_IMAGE`
//! goes too far: HIP then has no alignment for pitched memory. So two of their answers are changed to those that they
//! give for gfx942, which has no images.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::transmute;

use hiptracer_rocm::dl::{self, Library, Symbol};

use crate::keeping_errno;

const HSA: &str = "libhsa-runtime64";
const HIP: &str = "libamdhip64";

thread_local! {
    /// Whether this thread has passed a call of `hipDeviceGetAttribute` on, and it has not returned.
    static IS_FORWARDING: Cell<bool> = const { Cell::new(false) };
}

/// A function of a runtime, even one that was opened with `RTLD_LOCAL` or has a hash in its name, as under Python.
fn in_runtime(runtime: &str, function: &str) -> Option<Symbol> {
    let mut copies = dl::objects().into_iter().filter(|object| object.path.to_string_lossy().contains(runtime));
    let found: Option<Symbol> = copies.find_map(|object| Library::loaded(&object.path)?.symbol(function));
    dl::clear_error();
    found
}

/// The function that an export of this library hides.
fn hidden(runtime: &str, function: &str) -> Option<Symbol> {
    keeping_errno(|| Library::NEXT.symbol(function).or_else(|| in_runtime(runtime, function)))
}

/// How many numbers of 32 bits an attribute has, if it is one of `hsa_ext_agent_info_t`'s limits.
fn image_limits(attribute: c_int) -> Option<usize> {
    const OF_1D_IMAGES: c_int = 0x3000;
    const OF_2D_IMAGES: c_int = 0x3003;
    const OF_3D_IMAGES: c_int = 0x3007;
    const OF_SAMPLERS: c_int = 0x300b;
    match attribute {
        OF_2D_IMAGES..OF_3D_IMAGES => Some(2),
        OF_3D_IMAGES => Some(3),
        OF_1D_IMAGES..=OF_SAMPLERS => Some(1),
        _ => None,
    }
}

/// Before ROCm 6.2, which added this function, `hipMallocPitch` and `hipMalloc3D` fail if HSA has no images.
fn hip_works_without_images() -> bool {
    keeping_errno(|| in_runtime(HSA, "hsa_amd_queue_get_info")).is_some()
}

/// Makes each limit on images 0, so that none can be created.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_agent_get_info(agent: u64, attribute: c_int, value: *mut c_void) -> c_int {
    type GetInfo = unsafe extern "C" fn(u64, c_int, *mut c_void) -> c_int;
    const NOT_INITIALIZED: c_int = 0x100b;
    let Some(function) = hidden(HSA, "hsa_agent_get_info") else { return NOT_INITIALIZED };
    // SAFETY: the function has this signature, and these are the caller's own arguments.
    let status: c_int = unsafe { transmute::<Symbol, GetInfo>(function)(agent, attribute, value) };
    if let Some(count) = image_limits(attribute)
        && status == 0
        && vgpu::is_in_use()
        && hip_works_without_images()
    {
        // SAFETY: the attribute has that many numbers, and the caller has given room for it.
        unsafe { value.cast::<u8>().write_bytes(0, count * size_of::<u32>()) };
    }
    status
}

/// Answers `hipDeviceAttributeImageSupport`, which HIP 7 takes from its compiler's table and not from HSA.
#[unsafe(export_name = "hipDeviceGetAttribute")]
unsafe extern "C" fn hip_device_get_attribute(value: *mut c_int, attribute: c_int, device: c_int) -> c_int {
    type GetAttribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int;
    const NAME: &str = "hipDeviceGetAttribute";
    const IMAGE_SUPPORT: c_int = 10014;
    const NOT_INITIALIZED: c_int = 3;
    // A tracer that comes after this library may take this function for the runtime's, and pass the call back.
    let is_passed_back: bool = IS_FORWARDING.replace(true);
    let function: Option<Symbol> = if is_passed_back { in_runtime(HIP, NAME) } else { hidden(HIP, NAME) };
    // SAFETY: the function has this signature, and these are the caller's own arguments.
    let forward = |function: Symbol| unsafe { transmute::<Symbol, GetAttribute>(function)(value, attribute, device) };
    let status: c_int = function.map_or(NOT_INITIALIZED, forward);
    IS_FORWARDING.set(is_passed_back);
    if attribute == IMAGE_SUPPORT && status == 0 && vgpu::is_in_use() {
        // SAFETY: the runtime has just written there.
        unsafe { value.write(0) };
    }
    status
}
