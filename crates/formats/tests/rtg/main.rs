//! rtg_tracer's text as it is read and written, and the converter's and rpt's reports.

#[allow(dead_code, reason = "it also serves the tests of other formats")]
#[path = "../export/common.rs"]
mod common;
mod reading;
mod rpt;
mod samples;
mod timeline;

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;

use hiptracer_formats::rtg::{self, Traces};
use hiptracer_formats::{Result, Source};
use hiptracer_model::timeline::Problem;

use common::Folder;

/// One line of each kind, of 2021 and 2025.
const LINES: &str = "\
HSA: pid:7 tid:140000000000001 hsa_agent_get_info (agent_94, 17, \"a (b)\") ret=-3 @1000 +152
HSA: pid:7 tid:140000000000001 dispatch queue:5 agent:94000000000002 signal:11 name:'_Z3addPf.kd' tick:2100 id:0 workgroup:{64,2,1} grid:{512,2,1}
HIP: pid:7 tid:140000000000001 hipLaunchKernel(f=0x1, list= [2]) [_Z3addPf] ret=0 @2000 +1500
HSA: pid:7 tid:140000000000001 barrier queue:5 agent:94000000000002 signal:12 dep1:11 dep2:0 dep3:0 dep4:0 dep5:9 tick:3600 id:1
HSA: pid:7 tid:140000000000001 vendor queue:6 agent:94000000000002 signal:13 dep:12 tick:4700 id:2
HSA: pid:7 tid:140000000000002 dispatch queue:5 agent:94000000000002 signal:11 name:'_Z3addPf.kd' start:5000 stop:6010 id:0
HSA: pid:7 tid:140000000000002 barrier queue:5 agent:94000000000002 signal:12 start:6010 stop:6110 dep1:11 dep2:0 dep3:0 dep4:0 dep5:9 id:1
HSA: pid:7 tid:140000000000002 vendor queue:6 agent:94000000000002 signal:13 start:6200 stop:6300 dep:12 id:2
HSA: pid:7 tid:140000000000002 copy agent:94000000000002 signal:14 start:31010 stop:32010 dep1:13 dep2:0 dep3:0 dep4:0 dep5:0
HIP: pid:7 tid:140000000000001 hipFree  ret=1 @33000 +20
RTX: pid:7 tid:140000000000001 me @ home @34000
RTX: pid:7 tid:140000000000001 step 1 @900 +40000
";

/// `profile:` lines of rtg_tracer and of the hcc runtime, among a program's output.
const PROFILE: &str = "\
starting
profile:  kernel;\t      add(float*);\t  10.0 us;\t1000000;\t1010000;\t#0.0.1;
profile:  kernel;\t      a; b;\t  10.0 us;\t900000;\t1005000;\t1015000;\t#0.1.1;
step
profile:    copy;\tHostToDevice_sync_fast;\t   4.0 us;\t1012000;\t1016000;\t#0.0.2;\t4096 bytes;\t0.0 MB;\t1.0 GB/s;
profile: barrier;\tdepcnt=1,acq=none,rel=sys;\t  25.0 us;\t1000000;\t1025000;\t#0.0.3; deps=#0.1.1
noise
step
profile:  kernel;\t      add(float*);\t  20.0 us;\t1080000;\t1100000;\t#0.0.4;
profile: copyslo;\tDeviceToHost;\t 800.0 us;\t1200000;\t2000000;\t#1.0.1;\t8 bytes;\t0.0 MB;\t0.0 GB/s;
done
";

impl Folder {
    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }
}

/// What a report printed, and the problems that it told of.
struct Printed {
    text: String,
    problems: String,
}

fn print(
    files: &[PathBuf],
    report: impl FnOnce(&Traces, &mut Vec<u8>, &dyn Fn(&Problem)) -> Result<()>,
) -> Result<Printed> {
    let (mut text, problems): (Vec<u8>, RefCell<String>) = Default::default();
    let traces = Traces::new(Source::open_or(files, Some(&rtg::FORMAT))?);
    report(&traces, &mut text, &|problem| *problems.borrow_mut() += &format!("{problem:?}\n"))?;
    Ok(Printed { text: String::from_utf8_lossy(&text).into(), problems: problems.into_inner() })
}

/// The events of a file of Chrome's JSON, which must parse strictly.
fn events(json: &str) -> Vec<serde_json::Value> {
    serde_json::from_str::<serde_json::Value>(json).unwrap()["traceEvents"].as_array().unwrap().clone()
}
