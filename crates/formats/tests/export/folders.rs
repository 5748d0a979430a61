//! Whole folders, as rocprofv3, `rocpd convert` and rocprof-compute leave them in their various releases.

use std::fs;
use std::path::PathBuf;

use crate::common::*;

const DISPATCHES: &str = "SELECT Pid, Device, KernelName, EndNs - StartNs FROM Dispatches ORDER BY Id";
const COUNTERS: &str = "SELECT DispatchId, Name, Value FROM Counters ORDER BY 1, 2";
const JOINED: &str =
    "SELECT d.Pid, e.Name FROM Dispatches d JOIN Events e ON e.Id = EventId AND e.Pid = d.Pid ORDER BY 1";
const PROBLEMS: &str = "SELECT Count, Message FROM Problems";

/// A capture of a folder with these files.
fn import(folder: &Folder, files: &[(&str, &str)]) -> PathBuf {
    for (name, text) in files {
        let path: PathBuf = folder.path("in").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.lines().map(|line| format!("{}\n", line.trim())).collect::<String>()).unwrap();
    }
    folder.import(&[folder.path("in")])
}

const AGENTS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Domain,Name,Product_Name
    0,0,CPU,64,0,a CPU,a CPU
    5,1,GPU,304,0,gfx942,a GPU";

#[test]
fn rocm_6_2_joins_counters_without_dispatch_ids_and_a_launcher_is_no_run() {
    let folder = Folder::new();
    let kernels =
        "Kind,Agent_Id,Queue_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,Group_Segment_Size
        KERNEL_DISPATCH,1,1,3,f,8,100,150,512";
    let counters = "Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Thread_Id,Kernel_Name,Counter_Name,Counter_Value
        8,1,1,41,41,f,TCC_HIT,3
        8,1,1,41,41,f,TCC_HIT,4";
    let capture = import(
        &folder,
        &[
            ("40_agent_info.csv", AGENTS),
            ("41_agent_info.csv", AGENTS),
            ("41_kernel_trace.csv", kernels),
            ("41_counter_collection.csv", counters),
            ("41_pc_sampling_host_trap.csv", "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction\n110,1,1,s_nop"),
            ("other/42_agent_info.csv", AGENTS),
        ],
    );
    assert_eq!(sqlite3(&capture, DISPATCHES), "41|0|f|50");
    assert_eq!(sqlite3(&capture, COUNTERS), "8|TCC_HIT|7.0");
    assert_eq!(sqlite3(&capture, "SELECT Pid, Device, Target, ComputeUnits FROM Devices"), "41|0|gfx942|304");
    assert_eq!(sqlite3(&capture, PROBLEMS), "1|PC samples are not read");
}

#[test]
fn counters_of_another_run_with_the_same_prefix_are_kept_apart() {
    let folder = Folder::new();
    let kernels =
        "Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\nKERNEL_DISPATCH,Agent 5,1,f,100,150";
    let counters =
        "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp
        1,Agent 5,9,g,SQ_WAVES,4,9000,9020";
    let files = [("a_agent_info.csv", AGENTS), ("a_kernel_trace.csv", kernels), ("a_counter_collection.csv", counters)];
    let capture = import(&folder, &files);
    assert_eq!(sqlite3(&capture, DISPATCHES), "NULL|0|f|50\n9|0|g|20");
    assert_eq!(sqlite3(&capture, "SELECT KernelName FROM Counters JOIN Dispatches ON Id = DispatchId"), "g");
}

#[test]
fn calls_that_an_earlier_run_left_are_not_joined_to_a_later_ones_work() {
    let calls = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp
        HIP_RUNTIME_API,hipLaunchKernel,7,7,1,5000000000,5000000010";
    // A program may launch without HIP first, and its work may outlast its calls.
    for (starts, joined) in
        [([1u64, 5_000_000_020], "7\n7"), ([5_500_000_000; 2], "7\n7"), ([60_000_000_000; 2], "NULL\nNULL")]
    {
        let rows = starts.map(|start| format!("\nKERNEL_DISPATCH,1,f,1,{start},{}", start + 5)).concat();
        let kernels = format!("Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp{rows}");
        let folder = Folder::new();
        let capture = import(&folder, &[("out_hip_api_trace.csv", calls), ("out_kernel_trace.csv", &kernels)]);
        assert_eq!(sqlite3(&capture, "SELECT e.Pid FROM Dispatches LEFT JOIN Events e ON e.Id = EventId"), joined);
    }
}

