//! The spool's descriptors, in a process whose own code may close or reuse any number.

use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Numbers to start from, in the order of trying. The usual limit is 1,024.
const LOWEST: [i32; 2] = [900, 3];

/// Opens a file under a number that the program is unlikely to use, and never that of a closed stdout.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(path)?;
    let raise = |lowest: i32| rustix::io::fcntl_dupfd_cloexec(&file, lowest);
    Ok(raise(LOWEST[0]).or_else(|_| raise(LOWEST[1]))?.into())
}

/// A file that stays open, or else is opened again for each use.
pub struct Kept {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    pub path: PathBuf,
}

fn identity(metadata: Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl Kept {
    pub fn open(path: &Path) -> io::Result<Kept> {
        let file: File = open(path)?;
        let path: PathBuf = std::path::absolute(path)?;
        Ok(Kept { identity: identity(file.metadata()?), file: ManuallyDrop::new(file), path })
    }

    fn is_open(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| identity(metadata) == self.identity)
    }

    /// Gives `work` the file.
    pub fn with<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        if self.is_open() { work(&self.file) } else { work(&open(&self.path)?) }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
