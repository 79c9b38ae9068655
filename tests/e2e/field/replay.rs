//! `FAKE_OMP_REPLAY` on recordings of real omp.

use std::fs;
use std::time::{Duration, Instant};

use fake_omp::shared::recording::{self, Recording};
use ompkit_harness::host::process::Exit;
use ompkit_protocol::schema::Schema;
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use super::{PRINT, line, replayer, start};
use crate::support::{OMPKIT, Scratch, repo};

#[rstest]
#[tokio::test]
async fn every_recording_of_real_omp_comes_back_byte_for_byte(
    #[values("17.3.5", "18.1.20", "18.2.3")] release: &str,
) {
    let scratch = Scratch::new();
    let folders = recording::calls(&repo("tests/recordings").join(release));
    assert!(folders.len() > 5);
    for folder in folders {
        let read = |name| fs::read(folder.join(name)).unwrap_or_default();
        let run = serde_json::from_slice(&read("run.json")).unwrap_or(json!({"exit_code": 0}));
        let mut command = replayer(&scratch, &folder, &[]);
        command.args(
            run["args"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(Value::as_str),
        );
        let mut omp = start(command);
        omp.send(read("stdin.jsonl"));
        let output = omp.finish().await;
        let exit =
            (run["exit_code"].as_i64()).map_or(Exit::Signal(9), |code| Exit::Code(code as i32));
        assert!(output.stdout == read("stdout.jsonl"), "{folder:?}");
        assert_eq!(output.stderr.as_bytes(), read("stderr.txt"), "{folder:?}");
        assert_eq!(output.exit, Ok(exit), "{folder:?}");
    }
}

/// The samples were recorded from omp 18.2.3, its list of commands left out. Every release must read them.
#[test]
fn the_committed_sample_of_format_1_is_read() {
    let (scratch, sample) = (Scratch::new(), repo("tests/fixtures/field/print-v1"));
    assert_eq!(
        Recording::load(&sample).unwrap().omp_version(),
        Some("omp/18.2.3")
    );
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "hi"]).env("FAKE_OMP_REPLAY", sample);
    ask.assert().success().stdout(contains(
        "The key is ********************. 結論：マージ可。",
    ));
}

#[rstest]
#[case::recording("tests/fixtures/field/rpc-v1", "tests/fixtures/field/rpc-v1")]
#[case::raw_streams("tests/recordings/18.2.3/rpc-nested-tree-branch", "")]
#[case::bare(
    "tests/recordings/18.2.3/rpc-steer-kill-switch/stdout.jsonl",
    "tests/recordings/18.2.3/rpc-steer-kill-switch"
)]
#[tokio::test]
async fn rpc_answers_each_command_under_the_callers_id(#[case] source: &str, #[case] folder: &str) {
    let scratch = Scratch::new();
    let folder = repo(if folder.is_empty() { source } else { folder });
    let mut omp = start(replayer(&scratch, repo(source), &["--mode", "rpc"]));
    assert!(line(&mut omp).await.contains("\"ready\""));
    for (id, command) in fs::read_to_string(folder.join("stdin.jsonl"))
        .unwrap()
        .lines()
        .enumerate()
    {
        let mut command: Value = command.parse().unwrap();
        command["id"] = format!("mine-{id}").into();
        omp.send(format!("{command}\n"));
        let reply = loop {
            let frame: Value = line(&mut omp).await.parse().unwrap();
            Schema::OmpRpc.validate(&frame).unwrap();
            if frame["type"] == "response" {
                break frame;
            }
        };
        assert_eq!(
            (&reply["id"], &reply["command"]),
            (&command["id"], &command["type"])
        );
    }
    let output = omp.finish().await;
    assert_eq!((output.exit, &output.stderr[..]), (Ok(Exit::Code(0)), ""));
}

#[test]
fn an_rpc_mismatch_ends_the_replay_and_is_explained() {
    let scratch = Scratch::new();
    let command = replayer(
        &scratch,
        repo("tests/recordings/18.2.3/rpc-spawn-park-turn"),
        &[],
    );
    let run = assert_cmd::Command::from_std(command)
        .write_stdin("{\"type\":\"abort\"}\n")
        .assert();
    run.code(2)
        .stderr(contains("command 1 of 3 should be"))
        .stderr(contains("\"abort\""));
}

/// The recording pauses for an hour, so a run that ends in time did not keep its pace.
#[rstest]
#[case::instant("", Duration::ZERO)]
#[case::sped_up("18000", Duration::from_millis(200))]
#[tokio::test]
async fn a_pause_is_kept_only_when_asked_for(#[case] pace: &str, #[case] least: Duration) {
    let scratch = Scratch::new();
    scratch.write("work/rec/stdout.jsonl", "a\nb\n");
    let index = [
        json!({"version": 1, "program": "omp", "args": [], "masked": "nothing"}),
        json!({"us": 1, "event": "chunk", "stream": "stdout", "bytes": 2}),
        json!({"us": 2, "event": "of_a_later_release"}),
        json!({"us": 3_600_000_000_u64, "event": "chunk", "stream": "stdout", "bytes": 2}),
        json!({"us": 3_600_000_000_u64, "event": "exited", "code": 0}),
    ];
    scratch.write(
        "work/rec/recording.jsonl",
        index.map(|line| format!("{line}\n")).concat(),
    );
    let mut command = replayer(&scratch, "rec", &PRINT);
    command.env("FAKE_OMP_REPLAY_PACE", pace);
    let started = Instant::now();
    let output = start(command).finish().await;
    assert_eq!(
        (output.exit, &output.stdout[..]),
        (Ok(Exit::Code(0)), &b"a\nb\n"[..])
    );
    assert!(started.elapsed() >= least);
}

#[rstest]
#[case::missing("nowhere", "nowhere: No such file")]
#[case::no_recording("..", "it is not a recording")]
#[case::empty("/dev/null", "it is empty")]
#[case::index("rec/recording.jsonl", "name the folder that holds it")]
#[case::prose("notes.txt", "it is not an omp stream")]
fn what_cannot_be_replayed_is_named(#[case] source: &str, #[case] why: &str) {
    let scratch = Scratch::new();
    scratch.write("work/notes.txt", "It hangs.\n");
    let index = fs::read(repo("tests/fixtures/field/print-v1/recording.jsonl"));
    scratch.write("work/rec/recording.jsonl", index.unwrap());
    let run = assert_cmd::Command::from_std(replayer(&scratch, source, &PRINT)).assert();
    run.code(2).stdout("").stderr(contains(why));
}
