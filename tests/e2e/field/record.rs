//! What a recording keeps, and what it must not.

use std::fs;

use fake_omp::shared::recording::{self, Recording, Stream};
use ompkit_protocol::schema::Schema;
use predicates::str::contains;
use rstest::rstest;

use super::{PRINT, executable, recorded};
use crate::support::{OMPKIT, Scratch};

const SECRET: &str = "Zq81hunterWv7Kp";

/// The secret comes in the prompt, in split deltas, in a tool call and in its result.
const LEAKY: &str = r#"
[[reply]]
text = ["Private plan: Zq8", "1hunt", "erWv7Kp"]
tool = { name = "bash", args = { command = "echo Zq81hunterWv7Kp" }, result = "Zq81hunterWv7Kp" }
[[reply]]
text = ["Private verdict Z", "q81hunterWv7K", "p."]
"#;

/// Records the leaky scenario, and gives all that was saved.
fn record_leaky(scratch: &Scratch, options: &[&str]) -> String {
    let mut command = scratch.run(OMPKIT);
    command
        .args(["record", "-o", "rec"])
        .args(options)
        .args(["--", "omp"])
        .args(PRINT);
    command
        .args([
            "--api-key",
            "flag-Value-1",
            "--model=m1",
            &format!("Private {SECRET}"),
        ])
        .env("FAKE_OMP_SCENARIO", scratch.write("leaky.toml", LEAKY))
        .env("MY_SERVICE_TOKEN", SECRET)
        .env("EDITOR", "an-unusual-editor")
        .current_dir(scratch.write("home/project/notes", "").parent().unwrap());
    let run = command.write_stdin(format!("Private {SECRET}")).assert();
    run.success().stdout(contains(SECRET)).stderr("");
    fs::rename(scratch.path("home/project/rec"), scratch.path("work/rec")).unwrap();
    let files = fs::read_dir(scratch.path("work/rec")).unwrap();
    files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect()
}

#[rstest]
#[case::secrets(&[], "Private verdict ***************.")]
#[case::prose(&["--mask-prose"], "xxxxxxx xxxxxxx ***************x")]
fn nothing_secret_is_saved_and_it_still_replays(#[case] options: &[&str], #[case] answer: &str) {
    let scratch = Scratch::new();
    let saved = record_leaky(&scratch, options);
    let home = scratch.path("home").display().to_string();
    for part in [
        "Zq8",
        "hunt",
        "Wv7K",
        "flag-Value",
        "an-unusual-editor",
        &home,
    ] {
        assert!(!saved.contains(part), "{part} in {saved}");
    }
    assert_eq!(saved.contains("Private"), options.is_empty());
    let stdout = &recorded(&scratch).bytes[Stream::Stdout];
    for line in recording::lines(stdout) {
        let frame = serde_json::from_slice(&stdout[line]).unwrap();
        Schema::OmpStream.validate(&frame).unwrap();
    }
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "hi"]).env("FAKE_OMP_REPLAY", "rec");
    ask.assert().success().stdout(contains(answer));
    let shown = scratch
        .run(OMPKIT)
        .args(["record", "--show", "rec"])
        .assert();
    shown
        .stdout(contains("the value of MY_SERVICE_TOKEN"))
        .stdout(contains("the home path"))
        .stdout(contains("omp -p '--mode=json' --api-key"));
}

#[test]
fn scrubbing_can_be_turned_off() {
    assert!(record_leaky(&Scratch::new(), &["--no-scrub"]).contains(SECRET));
}

#[rstest]
#[case::used_folder(".", "omp", "the folder is not empty")]
#[case::no_program("rec", "no-such-omp", "cannot find no-such-omp")]
fn what_cannot_be_recorded_is_not_run(#[case] out: &str, #[case] program: &str, #[case] why: &str) {
    let scratch = Scratch::new();
    scratch.write("work/notes", "");
    let mut command = scratch.run(OMPKIT);
    command.args(["record", "-o", out, "--", program, "--version"]);
    command.assert().code(2).stdout("").stderr(contains(why));
    assert_eq!(fs::read_dir(scratch.path("work")).unwrap().count(), 1);
}

