//! The recorder's caller sees what it would have seen without it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::Arc;

use fake_omp::shared::recording::{Event, Stream};
use ompkit_harness::host::process::{Exit, Signal};
use rstest::rstest;
use rustix::process::{Pid, kill_process, kill_process_group};
use rustix::termios::Winsize;

use super::{line, recorded, recorder, replayer, start};
use crate::support::{DEADLINE, OMPKIT, Scratch};

#[rstest]
#[case::success("exit 0", Exit::Code(0))]
#[case::failure("exit 7", Exit::Code(7))]
#[case::terminated("kill -TERM $$", Exit::Signal(15))]
#[case::killed("kill -KILL $$", Exit::Signal(9))]
#[tokio::test]
async fn bytes_and_ending_pass_through_and_replay(#[case] end: &str, #[case] exit: Exit) {
    let scratch = Scratch::new();
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let script = format!("cat; printf 'oops\\r' >&2; {end}");
    for command in [
        recorder(&scratch, &script),
        replayer(&scratch, "rec", &["-p"]),
    ] {
        let mut process = start(command);
        process.send(&bytes[..]);
        let output = process.finish().await;
        assert_eq!((output.exit, &output.stderr[..]), (Ok(exit), "oops\r"));
        assert!(output.stdout == bytes);
    }
    assert!(recorded(&scratch).bytes[Stream::Stdin] == bytes);
}

#[tokio::test]
async fn output_streams_and_its_chunks_are_kept() {
    let scratch = Scratch::new();
    let script = r"printf 'one\n\347'; read -r _; printf '\265\220\n'; exec >&-; read -r _";
    let mut process = start(recorder(&scratch, script));
    assert_eq!(line(&mut process).await, "one");
    process.send("\n");
    assert_eq!(line(&mut process).await, "結");
    assert_eq!(
        process.line().await,
        Ok(None),
        "stdout closes when omp closes it"
    );
    process.finish().await;
    let recording = recorded(&scratch);
    let chunks: Vec<_> = recording
        .timeline()
        .filter_map(|(_, chunk)| chunk)
        .collect();
    let expected = [
        (Stream::Stdout, 0..5),
        (Stream::Stdin, 0..1),
        (Stream::Stdout, 5..8),
    ];
    assert_eq!(chunks, expected);
}

#[rstest]
#[tokio::test]
async fn a_signal_reaches_omp_once(
    #[values(Signal::INT, Signal::TERM, Signal::HUP)] signal: Signal,
    #[values(kill_process, kill_process_group)] send: fn(Pid, Signal) -> rustix::io::Result<()>,
) {
    let scratch = Scratch::new();
    // Under `&` or `nohup` it is ignored, and a shell that inherits that cannot trap it.
    signal_hook::flag::register_conditional_default(signal.as_raw(), Arc::new(true.into()))
        .unwrap();
    // A shell overlooks a signal that comes just before it blocks, so it never blocks for long.
    let script = "trap 'echo got' INT TERM HUP; trap 'echo end; exit 5' USR1; echo ready; \
                  while :; do sleep 0.05 & wait $!; done";
    let mut process = start(recorder(&scratch, script));
    let pid = Pid::from_raw(process.pid() as i32).unwrap();
    assert_eq!(line(&mut process).await, "ready");
    send(pid, signal).unwrap();
    assert_eq!(line(&mut process).await, "got");
    // Once it is in the recording, any second copy has been sent before what follows.
    let noted = Event::Signalled {
        signal: signal.as_raw(),
    };
    until(|| recorded(&scratch).events().any(|event| *event == noted)).await;
    kill_process(pid, Signal::USR1).unwrap();
    assert_eq!(process.wait().await, Ok(Exit::Code(5)));
    let stdout = String::from_utf8(process.finish().await.stdout).unwrap();
    assert_eq!(stdout, "ready\ngot\nend\n");
}

/// A file gives no event to wait on.
async fn until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(DEADLINE, poll).await.unwrap();
}

#[tokio::test]
async fn a_killed_recorder_takes_omp_with_it_and_leaves_what_was_seen() {
    let scratch = Scratch::new();
    let script = r#"echo '{"type":"session"}'; exec sleep 600"#;
    let mut process = start(recorder(&scratch, script));
    let seen = line(&mut process).await;
    process.signal(Signal::KILL);
    assert_eq!(process.survivors(DEADLINE).await, [0; 0]);
    let replayed = start(replayer(&scratch, "rec", &[])).finish().await;
    assert_eq!(replayed.stdout, format!("{seen}\n").as_bytes());
    assert_eq!(replayed.exit, Ok(Exit::Signal(9)));
}

