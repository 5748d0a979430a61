//! Another tracer, known only by the variables that load it.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::workload::Job;

#[derive(Clone, Debug)]
pub struct Peer {
    pub name: String,
    pub variables: Vec<(String, String)>,
}

impl FromStr for Peer {
    type Err = Error;

    /// What follows a comma and has no `=` is more of the value before it.
    fn from_str(text: &str) -> Result<Peer> {
        const FORM: &str = "write NAME:VAR=VALUE,VAR=VALUE";
        let (name, list) = text.split_once(':').filter(|(name, _)| !name.contains('=')).context(FORM)?;
        let mut variables: Vec<(String, String)> = Vec::new();
        for piece in list.split(',') {
            match piece.split_once('=') {
                Some((variable, value)) => variables.push((variable.into(), value.into())),
                None => variables.last_mut().context(FORM)?.1 += &format!(",{piece}"),
            }
        }
        Ok(Peer { name: name.into(), variables })
    }
}

impl Peer {
    /// Fails unless what it wrote in `folder` names each operation, since a tracer that did not load looks fast.
    pub fn check(&self, folder: &Path, job: &Job) -> Result<()> {
        for word in job.functions().chain(job.operation.kernel) {
            let found: u64 = lines_with(folder, word)?;
            let expected: u64 = job.operations();
            ensure!(
                found >= expected,
                "{} wrote {found} lines with {word}, not {expected}; have it write text to stdout or the current folder",
                self.name
            );
        }
        Ok(())
    }
}

fn lines_with(path: &Path, word: &str) -> Result<u64> {
    if path.is_dir() {
        let inside: Vec<PathBuf> = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        inside.iter().map(|path| lines_with(path, word)).sum()
    } else {
        Ok(String::from_utf8_lossy(&fs::read(path)?).lines().filter(|line| line.contains(word)).count() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Operation;

    #[test]
    fn values_may_hold_commas_and_colons() {
        let peer: Peer = "other:LD_PRELOAD=a.so:b.so,DOMAINS=hip,hsa".parse().unwrap();
        let expected = [("LD_PRELOAD", "a.so:b.so"), ("DOMAINS", "hip,hsa")].map(|(a, b)| (a.into(), b.into()));
        assert_eq!((peer.name.as_str(), &peer.variables[..]), ("other", &expected[..]));
        for bad in ["other", "other:", "other:hip", "LD_PRELOAD=a.so:B=1"] {
            assert!(bad.parse::<Peer>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_peer_that_missed_a_call_is_refused() {
        let peer = "other:A=1".parse::<Peer>().unwrap();
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("trace"), "hipGetDevice()\nhipInit()\nhipGetDevice()\n").unwrap();
        assert!(peer.check(folder.path(), &Job::unbroken(Operation::CALLS, 2)).is_ok());
        assert!(peer.check(folder.path(), &Job::unbroken(Operation::CALLS, 3)).is_err());
    }
}
