//! Processes that leave their parent's group or session, as omp's commands and its daemon do.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, process, thread};

use ompkit_protocol::process::go_on_as;
use rustix::process::{setpgid, setsid};

fn announce_and_close_stdout() {
    println!("{}", process::id());
    rustix::stdio::dup2_stdout(File::create("/dev/null").unwrap()).unwrap();
}

/// `detach session|group COMMAND…` leads a new one, prints its id and goes on as the command.
/// `quiet-group` prints nothing.
pub(super) fn detach() -> i32 {
    let args: Vec<String> = env::args().skip(1).collect();
    match args[0].as_str() {
        "session" => setsid().map(drop).unwrap(),
        _ => setpgid(None, None).unwrap(),
    }
    if args[0] != "quiet-group" {
        announce_and_close_stdout();
    }
    let mut command = Command::new(&args[1]);
    panic!("{}", go_on_as(command.args(&args[2..])));
}

/// A daemon with one service, which has an orphan. It prints the ids of the three.
#[expect(clippy::zombie_processes, reason = "the test ends them")]
pub(super) fn run() -> i32 {
    setsid().unwrap();
    let service = "echo $$; (sleep 300 >/dev/null & echo $!); exec sleep 300 >/dev/null";
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", service]).stdin(Stdio::null());
    shell.process_group(0).spawn().unwrap();
    announce_and_close_stdout();
    thread::sleep(Duration::from_secs(300));
    0
}