#[tokio::test]
async fn the_recorder_ends_with_omp_while_a_grandchild_holds_the_pipes() {
    let scratch = Scratch::new();
    let mut process = start(recorder(&scratch, "sleep 600 & echo last; exit 3"));
    assert_eq!(process.wait().await, Ok(Exit::Code(3)));
    assert_eq!(line(&mut process).await, "last");
}

#[test]
fn a_closed_stdout_reaches_omp_as_it_would_have() {
    let scratch = Scratch::new();
    let script = "trap '' PIPE; while echo line 2>/dev/null; do :; done; exit 4";
    let mut command = recorder(&scratch, script);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 5])
        .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(4));
    let recording = recorded(&scratch);
    assert_eq!(recording.ending(), Some(Exit::Code(4)));
    assert!(recording.bytes[Stream::Stdout].starts_with(b"line\n"));
}

#[test]
fn a_full_disk_stops_the_recording_and_nothing_else() {
    let scratch = Scratch::new();
    let prompt = "a line of the prompt\n".repeat(20_000);
    let script = format!("ulimit -f 16; exec '{OMPKIT}' record -o rec -- sh -c 'cat; exit 6'");
    let mut command = scratch.run("sh");
    let run = command
        .args(["-c", &script])
        .write_stdin(&prompt[..])
        .assert();
    let run = run
        .code(6)
        .stderr(predicates::str::contains("is not whole"));
    assert!(run.get_output().stdout == prompt.as_bytes());
    let recording = recorded(&scratch);
    let saved = &recording.bytes[Stream::Stdin];
    assert!(!saved.is_empty() && prompt.as_bytes().starts_with(saved));
    assert_eq!(recording.ending(), None);
}

#[test]
fn a_disk_that_is_full_from_the_start_leaves_the_folder_fit_for_another_try() {
    let scratch = Scratch::new();
    let record = format!("'{OMPKIT}' record -o rec -- echo ran");
    let script = format!("(ulimit -f 0; {record}); echo $?; {record}");
    let run = scratch.run("sh").args(["-c", &script]).assert();
    run.success().stdout("2\nran\n");
}

#[tokio::test]
async fn the_bridges_socket_is_found_under_the_pid_that_was_spawned() {
    let scratch = Scratch::new();
    let mut command = recorder(&scratch, "echo $$; exec cat");
    command
        .env("NOLI_BRIDGE_DIR", scratch.path("tmp"))
        .env("NOLI_BRIDGE_TOKEN", "token");
    let mut process = start(command);
    let socket = |pid: String| scratch.path(&format!("tmp/omp-{pid}.sock"));
    let (real, alias) = (
        socket(line(&mut process).await),
        socket(process.pid().to_string()),
    );
    // The second round is a sidecar that has been restarted.
    for _ in 0..2 {
        let _ = std::fs::remove_file(&real);
        let listener = UnixListener::bind(&real).unwrap();
        listener.set_nonblocking(true).unwrap();
        until(|| UnixStream::connect(&alias).is_ok() && listener.accept().is_ok()).await;
        assert!(alias.symlink_metadata().unwrap().file_type().is_socket());
    }
    process.finish().await;
    assert!(real.exists() && !alias.exists());
}

fn terminal() -> (File, OwnedFd) {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty());
    (ours.into(), theirs.unwrap())
}

#[test]
fn omp_has_a_terminal_if_the_caller_has_one() {
    let scratch = Scratch::new();
    let (screen, theirs) = terminal();
    let resize = |ws_row| {
        let (ws_col, ws_xpixel, ws_ypixel) = (99, 0, 0);
        let size = Winsize {
            ws_row,
            ws_col,
            ws_xpixel,
            ws_ypixel,
        };
        rustix::termios::tcsetwinsize(&screen, size).unwrap();
    };
    resize(30);
    // The list is made first, since a subshell that starts as the signal comes could take the trap.
    let script = "ticks=$(seq 600); trap 'stty size <&3; exit' WINCH; exec 3>&1; \
                  test -t 0 -a -t 1 -a -t 2 || exit; stty size <&3; for _ in $ticks; do sleep 0.1; done";
    let mut command = recorder(&scratch, script);
    let copy = || theirs.try_clone().unwrap();
    let mut child = command
        .stdin(copy())
        .stdout(copy())
        .stderr(copy())
        .spawn()
        .unwrap();
    drop((command, theirs));
    let mut lines = BufReader::new(&screen).split(b'\n').map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), b"30 99\r");
    resize(41);
    kill_process(Pid::from_child(&child), Signal::WINCH).unwrap();
    assert_eq!(lines.next().unwrap(), b"41 99\r");
    assert!(
        lines
            .next()
            .unwrap()
            .starts_with(b"ompkit: recorded in rec; removed nothing")
    );
    child.wait().unwrap();
    assert_eq!(recorded(&scratch).bytes[Stream::Stdout], b"30 99\n41 99\n");
}
