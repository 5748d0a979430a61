//! No command's output replaces an input, the program or a file of another kind, unless it is forced to.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{DEFAULT, Place, Run, program};

const NOTES: &str = "a year of notes\n";

fn write_notes(place: &Place, name: &str) {
    fs::create_dir_all(place.path(name).parent().unwrap()).unwrap();
    fs::write(place.path(name), NOTES).unwrap();
}

/// Checks that a command leaves a file of notes alone, replaces it when forced, and then replaces its own output.
#[track_caller]
fn guards(place: &Place, file: &str, command: impl Fn(&str) -> Run) {
    write_notes(place, file);
    command("").fails(1, &["would replace", file, "--force"]);
    assert_eq!(fs::read_to_string(place.path(file)).unwrap(), NOTES);
    command("--force").passes();
    assert!(fs::read(place.path(file)).unwrap() != NOTES.as_bytes(), "{file}");
    command("").passes();
}

#[test]
fn commands_that_convert_replace_only_their_own_kind() {
    let place = Place::new();
    place.capture("", "replayed.hip", "simple");
    for (words, file) in [
        ("export -f perfetto -o a", "a"),
        ("export -f chrome -o b", "b"),
        ("export -f kineto -o c.json.gz", "c.json.gz"),
        ("export -f kineto -o d", "d/process-1.pt.trace.json"),
        ("export -f sqlite -o e", "e"),
        ("export -f rocpd -o f", "f"),
        ("export -f csv -o g", "g/Events.csv"),
        ("export -f parquet -o h", "h/Copies.parquet"),
        ("export -f rtg -o i", "i"),
        ("export -f hcc -o j", "j"),
        ("export -f rocprof -o k.csv", "k.hip_stats.csv"),
        ("report --html l", "l"),
        ("timeline", "out.json"),
        ("rpt -g m", "m"),
        ("inspect --extract n", "n/tracer-default.db.1.gfx90a"),
    ] {
        guards(&place, file, |force| place.hiptracer(&format!("{words} {force} {DEFAULT}")));
    }
}

#[test]
fn a_dataset_replaces_only_parquet_files() {
    let place = Place::new();
    place.case("-o rank%r.db", "replayed.hip", "simple").env("OMPI_COMM_WORLD_RANK", "3").passes();
    let export = |force: &str| place.hiptracer(&format!("export -f parquet -o out {force} rank3.db"));
    export("").passes();
    let own = fs::read_dir(place.path("out/Dispatches/Rank=3")).unwrap().next().unwrap().unwrap().file_name();
    guards(&place, &format!("out/Dispatches/Rank=3/{}", own.display()), export);
    guards(&place, "out/EventTypes/all.parquet", export);
}

#[test]
fn the_help_installer_replaces_only_its_own_files() {
    let place = Place::new();
    for file in ["share/man/man1/hiptracer-replay.1", "share/zsh/site-functions/_hiptracer"] {
        guards(&place, file, |force| place.hiptracer(&format!("install-help . {force}")));
    }
}

#[test]
fn commands_that_run_replace_only_their_own_kind() {
    let place = Place::new();
    guards(&place, DEFAULT, |force| place.case(force, "replayed.hip", "simple"));
    guards(&place, "a", |force| place.case(&format!("trace -o a {force}"), "replayed.hip", "simple"));
    guards(&place, "results.csv", |force| {
        place.on_gpu(&format!("rocprof {force}")).arg(program("replayed.hip")).arg("simple")
    });
    let dispatch: String = place.db(DEFAULT).text("SELECT min(Id) FROM Dispatches WHERE NOT Runtime");
    guards(&place, "b", |force| place.replay(&format!("-o b {force}")));
    guards(&place, "c", |force| place.on_runtime("extract", &format!("--dispatch {dispatch} -o c {force}")));
    guards(&place, "d/arg0.before.npy", |force| place.replay(&format!("--dump {dispatch} --into d {force}")));
    guards(&place, "e", |force| place.on_gpu(&format!("doctor -o e {force}")));

    write_notes(&place, "f");
    let preloaded = || place.preloaded("replayed.hip", "simple").env("HIPTRACER_EVENTDB", "f");
    preloaded().passes().said(&["would replace", "HIPTRACER_FORCE=1"]);
    assert_eq!(fs::read_to_string(place.path("f")).unwrap(), NOTES);
    preloaded().env("HIPTRACER_FORCE", "1").passes();
    assert!(place.db("f").count("Dispatches") > 0);
}

#[test]
fn inputs_and_the_program_are_known_by_any_name() {
    let place = Place::new();
    place.case("-o a.db", "replayed.hip", "simple").passes();
    fs::copy(place.path("a.db"), place.path("b.db")).unwrap();
    fs::copy("/bin/true", place.path("prog")).unwrap();
    symlink("a.db", place.path("soft.db")).unwrap();
    fs::hard_link(place.path("a.db"), place.path("hard.db")).unwrap();
    let contents = || ["a.db", "b.db", "prog"].map(|name| fs::read(place.path(name)).unwrap());
    let before: [Vec<u8>; 3] = contents();
    for (words, message) in [
        ("report --html a.db b.db", "a.db, which is not an HTML report"),
        ("export a.db -f sqlite -o soft.db", "the input a.db"),
        ("export a.db -f sqlite -o hard.db", "the input a.db"),
        ("export . -f sqlite -o b.db", "the input ./b.db"),
        ("export a.db -f rocpd -o b.db", "b.db, which is not an earlier export as rocpd"),
        ("export a.db -f rocprof -o b.csv", "b.db, which is not one of rocprof's results"),
        ("--virtual-gpu -o prog -- ./prog", "the program ./prog"),
        ("trace --virtual-gpu -o a.db -- ./prog soft.db", "the input soft.db"),
    ] {
        place.hiptracer(words).fails(1, &[message]);
    }
    assert!(contents() == before);

    // As `mktemp` leaves one.
    fs::write(place.path("empty"), "").unwrap();
    place.hiptracer("export a.db -f chrome -o empty").passes();
    place.hiptracer("export a.db -f chrome -o /dev/null").passes();
}

#[test]
fn a_file_that_the_program_writes_under_the_captures_name_is_kept() {
    let place = Place::new();
    let run: Run = place.hiptracer("trace --virtual-gpu -o out.db -- sh -c").arg(r#""$0" simple; echo 42 >out.db"#);
    run.arg(program("replayed.hip")).passes().said(&["out.older.db"]);
    assert_eq!(fs::read_to_string(place.path("out.older.db")).unwrap(), "42\n");
    assert!(place.db("out.db").count("Dispatches") > 0);
}
