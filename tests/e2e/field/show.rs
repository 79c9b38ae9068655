//! `ompkit show`, and the view that a failure prints. `.ci/page` has the page in a browser.

use std::fs;
use std::path::Path;

use fake_omp::FakeOmp;
use fake_omp::shared::recording;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use super::from::{asks, calls, gives, says, session};
use crate::check::check;
use crate::support::{OMPKIT, Scratch, repo};

fn show(scratch: &Scratch, path: impl AsRef<Path>, more: &[&str]) -> String {
    let mut command = scratch.run(OMPKIT);
    let done = command.arg("show").arg(path.as_ref()).args(more).assert();
    String::from_utf8(done.success().get_output().stdout.clone()).unwrap()
}

#[test]
fn a_session_is_shown_with_its_branches_and_its_subagents() {
    let scratch = Scratch::new();
    let mut again = asks("Count them.");
    again["parentId"] = "e1".into();
    let entries = [
        asks("Hi"),
        says("Hello."),
        asks("Never mind."),
        again,
        calls("task", json!({"tasks": [{"name": "Kid"}]})),
        json!({"type": "tool_approval_requested", "timestamp": "2027-01-02T00:00:04Z"}),
        gives("task", "Done."),
        says("One\nor two."),
    ];
    scratch.write("work/s.jsonl", session(&entries));
    let mut answer = says("Two.");
    answer["timestamp"] = "2027-01-02T00:00:05Z".into();
    scratch.write("work/s/Kid.jsonl", session(&[answer]));
    let expected = r#"s.jsonl: a session, 11 lines
  1          session   s1 in /app
  2    0.0s  prompt    Hi
  3    1.0s  answer    Hello.
  4    2.0s  prompt    (abandoned) Never mind.
  5    3.0s  branch    goes back to line 3
  5    3.0s  prompt    Count them.
  6    4.0s  tool      task Kid
                       → Done.
  7    4.0s  unknown   {"type":"tool_approval_requested","id":"e5","timestamp":"2027-01-02T00:00:04Z","parentId":"e4"}
  2    5.0s  answer    Kid │ Two.
  9    7.0s  answer    One
                       or two.
"#;
    assert_eq!(show(&scratch, "s.jsonl", &[]), expected);
}

#[rstest]
#[case::acp_recording("acp/editor", &["ACP, omp 18.3.4", "session/request_permission echo hi", "→ allow_once", "answer    結論：マージ可。", "300 in, 30 out"])]
#[case::rpc_recording("field/rpc-v1", &["RPC mode, omp 18.2.3", "prompt ", "exit      code 0"])]
#[case::its_index("field/rpc-v1/recording.jsonl", &["RPC mode, omp 18.2.3"])]
#[case::folder("field/run-v1", &["0001: text output", "stdout    Yes", "0004: text output"])]
#[case::failed_child("agents/omp-18.3.4/print-child-failed.jsonl", &["Tester │ ✗ [mock/m1] 401 Bad key", "extract: subagent_failed", "answer    All tests pass."])]
#[case::rpc_log("agents/omp-18.3.4/rpc-second-prompt-empty.jsonl", &["prompt    Review the second patch.", "extract: no usable answer: empty"])]
#[case::side_call("agents/omp-18.3.4/session-side-call.jsonl", &["700 in, 10 out in side calls"])]
#[case::fallback("agents/omp-18.2.3/model-fallback.jsonl", &["fallback ", "extract: model_fallback"])]
fn each_kind_of_input_is_shown(#[case] path: &str, #[case] parts: &[&str]) {
    let shown = show(&Scratch::new(), repo("tests/fixtures").join(path), &[]);
    let mut rest = shown.as_str();
    for part in parts.iter().filter(|it| !it.starts_with("extract")) {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no {part}:\n{shown}"))
            .1;
    }
    assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
}

