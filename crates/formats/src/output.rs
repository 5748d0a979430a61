//! A file being written, which takes its name only when it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hiptracer_live::write_error;
use tempfile::TempPath;

/// A buffered file. If it is dropped before [`commit`](Self::commit), an older file of its name stays as it was.
pub struct Output {
    name: PathBuf,
    file: BufWriter<File>,
    /// The draft and its destination. A device or a pipe is written directly.
    draft: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Begins the file of this name, or standard output for `-`.
    pub fn create(name: &Path) -> io::Result<Output> {
        Self::with_mode(name, 0o666)
    }

    /// The same for a file that only its owner may read.
    pub fn create_private(name: &Path) -> io::Result<Output> {
        Self::with_mode(name, 0o600)
    }

    fn with_mode(name: &Path, mode: u32) -> io::Result<Output> {
        let (file, draft) = Self::open(name, mode).map_err(|error| write_error(name, error))?;
        Ok(Output { name: name.into(), file: BufWriter::with_capacity(256 << 10, file), draft })
    }

    fn open(name: &Path, mode: u32) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
        if name == Path::new("-") {
            return Ok((std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into(), None));
        }
        if name.exists() && !name.is_file() {
            return Ok((File::options().write(true).open(name)?, None));
        }
        let path: PathBuf = fs::canonicalize(name).or_else(|_| std::path::absolute(name))?;
        let folder: &Path = path.parent().filter(|folder| folder.is_dir()).ok_or_else(|| {
            io::Error::new(io::ErrorKind::NotFound, "its folder does not exist; make it, or name another")
        })?;
        let mut builder = tempfile::Builder::new();
        let (file, draft) =
            builder.prefix(".hiptracer-").permissions(Permissions::from_mode(mode)).tempfile_in(folder)?.into_parts();
        Ok((file, Some((draft, path))))
    }

    /// The name that it was begun with.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Where a database can be made in place of writing bytes.
    pub fn draft(&self) -> io::Result<&Path> {
        let no_file = || write_error(&self.name, io::Error::other("a database needs a regular file; name one with -o"));
        self.draft.as_ref().map(|(draft, _)| &**draft).ok_or_else(no_file)
    }

    /// An error of its database, with this file's name.
    pub fn error(&self, error: rusqlite::Error) -> io::Error {
        write_error(&self.name, io::Error::other(error))
    }

    /// Gives the file its name.
    pub fn commit(&mut self) -> io::Result<()> {
        self.flush()?;
        Whole { name: self.name.clone(), draft: self.draft.take() }.commit()
    }

    /// Lets go of its descriptor and its buffer, to be named later.
    pub(crate) fn close(mut self) -> io::Result<Whole> {
        self.flush()?;
        Ok(Whole { name: self.name, draft: self.draft })
    }
}

/// A file that has been written, and has yet to take its name.
pub(crate) struct Whole {
    name: PathBuf,
    draft: Option<(TempPath, PathBuf)>,
}

impl Whole {
    pub fn commit(self) -> io::Result<()> {
        let Some((draft, path)) = self.draft else { return Ok(()) };
        draft.persist(path).map_err(|error| write_error(&self.name, error.error))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| write_error(&self.name, error))
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes).map_err(|error| write_error(&self.name, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| write_error(&self.name, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_file_gives_way_only_to_a_whole_one() {
        let folder = tempfile::tempdir().unwrap();
        let name: PathBuf = folder.path().join("out");
        fs::write(&name, "older").unwrap();
        for (commit, expected) in [(false, "older"), (true, "newer")] {
            let mut output = Output::create(&name).unwrap();
            output.write_all(b"newer").unwrap();
            commit.then(|| output.commit().unwrap());
            drop(output);
            assert_eq!(fs::read_to_string(&name).unwrap(), expected);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        }
    }
}
