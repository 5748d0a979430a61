//! Against AMD's table of counters, and input files from real runs. Both are other people's.

use std::fs;
use std::path::PathBuf;

use hiptracer_counters::{Input, Meaning, TARGETS};

use super::*;

fn samples() -> PathBuf {
    std::env::var_os("HIPTRACER_SAMPLES").expect("HIPTRACER_SAMPLES must name the samples").into()
}

fn files_below(path: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(&path)
        .map_or(vec![path], |entries| entries.flat_map(|entry| files_below(entry.unwrap().path())).collect())
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn every_sample_input_file_is_accepted_and_takes_one_pass_a_line() {
    let mut files: Vec<PathBuf> = files_below(samples().join("rocprof"));
    let is_input =
        |path: &str| (path.contains("/perfmon/") || path.contains("/inputs-")) && !path.ends_with("SOURCE.txt");
    files.retain(|path| is_input(path.to_str().unwrap()));
    assert!(files.len() > 50);
    for path in files {
        let text: String = fs::read_to_string(&path).unwrap();
        let name: &str = path.to_str().unwrap();
        let input: Input =
            if name.ends_with(".xml") { Input::from_xml(&text) } else { Input::from_text(&text) }.unwrap();
        let definitions = Definitions::built_in(if name.contains("MI100") { "gfx908" } else { "gfx90a" });
        let request: Request = request(&definitions, &input.counters.join(" ")).expect(name);
        assert_eq!((input.notes.len(), input.counters.is_empty()), (0, name.ends_with("timestamps.txt")), "{name}");
        assert!(planning::check(&request) <= 1 || !name.contains("/perfmon/"), "{name}");
    }
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_definitions_of_rocprof_have_the_built_in_events_and_values() {
    let table: String = fs::read_to_string(samples().join("../formats/counters.csv")).unwrap();
    // rocprof has no definitions for these two.
    for target in TARGETS.into_iter().filter(|target| !["gfx950", "gfx1201"].contains(target)) {
        let rows: Vec<Vec<&str>> = table
            .lines()
            .map(|line| line.splitn(6, ',').collect())
            .filter(|row: &Vec<&str>| row[0] == target)
            .collect();
        let tag = |row: &Vec<&str>| match row[1] {
            "basic" => format!("<metric name={} block={} event={}/>", row[2], row[3], row[4]),
            _ => format!("<metric name={} expr={}/>", row[2], row[5]),
        };
        let theirs: Definitions =
            definitions(target, &[("main.xml", &rows.iter().map(tag).collect::<String>())]).unwrap();
        let ours = Definitions::built_in(target);
        assert!(rows.len() > 60);
        for row in &rows {
            let meaning: &Meaning = &ours.all().find(|known| known.name == row[2]).expect(row[2]).meaning;
            if row[1] == "basic" {
                assert_eq!(*meaning, Meaning::Basic { block: row[3].into(), event: row[4].parse().unwrap() });
                continue;
            }
            // rocprof leaves out the upper half of L2 in these, so here that half counts nothing.
            let is_halved = |name: &str| name.starts_with("GL2C") || row[2] == "L2CacheHit";
            let hash = |name: &str| -> f64 {
                name.bytes().fold(7u32, |hash, byte| (hash * 31 + u32::from(byte)) % 9973 + 1).into()
            };
            let count = |name: &str| match name.split(['[', ']']).nth(1).map(|index| index.parse::<u32>().unwrap()) {
                Some(16..) if is_halved(name) => 0.0,
                // rocprof's FETCH_SIZE for gfx942 is right only while no read has 64 bytes.
                Some(at) if name.starts_with("TCC_BUBBLE") => {
                    hash(&format!("TCC_EA0_RDREQ[{at}]")) - hash(&format!("TCC_EA0_RDREQ_32B[{at}]"))
                }
                _ => hash(name),
            };
            let [expected, found]: [f64; 2] = [&theirs, &ours].map(|definitions| {
                values(&request(definitions, row[2]).unwrap(), &CHIP, count)[0].number.clone().unwrap()
            });
            assert!((expected - found).abs() <= 1e-12 * expected.abs(), "{target} {}: {expected} {found}", row[2]);
        }
    }
}