#[test]
fn every_frame_that_real_omp_printed_is_known() {
    let releases = ["17.3.5", "18.1.20", "18.2.3"].map(|it| repo("tests/recordings").join(it));
    for release in releases {
        let shown = show(&Scratch::new(), &release, &[]);
        assert_eq!(
            shown.matches("  exit      ").count(),
            recording::calls(&release).len()
        );
        assert_eq!(
            shown.lines().find(|line| line.contains("  unknown   ")),
            None
        );
    }
}

#[rstest]
#[case::mark_and_crlf(|text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into())]
#[case::utf16(|text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
#[case::pasted(|text: &str| format!("It broke:\n\n```json\n{text}```\nAny idea?\n").into())]
fn a_file_as_people_save_it_reads_like_a_clean_one(#[case] saved: fn(&str) -> Vec<u8>) {
    let scratch = Scratch::new();
    let clean = fs::read_to_string(repo("tests/recordings/18.2.3/japanese/stdout.jsonl")).unwrap();
    let [of_clean, of_saved] = [clean.clone().into(), saved(&clean)].map(|bytes: Vec<u8>| {
        scratch.write("work/s.jsonl", bytes);
        let shown = show(&scratch, "s.jsonl", &[]);
        let unnumbered = shown
            .lines()
            .map(|it| it.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()));
        unnumbered.collect::<Vec<_>>().join("\n")
    });
    assert_eq!(of_saved, of_clean);
}

#[rstest]
#[case::missing(None, "cannot read s.jsonl")]
#[case::empty(Some(""), "it is empty")]
#[case::prose(Some("Hello.\n"), "it is plain text")]
#[case::indented(Some("{\n  \"type\": \"session\"\n}\n"), "`jq -c` converts it")]
fn a_file_that_is_not_omps_is_refused_with_the_cause(
    #[case] content: Option<&str>,
    #[case] cause: &str,
) {
    let scratch = Scratch::new();
    content.inspect(|content| drop(scratch.write("work/s.jsonl", content)));
    scratch
        .run(OMPKIT)
        .args(["show", "s.jsonl"])
        .assert()
        .code(2)
        .stderr(contains(cause));
}

#[rstest]
fn no_form_has_a_secret_or_acts_on_its_reader(
    #[values(&[][..], &["--full"], &["--html=page.html"])] form: &[&str],
) {
    let scratch = Scratch::new();
    let entries = [
        asks("</script>\x1b[2J DB_PASSWORD=hunter2hunter2"),
        calls("login", json!({"password": "hunter3hunter3"})),
        gives("login", "API_KEY=hunter4hunter4"),
    ];
    scratch.write("work/s.jsonl", session(&entries));
    let mut written = show(&scratch, "s.jsonl", form);
    let page = fs::read_to_string(scratch.path("work/page.html")).unwrap_or_default();
    assert_eq!(
        page.matches("</script>").count(),
        if page.is_empty() { 0 } else { 3 }
    );
    written += &page;
    assert!(
        written.contains("DB_PASSWORD=***")
            && !written.contains("hunter")
            && !written.contains('\x1b'),
        "{written}"
    );
}

#[test]
fn the_page_does_not_replace_its_input() {
    let scratch = Scratch::new();
    scratch.write("work/s.jsonl", session(&[asks("Hi")]));
    let mut command = scratch.run(OMPKIT);
    command
        .args(["show", "s.jsonl", "--html=./s.jsonl"])
        .assert()
        .code(2);
    assert!(show(&scratch, "s.jsonl", &[]).contains("prompt    Hi"));
}

#[test]
fn a_journal_shows_what_the_driver_sent() {
    let scratch = Scratch::new();
    let mut omp = scratch.run("omp");
    omp.env("FAKE_OMP_JOURNAL", "calls.log")
        .args(["--mode", "rpc"]);
    omp.write_stdin("{\"id\":1,\"type\":\"get_state\"}\n")
        .assert()
        .success();
    let shown = show(&scratch, "calls.log", &[]);
    assert!(
        shown.contains("command   get_state") && !shown.contains("no-response"),
        "{shown}"
    );
}

