//! Makes the device say that it has no images, since the executor has no instructions for them.
//!
//! ROCr decides that from the architecture's name, and the driver has no say. Its switch `HSA_DISABLE_IMAGE` goes too
//! far: HIP then has no alignment for pitched memory. So this gives the answers that ROCr gives for gfx942, which has
//! no images: the extension is there, and each of its limits is 0.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

use crate::{keeping_errno, next};

const STATUS_NOT_INITIALIZED: c_int = 0x100b;

type GetInfo = unsafe extern "C" fn(u64, c_int, *mut c_void) -> c_int;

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

/// A symbol of the HSA runtime, even if that was opened with `RTLD_LOCAL`, as under Python.
fn runtime_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the names are C strings. The library is loaded already, and its caller keeps it so.
    keeping_errno(|| unsafe {
        let runtime =
            NonNull::new(libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let symbol: *mut c_void = libc::dlsym(runtime.as_ptr(), name.as_ptr());
        libc::dlclose(runtime.as_ptr());
        NonNull::new(symbol)
    })
}

/// Before ROCm 6.2, which added this function, `hipMallocPitch` and `hipMalloc3D` fail on a device with no images.
/// Far more programs use those than textures.
fn hip_works_without_images() -> bool {
    runtime_symbol(c"hsa_amd_queue_get_info").is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_agent_get_info(agent: u64, attribute: c_int, value: *mut c_void) -> c_int {
    // SAFETY: the symbol is a function of this signature.
    let as_function = |symbol: NonNull<c_void>| unsafe { std::mem::transmute::<NonNull<c_void>, GetInfo>(symbol) };
    let hidden: Option<GetInfo> = next!(hsa_agent_get_info: fn(u64, c_int, *mut c_void) -> c_int);
    let Some(get_info) = hidden.or_else(|| runtime_symbol(c"hsa_agent_get_info").map(as_function)) else {
        return STATUS_NOT_INITIALIZED;
    };
    // SAFETY: these are the caller's own arguments.
    let status: c_int = unsafe { get_info(agent, attribute, value) };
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
