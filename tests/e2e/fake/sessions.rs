//! Sessions across processes, side by side, and when writing fails.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;

use rstest::rstest;
#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};

use super::{Live, fake, run};
use crate::support::{FAKE_OMP, Scratch};

const COUNTING: &str = r#"reply = [{ text = "one" }, { text = "two" }, { text = "three" }]"#;

/// The one transcript in the fake's home.
fn transcript(scratch: &Scratch) -> PathBuf {
    let only = |folder: PathBuf| {
        fs::read_dir(folder)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
    };
    only(only(scratch.path("fake/agent/sessions")))
}

#[test]
fn sixty_four_fakes_share_no_state() {
    let scratch = Scratch::new();
    let scenario = scratch.write("counting.toml", COUNTING);
    let command = || {
        let mut command = fake(&scratch, scenario.to_str().unwrap());
        command.env("FAKE_OMP_JOURNAL", scratch.path("journal"));
        command
    };
    let first: Vec<_> = (0..64).map(|_| Live::start(&mut command(), "Hi")).collect();
    let ids: BTreeSet<_> = first
        .into_iter()
        .map(|mut live| live.finish().session())
        .collect();
    assert_eq!(ids.len(), 64);
    let second: Vec<_> = ids
        .iter()
        .map(|id| Live::start(command().args(["--resume", id]), id))
        .collect();
    for (mut live, id) in second.into_iter().zip(&ids) {
        let done = live.finish();
        assert_eq!((&done.session(), done.answer().as_str()), (id, "two"));
    }
    let journal = fs::read_to_string(scratch.path("journal")).unwrap();
    assert_eq!(
        journal
            .lines()
            .flat_map(serde_json::from_str::<serde_json::Value>)
            .count(),
        128
    );
}

#[test]
fn a_resume_may_bring_another_scenario() {
    let scratch = Scratch::new();
    let id = run(&mut fake(&scratch, COUNTING), "Hi").session();
    let other = run(
        fake(&scratch, "reply = [{ text = 'other' }]").args(["-r", &id.to_uppercase()]),
        "Hi",
    );
    assert_eq!((other.answer().as_str(), other.session()), ("other", id));
}

#[test]
fn sessions_stay_out_of_omps_own_folder() {
    let scratch = Scratch::new();
    let default_home = |args: &[&str]| {
        run(
            fake(&scratch, COUNTING)
                .env_remove("FAKE_OMP_HOME")
                .args(args),
            "Hi",
        )
    };
    let id = default_home(&[]).session();
    assert_eq!(default_home(&["--resume", &id]).answer(), "two");
    assert!(!scratch.path("home/.omp").exists());
    let unsaved = default_home(&["--no-session"]).session();
    assert_eq!(default_home(&["--resume", &unsaved]).status.code(), Some(1));
}

#[rstest]
fn a_real_session_is_never_written_to(#[values("--resume", "--session-dir")] flag: &str) {
    let scratch = Scratch::new();
    run(&mut fake(&scratch, COUNTING), "Hi");
    let saved = fs::read(transcript(&scratch)).unwrap();
    let real = scratch.write("home/.omp/agent/sessions/-w/real.jsonl", &saved);
    let path = if flag == "--resume" {
        &real
    } else {
        real.parent().unwrap()
    };
    let done = run(fake(&scratch, COUNTING).arg(flag).arg(path), "Hi");
    assert!(
        !done.status.success() && done.stderr.contains("~/.omp"),
        "{}",
        done.stderr
    );
    assert_eq!(fs::read(real).unwrap(), saved);
}

#[test]
fn a_line_torn_by_a_kill_loses_only_itself() {
    let scratch = Scratch::new();
    let id = run(&mut fake(&scratch, COUNTING), "Hi").session();
    let mut file = fs::OpenOptions::new()
        .append(true)
        .open(transcript(&scratch))
        .unwrap();
    file.write_all(b"{\"type\":\"message\",\"id\":\"\xe7\xb5")
        .unwrap();
    // Windows replaces no file that is open.
    drop(file);
    for expected in ["two", "three"] {
        assert_eq!(
            run(fake(&scratch, COUNTING).args(["--resume", &id]), "Hi").answer(),
            expected
        );
    }
}