/// Writes a stand-in, and gives a command that runs `script` with `folders` ahead on PATH.
fn with_stand_in(scratch: &Scratch, folders: &str, script: &str) -> assert_cmd::Command {
    let mut write = scratch.run(OMPKIT);
    write.args(["record", "--stand-in", "stand in", "-o", "the calls"]);
    write.assert().success().stdout(contains("work/stand in\n"));
    let mut command = scratch.run("sh");
    command.args(["-c", &format!("PATH=\"$PWD/stand in:{folders}\"; {script}")]);
    command
}

#[test]
fn a_stand_in_gives_each_call_a_folder() {
    let scratch = Scratch::new();
    let calls = "omp --version; cd /; for n in 1 2 3; do echo $n | omp -p --model $n & done; wait";
    let run = with_stand_in(&scratch, "$PWD/stand in:$PATH", calls).assert();
    run.success().stdout(contains("Hello there.").count(3));
    let folder = scratch.path("work/the calls");
    let calls = recording::calls(&folder);
    let calls: Vec<_> = calls
        .iter()
        .map(|call| Recording::load(call).unwrap())
        .collect();
    assert_eq!(calls.len(), 4);
    for call in &calls[1..] {
        assert_eq!(
            call.bytes[Stream::Stdin],
            format!("{}\n", call.header.args[2]).as_bytes()
        );
    }
    let replay = |args: &[&str]| {
        scratch
            .run("omp")
            .env("FAKE_OMP_REPLAY", &folder)
            .args(args)
            .assert()
    };
    replay(&["-p", "--model", "2"])
        .success()
        .stdout("Hello there.\n");
    replay(&["-p"])
        .code(2)
        .stderr(contains("it holds 4 recordings"));
}

#[rstest]
#[case::alone("/nowhere", "cannot find omp, other than a stand-in")]
#[case::shim_leads_back("$PWD/shims", "keeps calling itself")]
fn a_stand_in_never_runs_itself_for_ever(#[case] folders: &str, #[case] why: &str) {
    let scratch = Scratch::new();
    executable(&scratch, "work/shims/omp", r#"exec omp "$@""#);
    let run = with_stand_in(&scratch, folders, "omp -p").assert();
    run.code(2).stderr(contains(why));
}

#[test]
fn a_stand_in_that_cannot_record_still_runs_omp() {
    let scratch = Scratch::new();
    let script = "rmdir 'the calls' && touch 'the calls' && omp -p hi";
    let run = with_stand_in(&scratch, "$PATH", script).assert();
    run.success()
        .stdout("Hello there.\n")
        .stderr("Working...\n");
}

#[test]
fn a_stand_in_does_not_replace_a_real_omp() {
    let scratch = Scratch::new();
    let mut write = scratch.run(OMPKIT);
    write.args(["record", "--stand-in", "../bin", "-o", "calls"]);
    write.assert().code(2).stderr(contains("not a stand-in"));
    assert!(scratch.path("bin/omp").is_symlink());
}

#[test]
fn omps_version_is_kept_and_replayed() {
    let scratch = Scratch::new();
    // The turn lasts until the version is in the index.
    let script = r#"[ "$1" = --version ] && exec echo omp/99.1.0
                    until grep -q omp/99 rec/recording.jsonl; do sleep 0.01; done"#;
    executable(&scratch, "work/omp", script);
    let mut record = scratch.run(OMPKIT);
    record
        .args(["record", "-o", "rec", "--", "./omp", "-p"])
        .assert()
        .success();
    let mut ask = scratch.run("omp");
    ask.env("FAKE_OMP_REPLAY", "rec")
        .arg("--version")
        .assert()
        .stdout("omp/99.1.0\n");
}
