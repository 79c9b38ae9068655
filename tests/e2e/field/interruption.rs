//! A signal to a command that runs other programs leaves none of them, and no folder, behind.

use std::fs;

use ompkit_harness::host::process::{Exit, Signal};
use rstest::rstest;
use rustix::process::{Pid, test_kill_process};

use super::{executable, start};
use crate::support::{OMPKIT, Scratch};

#[rstest]
#[tokio::test]
async fn a_terminating_signal_leaves_nothing_behind(
    #[values(
        "check --omp=./omp --check=print/flags",
        "judge -- ./omp",
        "shrink bug.jsonl -- ./omp"
    )]
    command: &str,
    #[values(
        Signal::HUP,
        Signal::QUIT,
        Signal::USR1,
        Signal::ALARM,
        Signal::XCPU,
        Signal::ABORT
    )]
    signal: Signal,
) {
    let scratch = Scratch::new();
    scratch.write("work/bug.jsonl", "{\"type\":\"session\"}\n");
    let (pid_file, signal) = (scratch.path("pid"), signal.as_raw());
    let script = format!(
        "[ \"$1\" = --version ] && exec echo omp/18.2.3\n\
         echo $$ >'{}'; kill -{signal} $PPID; exec sleep 600",
        pid_file.display()
    );
    executable(&scratch, "work/omp", &script);
    let mut ompkit = scratch.command(OMPKIT);
    ompkit.args(command.split(' '));
    let mut ompkit = start(ompkit);
    let output = ompkit.finish().await;
    assert_eq!(
        output.exit,
        Ok(Exit::Code(128 + signal)),
        "{}",
        output.stderr
    );
    let pid = fs::read_to_string(pid_file)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    // A container's first process may leave it a zombie.
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    assert!(stat.contains(") Z") || test_kill_process(Pid::from_raw(pid).unwrap()).is_err());
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}
