//! Traces from AMD hardware, in the folder that `HIPTRACER_SAMPLES` names, exported and read back.

use std::path::PathBuf;
use std::process::Command;

use hiptracer_formats::Source;
use hiptracer_formats::ctf::{Export, Layout};
use hiptracer_model::timeline::{Domain, Event, Sink, Span, Work, WorkKind};
use hiptracer_testkit::{CtfEvent, babeltrace};

use crate::layout_a;
use crate::made_up::{Interval, calls_of, kernels_of, markers_of, sorted};
use crate::timelines::open_each;
use crate::trace_compass::{Analysis, analyse};

/// What a source has, as its viewers should show it.
#[derive(Default)]
struct Expected {
    calls: Vec<Interval>,
    kernels: Vec<Interval>,
    markers: Vec<Interval>,
    copies: Vec<Span>,
    barriers: usize,
}

fn expected(source: &Source) -> Expected {
    let mut all = Expected::default();
    let mut take = |event: &Event| {
        match *event {
            Event::Call(call) if call.domain != Domain::Other => all.calls.extend(calls_of(&[*event])),
            Event::Work(Work { kind: WorkKind::Copy(_), span, .. }) => all.copies.extend(span),
            Event::Work(Work { kind: WorkKind::Barrier(_), span: Some(_), .. }) => all.barriers += 1,
            _ => {}
        }
        all.kernels.extend(kernels_of(&[*event]));
        all.markers.extend(markers_of(&[*event]));
        Ok(())
    };
    source.read(&mut take).unwrap();
    let [calls, kernels, markers] = [all.calls, all.kernels, all.markers].map(sorted);
    Expected { calls, kernels, markers, copies: sorted(all.copies), ..all }
}

fn check(name: &str, has_flows: bool) {
    let samples: PathBuf = std::env::var_os("HIPTRACER_SAMPLES").expect("HIPTRACER_SAMPLES names the samples").into();
    let folder = tempfile::tempdir().unwrap();
    let mut path = samples.join(name);
    if name.ends_with(".xz") {
        let bytes: Vec<u8> = Command::new("xz").arg("-dc").arg(&path).output().unwrap().stdout;
        path = folder.path().join(path.file_stem().unwrap());
        std::fs::write(&path, bytes).unwrap();
    }
    let source = Source::open(&[path]).unwrap();
    let expected: Expected = expected(&source);
    assert!(!expected.kernels.is_empty());
    for mut opened in open_each(|sink| source.read(sink).unwrap()) {
        assert!(opened.intervals("'hip', 'hsa', 'kfd'") == expected.calls, "calls");
        assert!(opened.intervals("'kernel'") == expected.kernels, "kernels");
        assert!(opened.intervals("'marker'") == expected.markers, "markers");
        let copies = opened.intervals("'copy'").into_iter().map(|(_, start, end)| Span { start, end: end.unwrap() });
        assert!(sorted(copies) == expected.copies, "copies");
        assert_eq!(opened.trace.text("SELECT count(*) FROM flow") != "0", has_flows);
    }
    let export = |layout: Layout| -> PathBuf {
        let mut export = Export::create(&folder.path().join("ctf"), layout, |_| ()).unwrap();
        source.read(&mut export).unwrap();
        export.finish().map(|()| folder.path().join("ctf")).unwrap()
    };
    let events: Vec<CtfEvent> = babeltrace(&export(Layout::Plugin));
    assert!(layout_a::calls(&events) == expected.calls && layout_a::kernels(&events) == expected.kernels);
    let Analysis { calls, operations, .. } = analyse(&export(Layout::Rocprofv2));
    assert!(
        calls.iter().eq(expected.calls.iter().filter(|call| call.0.starts_with("hip") || call.0.starts_with("hsa")))
    );
    assert_eq!(operations.len(), expected.kernels.len() + expected.copies.len() + expected.barriers);
    assert_eq!(expected.kernels.iter().find(|kernel| operations.binary_search(kernel).is_err()), None);
}

macro_rules! samples {
    ($($test:ident $name:literal $has_flows:literal;)*) => {$(
        #[test]
        #[ignore = "needs HIPTRACER_SAMPLES"]
        fn $test() {
            check($name, $has_flows);
        }
    )*};
}

samples! {
    sample_of_pytorch_from_rpd "rpd/pytorch-raptor/mytrace.rpd.xz" true;
    sample_from_rtg "rtg/derived-matrix-transpose/rtg_trace.txt.35231" false;
    sample_from_rocprof "rocprof/blog-hip-trace/results.db" true;
    sample_from_rocprofv3 "rocprofv3/ck-bmm-rocpd/28_results.db.xz" true;
}
