//! Replaying a folder of calls on another machine: each is found by its content and its order.

use std::collections::BTreeSet;
use std::fs;

use assert_cmd::assert::Assert;
use ompkit_harness::host::process::Exit;
use ompkit_protocol::schema::Schema;
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use super::{line, replayer, start};
use crate::support::{OMPKIT, Scratch};

/// `ompkit record` into the next folder of `work/calls`, around a fake that gives `answer`.
fn recorder(scratch: &Scratch, options: &[&str], answer: &str) -> std::process::Command {
    let scenario = scratch.write("answer.toml", format!("[[reply]]\ntext = '{answer}'"));
    let mut command = scratch.command(OMPKIT);
    command
        .args(["record", "--each", "-o", "calls"])
        .args(options)
        .args(["--", "omp"]);
    command.env("FAKE_OMP_SCENARIO", scenario);
    command
}

/// `HOME` in a call stands for the machine's home.
fn call(scratch: &Scratch, mut command: std::process::Command, args: &str, prompt: &str) -> Assert {
    let home = scratch.path("home").display().to_string();
    command
        .arg("-p")
        .args(args.replace("HOME", &home).split_whitespace());
    let mut command = assert_cmd::Command::from_std(command);
    command.write_stdin(prompt.replace("HOME", &home)).assert()
}

/// Records calls, each of arguments and a prompt. The first answers `answer 1`, and so on.
fn recorded(options: &[&str], calls: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    for (number, (args, prompt)) in (1..).zip(calls) {
        let recorder = recorder(&scratch, options, &format!("answer {number}"));
        call(&scratch, recorder, args, prompt).success();
    }
    scratch
}

fn replay(machine: &Scratch, source: &Scratch, args: &str, prompt: &str) -> Assert {
    call(
        machine,
        replayer(machine, source.path("work/calls"), &[]),
        args,
        prompt,
    )
}

#[rstest]
#[case::prompt(("", "Review b.rs"), ("", "Review b.rs"))]
#[case::timeout(("--max-time 60", "Review b.rs"), ("--max-time=5m", "Review b.rs"))]
#[case::temporary_path(("--add-dir /tmp/.tmpAb12", "See /tmp/run-1/b.rs"), ("--add-dir /tmp/.tmpZz99", "See /tmp/run-2/b.rs"))]
#[case::home(("--add-dir HOME/p", "Review HOME/b.rs"), ("--add-dir HOME/p", "Review HOME/b.rs"))]
#[case::secret(("--model m1 --api-key first-key-1", "DB_PASSWORD=hunter2"), ("--model m1 --api-key other", "DB_PASSWORD=letmeinnow"))]
fn a_call_is_found_though_what_is_volatile_differs(
    #[case] then: (&str, &str),
    #[case] now: (&str, &str),
) {
    let source = recorded(
        &[],
        &[(then.0, "Review HOME/a.rs"), then, (then.0, "Review c.rs")],
    );
    let ci = Scratch::new();
    for _ in 0..2 {
        replay(&ci, &source, now.0, now.1)
            .success()
            .stdout("answer 2\n")
            .stderr("Working...\n");
    }
}

#[rstest]
#[case::equal(&[], [("", "Go"), ("", "Go")], [("", "Go"), ("", "Go")])]
#[case::one_timeout_changed(&[], [("--max-time 10", "Go"), ("--max-time 20", "Go")], [("--max-time 10", "Go"), ("--max-time 30", "Go")])]
#[case::masked_prose(&["--mask-prose"], [("", "Go a"), ("", "Go b")], [("", "Go a"), ("", "Go b")])]
fn equal_calls_come_in_order_in_every_run(
    #[case] options: &[&str],
    #[case] then: [(&str, &str); 2],
    #[case] now: [(&str, &str); 2],
) {
    let (source, ci) = (recorded(options, &then), Scratch::new());
    let outputs =
        ["0001", "0002"].map(|name| source.path(&format!("work/calls/{name}/stdout.jsonl")));
    // Masked prose would make the two answers the same.
    fs::write(&outputs[1], "second\n").unwrap();
    for _ in 0..2 {
        for ((args, prompt), output) in now.iter().zip(&outputs) {
            replay(&ci, &source, args, prompt)
                .success()
                .stdout(fs::read(output).unwrap());
        }
    }
}

