//! Lines as events, and events as lines.

use std::fs;
use std::path::PathBuf;

use hiptracer_formats::rtg::{Export, Style};
use hiptracer_live::rtg::{Layout, Live};
use hiptracer_model::timeline::{Event, WorkKind};

use crate::common::{self, Folder, read, sqlite3};
use crate::{LINES, PROFILE};

fn export(folder: &Folder, style: Style, events: &[Event]) -> String {
    fs::read_to_string(folder.write("rtg_trace.out", |path| Export::create(path, style, |_| ()), events)).unwrap()
}

#[test]
fn a_packet_is_joined_with_its_host_line_and_its_call() {
    let folder = Folder::new();
    let path: PathBuf = folder.file("trace", LINES);
    let db: PathBuf = folder.import(std::slice::from_ref(&path));
    let dispatch: &str = "SELECT KernelName, MangledName, Device, d.StartNs, d.EndNs, GridX, WorkgroupY, Name, Args
        FROM Dispatches d JOIN Events e ON e.Id = EventId";
    assert_eq!(sqlite3(&db, dispatch), "add(float*)|_Z3addPf|0|5000|6010|512|2|hipLaunchKernel|f=0x1, list= [2]");
    assert_eq!(
        sqlite3(&db, "SELECT Name, Rc, Tid, EndNs FROM Events WHERE Name != 'hipLaunchKernel' ORDER BY StartNs"),
        "hsa_agent_get_info|-3|140000000000001|1152\nhipFree|1|140000000000001|33020"
    );
    assert_eq!(sqlite3(&db, "SELECT Message, EndNs FROM Markers ORDER BY StartNs"), "step 1|40900\nme @ home|34000");
    assert_eq!(sqlite3(&db, "SELECT StartNs, Bytes FROM Copies; SELECT count(*) FROM Problems"), "31010|NULL\n0");
    let barriers: Vec<String> = read(&path).unwrap().into_iter().filter(|event| event.contains("Barrier")).collect();
    assert!(barriers.len() == 2 && barriers.iter().all(|barrier| barrier.starts_with("Work(Work { cause: None")));
    assert!(barriers[0].contains("enqueued: Some(3600)") && barriers[0].contains("[11, 0, 0, 0, 9]"), "{barriers:?}");
}

#[test]
fn a_folder_with_a_file_for_each_thread_is_one_trace() {
    let whole = Folder::new();
    let split = Folder::new();
    for (name, tid) in [("t.2.txt", "tid:140000000000001"), ("t.1.txt", "tid:140000000000002")] {
        split.file(name, LINES.split_inclusive('\n').filter(|line| line.contains(tid)).collect::<String>());
    }
    assert_eq!(read(split.0.path()).unwrap(), read(&whole.file("trace", LINES)).unwrap());
}

#[test]
fn a_packet_that_never_ran_is_kept_and_counted() {
    let lines: String = LINES.split_inclusive('\n').filter(|line| !line.contains("start:5000")).collect();
    let folder = Folder::new();
    let db: PathBuf = folder.import(&[folder.file("trace", lines)]);
    let sql: &str = "SELECT GridX, StartNs FROM Dispatches; SELECT Kind, Count FROM Problems";
    assert_eq!(sqlite3(&db, sql), "512|NULL\nunmeasured|1");
}

#[test]
fn profile_lines_of_each_age_are_read() {
    let folder = Folder::new();
    let text: String = format!("{PROFILE}profile: kernel; old; 1.5 us; #0.0.9;\nprofile: on\n");
    let db: PathBuf = folder.import(&[folder.file("rtg_trace.txt.42", text)]);
    assert_eq!(
        sqlite3(&db, "SELECT KernelName, Pid, StartNs FROM Dispatches ORDER BY StartNs"),
        "add(float*)|42|1000000\na; b|42|1005000\nadd(float*)|42|1080000"
    );
    assert_eq!(
        sqlite3(&db, "SELECT Direction, Bytes, Device FROM Copies ORDER BY StartNs; SELECT Kind, Count FROM Problems"),
        "HostToDevice|4096|0\nDeviceToHost|8|1\nunmeasured|1"
    );
}

#[test]
fn files_as_people_save_them_give_the_same_events() {
    let folder = Folder::new();
    for text in [LINES, PROFILE] {
        let expected: Vec<String> = read(&folder.file("trace", text)).unwrap();
        for variant in [
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            text.replace('\n', "  \n\n \n"),
            text.replace('\t', "    "),
            text.replace('\n', "\nHIP: version 5, loss: 0.5\n"),
            text.replace('\n', "\n[rank 0] 50% HSA: ") + "\n",
        ] {
            assert_eq!(read(&folder.file("trace", &variant)).unwrap(), expected, "{variant}");
        }
    }
}

#[test]
fn a_cut_at_any_offset_keeps_the_whole_lines_and_is_reported() {
    let folder = Folder::new();
    let records: String = PROFILE.split_inclusive('\n').filter(|line| line.starts_with("profile")).collect();
    for text in [LINES, &records] {
        let split = |end: usize| -> (Vec<String>, Vec<String>) {
            let events: Vec<String> = read(&folder.file("trace", &text[..end])).unwrap();
            events.into_iter().partition(|event| !event.contains("kind: Lost"))
        };
        for end in text.find('\n').unwrap() + 1..text.len() {
            let before = text[..end].rfind('\n').unwrap() + 1;
            let after = end + text[end..].find('\n').unwrap() + 1;
            let (events, losses): (Vec<String>, Vec<String>) = split(end);
            // Nothing is lost if the cut takes only what no event holds.
            let is_whole: bool = end > before && losses.is_empty();
            assert_eq!(events, split(if is_whole { after } else { before }).0, "{}", &text[..end]);
            assert_eq!(losses.len(), usize::from(end > before && !is_whole));
        }
    }
}

