//! rtg_tracer.so with its variables, and the commands that read its text.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use hiptracer_testkit::Perfetto;
use rustix::process::Signal;

use crate::harness::{DEFAULT, Ended, Place, Run, Running};

/// Prepares a case with a link named rtg_tracer.so as HSA's tool, and these variables.
fn prepare(place: &Place, file: &str, case: &str, variables: &str) -> Run {
    let link = place.spools().with_file_name("rtg_tracer.so");
    if !link.exists() {
        std::os::unix::fs::symlink(place.library(""), &link).unwrap();
    }
    let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(place.as_tool(file, case).env("HSA_TOOLS_LIB", link), |run, (name, value)| run.env(name, value))
}

/// A run that left one file or folder, and nothing else.
struct Traced {
    place: Place,
    ended: Ended,
    name: String,
    text: String,
}

#[track_caller]
fn trace(file: &str, case: &str, variables: &str) -> Traced {
    let place = Place::new();
    let ended: Ended = prepare(&place, file, case, variables).passes();
    let [name]: [String; 1] = place.files().try_into().unwrap();
    assert_eq!(fs::read_dir(place.spools()).unwrap().count(), 0);
    Traced { text: fs::read_to_string(place.path(&name)).unwrap_or_default(), place, ended, name }
}

fn count(text: &str, parts: &[&str]) -> usize {
    text.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count()
}

impl Traced {
    /// Requires this many lines with all of each set of parts.
    #[track_caller]
    fn has(self, counts: &[(usize, &[&str])]) -> Traced {
        counts
            .iter()
            .for_each(|(lines, parts)| assert_eq!(count(&self.text, parts), *lines, "{parts:?} in\n{}", self.text));
        self
    }

    /// The names of the calls of one family, each once.
    fn calls(&self, family: &str) -> Vec<&str> {
        let lines = self.text.lines().filter(|line| line.starts_with(family) && line.contains(" ret="));
        let mut names: Vec<&str> = lines.map(|line| line.split(' ').nth(3).unwrap()).collect();
        names.sort();
        names.dedup();
        names
    }

    fn pid(&self) -> &str {
        self.text.split([' ', ':']).nth(3).unwrap()
    }
}

const SPILLING: &str = "void shapes::spilling<32>(unsigned int*, int)";
const MANGLED: &str = "_ZN6shapes8spillingILi32EEEvPji";

#[test]
fn by_default_hip_calls_and_gpu_work_go_to_one_file_that_the_converter_reads() {
    let traced: Traced = trace("traced.hip", "one_of_each", "").has(&[
        (1, &["HIP: ", &format!(" hipLaunchKernel [{SPILLING}] ret=0 @")]),
        (1, &["HIP: ", " hipSetDevice ret=101 @"]),
        (1, &["HSA: ", " dispatch queue:", &format!(" name:'{SPILLING}' start:")]),
        (0, &[" tick:"]),
        (0, &["HSA: ", " ret="]),
    ]);
    assert_eq!(traced.name, format!("rtg_trace.txt.{}", traced.pid()));
    assert_eq!(count(&traced.text, &[" dispatch "]) as i64, traced.place.device_dispatches());
    let numbers = |text: &str| text.split([' ', ':', '\n']).filter_map(|word| word.parse().ok()).collect::<Vec<u64>>();
    let kernel: Vec<u64> = numbers(traced.text.split_once(&format!("{SPILLING}' ")).unwrap().1);
    let program: Vec<u64> = numbers(&traced.ended.stdout);
    assert!([program[0], kernel[0], kernel[1], program[1]].is_sorted(), "{program:?} {kernel:?}");

    let place: &Place = &traced.place;
    place
        .hiptracer("timeline")
        .arg(&traced.name)
        .arg("-k")
        .passes()
        .printed(&["'out.json' (use -o", "skipped lines: 0"]);
    let slices: String = format!("SELECT count(*), sum(name = '{SPILLING}') FROM slice");
    assert_eq!(Perfetto::open(&place.path("out.json")).text(&slices), format!("{}|2", traced.text.lines().count()));
}

