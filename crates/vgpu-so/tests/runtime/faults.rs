//! What faults on hardware gets one message here, and then reaches the runtime, which ends the program.

use crate::harness::{Outcome, Run};

/// What a runtime says as it aborts, and the `hipError_t` of one that does not.
type Verdict = (&'static str, u32);
const MEMORY_FAULT: Verdict = ("Memory access fault by GPU node-1", 700);
const ILLEGAL_INSTRUCTION: Verdict = ("HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", 719);
const EXCEPTION: Verdict = ("HSA_STATUS_ERROR_EXCEPTION", 719);

#[track_caller]
fn stopped_by_runtime(file: &'static str, case: &str, (verdict, error): Verdict) -> Outcome {
    let outcome = Run::case(file, case, "gfx90a").finish();
    let aborted = outcome.status == 128 + libc::SIGABRT && outcome.stderr.contains(verdict);
    // HIP 7 does not abort, but fails the next call.
    let call_failed = outcome.status == 1 && outcome.stderr.contains(&format!("Synchronize() (status {error})"));
    assert!(aborted || call_failed, "{outcome:#?}");
    outcome
}

#[track_caller]
fn kernel_faults_at_printed_address(case: &str) {
    let outcome = stopped_by_runtime("kernels.hip", case, MEMORY_FAULT);
    outcome.complained_of(&["kernel step", &format!("unmapped address {}", outcome.stdout.trim()), "at offset 0x"]);
}

#[test]
fn the_hosts_own_memory_is_out_of_reach() {
    kernel_faults_at_printed_address("store_to_the_hosts_stack");
}

#[test]
fn freed_memory_is_out_of_reach() {
    kernel_faults_at_printed_address("store_after_free");
}

#[test]
fn freed_managed_memory_is_out_of_reach() {
    kernel_faults_at_printed_address("store_after_managed_free");
}

#[test]
fn an_unknown_instruction_is_named() {
    let outcome = stopped_by_runtime("kernels.hip", "unknown_instruction", ILLEGAL_INSTRUCTION);
    outcome.complained_of(&["kernel gibberish", "unknown instruction at offset 0x4", "ff ff ff ff"]);
}

#[test]
fn a_trap_is_an_exception() {
    stopped_by_runtime("kernels.hip", "trap", EXCEPTION).complained_of(&["kernel give_up", "trap 2"]);
}

#[test]
fn a_memory_fault_names_the_kernel_the_line_the_address_and_the_nearest_allocation() {
    let outcome = stopped_by_runtime("device.hip", "store_past_the_end", MEMORY_FAULT);
    let [place, allocation] = outcome.stdout.lines().collect::<Vec<&str>>()[..] else { panic!("{outcome:#?}") };
    outcome.complained_of(&["kernel overrun: ", place, allocation]);
}

#[test]
fn a_failed_assertion_is_printed_and_stops_the_kernel() {
    let outcome = stopped_by_runtime("device.hip", "failed_assertion", EXCEPTION);
    outcome.complained_of(&["kernel insist", "trap 2"]);
    let printed: String = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(
        printed.starts_with("held\n") && printed.contains("assertion `threadIdx.x < limit' failed"),
        "{outcome:#?}"
    );
}

#[test]
fn strict_checks_are_on_unless_the_device_is_lenient() {
    let outcome = stopped_by_runtime("device.hip", "missing_wait", ILLEGAL_INSTRUCTION);
    outcome.complained_of(&["kernel hasty: ", "device.hip:", "use of v9 with no sufficient s_waitcnt", "`lenient`"]);
    crate::computes("device.hip", "missing_wait", "gfx90a:lenient");
}

#[test]
fn the_command_processor_checks_addresses() {
    stopped_by_runtime("queues.cpp", "unmapped_signal", MEMORY_FAULT).complained_of(&["address 0x123408"]);
}

#[test]
fn the_copy_engine_checks_addresses() {
    let outcome = stopped_by_runtime("queues.cpp", "copy_from_unmapped_memory", MEMORY_FAULT);
    outcome.complained_of(&["copy engine: read of unmapped address", " 0 bytes after the mapping"]);
}

#[test]
fn a_bad_packet_stops_only_its_queue() {
    let outcome = Run::case("queues.cpp", "bad_packet", "gfx90a").finish();
    outcome.complained_of(&["unknown AQL packet type 119"]);
    assert_eq!(outcome.status, 0, "{outcome:#?}");
}

#[test]
fn a_program_that_ignores_a_fault_still_ends() {
    let outcome = Run::case("kernels.hip", "exit_after_a_fault", "gfx90a").finish();
    outcome.complained_of(&["kernel step", "unmapped address 0x0 "]);
    assert!([0, 128 + libc::SIGABRT].contains(&outcome.status), "{outcome:#?}");
}