#[tokio::test]
async fn equal_calls_at_one_moment_get_one_each_and_one_too_many_is_refused() {
    let source = recorded(&[], &[("", "Go"); 3]);
    let calls = [(); 4].map(|()| {
        let mut command = replayer(&source, "calls", &["-p"]);
        command.env("FAKE_OMP_HOME", source.path("one run"));
        let mut omp = start(command);
        omp.send("Go");
        omp.close_stdin();
        omp
    });
    let mut answers = BTreeSet::new();
    for mut omp in calls {
        let output = omp.finish().await;
        if output.exit != Ok(Exit::Code(0)) {
            assert!(
                output
                    .stderr
                    .contains("(0001, 0002, 0003) has been replayed"),
                "{output:?}"
            );
        }
        answers.insert(String::from_utf8(output.stdout).unwrap());
    }
    assert_eq!(
        answers.into_iter().collect::<Vec<_>>(),
        ["", "answer 1\n", "answer 2\n", "answer 3\n"]
    );
    assert_eq!(fs::read_dir(source.path("work/calls")).unwrap().count(), 3);
}

#[rstest]
#[case::prompt(
    "",
    "Review b.rs slowly",
    "0002, in which the prompt has `with care` where this call has `slowly`"
)]
#[case::argument(
    "--thinking low",
    "Go",
    "0003, in which an argument has `high` where this call has `low`"
)]
#[case::flag("--no-tools", "Go", "0001, in which the arguments lack `--no-tools`")]
fn a_miss_shows_the_nearest_call(#[case] args: &str, #[case] prompt: &str, #[case] nearest: &str) {
    let calls = [
        ("", "Write the tests for a.rs"),
        ("", "Review b.rs with care"),
        ("--thinking high", "Go"),
    ];
    let source = recorded(&[], &calls);
    let run = replay(&source, &source, args, prompt);
    run.code(2)
        .stdout("")
        .stderr(contains(format!("the nearest is {nearest}")));
}

#[test]
fn a_folder_knows_its_version_without_a_call_that_asked() {
    let source = recorded(&[], &[("", "a"), ("", "b")]);
    let index = source.path("work/calls/0001/recording.jsonl");
    let header = fs::read_to_string(&index)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .to_owned();
    let version = json!({"us": 1, "event": "omp", "version": "omp/99.1.0"});
    fs::write(index, format!("{header}\n{version}\n")).unwrap();
    let mut omp = assert_cmd::Command::from_std(replayer(&source, "calls", &["--version"]));
    omp.assert().success().stdout("omp/99.1.0\n");
}

/// Sends two commands, each once the last has been answered, and gives all that was printed.
async fn session(mut command: std::process::Command, id: &str, message: &str) -> (Exit, String) {
    command.args(["--mode", "rpc"]);
    let mut omp = start(command);
    let steps = [
        (json!(null), "\"ready\""),
        (
            json!({"id": id, "type": "set_steering_mode", "mode": "all"}),
            "\"response\"",
        ),
        (
            json!({"id": format!("{id}2"), "type": "prompt", "message": message}),
            "\"agent_end\"",
        ),
    ];
    for (command, awaited) in steps {
        if !command.is_null() {
            omp.send(format!("{command}\n"));
        }
        loop {
            let line = line(&mut omp).await;
            let frame: Value = line.parse().unwrap();
            Schema::OmpRpc.validate(&frame).unwrap();
            if line.contains(awaited) || frame["success"] == false {
                break;
            }
        }
    }
    let output = omp.finish().await;
    (
        output.exit.unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[tokio::test]
async fn a_session_of_rpc_mode_is_found_by_its_commands() {
    let scratch = Scratch::new();
    let mut printed = Vec::new();
    for (answer, message) in [
        ("first", "Review /tmp/a1/a.rs"),
        ("second", "Review /tmp/a1/b.rs"),
    ] {
        printed.push(
            session(recorder(&scratch, &[], answer), "then", message)
                .await
                .1,
        );
    }
    // In one of the two, the first command came before omp had printed anything.
    let index = scratch.path("work/calls/0002/recording.jsonl");
    let entries = fs::read_to_string(&index).unwrap();
    let mut entries: Vec<&str> = entries.lines().collect();
    let first_command = entries
        .iter()
        .position(|entry| entry.contains("\"stream\":\"stdin\""));
    entries[1..=first_command.unwrap()].rotate_right(1);
    fs::write(index, entries.join("\n")).unwrap();
    let replayer = || replayer(&scratch, "calls", &[]);
    let (exit, stdout) = session(replayer(), "now", "Review /tmp/z9/b.rs").await;
    assert_eq!(
        (exit, stdout.lines().count()),
        (Exit::Code(0), printed[1].lines().count())
    );
    assert!(
        stdout.contains("\"second\"") && stdout.contains("\"id\":\"now2\""),
        "{stdout}"
    );
    let (exit, stdout) = session(replayer(), "now", "Delete it").await;
    assert_eq!(exit, Exit::Code(2));
    assert!(
        stdout.contains("the nearest is 0001, in which command 2 has `Review"),
        "{stdout}"
    );
}