#[test]
fn hip_calls_are_chosen_and_have_their_arguments_and_packets_their_host_lines() {
    let variables: &str =
        "RTG_FILENAME=my.log RTG_HIP_API_FILTER=Event,hipLaunchK RTG_HIP_API_FILTER_OUT=Create,Elapsed
        RTG_HIP_API_ARGS=true RTG_HSA_HOST_DISPATCH=y RTG_DEMANGLE=0 RTG_VERBOSE=2";
    let traced: Traced = trace("traced.hip", "one_of_each", variables).has(&[
        (1, &[" hipLaunchKernel(", "sharedMemBytes=256", &format!(") [{MANGLED}] ret=0")]),
        (1, &[&format!("name:'{MANGLED}' tick:"), " workgroup:{8,2,1} grid:{16,6,4}"]),
        (1, &[&format!("name:'{MANGLED}' start:")]),
    ]);
    assert_eq!(traced.name, format!("my.log.{}", traced.pid()));
    assert_eq!((count(&traced.text, &["HIP: "]), count(&traced.text, &[" hipEventSynchronize("])), (2, 1));
    traced
        .place
        .hiptracer("timeline -fw")
        .arg(&traced.name)
        .passes()
        .printed(&[&format!("16 ('8', '2', '1') {MANGLED}\n")]);
    let flows: String = Perfetto::open(&traced.place.path("out.json")).text("SELECT count(*) FROM flow");
    assert_eq!(flows, count(&traced.text, &[" tick:"]).to_string());
    traced.ended.said(&[
        "RTG_FILENAME              = my.log",
        "HIP API keep hipEventQuery",
        "HIP API skip hipEventCreate",
    ]);
}

#[test]
fn hsa_calls_are_chosen_by_table_or_by_name() {
    let calls = |variables: &str| trace("hsa.cpp", "once", variables).calls("HSA").join(" ");
    let core: String = calls("RTG_HSA_API_FILTER=core");
    let ext: String = calls("RTG_HSA_API_FILTER=ext");
    assert!(core.contains("hsa_queue_create") && !core.contains("hsa_amd_"), "{core}");
    assert!(ext.contains("async_copy") && ext.split(' ').all(|name| name.starts_with("hsa_amd_")), "{ext}");
    assert_eq!(
        calls("RTG_HSA_API_FILTER=queue_cr,pool_ RTG_HSA_API_FILTER_OUT=free"),
        "hsa_amd_memory_pool_allocate hsa_queue_create"
    );
    let rest: String = calls("RTG_HSA_API_FILTER_OUT=signal");
    assert!(rest.contains("hsa_queue_create") && rest.contains("async_copy") && !rest.contains("signal"), "{rest}");
}

#[test]
fn packets_and_copies_can_each_be_left_out() {
    for (variables, barriers, has_copies) in
        [("", 3, true), ("RTG_PROFILE=0", 0, true), ("RTG_PROFILE_COPY=false", 3, false)]
    {
        let traced: Traced = trace("hsa.cpp", "once", variables).has(&[(barriers, &[" barrier queue:"])]);
        assert_eq!(traced.text.contains(" copy agent:"), has_copies);
        assert_eq!(
            traced.text.contains(&format!(" dep2:{} ", traced.ended.stdout.lines().next().unwrap())),
            barriers > 0
        );
    }
    trace("replayed.hip", "simple", "RTG_HIP_API_FILTER=").has(&[(0, &["HIP: "]), (1, &["name:'step'"])]);
}

#[test]
fn hcc_profile_gives_only_the_lines_that_rpt_reads() {
    let traced: Traced = trace("traced.hip", "one_of_each", "HCC_PROFILE=2 RTG_PROFILE=0");
    assert!(traced.name.starts_with("rtg_trace.txt.") && traced.text.lines().all(|line| line.starts_with("profile: ")));
    assert_eq!(count(&traced.text, &["profile:  kernel;"]) as i64, traced.place.device_dispatches());
    traced.place.hiptracer("rpt").arg(&traced.name).passes().printed(&["Resource=GPU0", MANGLED]);
    traced.ended.said(&["RTG_PROFILE has no effect with HCC_PROFILE"]);
    let traced: Traced = trace("hsa.cpp", "once", "HCC_PROFILE=2 RTG_FILE_PREFIX=hcc");
    assert_eq!(traced.has(&[(1, &["copy;", "HostToDevice;", "99999 bytes;"]), (3, &["barrier;"])]).name, "hcc.txt");
}