#[test]
fn damaged_lines_are_counted_and_the_first_is_named() {
    let folder = Folder::new();
    let text: String = LINES.replace("@33000", "@99999999999999999999").replace("stop:6110", "stop:");
    let events: String = read(&folder.file("trace", text)).unwrap().join("\n");
    assert!(events.contains("kind: Lost, count: 2, message: \"line 7 of") && !events.contains("hipFree"), "{events}");
}

#[test]
fn no_change_of_a_byte_is_a_panic() {
    let folder = Folder::new();
    let text: Vec<u8> = [LINES, PROFILE, crate::timeline::STRACE].concat().into();
    let changed =
        |at: usize| b"9 ;@([\xff".map(|byte| [&text[at.saturating_sub(160)..at], &[byte], &text[at + 1..]].concat());
    let cut = |lines: Vec<u8>| lines.into_iter().take(320).chain([b'\n']);
    let path: PathBuf = folder.file("trace", (0..text.len()).flat_map(changed).flat_map(cut).collect::<Vec<u8>>());
    assert!(read(&path).unwrap().len() > 10_000);
    assert!(crate::events(&crate::timeline::convert(std::slice::from_ref(&path), "fgkvw").0).len() > 10_000);
    assert!(crate::rpt::report(&path, |options| options.text_trace = true).unwrap().text.contains("Resource=DATA"));
}

#[test]
fn events_become_lines_with_their_texts_on_one_line() {
    let folder = Folder::new();
    let text: String = export(&folder, Style::FULL, &common::whole_run());
    let odd: String = common::ODD.replace('\n', "\\x0a");
    for line in [
        "HIP: pid:7 tid:8 hipMalloc(*ptr=0x10, size=64) ret=0 @1000000000000010 +10",
        "HIP: pid:7 tid:8 hipLaunchKernel() [add(float*)] ret=-2 @1000000000000000 +5",
        "HSA: pid:7 tid:8 hsa_amd_memory_async_copy () ret=void @1000000000000605 +0",
        "HSA: pid:7 tid:8 copy agent:1 signal:0 start:1000000000000610 stop:1000000000000650 dep1:0 dep2:0 dep3:0 dep4:0 dep5:0",
        &format!(
            "HSA: pid:7 tid:8 dispatch queue:3 agent:1 signal:0 name:'{odd}' start:1000000000000397 stop:1000000000000500 id:1"
        ),
        &format!("RTX: pid:7 tid:8 {odd} @1000000000000150 +470"),
        "RTX: pid:7 tid:8 now @1000000000000630",
    ] {
        assert!(text.lines().any(|written| written == line), "{line}\n{text}");
    }
    let db: PathBuf = folder.import(&[folder.path("rtg_trace.out")]);
    let counts: &str =
        "SELECT count(*), min(Device) FROM Dispatches; SELECT count(*) FROM Events; SELECT count(*) FROM Problems";
    assert_eq!(sqlite3(&db, counts), "5|1\n7\n0");
    assert_eq!(sqlite3(&db, "SELECT KernelName FROM Dispatches WHERE KernelName LIKE '=%'"), odd);
}

#[test]
fn profile_lines_are_as_the_hcc_runtime_printed_them() {
    let text: String = export(&Folder::new(), Style::HCC, &common::plain_run());
    let lines: Vec<&str> = text.lines().collect();
    let kernel: String = format!("profile:  kernel;\t{:>40};\t   0.1 us;", "add(float*)");
    assert_eq!(lines[0], format!("{kernel}\t1000000000000300;\t1000000000000400;\t#1.0.0;"));
    assert!(lines[4].ends_with("#1.0.4;\t24 bytes;\t2.28882e-05 MB;\t0.572205 GB/s;"), "{}", lines[4]);
    assert_eq!((lines.len(), lines[1].split(';').count()), (6, 7));
}

#[test]
fn empty_kernel_only_and_copy_only_traces_are_valid() {
    let is_kernel = |event: &Event| matches!(event, Event::Work(work) if matches!(work.kind, WorkKind::Kernel(_)));
    let is_copy = |event: &Event| matches!(event, Event::Work(work) if matches!(work.kind, WorkKind::Copy(_)));
    for (keeps, count) in [((|_| false) as fn(&Event) -> bool, 0), (is_kernel, 4), (is_copy, 2)] {
        for style in [Style::FULL, Style::HCC] {
            let folder = Folder::new();
            let events = common::plain_run().into_iter().filter(keeps).collect::<Vec<_>>();
            export(&folder, style, &events);
            let path: PathBuf = folder.path("rtg_trace.out");
            assert_eq!(read(&path).unwrap().len(), count);
            assert_eq!(
                crate::timeline::convert(std::slice::from_ref(&path), "").0.matches("\"ph\":\"X\"").count(),
                count
            );
            match crate::rpt::report(&path, |_| ()) {
                Ok(printed) => assert!(count > 0 && printed.text.matches("Resource=").count() == 1),
                Err(error) => assert!(count == 0 && error.to_string().contains("no kernel, copy or barrier")),
            }
        }
    }
}

#[test]
fn live_files_hold_what_an_export_does() {
    let folder = Folder::new();
    let events: Vec<Event> = common::plain_run();
    let expected: String = export(&folder, Style::FULL, &events);
    for (layout, file) in [(Layout::File as fn(PathBuf) -> Layout, "a"), (Layout::Threads, "b/b.8.txt")] {
        folder.write(&file[..1], |path| Live::create(layout(path.into()), Style::FULL, |_| ()), &events);
        assert_eq!(fs::read_to_string(folder.path(file)).unwrap(), expected);
    }
}
