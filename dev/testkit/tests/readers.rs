//! The readers must fail on a faulty trace, or the tests that use them show nothing.

use std::path::{Path, PathBuf};

use hiptracer_testkit::Perfetto;

fn open(name: &str, events: &str) -> Perfetto {
    let path: PathBuf = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, format!(r#"{{"traceEvents":[{events}]}}"#)).unwrap();
    Perfetto::open(&path)
}

const SLICE: &str = r#"{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":2.5}"#;

#[test]
fn a_query_gives_each_kind_of_value() {
    let mut trace: Perfetto = open("whole.json", SLICE);
    assert_eq!(trace.text("SELECT name, ts, -dur, 0.5, NULL FROM slice"), "a|1000|-2500|0.5|NULL");
    let many: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 60000) SELECT i, 'x' FROM n";
    assert_eq!(trace.rows(many)[59_999], ["60000", "x"]);
}

#[test]
#[should_panic(expected = "Perfetto found faults")]
fn a_slice_that_perfetto_drops_is_a_failure() {
    open("overlap.json", &format!(r#"{SLICE},{{"ph":"X","name":"b","pid":1,"tid":1,"ts":2,"dur":9}}"#));
}
