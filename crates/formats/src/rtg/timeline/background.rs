//! Writes blocks on a thread of its own, since the kernel's share of a conversion can be a third.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{Builder, JoinHandle};

use crate::output::Output;

/// How many blocks may wait to be written.
const WAITING: usize = 4;

type Thread = JoinHandle<io::Result<Output>>;

/// Dropped before [`commit`](Self::commit), it leaves an older file as it was, and no draft.
pub struct BackgroundWriter {
    /// Until the thread has been waited for.
    running: Option<(SyncSender<Vec<u8>>, Thread)>,
    written: Receiver<Vec<u8>>,
}

impl BackgroundWriter {
    pub fn new(mut output: Output) -> io::Result<BackgroundWriter> {
        let ((full, to_write), (give_back, written)) = (sync_channel::<Vec<u8>>(WAITING), channel::<Vec<u8>>());
        let thread: Thread = Builder::new().spawn(move || {
            for mut block in to_write {
                output.write_all(&block)?;
                block.clear();
                let _ = give_back.send(block);
            }
            Ok(output)
        })?;
        Ok(BackgroundWriter { running: Some((full, thread)), written })
    }

    /// Adds a block but for its last `kept` bytes, which begin the next.
    pub fn send_start(&mut self, block: &mut Vec<u8>, kept: usize) -> io::Result<()> {
        // One that has been written has room already.
        let mut next: Vec<u8> = self.written.try_recv().unwrap_or_default();
        next.extend(block.drain(block.len() - kept..));
        self.send(std::mem::replace(block, next))
    }

    /// Adds a block. A failure is that of an earlier one.
    pub fn send(&mut self, block: Vec<u8>) -> io::Result<()> {
        match self.running.as_ref().map(|(full, _)| full.send(block)) {
            Some(Ok(())) => Ok(()),
            _ => self.wait().map(drop),
        }
    }

    /// Gives the file its name, once all is written.
    pub fn commit(mut self) -> io::Result<()> {
        self.wait()?.commit()
    }

    fn wait(&mut self) -> io::Result<Output> {
        let (full, thread) = self.running.take().ok_or(io::ErrorKind::BrokenPipe)?;
        drop(full);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for BackgroundWriter {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_full_disk_is_reported_however_few_the_blocks() {
        for blocks in [1, 10 * WAITING] {
            let mut writer = BackgroundWriter::new(Output::create(Path::new("/dev/full")).unwrap()).unwrap();
            let sent: io::Result<()> = (0..blocks).try_for_each(|_| writer.send(vec![0; 1 << 20]));
            assert_eq!(sent.and_then(|()| writer.commit()).unwrap_err().kind(), io::ErrorKind::StorageFull);
        }
    }
}