#[test]
fn the_variables_of_2025_give_its_files() {
    let traced: Traced = trace("replayed.hip", "simple", "RTG_LEGACY_PRINTF=1");
    assert_eq!(traced.name, format!("rtg_trace_{}.txt", traced.pid()));

    let Traced { place, name, .. } = trace("traced.hip", "shared_queues", "RTG_FILE_PREFIX=t%p_%p");
    assert!(name.strip_prefix('t').and_then(|rest| rest.strip_suffix("_%p")).unwrap().parse::<u32>().is_ok());
    let launches = |file: &Path| {
        let tid: &str = file.file_name().unwrap().to_str().unwrap().strip_prefix(&format!("{name}.")).unwrap();
        count(
            &fs::read_to_string(file).unwrap(),
            &[&format!("tid:{} hipLaunchKernel", tid.strip_suffix(".txt").unwrap())],
        )
    };
    let files = fs::read_dir(place.path(&name)).unwrap().map(|entry| launches(&entry.unwrap().path()));
    assert_eq!(files.filter(|&launches| launches > 0).collect::<Vec<usize>>(), [300; 8]);
    place.hiptracer("timeline").arg(&name).passes().printed(&[" dispatch hsa lines: 2400"]);
}

#[test]
fn a_variable_that_does_nothing_gets_a_note() {
    let variables: &str =
        "RTG_HIP_MEMORY_BACKTRACE=1 RTG_HSA_MEMORY_BACKTRACE=1 RTG_RPD=1 RTG_FILNAME=x RTG_HIP_API_ARGS=on
        RTG_HIP_API_FILTER=all,hipmalloc RTG_VERBOSE=1";
    let ended: Ended = trace("replayed.hip", "simple", variables).has(&[(1, &[" hipFree ret=0"])]).ended.said(&[
        "RTG_HIP_MEMORY_BACKTRACE has no effect",
        "RTG_HSA_MEMORY_BACKTRACE has no effect",
        "RTG_RPD has no effect",
        "RTG_FILNAME has no effect",
        "RTG_HIP_API_ARGS=on counts as false",
        "no call's name holds \"hipmalloc\"",
        "RTG_PROFILE_COPY          = 1",
    ]);
    assert!(!ended.stderr.contains("HIP API keep"));
    let place = Place::new();
    prepare(&place, "replayed.hip", "simple", "RTG_FILENAME=no/such")
        .passes()
        .said(&["cannot write no/such.", "nothing is recorded"]);
    assert_eq!(fs::read_dir(place.spools()).unwrap().count() + place.files().len(), 0);
}

#[test]
fn markers_get_lines_when_the_library_is_preloaded() {
    let place = Place::new();
    let run: Run = prepare(&place, "traced.hip", "markers", "");
    let link = place.spools().with_file_name("rtg_tracer.so");
    run.env("LD_PRELOAD", format!("{}:{}", link.display(), place.library("--virtual-gpu")))
        .passes()
        .said(&["unmeasured (1)"]);
    let text: String = fs::read_to_string(place.path(&place.files()[0])).unwrap();
    assert_eq!((place.files().len(), count(&text, &["RTX: "]), count(&text, &[" hipInit ret=0"])), (1, 4, 1), "{text}");
    assert_eq!(count(&text, &["outer \"quoted\", </script>\\x0a%s \\xff @", " +"]), 1, "{text}");
}

#[test]
fn the_file_grows_while_the_program_runs_and_a_kill_leaves_nothing_else() {
    let place = Place::new();
    let running: Running = prepare(&place, "endings.hip", "waits", "").start();
    place.wait_for("ready");
    let began = Instant::now();
    let file = place.path(&place.files()[1]);
    while count(&fs::read_to_string(&file).unwrap(), &["name:'nothing'"]) < 10 {
        assert!(began.elapsed() < Duration::from_secs(50));
        std::thread::sleep(Duration::from_millis(5));
    }
    running.signal(Signal::KILL);
    running.finish().by_signal(Signal::KILL);
    assert_eq!((place.files().len(), fs::read_dir(place.spools()).unwrap().count()), (2, 0));
}

