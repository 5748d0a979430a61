//! Files that are not captures, captures that are damaged, and disks that fail.

use std::fs;
use std::process::Command;

use crate::harness::{DEFAULT, HIPTRACER, Place, Run, program};

#[test]
fn what_is_not_a_whole_capture_is_explained() {
    let place = Place::new();
    place.replay("absent.db").fails(1, &["cannot replay absent.db", "no such file"]);
    place.replay(".").fails(1, &["it is a folder"]);
    for (text, message) in [("", "it is empty"), ("Id,Name\n1,hipMalloc\n", "not an SQLite database")] {
        fs::write(place.path("other"), text).unwrap();
        place.replay("other").fails(1, &["not a hiptracer capture", message]);
    }
    rusqlite::Connection::open(place.path("foreign.db")).unwrap().execute("CREATE TABLE Events(Id)", []).unwrap();
    place.replay("foreign.db").fails(1, &["another program's SQLite database"]);

    let db = place.capture("", "replayed.hip", "simple");
    let whole: Vec<u8> = fs::read(place.path(DEFAULT)).unwrap();
    for len in [7, 99, 100, 4096, whole.len() / 2, whole.len() - 1] {
        fs::write(place.path("cut.db"), &whole[..len]).unwrap();
        place.replay("cut.db").fails(1, &[&format!("it is truncated, with {len} of")]);
    }
    fs::write(place.path("scribbled.db"), [&whole[..100], &vec![0x55; whole.len() - 100]].concat()).unwrap();
    place.replay("scribbled.db").fails(1, &["it is damaged"]);
    db.0.execute(
        "UPDATE raw_blocks SET Bytes = x'00' WHERE Id IN (SELECT Block FROM raw_parts WHERE OwnerKind = 1)",
        [],
    )
    .unwrap();
    place.replay("").fails(1, &["it is damaged", "code object 1"]);
    db.0.pragma_update(None, "user_version", 1000).unwrap();
    place.replay("").fails(1, &["format version 1000", "newer hiptracer"]);
}

#[test]
fn a_capture_is_replaced_only_by_a_complete_one() {
    let place = Place::new();
    place.capture("", "replayed.hip", "simple");
    let older: Vec<u8> = fs::read(place.path(DEFAULT)).unwrap();
    place.case("", "bystander.cpp", "idle").passes().said(&["left as it was"]);
    let running = place.case("", "endings.hip", "waits").start();
    place.wait_for("ready");
    place.replay("").passes().said(&["is being recorded"]).printed(&["REPLAY VERIFIED"]);
    assert!(fs::read(place.path(DEFAULT)).unwrap() == older);
    place.tell("go");
    running.finish().with_code(0);
    place.db(DEFAULT).has_whole_launches(10);
}

/// Prepares to run a script with a 12 MiB disk at `disk`, hiptracer as `$0` and `endings.hip` as `$1`.
pub fn with_small_disk(place: &Place, script: &str) -> Option<Run> {
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success()) {
        assert!(std::env::var_os("CI").is_none(), "this test needs mount namespaces");
        eprintln!("skipped: this system allows no mount namespaces");
        return None;
    }
    let script: String = format!("mkdir disk; mount -t tmpfs -o size=12m disk disk; {script}");
    let run: Run = place.run("unshare").args(["-rm", "sh", "-ec", &script, HIPTRACER]).arg(program("endings.hip"));
    Some(run.env("HIPTRACER_VIRTUAL_GPU", "gfx90a").env("TMPDIR", place.path("")))
}

#[test]
fn a_full_disk_loses_events_but_not_the_program_or_the_older_capture() {
    let place = Place::new();
    let script: &str = "$0 -o disk/t.db $1 plain; $0 -o disk/t.db $1 uploads_noise; cp disk/*.db .";
    let Some(run) = with_small_disk(&place, script) else { return };
    let ended = run.passes().said(&["events were lost", "disk is full"]);
    assert_eq!((ended.stdout.as_str(), ended.stderr.matches("CAPTURE COMPLETE").count()), ("passed\npassed\n", 1));
    place.db("t.db").has_whole_launches(10);
    assert_eq!(place.db("t.incomplete.db").count("Problems WHERE Kind = 'lost' AND Message LIKE '%ends early%'"), 1);
}

#[test]
fn a_spool_on_a_small_disk_waits_for_the_collector() {
    let place = Place::new();
    let Some(run) = with_small_disk(&place, "HIPTRACER_SPOOL=disk $0 $1 uploads_noise") else { return };
    run.passes();
    place.db(DEFAULT).has_no_problems();
    assert_eq!(place.db(DEFAULT).text("SELECT sum(Size) FROM raw_blocks"), (32 << 20).to_string());
}

#[test]
fn a_read_only_folder_sends_the_capture_elsewhere() {
    let place = Place::new();
    let script: &str =
        "$0 -o disk/t.db $1 plain; mount -o remount,ro disk; $0 -o disk/t.db $1 execs; cp disk/t.db older.db";
    let Some(run) = with_small_disk(&place, script) else { return };
    run.passes().said(&["disk/t.db cannot be written", "so this capture goes to"]);
    place.db("older.db").has_whole_launches(10);
    place.db(place.files().iter().find(|name| name.starts_with("t.")).unwrap()).has_whole_launches(20);
}
