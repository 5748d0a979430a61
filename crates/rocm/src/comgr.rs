//! The compiler library that every HIP runtime brings, since it compiles its own copy kernels with it.

use std::ffi::{CStr, CString, c_char};
use std::path::PathBuf;
use std::ptr::null_mut;

use crate::dl::Library;
use crate::installs::Install;

const SOURCE: u32 = 1;
const LOG: u32 = 5;
const EXECUTABLE: u32 = 8;
const OPENCL_1_2: u32 = 1;

functions! {
    /// The library's functions. Its handles are plain numbers, and a status of 0 is success.
    Comgr:
    version = "amd_comgr_get_version": fn(*mut usize, *mut usize) -> ();
    create_data = "amd_comgr_create_data": fn(u32, *mut u64) -> u32;
    set_data = "amd_comgr_set_data": fn(u64, usize, *const u8) -> u32;
    set_data_name = "amd_comgr_set_data_name": fn(u64, *const c_char) -> u32;
    get_data = "amd_comgr_get_data": fn(u64, *mut usize, *mut u8) -> u32;
    create_set = "amd_comgr_create_data_set": fn(*mut u64) -> u32;
    add_to_set = "amd_comgr_data_set_add": fn(u64, u64) -> u32;
    get_from_set = "amd_comgr_action_data_get_data": fn(u64, u32, usize, *mut u64) -> u32;
    create_action = "amd_comgr_create_action_info": fn(*mut u64) -> u32;
    set_isa = "amd_comgr_action_info_set_isa_name": fn(u64, *const c_char) -> u32;
    set_language = "amd_comgr_action_info_set_language": fn(u64, u32) -> u32;
    set_options = "amd_comgr_action_info_set_option_list": fn(u64, *const *const c_char, usize) -> u32;
    set_logging = "amd_comgr_action_info_set_logging": fn(u64, bool) -> u32;
    act = "amd_comgr_do_action": fn(u32, u64, u64, u64) -> u32;
}

fn check(status: u32, what: &str) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("comgr cannot {what} (status {status})")) }
}

impl Comgr {
    /// The copy that a running HIP has loaded, or else the one beside HIP, or else the one on the library path.
    pub fn find() -> Result<Comgr, String> {
        let names: [&CStr; 3] = [c"libamd_comgr.so.3", c"libamd_comgr.so.2", c"libamd_comgr.so"];
        let loaded: Option<Library> = names.into_iter().find_map(Library::loaded);
        let beside_hip = |name: &CStr| {
            let path: PathBuf = Install::loaded()?.library.with_file_name(name.to_str().ok()?);
            CString::new(path.into_os_string().into_encoded_bytes()).ok()
        };
        let mut paths = names.into_iter().filter_map(beside_hip).chain(names.map(CString::from));
        let library: Option<Library> = loaded.or_else(|| paths.find_map(|path| Library::open(&path).ok()));
        let library: Library = library.ok_or("libamd_comgr.so is not on the library path")?;
        // SAFETY: these are that library's functions, and its handle is never closed.
        unsafe { Comgr::new(|name| library.symbol(name)) }.map_err(|name| format!("libamd_comgr.so lacks {name}"))
    }

    /// The bytes of a set's first member of this kind.
    fn first(&self, set: u64, kind: u32) -> Option<Vec<u8>> {
        let mut data: u64 = 0;
        let mut len: usize = 0;
        // SAFETY: the set is one of this library's, and the buffer has the size that it asked for.
        unsafe {
            ((self.get_from_set)(set, kind, 0, &mut data) == 0).then_some(())?;
            ((self.get_data)(data, &mut len, null_mut()) == 0).then_some(())?;
            let mut bytes: Vec<u8> = vec![0; len];
            ((self.get_data)(data, &mut len, bytes.as_mut_ptr()) == 0).then_some(bytes)
        }
    }

    /// Makes a code object for a target such as `gfx90a:xnack-`, from OpenCL C that needs no device library.
    /// It leaks the few handles that it creates.
    pub fn compile(&self, source: &str, target: &str) -> Result<Vec<u8>, String> {
        let isa = CString::new(format!("amdgcn-amd-amdhsa--{target}")).map_err(|error| error.to_string())?;
        let (mut major, mut data, mut set, mut action): (usize, u64, u64, u64) = Default::default();
        // SAFETY: each handle was made by an earlier call that succeeded, and the library copies what it is given.
        unsafe {
            (self.version)(&mut major, &mut 0);
            // Version 3 dropped some actions, and renumbered the rest.
            let [generate, link]: [u32; 2] = match major {
                2 => [6, 9],
                3 => [4, 7],
                _ => return Err(format!("comgr has version {major}, and this hiptracer knows only 2 and 3")),
            };
            check((self.create_data)(SOURCE, &mut data), "make a source")?;
            check((self.set_data)(data, source.len(), source.as_ptr()), "take the source")?;
            check((self.set_data_name)(data, c"kernels.cl".as_ptr()), "name the source")?;
            check((self.create_set)(&mut set), "make a set")?;
            check((self.add_to_set)(set, data), "add the source")?;
            check((self.create_action)(&mut action), "make an action")?;
            check((self.set_isa)(action, isa.as_ptr()), &format!("compile for {target}"))?;
            check((self.set_language)(action, OPENCL_1_2), "compile OpenCL")?;
            check((self.set_logging)(action, true), "keep a log")?;
            let optimise: &[*const c_char] = &[c"-O2".as_ptr(), c"-nogpulib".as_ptr()];
            let steps = [(2, optimise, "compile"), (generate, optimise, "generate code"), (link, &[], "link")];
            for (kind, options, what) in steps {
                let input: u64 = set;
                check((self.create_set)(&mut set), "make a set")?;
                check((self.set_options)(action, options.as_ptr(), options.len()), "take options")?;
                check((self.act)(kind, action, input, set), what).map_err(|error| {
                    format!("{error}: {}", String::from_utf8_lossy(&self.first(set, LOG).unwrap_or_default()).trim())
                })?;
            }
        }
        self.first(set, EXECUTABLE).ok_or_else(|| "comgr gave no code object".into())
    }
}
