//! Wrong builds of kernels, judged by `replay --replace` and by running them in their program.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_testkit as kit;

use crate::harness::{Place, source};

const GROUPS: usize = 10;
const PER_GROUP: usize = 24;
/// The words in each of a kernel's three buffers, of which the second has integers.
const ROOM: usize = 96;
/// Flags, and the relative and absolute tolerance that they give.
const TOLERANCES: [(&str, f64, f64); 3] =
    [("", 0.0, 0.0), ("--rtol 1e-4", 1e-4, 0.0), ("--atol 0.01 --type f32", 0.0, 0.01)];
/// The kernels share no memory, so one replay can judge several. It names ten differences, and a kernel has up to three.
const AT_ONCE: usize = 4;

fn build(flag: &str) -> PathBuf {
    kit::link(&kit::compile(&source("mutants.hip"), &["-fPIC", "-c", "-std=c++17", flag]), &[])
}

/// The words that each kernel of a build leaves in its buffers, with no recording and no replay.
fn results(place: &Place, program: &Path) -> Vec<Vec<[u8; 4]>> {
    place.on_gpu("run --").arg(program).arg("results").passes();
    fs::read(place.path("results")).unwrap().as_chunks().0.chunks(3 * ROOM).map(<[_]>::to_vec).collect()
}

fn is_within(right: &[[u8; 4]], wrong: &[[u8; 4]], relative: f64, absolute: f64) -> bool {
    right.iter().zip(wrong).enumerate().all(|(index, (&right, &wrong))| {
        let [old, new] = [right, wrong].map(|word| f64::from(f32::from_le_bytes(word)));
        let is_loose = index / ROOM != 1 && relative + absolute > 0.0;
        right == wrong || is_loose && (new - old).abs() <= absolute + relative * old.abs()
    })
}

#[test]
fn no_wrong_build_is_verified_and_every_right_one_is() {
    let seed = std::env::var("HIPTRACER_TEST_SEED").unwrap_or("1".into());
    let right = build("-DSEED=0");
    let wrong = build(&format!("-DSEED={seed}"));
    let rebuilt = kit::compile(&source("mutants.hip"), &["--genco", "-std=c++17", "-O1"]);
    let place = Place::new();
    let expected = results(&place, &right);
    let mutated = results(&place, &wrong);
    assert_eq!([expected.len(), mutated.len()], [GROUPS * PER_GROUP; 2]);
    let replace = |number: usize, file: &Path| format!("--replace=mutant<{number}>={}", file.display());

    let at_once = if std::env::var_os("HIPTRACER_TEST_REPEAT").is_some() { 1 } else { AT_ONCE };
    let mut caught = 0;
    for group in 0..GROUPS {
        place.on_gpu("--").arg(&right).arg("group").env("GROUP", group.to_string()).passes();
        let (flags, relative, absolute) = TOLERANCES[group % TOLERANCES.len()];
        let (harmless, harmful): (Vec<usize>, Vec<usize>) = (group * PER_GROUP..(group + 1) * PER_GROUP)
            .partition(|&number| is_within(&expected[number], &mutated[number], relative, absolute));
        let rights = harmful.iter().map(|&number| replace(number, &rebuilt));
        let all = place.replay(flags).args(rights).args(harmless.iter().map(|&number| replace(number, &wrong)));
        all.passes().printed(&["REPLAY VERIFIED", "24 launches compared with the original"]);
        for numbers in harmful.chunks(at_once) {
            let ended = place.replay(flags).args(numbers.iter().map(|&number| replace(number, &wrong))).finish();
            let ended = ended.with_code(1).printed(&["REPLAY DIVERGED"]);
            for number in numbers {
                let is_named =
                    |line: &str| line.starts_with("What the new build") && line.contains(&format!("<{number}>"));
                assert!(ended.stdout.lines().any(is_named), "{number} {flags}: {ended:#?}");
            }
        }
        caught += harmful.len();
    }
    println!("{caught} of {} wrong builds change a result beyond the tolerance", GROUPS * PER_GROUP);
    assert!((200..GROUPS * PER_GROUP).contains(&caught), "{caught}");
}