#[test]
fn every_line_is_in_the_file_at_the_moment_of_a_crash() {
    for (case, signal, queries) in [("aborts", Signal::ABORT, 0), ("killed_after_a_query", Signal::KILL, 1)] {
        let place = Place::new();
        prepare(&place, "endings.hip", case, "").finish().by_signal(signal);
        let name = place.files().into_iter().find(|name| name.starts_with("rtg_trace")).unwrap();
        let text = fs::read_to_string(place.path(&name)).unwrap();
        let lines = ["name:'nothing'", "hipDeviceSynchronize", "hipPeekAtLastError"].map(|part| count(&text, &[part]));
        assert_eq!(lines, [10, 1, queries], "{text}");
    }
}

#[test]
fn the_program_has_no_child_but_its_own() {
    for case in ["has_no_children", "adopts_orphans"] {
        trace("endings.hip", case, "").has(&[(10, &["name:'nothing'"])]);
    }
}

#[test]
fn each_process_has_a_whole_file_of_its_own() {
    for (file, case, expected) in
        [("endings.hip", "family", &[10; 9][..]), ("endings.hip", "forks_while_launching", &[2000])]
    {
        let place = Place::new();
        prepare(&place, file, case, "").passes();
        let launches = |name: &String| {
            let pid: String = format!("pid:{} ", name.rsplit('.').next().unwrap());
            count(&fs::read_to_string(place.path(name)).unwrap(), &[&pid, "name:'nothing'"])
        };
        assert_eq!(place.files().iter().map(launches).collect::<Vec<usize>>(), expected);
    }
}

#[test]
fn the_commands_take_a_capture_and_the_flags_of_the_originals() {
    let place = Place::new();
    place.capture("trace", "traced.hip", "one_of_each");
    place.hiptracer("export --format hcc -o hcc").arg(DEFAULT).passes();
    place.hiptracer("export --format rtg -o text").arg(DEFAULT).passes();
    let flags: &str = "rpt -t --hide_app --no_gaps --gaps 500 5 --topn -1 -r @1 -R ^0.000001 -g gui.json --info";
    let report: Ended = place.hiptracer(flags).arg(DEFAULT).passes().printed(&["Resource=GPU0", "LineNum"]);
    assert_eq!(place.hiptracer(flags).arg("-").stdin(&place.path("hcc")).passes().stdout, report.stdout);
    place.hiptracer("rpt hcc -r 12").fails(2, &["use @LINE"]);
    place.hiptracer("rpt hcc -g hcc").fails(1, &["would replace the input"]);

    let json: String = place.hiptracer("timeline -fgkpw -o -").arg(DEFAULT).passes().said(&["api hip lines"]).stdout;
    place.hiptracer("timeline text -o out.json").passes();
    place.hiptracer("timeline gone text out.json -fgkpvw").passes().printed(&["Skipping 'gone': not a file"]);
    assert!(json.contains(SPILLING) && json == fs::read_to_string(place.path("out.json")).unwrap());
    place.hiptracer("timeline gone").fails(1, &["no such file"]);
    place.hiptracer("timeline text -o text").fails(1, &["would replace the input"]);
}

#[test]
fn a_trace_replaces_only_an_earlier_trace() {
    let place = Place::new();
    let run = |more: &str| {
        let variables = format!("RTG_FILE_PREFIX=notes RTG_LEGACY_PRINTF=1 {more}");
        prepare(&place, "traced.hip", "one_of_each", &variables).passes()
    };
    let notes = || fs::read_to_string(place.path("notes.txt")).unwrap();
    fs::write(place.path("notes.txt"), "my notes").unwrap();
    run("").said(&["would replace notes.txt", "HIPTRACER_FORCE=1"]);
    assert_eq!(notes(), "my notes");
    run("HIPTRACER_FORCE=1");
    let first = notes();
    run("");
    assert!(notes() != first && notes().contains("hipLaunchKernel"));
}