/// Runs the command with which a failure ends.
fn opened(scratch: &Scratch, report: &str) -> String {
    let (_, folder) = report
        .split_once("To open the calls: ompkit show ")
        .expect(report);
    let folder = folder.lines().next().unwrap();
    for call in recording::calls(Path::new(folder)) {
        for file in fs::read_dir(call).unwrap() {
            assert!(
                !fs::read_to_string(file.unwrap().path())
                    .unwrap()
                    .contains("hunter")
            );
        }
    }
    let shown = show(scratch, folder, &[]);
    fs::remove_dir_all(folder).unwrap();
    shown
}

#[test]
fn a_failed_fixture_shows_its_conversation_and_keeps_its_calls() {
    let omp = FakeOmp::builder().reply("Yes.").reply("Unused.").start();
    let mut call = assert_cmd::Command::from_std(omp.command());
    call.args(["-p", "--mode=json"]);
    call.write_stdin("DB_PASSWORD=hunter2hunter2")
        .assert()
        .success();
    let report = omp.finish().unwrap_err().to_string();
    assert!(
        !report.contains("{\"type\"") && !report.contains("hunter"),
        "{report}"
    );
    for shown in [&report, &opened(&Scratch::new(), &report)] {
        assert!(shown.contains("prompt    DB_PASSWORD=***"), "{shown}");
        assert!(shown.contains("answer    Yes."), "{shown}");
    }
}

#[test]
fn a_failed_check_does_the_same_and_one_that_passes_keeps_nothing() {
    let scratch = Scratch::new();
    let scenario = |answer| {
        format!(
            "reply = [{{ text = 'Yes.' }}]\nrun = [{{ modes = ['rpc'], expect.answer = '{answer}' }}]"
        )
    };
    scratch.write("work/s.toml", scenario("Yes."));
    check(&scratch, &["--scenario=s.toml"]).assert().success();
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
    scratch.write("work/s.toml", scenario("No."));
    let report = check(&scratch, &["--scenario=s.toml"])
        .output()
        .unwrap()
        .stdout;
    let report = String::from_utf8(report).unwrap();
    for shown in [&report, &opened(&scratch, &report)] {
        assert!(
            shown.contains("answer    Yes.") && !shown.contains("at-rest"),
            "{shown}"
        );
    }
}

#[test]
fn a_failed_rule_of_the_judge_does_the_same() {
    let scratch = Scratch::new();
    let mut judge = scratch.run(OMPKIT);
    judge
        .args(["judge", "--only=length", "--", "sh"])
        .arg(repo("tests/examples/review.sh"));
    let report = String::from_utf8(judge.output().unwrap().stdout).unwrap();
    for shown in [&report, &opened(&scratch, &report)] {
        assert!(
            shown.contains("length: the model ran into its output limit"),
            "{shown}"
        );
    }
}

#[test]
fn the_action_makes_a_page_of_each_failure_and_no_artifact_without_one() {
    let scratch = Scratch::new();
    let pages = || {
        let mut step = scratch.run("bash");
        step.env("OMPKIT_CALLS", "kept")
            .env("RUNNER_TEMP", scratch.path("tmp"));
        step.env("GITHUB_OUTPUT", "outputs")
            .arg(repo(".github/actions/check/pages.sh"));
        step.assert().success();
        fs::read_to_string(scratch.path("work/outputs")).unwrap_or_default()
    };
    assert_eq!(pages(), "");
    scratch.write(
        "work/s.toml",
        "reply = [{ text = 'Yes.' }]\nrun = [{ expect.answer = 'No.' }]",
    );
    check(&scratch, &["--scenario=s.toml"])
        .env("OMPKIT_CALLS", "kept")
        .assert()
        .code(1);
    let outputs = pages();
    let folder = outputs
        .lines()
        .find_map(|line| line.strip_prefix("path="))
        .unwrap();
    let page = fs::read_to_string(Path::new(folder).join("scenario-s.html")).unwrap();
    assert!(page.contains(r#"["prose","Yes."]"#));
}
