//! What an installed binary needs of the machine, and the help that it installs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::files::with_small_disk;
use crate::harness::{HIPTRACER, Place, program};

#[test]
fn libraries_beside_the_binary_are_used_if_they_are_its_own_and_nobody_else_can_change_them() {
    let place = Place::new();
    place.run("install").args(["-D", HIPTRACER, "bin/hiptracer"]).passes();
    place.hiptracer("install-links lib/hiptracer").passes();
    let beside = place.path("lib/hiptracer/libhiptracer.so");
    let cached = place.library("");
    let chosen = || place.run(place.path("bin/hiptracer")).arg("lib-path").passes().stdout.trim().to_owned();
    assert_eq!(chosen(), beside.to_str().unwrap());
    fs::set_permissions(place.path("lib"), Permissions::from_mode(0o777)).unwrap();
    assert_eq!(chosen(), cached);
    fs::set_permissions(place.path("lib"), Permissions::from_mode(0o755)).unwrap();
    fs::write(&beside, "another release's").unwrap();
    assert_eq!(chosen(), cached);
}

#[test]
fn a_read_only_home_and_a_noexec_tmp_are_passed_over() {
    let place = Place::new();
    // The programs are copied, since the checkout may be in a folder that is about to be hidden.
    let script: &str = "mount -t tmpfs shm /dev/shm; cp $0 /dev/shm; cp $1 /dev/shm/program; cd /dev/shm
        mount -t tmpfs -o noexec tmp /var/tmp
        export HOME=/dev/shm/home HIPTRACER_SPOOL=/dev/shm; unset XDG_CACHE_HOME XDG_RUNTIME_DIR TMPDIR
        mkdir home; mount -t tmpfs -o ro home home; mount -t tmpfs -o noexec tmp /tmp
        ./hiptracer lib-path; ./hiptracer ./program plain
        mount -t tmpfs -o noexec shm /dev/shm; ./hiptracer lib-path";
    let Some(run) = with_small_disk(&place, script) else { return };
    let said: [&str; 4] = ["CAPTURE COMPLETE", "set XDG_CACHE_HOME", "/tmp/hiptracer-0: it is mounted noexec", "home"];
    run.fails(1, &said).printed(&["/dev/shm/hiptracer-0/", "passed"]);
}

#[test]
fn a_spool_and_a_merged_capture_are_private_whatever_the_umask() {
    let place = Place::new();
    let script: &str = r#"umask 0
        $0 trace --virtual-gpu -o t.db -- sh -c '$0 plain; stat -c %a "$HIPTRACER_SESSION" t.db.partial/*.db' $1
        $0 export t.db -f sqlite -o merged.db; stat -c %a t.db merged.db"#;
    let run = place.run("sh").args(["-ec", script, HIPTRACER]).arg(program("endings.hip"));
    assert_eq!(run.passes().stdout, "passed\n600\n600\n600\n600\n");
}

#[test]
fn man_pages_and_completions_know_the_commands() {
    let place = Place::new();
    assert_eq!(place.hiptracer("install-help .").passes().stdout.lines().count(), 4);
    assert!(fs::read_to_string(place.path("share/man/man1/hiptracer-replay.1")).unwrap().contains("\\-\\-until"));
    let script: &str = ". share/bash-completion/completions/hiptracer
        COMP_WORDS=(hiptracer doctor --se) COMP_CWORD=2; _hiptracer hiptracer --se doctor; echo ${COMPREPLY[*]}";
    assert_eq!(place.run("bash").args(["-c", script]).passes().stdout, "--self-test\n");
    place.tell("file");
    place.hiptracer("install-help file").fails(1, &["cannot write in file"]);
}