#[test]
fn copies_of_another_day_are_another_process() {
    let kernels =
        "Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\nKERNEL_DISPATCH,1,f,90000000000000,90000000000005";
    for (start, pid) in [(89_000_000_000_000u64, "7"), (1, "10000007")] {
        let copies = format!(
            "Kind,Direction,Source_Agent_Id,Start_Timestamp,End_Timestamp\nMEMORY_COPY,DEVICE_TO_HOST,1,{start},{start}"
        );
        let folder = Folder::new();
        let capture = import(&folder, &[("7_kernel_trace.csv", kernels), ("7_memory_copy_trace.csv", &copies)]);
        assert_eq!(sqlite3(&capture, "SELECT Pid FROM Copies"), pid);
    }
}

#[test]
fn rocpd_convert_keeps_ranks_with_one_pid_apart() {
    let regions = "Guid,Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp
        a,HIP_RUNTIME_API_EXT,hipLaunchKernel,7,7,1,10,20
        a,MARKER_CORE_RANGE_API,step,7,7,2,5,30
        b,rocm_hip_api,hipGraphLaunch,7,7,1,10,20
        b,mpi,MPI_Wait,7,7,2,30,40";
    let kernels = "Guid,Kind,Agent_Id,Graph_Exec_Id,Thread_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,Duration,Lds_Block_Size
        a,KERNEL_DISPATCH,Agent 1,,7,1,f,1,30,40,10,0
        b,KERNEL_DISPATCH,Agent 2,4.0,7,1,f,1,30,60,30,0";
    let agents = "Guid,Node_Id,Logical_Node_Id,Agent_Type,Domain,Name
        a,1,1,GPU,0,gfx942
        b,1,1,CPU,0,a CPU
        b,2,2,GPU,0,gfx950";
    let memory = r#"Guid,Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp,End_Timestamp
        a,MEMORY_ALLOCATION,MEMORY_ALLOCATION_ALLOCATE,Agent 1,64,0x00000000000000E0,3,1,2
        a,MEMORY_ALLOCATION,SCRATCH_MEMORY_ALLOCATE,Agent 1,4096,0x0000000000000000,0,3,4
        a,MEMORY_ALLOCATION,MEMORY_ALLOCATION_FREE,"""",0,0x00000000000000E0,4,50,51"#;
    let graphs = "Guid,Kind,Agent_Id,Start_Timestamp,End_Timestamp,Graph_Exec_Id,Kernel_Dispatch_Count\nb,Graph Launch,Agent 2,10,20,4,1";
    for (name, guid) in [("out_counter_collection_trace.csv", "Guid"), ("out_counter_collection.csv", "Pid")] {
        let counters = format!(
            "{guid},Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp
            b,1,Agent 2,7,f,SQ_WAVES,4.0,30,60"
        );
        let folder = Folder::new();
        let capture = import(
            &folder,
            &[
                ("out_regions_trace.csv", regions),
                ("out_kernel_trace.csv", kernels),
                ("out_agent_info.csv", agents),
                ("out_memory_allocation_trace.csv", memory),
                ("out_graph_launch_trace.csv", graphs),
                (name, &counters),
            ],
        );
        assert_eq!(sqlite3(&capture, DISPATCHES), "7|0|f|10\n10000007|0|f|30");
        assert_eq!(sqlite3(&capture, JOINED), "7|hipLaunchKernel\n10000007|hipGraphLaunch");
        assert_eq!(sqlite3(&capture, "SELECT Domain FROM Events ORDER BY Pid, StartNs"), "hip\nhip\nother");
        assert_eq!(sqlite3(&capture, "SELECT Pid FROM Counters JOIN Dispatches ON Id = DispatchId"), "10000007");
        assert_eq!(sqlite3(&capture, "SELECT Pid, Target FROM Devices"), "7|gfx942\n10000007|gfx950");
        assert_eq!(sqlite3(&capture, "SELECT Address, Bytes, EndNs FROM Allocations"), "224|64|50");
        assert_eq!(sqlite3(&capture, PROBLEMS), "1|records of scratch memory are not read");
    }
}

#[test]
fn tables_that_were_converted_from_a_database_beside_them_are_not_counted_again() {
    let folder = Folder::new();
    fs::create_dir(folder.path("in")).unwrap();
    let database = folder.write("in/7_results.db", rocpd_writer, &plain_run());
    let guid: String = sqlite3(&database, "SELECT value FROM rocpd_metadata WHERE tag = 'guid'");
    for (guid, dispatches) in [(&*guid, "4"), ("another", "5")] {
        let kernels =
            format!("Guid,Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n{guid},KERNEL_DISPATCH,1,f,1,2");
        let capture = import(&folder, &[("rocpd-output-data/out_kernel_trace.csv", &kernels)]);
        assert_eq!(sqlite3(&capture, "SELECT count(*) FROM Dispatches"), dispatches);
    }
}

const SIZES: &str = "Grid_Size,Workgroup_Size,LDS_Per_Workgroup,Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR";
const KEPT_SIZES: &str =
    "SELECT DISTINCT GridX, WorkgroupX, LdsBytes, ScratchBytes, Vgprs, Agprs, Sgprs FROM Dispatches";
const SYSTEM: &str = "max_waves_per_cu,ip_blocks,gpu_model,gpu_arch,cu_per_gpu\n32,SQ|TCC,MI300X,gfx942,304";

#[test]
fn a_wide_workload_gives_each_dispatch_once_with_the_counters_of_all_passes() {
    let folder = Folder::new();
    let joined = format!(
        "Dispatch_ID,GPU_ID,{SIZES},Wave_Size,Kernel_Name,Correlation_ID,Kernel_ID,SQ_WAVES,Kernel_ID_1,XCC_Index_2,SQC_DCACHE_REQ_READ_4,Start_Timestamp,End_Timestamp
        0,2,512,64,8,4,12,2,16,64,f(int) (.kd),0,7,8.0,7,0,1,41000000000100.25,41000000005100.75
        1,2,512,64,8,4,12,2,16,64,g(int) (.kd),0,8,9.0,8,0,2,1.0000000000001e+16,1.0000000000002e+16"
    );
    let pass = |columns: &str, values: &str| {
        format!(
            "Dispatch_ID,GPU_ID,PID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp{columns}
            1,2,{},512,g(int) (.kd),1.6E+14,1.6E+14{values}
            2,2,{0},512,f(int) (.kd),30,40{values}",
            50 + values.len()
        )
    };
    let calls =
        "Domain,Function,Process_Id,Correlation_Id,Start_Timestamp,End_Timestamp\nHIP_RUNTIME_API,hipFree,3,1,1,2";
    let capture = import(
        &folder,
        &[
            ("pmc_perf.csv", &joined),
            ("pmc_perf_0.csv", &pass(",SQ_WAVES", ",1")),
            ("pmc_perf_0_hip_api_trace.csv", calls),
            ("timestamps.csv", &pass("", "")),
            ("SQ_LEVEL_WAVES.csv", &pass(",SQ_ACCUM_PREV_HIRES", ",3")),
            ("SQ_IFETCH_LEVEL.csv", &pass(",SQ_ACCUM_PREV_HIRES", ",4")),
            ("pmc_dispatch_info.csv", "Dispatch_ID,Kernel_Name,GPU_ID\n0,f(int) (.kd),2"),
            ("saved_analysis/0.2_Dispatch_List.csv", "Dispatch_ID,Kernel_Name,GPU_ID\n0,f(int),2"),
            ("sysinfo.csv", SYSTEM),
        ],
    );
    assert_eq!(sqlite3(&capture, DISPATCHES), "50|2|f(int)|5000\n50|2|g(int)|1000");
    assert_eq!(sqlite3(&capture, KEPT_SIZES), "512|64|8|4|12|2|16");
    assert_eq!(
        sqlite3(&capture, "SELECT Name, Value FROM Counters WHERE DispatchId = 1 ORDER BY 1"),
        "SQC_DCACHE_REQ_READ_4|2.0\nSQ_ACCUM_PREV_HIRES:SQ_IFETCH_LEVEL|4.0\nSQ_ACCUM_PREV_HIRES:SQ_LEVEL_WAVES|3.0\nSQ_WAVES|9.0"
    );
    assert_eq!(sqlite3(&capture, "SELECT Pid, Device, Name, ComputeUnits FROM Devices"), "50|2|MI300X|304");
    assert!(
        sqlite3(&capture, PROBLEMS)
            .ends_with("hip_api_trace.csv is of one pass of the workload beside it; name it alone to read it")
    );
    // Under another name, the joined table is a kernel table like rocprof's.
    let renamed = Folder::new();
    let capture = import(&renamed, &[("mine.csv", &joined)]);
    assert_eq!(sqlite3(&capture, "SELECT DISTINCT Name FROM Counters"), "SQ_WAVES\nSQC_DCACHE_REQ_READ_4");
}

#[test]
fn a_long_workload_is_the_same_in_one_file_or_in_one_for_each_pass() {
    let header = format!(
        "GPU_ID,GUID,Dispatch_ID,{SIZES},Kernel_Name,Start_Timestamp,End_Timestamp,Kernel_ID,Counter_Name,Counter_Value\n"
    );
    let pass = |number: u64, counters: [&str; 2]| {
        let row = |(id, name): (u64, &str)| {
            let process = id / 2;
            let end = 1000 * number + 100 + id;
            format!(
                "2,p{number}-{process},{id},512,64,8,4,12,2,16,f,{},{end},0,{name},{}.0\n",
                1000 * number,
                10 * number + id
            )
        };
        (0..3).flat_map(|id| counters.map(|name| (id, name))).map(row).collect::<String>()
    };
    let [first, second] = [pass(1, ["A", "B"]), pass(2, ["B", "C"])];
    let [joined, one, two] =
        [format!("{header}{first}{second}"), format!("{header}{first}"), format!("{header}{second}")];
    let apart = [("results_pmc_perf_2.csv", &*one), ("results_pmc_perf_SQ_LEVEL_WAVES_ACCUM.csv", &two)];
    for files in [&[("pmc_perf.csv", &*joined)][..], &[("mine.csv", &joined)], &apart] {
        let folder = Folder::new();
        let capture = import(&folder, files);
        assert_eq!(sqlite3(&capture, DISPATCHES), "NULL|2|f|100\nNULL|2|f|101\n10000000|2|f|102");
        assert_eq!(sqlite3(&capture, KEPT_SIZES), "512|64|8|4|12|2|16");
        assert!(sqlite3(&capture, COUNTERS).ends_with("1|C|21.0\n2|A|12.0\n2|B|12.0\n2|C|22.0"));
        assert_eq!(sqlite3(&capture, "SELECT count(*) FROM Counters UNION ALL SELECT count(*) FROM Problems"), "9\n0");
    }
}

#[test]
fn omniperf_takes_its_times_from_the_table_that_has_them_and_names_what_differs() {
    let folder = Folder::new();
    let capture = import(
        &folder,
        &[
            ("pmc_perf.csv", "Index,KernelName,gpu-id,grd,SQ_WAVES\n0,f.kd,0,64,1\n1,f.kd,0,128,2"),
            ("timestamps.csv", "Index,KernelName,gpu-id,pid,grd,BeginNs,EndNs\n0,f.kd,0,5,64,10,30"),
        ],
    );
    assert_eq!(sqlite3(&capture, DISPATCHES), "5|0|f|20");
    assert_eq!(sqlite3(&capture, COUNTERS), "0|SQ_WAVES|1.0");
    assert!(sqlite3(&capture, PROBLEMS).contains("pmc_perf.csv has dispatches that the first pass lacks"));
}

#[test]
fn words_in_a_counters_cell_are_reported_with_their_line() {
    for name in ["results.csv", "pmc_perf.csv"] {
        let folder = Folder::new();
        let capture = import(&folder, &[(name, "Index,KernelName,gpu-id,GPUBusy\n0,a,0,75\n1,b,0,nearly 100")]);
        assert_eq!(sqlite3(&capture, COUNTERS), "0|GPUBusy|75.0");
        assert!(sqlite3(&capture, PROBLEMS).contains("line 3 has \"nearly 100\" for GPUBusy"));
    }
}

const KERNELS: &str = "Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp
KERNEL_DISPATCH,1,1,f,10,20
KERNEL_DISPATCH,1,2,g,30,50
";

#[test]
fn a_file_counts_once_however_it_is_reached() {
    let folder = Folder::new();
    // Files are known by their contents, so this one need not be compressed.
    import(&folder, &[("7_kernel_trace.csv", KERNELS), ("7_kernel_trace.csv.gz", KERNELS)]);
    let capture = folder.import(&["in", "in/../in", "in/7_kernel_trace.csv"].map(|name| folder.path(name)));
    assert_eq!(sqlite3(&capture, DISPATCHES), "7|1|f|10\n7|1|g|20");
    assert!(sqlite3(&capture, PROBLEMS).contains("csv.gz is taken to repeat"));
}

#[test]
fn traces_that_were_joined_into_one_file_are_kept_apart_or_reported() {
    let folder = Folder::new();
    let capture = import(&folder, &[("7_kernel_trace.csv", &KERNELS.repeat(3))]);
    assert_eq!(sqlite3(&capture, "SELECT Pid, count(*) FROM Dispatches GROUP BY 1"), "7|2\n10000007|2\n20000007|2");
    let capture = import(&folder, &[("7_kernel_trace.csv", &format!("{KERNELS}KERNEL_DISPATCH,1,1,f,10,20"))]);
    assert!(sqlite3(&capture, PROBLEMS).contains("line 4 has \"1\" for Dispatch_Id, as an earlier line has"));
}

#[test]
fn impossible_times_are_left_out_with_their_line() {
    for times in ["60,55", "0,2000000000000000", "60,18446744073709551615"] {
        let rocprof = format!("Index,KernelName,gpu-id,BeginNs,EndNs\n0,f,1,10,20\n1,g,1,30,50\n2,h,1,{times}");
        for table in [format!("{KERNELS}KERNEL_DISPATCH,1,3,h,{times}"), rocprof] {
            let folder = Folder::new();
            let capture = import(&folder, &[("a.csv", &table)]);
            assert_eq!(sqlite3(&capture, "SELECT EndNs - StartNs FROM Dispatches ORDER BY Id"), "10\n20\nNULL");
            assert!(
                sqlite3(&capture, PROBLEMS).contains("impossible times, which are left out; the first are on line 4")
            );
        }
    }
}