#[cfg(unix)]
#[test]
fn a_full_disk_fails_the_turn_and_keeps_what_was_saved() {
    let scratch = Scratch::new();
    let id = run(&mut fake(&scratch, COUNTING), "Hi").session();
    let saved = fs::read(transcript(&scratch)).unwrap();
    // A limit on the size of files fails a write part of the way through, as a full disk does.
    let mut limited = scratch.command("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 8; exec \"$@\"",
        "sh",
        FAKE_OMP,
    ]);
    let template = fake(&scratch, COUNTING);
    limited.args(template.get_args()).args(["--resume", &id]);
    limited.envs(
        template
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let full = run(&mut limited, &"long ".repeat(4000));
    assert_eq!(
        (full.status.code(), full.answer().as_str()),
        (Some(1), "two")
    );
    assert!(
        full.stderr.starts_with("fake-omp: cannot save the session"),
        "{}",
        full.stderr
    );
    assert!(fs::read(transcript(&scratch)).unwrap().starts_with(&saved));
    assert_eq!(
        run(fake(&scratch, COUNTING).args(["--resume", &id]), "Hi").answer(),
        "two"
    );
}

#[rstest]
#[case("18.2.3", 0)]
#[case("18.1.20", 1)]
fn a_closed_stdout_is_no_panic_and_the_session_is_saved(#[case] version: &str, #[case] code: i32) {
    let scratch = Scratch::new();
    let mut command = fake(&scratch, COUNTING);
    command
        .env("FAKE_OMP_VERSION", version)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    // More than a pipe holds, in case a process that another test is starting has a copy of it.
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&[b'a'; 100_000])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code));
    assert!(
        stderr.contains("EPIPE") && !stderr.contains("panic"),
        "{stderr}"
    );
    assert_eq!(
        run(fake(&scratch, COUNTING).arg("--continue"), "Hi").answer(),
        "two"
    );
}

#[cfg(unix)]
#[test]
fn a_signal_ends_it_while_the_reader_is_behind() {
    let scratch = Scratch::new();
    let mut command = fake(&scratch, "huge-lines");
    let mut child = command
        .arg("Hi")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 100_000]).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(
        fs::read_to_string(transcript(&scratch))
            .unwrap()
            .contains("looks good.")
    );
}

/// `wait4` would count the peak of this process too, so the fake is asked while it lingers.
#[cfg(unix)]
#[test]
#[cfg(target_os = "linux")]
fn memory_stays_within_a_small_multiple_of_the_transcript() {
    let scratch = Scratch::new();
    let scenario = "fault.hang = true\nreply = [
        { tool = { name = 'bash', args.command = 'echo hi', result = 'hi' }, repeat = 10_000 },
        { text = 'Done.' },
    ]";
    let mut live = Live::start(fake(&scratch, scenario).arg("--mode=text"), "Hi");
    live.until("Done.");
    let status = fs::read_to_string(format!("/proc/{}/status", live.process.pid())).unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:");
    let peak = words.nth(1).unwrap().parse::<u64>().unwrap() << 10;
    let saved = fs::metadata(transcript(&scratch)).unwrap().len();
    assert!(peak < 6 * saved, "{peak} bytes for {saved}");
}

#[cfg(unix)]
#[test]
fn a_session_in_a_folder_named_after_the_whole_path_is_continued() {
    let scratch = Scratch::new();
    let id = run(&mut fake(&scratch, COUNTING), "Hi").session();
    let folder = transcript(&scratch).parent().unwrap().to_owned();
    let whole = scratch.path("work").to_str().unwrap().replace('/', "-");
    fs::rename(&folder, folder.with_file_name(whole)).unwrap();
    assert_eq!(
        run(fake(&scratch, COUNTING).arg("--continue"), "Hi").session(),
        id
    );
}
