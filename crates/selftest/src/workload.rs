//! The built-in kernels, and the host code that runs and checks them.

use std::ffi::CString;
use std::ptr::null;

use hiptracer_rocm::comgr::Comgr;
use hiptracer_rocm::hip::COPY_DEFAULT;

use crate::{Result, Runtime};

/// Work-items in each launch. A word for each is enough for HIP to copy with a DMA engine.
pub const ITEMS: u32 = 1 << 18;
/// As in `kernels.cl`.
const GROUP: usize = 256;

/// A built-in kernel.
pub struct Kernel {
    /// Its name.
    pub name: &'static str,
    /// Each work-item's vector accesses: their space, their kind and their bytes, sorted.
    pub accesses: &'static [(&'static str, &'static str, u32)],
}

/// In the order in which they are launched, once each.
pub const KERNELS: [Kernel; 3] = [
    Kernel { name: "scale", accesses: &[("global", "load", 4), ("global", "store", 4)] },
    Kernel {
        name: "reverse",
        accesses: &[("global", "load", 4), ("global", "store", 4), ("lds", "load", 4), ("lds", "store", 4)],
    },
    Kernel { name: "gather", accesses: &[("global", "atomic", 4), ("global", "load", 12)] },
];

/// What each kernel must write.
fn expected(input: &[u32]) -> [Vec<u32>; 3] {
    let scaled: Vec<u32> = input.iter().zip(0..).map(|(word, item)| word.wrapping_mul(3).wrapping_add(item)).collect();
    let reversed: Vec<u32> = scaled.chunks(GROUP).flat_map(|part| part.iter().rev().copied()).collect();
    let mut sums: Vec<u32> = vec![0; GROUP];
    for item in 0..input.len() {
        sums[item % GROUP] = sums[item % GROUP].wrapping_add([&scaled, &reversed][item % 2][item]);
    }
    [scaled, reversed, sums]
}

impl Runtime {
    /// The kernels as a code object for this target.
    pub fn compile(&self, target: &str) -> Result<Vec<u8>> {
        // Starting has HIP load the compiler of its own release.
        self.devices()?;
        Comgr::find()?.compile(include_str!("kernels.cl"), target)
    }

    /// Copies, and waits.
    ///
    /// # Safety
    /// Each address must be that of so many bytes of device memory, or of host memory that the caller holds.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: by the contract, and the copy is over when this returns.
        unsafe {
            self.check((self.hip.memcpy_async)(to, from, bytes as u64, COPY_DEFAULT, 0), "hipMemcpyAsync")?;
            self.check((self.hip.stream_synchronize)(0), "hipStreamSynchronize")
        }
    }

    /// New device memory that holds these numbers, and lasts as long as the process.
    fn upload<T: Copy + Into<u64>>(&self, values: &[T]) -> Result<u64> {
        let mut address: u64 = 0;
        let bytes: usize = size_of_val(values);
        // SAFETY: the buffer is made with the size of the slice.
        unsafe {
            self.check((self.hip.ext_malloc_with_flags)(&mut address, bytes as u64, 0), "hipExtMallocWithFlags")?;
            self.copy(address, values.as_ptr() as u64, bytes).map(|()| address)
        }
    }

    /// Uses the first GPU with no code of its own: for a copy, and for a fill, which is a kernel of the runtime's.
    pub fn touch(&self) -> Result<()> {
        let address: u64 = self.upload(&vec![1_u32; ITEMS as usize])?;
        // SAFETY: the buffer has that many words.
        unsafe {
            self.check((self.hip.memset_d32_async)(address, 2, ITEMS.into(), 0), "hipMemsetD32Async")?;
            self.check((self.hip.stream_synchronize)(0), "hipStreamSynchronize")
        }
    }

    /// Runs the kernels of a code object from [`compile`](Self::compile) on the first GPU, and describes each result
    /// that is wrong.
    pub fn run(&self, code: &'static [u8]) -> Result<Vec<String>> {
        let words: Vec<u32> = (0..ITEMS).map(|item| item.wrapping_mul(0x9e37_79b9) >> 3).collect();
        let input: u64 = self.upload(&words)?;
        let zeros: Vec<u32> = vec![0; words.len()];
        let scaled = self.upload(&zeros)?;
        let reversed = self.upload(&zeros)?;
        let sums = self.upload(&zeros[..GROUP])?;
        let buffers: [[u64; 2]; 3] = [[input, scaled], [scaled, reversed], [self.upload(&[scaled, reversed])?, sums]];

        let mut module: u64 = 0;
        // SAFETY: the code is a whole ELF file that is never freed.
        self.check(unsafe { (self.hip.module_load_data)(&mut module, code.as_ptr()) }, "hipModuleLoadData")?;
        for (kernel, buffers) in KERNELS.iter().zip(&buffers) {
            let name = CString::new(kernel.name).map_err(|error| error.to_string())?;
            let arguments: [usize; 2] = buffers.each_ref().map(|address| std::ptr::from_ref(address) as usize);
            let mut function = 0;
            let launch = self.hip.ext_module_launch_kernel;
            // SAFETY: each kernel takes two addresses, and stays inside those buffers with this grid.
            unsafe {
                let found = (self.hip.module_get_function)(&mut function, module, name.as_ptr());
                self.check(found, "hipModuleGetFunction")?;
                let status =
                    launch(function, ITEMS, 1, 1, GROUP as u32, 1, 1, 0, 0, arguments.as_ptr(), null(), 0, 0, 0);
                self.check(status, "hipExtModuleLaunchKernel")?;
            }
        }

        let mut wrong: Vec<String> = Vec::new();
        for ((kernel, [_, output]), expected) in KERNELS.iter().zip(buffers).zip(expected(&words)) {
            let mut found: Vec<u32> = vec![0; expected.len()];
            // SAFETY: the kernel's output has as many words as are expected of it.
            unsafe { self.copy(found.as_mut_ptr() as u64, output, size_of_val(&found[..]))? };
            let count: usize = found.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
            wrong.extend((count > 0).then(|| format!("{count} of {}'s {} results", kernel.name, expected.len())));
        }
        Ok(wrong)
    }
}
