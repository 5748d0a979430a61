//! Calls of HIP, HSA and the driver, with their arguments, results and nesting.

use std::process::Command;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Place};

#[test]
fn hip_calls_have_arguments_outputs_and_results() {
    let db: Db = Place::on_any_gpu().capture("trace", "traced.hip", "one_of_each");
    let of = |name: &str| db.text(&format!("SELECT Rc, Args FROM Events WHERE Name = '{name}' ORDER BY Id LIMIT 1"));
    let stream: String = db.text("SELECT printf('0x%x', Stream) FROM Events WHERE Name = 'hipStreamCreate'");
    let address: String =
        db.text("SELECT printf('0x%x', Address) FROM Allocations WHERE Bytes = 4194304 AND EndNs > StartNs");
    assert_eq!(of("hipMalloc"), format!("0|*ptr={address}, size=4194304"));
    assert_eq!(of("hipStreamCreate"), format!("0|*stream={stream}"));
    assert_eq!(
        of("__hipPushCallConfiguration"),
        format!("0|gridDim={{2, 3, 4}}, blockDim={{8, 2, 1}}, sharedMem=256, stream={stream}")
    );
    assert_eq!(
        of("__hipPopCallConfiguration"),
        format!("0|*gridDim={{2, 3, 4}}, *blockDim={{8, 2, 1}}, *sharedMem=256, *stream={stream}")
    );
    assert_eq!(of("hipGetDevice"), "0|*deviceId=0");
    assert_eq!(of("hipSetDevice"), "101|deviceId=-7");
    assert_eq!(of("hipCreateChannelDesc"), "NULL|x=8, y=16, z=0, w=0, f=hipChannelFormatKindFloat");
    assert!(of("hipMemcpy").ends_with(&format!("src={address}, sizeBytes=4, kind=hipMemcpyDeviceToHost")));
    assert_eq!(db.text("SELECT DISTINCT Domain, Pid = Tid, EndNs >= StartNs FROM Events"), "hip|1|1");
    db.has_no_problems();
}

#[test]
fn hsa_and_driver_calls_nest_inside_hip_calls() {
    let db: Db = Place::on_any_gpu().capture("trace --hip --hsa --kfd", "replayed.hip", "linked_list");
    let inside = |inner: &str| {
        let chain: String = format!(
            "WITH RECURSIVE up AS (SELECT * FROM Events WHERE {inner} UNION SELECT e.* FROM Events e JOIN up ON e.Id = up.ParentId)
             SELECT DISTINCT Name FROM up ORDER BY Name"
        );
        db.text(&chain)
    };
    let thunk: &str = if kit::rocm_version() < (6, 3) { "hsaKmtAllocMemory\n" } else { "" };
    let allocation: String = inside(
        "Name = 'AMDKFD_IOC_ALLOC_MEMORY_OF_GPU' AND Args GLOB 'va_addr=0x*, size=8388608, handle=0x*' AND Rc = 0",
    );
    // A newer thunk's function calls this one.
    let allocation: String = allocation.replace("hsaKmtAllocMemoryAlign\n", "");
    assert_eq!(allocation, format!("AMDKFD_IOC_ALLOC_MEMORY_OF_GPU\nhipMalloc\n{thunk}hsa_amd_memory_pool_allocate"));
    assert_eq!(db.count("Events e JOIN Events p ON p.Id = e.ParentId WHERE e.StartNs < p.StartNs OR e.EndNs > p.EndNs OR e.Tid != p.Tid"), 0);
    assert_eq!(db.count("Events WHERE Name = 'hsa_init' AND Domain = 'hsa' AND Rc = 0"), 1);
    assert!(
        db.count(
            "Events WHERE Name = 'hsa_queue_add_write_index_screlease' AND Args GLOB 'queue=0x*, value=1, return=*'"
        ) > 0
    );
    assert_eq!(
        db.text("SELECT Name FROM Dispatches JOIN Events e ON e.Id = EventId WHERE NOT Runtime"),
        "hipLaunchKernel"
    );
}

#[test]
fn an_hsa_program_is_traced_through_two_initialisations() {
    let place = Place::on_any_gpu();
    let stdout: String = place.case("trace --hsa", "hsa.cpp", "twice").passes().stdout;
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.count("Events WHERE Name = 'hsa_shut_down' AND Rc = 0"), 2);
    assert_eq!(db.text("SELECT DISTINCT p.Name FROM Events e JOIN Events p ON p.Id = e.ParentId WHERE e.Name = 'hsa_agent_get_info'"), "hsa_iterate_agents");
    let copies: String = db.text(
        "SELECT Name, Direction, Bytes, c.EndNs > c.StartNs FROM Copies c JOIN Events e ON e.Id = EventId LIMIT 2",
    );
    assert_eq!(copies, "hsa_amd_memory_async_copy|HostToDevice|99999|1\nhsa_memory_copy|DeviceToHost|555|1");
    assert_eq!(db.text("SELECT count(*), count(EndNs) FROM Barriers"), "6|6");
    assert_eq!(db.text("SELECT Signal FROM BarrierDependencies ORDER BY BarrierId") + "\npassed\n", stdout);
    assert_eq!(db.count("Allocations WHERE Kind = 'hsa' AND Bytes = 100000 AND EndNs > StartNs"), 4);
    db.has_no_problems();
}

/// The table comes from headers, and this checks it against what the runtime under test really exports.
#[test]
fn every_function_that_the_runtime_exports_is_hooked() {
    let exports = |library: &std::path::Path| {
        let list: String = kit::succeed(Command::new("nm").args(["-D", "--defined-only"]).arg(library));
        list.lines()
            .filter_map(|line| Some(line.split_once(" T ")?.1.split('@').next()?.into()))
            .collect::<Vec<String>>()
    };
    let ours: Vec<String> = exports(Place::new().library("").as_ref());
    // These register code as it is loaded, compile it, or serve other tracers.
    let others = [
        "__hipRegister",
        "__hipUnregister",
        "hiprtc",
        "Callback",
        "hipGetCmdName",
        "amd_dbgapi",
        "hipLaunchKernelGGLImpl",
    ];
    let mut missing: Vec<String> = exports(&kit::runtime_library("libamdhip64"));
    assert!(missing.len() > 300);
    missing.retain(|name| !ours.contains(name) && !others.iter().any(|part| name.contains(part)));
    assert_eq!(missing, [""; 0]);

    let mut extra: Vec<String> = ours;
    extra.retain(|name| !["hip", "hsaKmt", "nccl", "roct"].iter().any(|part| name.contains(part)));
    let others = ["__asan_default_options", "rocprofiler_register_library_api_table"];
    extra.retain(|name| !others.contains(&name.as_str()));
    assert_eq!(
        extra,
        [
            "OnLoad",
            "OnUnload",
            "_Exit",
            "_exit",
            "dlclose",
            "dlsym",
            "hsa_init",
            "ioctl",
            "mmap",
            "mmap64",
            "munmap",
            "pthread_create"
        ]
    );
}

#[test]
fn a_small_spool_loses_nothing() {
    let place = Place::on_any_gpu();
    place.case("trace", "traced.hip", "many_calls").env("HIPTRACER_SPOOL_MIB", "2").passes();
    assert_eq!(place.db(DEFAULT).text("SELECT count(*), min(Id), max(Id) FROM Events"), "300000|0|299999");
    place.db(DEFAULT).has_no_problems();
}

#[test]
fn the_runtimes_event_thread_misses_no_signal() {
    Place::new().case("trace", "hsa.cpp", "races_with_the_event_thread").passes();
}
