//! The rules of Trace Compass's ROCm analysis, applied to what babeltrace2 reads. It fails where they would.

use std::collections::HashMap;
use std::path::Path;

use hiptracer_testkit::{CtfEvent, babeltrace};

use crate::made_up::{Interval, sorted};

/// What Trace Compass would draw.
#[derive(Default)]
pub struct Analysis {
    pub calls: Vec<Interval>,
    pub operations: Vec<Interval>,
    /// Labels that no operation took. Each slows every later search.
    pub unused_labels: usize,
    pub events: Vec<CtfEvent>,
}

fn launches_have_labels(events: &[CtfEvent]) -> bool {
    let mut first: Option<u64> = None;
    let mut launches: u32 = 0;
    events.iter().any(|event| {
        if event.name == "hipLaunchKernelBegin" {
            (first, launches) = (first.or(Some(event.number("correlation_id"))), launches + 1);
        }
        launches < 100 && event.name == "hip_op_begin" && first == Some(event.number("correlation_id"))
    })
}

pub fn analyse(folder: &Path) -> Analysis {
    let metadata: String = std::fs::read_to_string(folder.join("metadata")).unwrap();
    let env: &str = metadata.split("env {").nth(1).unwrap().split('}').next().unwrap();
    assert!(
        env.contains("tracer_name = \"barectf\";") && env.contains("rocprofiler_version =") && !env.contains("args")
    );
    let events: Vec<CtfEvent> = babeltrace(folder);
    let mut found = Analysis::default();
    let has_launch_labels: bool = launches_have_labels(&events);
    let mut labels: HashMap<u64, Vec<&str>> = HashMap::new();
    let mut stacks: HashMap<(u64, &str), Vec<(&str, u64)>> = HashMap::new();
    let mut running: HashMap<[u64; 3], (&str, u64)> = HashMap::new();
    for event in events.iter().filter(|event| event.name != "hsa_handle_type") {
        let name: &str = &event.name;
        let time: u64 = event.time;
        let operation = || ["correlation_id", "agent_id", "queue_id"].map(|field| event.number(field));
        let (begin, end): (&str, &str) = match name {
            "hip_op_begin" => {
                let slots = labels.get_mut(&operation()[0]).filter(|slots| !slots.is_empty());
                let label: &str = slots.unwrap_or_else(|| panic!("no label for {event:?}")).remove(0);
                let label: &str = if label.is_empty() { event.text("kernel_name") } else { label };
                assert!(running.insert(operation(), (label, time)).is_none(), "{event:?} cannot be paired");
                continue;
            }
            "hip_op_end" => {
                let (label, start) = running.remove(&operation()).unwrap();
                found.operations.push((label.into(), start, Some(time)));
                continue;
            }
            _ if name.starts_with("hip") => ("Begin", "End"),
            _ if name.starts_with("hsa") => ("_begin", "_end"),
            _ => continue,
        };
        let stack: &mut Vec<(&str, u64)> = stacks.entry((event.number("thread_id"), begin)).or_default();
        if let Some(function) = name.strip_suffix(end) {
            let (called, start) = stack.pop().unwrap();
            assert_eq!(called, function);
            // Trace Compass keeps no interval that has no length, and this one is no call.
            if called != "hipMemcpy_label" || time != start {
                found.calls.push((called.into(), start, Some(time)));
            }
            continue;
        }
        stack.push((name.strip_suffix(begin).unwrap(), time));
        let field: &str = match name {
            "hipLaunchKernelBegin" if has_launch_labels => "kernel_name",
            _ if name.starts_with("hipMemcpy") => "kind",
            _ => continue,
        };
        labels.entry(event.number("correlation_id")).or_default().push(event.text(field));
    }
    assert!(running.is_empty());
    let open = stacks.into_values().flatten().map(|(name, start)| (name.into(), start, None));
    let calls = sorted(open.chain(found.calls));
    let unused_labels = labels.values().map(Vec::len).sum();
    Analysis { calls, operations: sorted(found.operations), unused_labels, events }
}
