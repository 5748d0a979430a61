//! `export` of live captures.

use crate::harness::{DEFAULT, Db, Place};

/// The times of everything that has them, by relation. Copies stand for the runtime's kernels that did them.
const CALLS: &str = "SELECT Name, StartNs, EndNs FROM Events ORDER BY 2, 3, 1";
const KERNELS: &str = "SELECT KernelName, StartNs, EndNs FROM Dispatches WHERE NOT Runtime ORDER BY 2, 3";
const COPIES: &str = "SELECT StartNs, EndNs FROM Copies ORDER BY 1, 2";
/// rtg's lines spell out a line break.
const MARKERS: &str =
    r"SELECT replace(Message, char(10), '\x0a'), StartNs, EndNs FROM Markers WHERE EndNs > StartNs ORDER BY 2, 3";
/// rtg's and HCC's lines show work as HSA sees it, where a small copy is a kernel.
const ALL_KERNELS: &str = "SELECT KernelName, StartNs, EndNs FROM Dispatches ORDER BY 2, 3";
const DMA_COPIES: &str = "SELECT StartNs, EndNs FROM Copies WHERE coalesce(Engine, 'dma') = 'dma' ORDER BY 1, 2";

/// A file that a format writes, and the queries whose answers it must keep.
type Readable<'a> = (&'a str, &'a [&'a str]);

fn import(place: &Place, words: &str) -> Db {
    place.hiptracer(&format!("export {words} --format sqlite -o import.db")).passes();
    place.db("import.db")
}

/// Traces a run of three processes, with kernels, copies of every kind and markers.
fn trace(place: &Place) -> Db {
    let three: &str = r#""$0" markers && "$0" copies && "$0" graph"#;
    let program = crate::harness::program("traced.hip");
    place.hiptracer("trace --virtual-gpu -- sh -c").arg(three).arg(program).passes();
    place.db(DEFAULT)
}

#[test]
fn a_capture_comes_back_from_every_format_that_is_also_read() {
    let place = Place::new();
    let capture: Db = trace(&place);
    let all: &[&str] = &[CALLS, KERNELS, COPIES, MARKERS];
    assert!(all.iter().chain([&DMA_COPIES]).all(|query| capture.count(&format!("({query})")) > 2));
    let formats: [(&str, &str, &[Readable]); 8] = [
        ("sqlite", "a.db", &[("a.db", all)]),
        ("rocpd", "b.db", &[("b.db", all)]),
        ("rtg", "c.txt", &[("c.txt", &[CALLS, ALL_KERNELS, DMA_COPIES, MARKERS])]),
        ("hcc", "d.txt", &[("d.txt", &[ALL_KERNELS, DMA_COPIES])]),
        ("chrome", "f.json", &[("f.json", all)]),
        ("perfetto", "g.pftrace", &[("g.pftrace", all)]),
        ("kineto", "h", &[("h", all)]),
        ("rocprof", "e.csv", &[("e.db", all), ("e.json", all), ("e.csv", &[KERNELS])]),
    ];
    let mut differences: Vec<String> = Vec::new();
    for (format, output, files) in formats {
        place.hiptracer(&format!("export {DEFAULT} --format {format} -o {output}")).passes();
        for (file, queries) in files {
            let back: Db = import(&place, file);
            for (query, found, expected) in queries.iter().map(|query| (query, back.text(query), capture.text(query))) {
                let first = found.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
                let lines: [usize; 2] = [&found, &expected].map(|rows| rows.lines().count());
                differences.extend((found != expected).then(|| format!("{file}: {query}: {lines:?} lines, {first:?}")));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    for relation in ["Processes", "Devices", "Events", "Dispatches", "Barriers", "Allocations", "Problems"] {
        let query: String = format!("SELECT * FROM {relation} ORDER BY 1, 2, 3");
        assert_eq!(place.db("a.db").text(&query), capture.text(&query), "{relation}");
    }
}

#[test]
fn filters_cut_a_capture_and_name_themselves_when_nothing_matches() {
    let place = Place::new();
    place.capture("record", "traced.hip", "markers");
    let cut: Db = import(&place, &format!("{DEFAULT} --marker ^inner --kernel nothing --device 0 --to 1min"));
    assert_eq!(cut.text("SELECT Message FROM Markers"), "inner");
    assert_eq!(
        cut.text("SELECT KernelName, Name FROM Dispatches JOIN Events e ON e.Id = EventId"),
        "nothing|hipLaunchKernel"
    );
    assert_eq!((cut.count("Events WHERE Name = 'hipInit'"), cut.count("Problems WHERE Kind = 'skipped'")), (0, 1));
    place.replay("import.db").fails(1, &["`hiptracer export` made it", "only a timeline"]);

    let export = |flags: &str| place.hiptracer(&format!("export {DEFAULT} --format csv -o out {flags}"));
    export("--kernel gemm").fails(1, &["--kernel 'gemm' matches no kernel"]);
    export("--from 2s --to 1s").fails(2, &["--to must be later than --from"]);
    export("--marker (").fails(2, &["not a regular expression"]);
    assert_eq!(place.files(), ["import.db", DEFAULT]);
}
