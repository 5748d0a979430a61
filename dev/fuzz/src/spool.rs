//! The spool, which a program may scribble on. The input makes up its entries, and then damages its file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use arbitrary::Unstructured;
use hiptracer_collect::{Collector, Progress, Recording, new_spool};
use hiptracer_model::settings::{Settings, Tool};
use hiptracer_model::timeline::Event;
use hiptracer_model::{EventId, Record, ThreadId, Ticks};
use hiptracer_rocm::calls::CallId;
use hiptracer_spool::{CallHead, Writer};
use tempfile::TempDir;

/// Small numbers meet each other as ids, and pass as lengths.
fn number(input: &mut Unstructured) -> Option<u64> {
    if input.ratio(3, 4).ok()? { input.arbitrary::<u8>().ok().map(u64::from) } else { input.arbitrary().ok() }
}

fn entry(writer: &mut Writer, input: &mut Unstructured) -> Option<()> {
    if input.ratio(2, 3).ok()? {
        let bytes: &[u8] = input.peek_bytes(input.len())?;
        let (record, rest): (Record, &[u8]) = postcard::take_from_bytes(bytes).ok()?;
        writer.record(&record);
        return input.bytes(bytes.len() - rest.len()).ok().map(drop);
    }
    let call = CallId::new(input.choose_index(CallId::all().count()).ok()?)?;
    let [id, start, end] = [number(input)?, number(input)?, number(input)?];
    let head = CallHead { call, id: EventId(id), parent: None, start: Ticks(start), end: Ticks(end), status: 0 };
    let read: u32 = input.arbitrary().ok()?;
    let count: usize = input.int_in_range(0..=24).ok()?;
    let values: Vec<u64> = (0..count).map_while(|_| number(input)).collect();
    writer.call(&head, values.len(), |room| {
        room[..values.len()].copy_from_slice(&values);
        (values.len(), read)
    });
    Some(())
}

pub fn collect(bytes: &[u8]) -> Option<()> {
    let folder = TempDir::new().expect("there is no temporary folder");
    let mut input = Unstructured::new(bytes);
    let settings = Settings { spool: Some(folder.path().into()), ..Settings::read(|_| None, Tool::Capture).ok()? };
    let output: PathBuf = folder.path().join("capture.db");
    let (recording, door) = Recording::begin(new_spool(&settings).ok()?, &output, &settings, Some("fuzz")).ok()?;
    drop(door);
    let mut collector = Collector::new(&recording, false).ok()??;
    collector.feed(Box::new(|_: &Event| Ok(())));
    let harm: Vec<(u32, u8)> = (0..input.arbitrary::<u8>().ok()? % 4).map_while(|_| input.arbitrary().ok()).collect();
    let (process, seat) = recording.spool.join().ok()?;
    let mut writer = Writer::new(&recording.spool, process, ThreadId(1));
    while !input.is_empty() {
        entry(&mut writer, &mut input);
    }
    drop((writer, seat));
    // Most of the file is unused, so the harm goes to its words that are not 0.
    let contents: Vec<u8> = std::fs::read(recording.spool.path()).ok()?;
    let used: Vec<usize> =
        (0..contents.len()).step_by(8).filter(|&at| !harm.is_empty() && contents[at..at + 8] != [0; 8]).collect();
    let file = File::options().write(true).open(recording.spool.path()).ok()?;
    for (place, byte) in harm {
        file.write_all_at(&[byte], (used[place as usize / 8 % used.len()] + place as usize % 8) as u64).ok()?;
    }
    crate::capture::use_capture(&collector.finish(&settings, Progress::new(false)).ok()?.path?)
}
