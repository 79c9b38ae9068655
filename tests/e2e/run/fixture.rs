//! `FakeOmp`. This test program is also its `omp`, as a user's is.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use fake_omp::shared::release::profiles;
use fake_omp::{Builder, FakeOmp, Player, Reply, Tool};
use ompkit_protocol::process::table;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use crate::support::{DEADLINE, OMPKIT, Scratch, repo};

fn fake() -> Builder {
    FakeOmp::builder()
}

/// What a shell script prints in an empty folder, with nothing in its environment but PATH.
fn shell(omp: &FakeOmp, script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = assert_cmd::Command::new("/bin/sh");
    let output = (shell.env_clear().env("PATH", omp.search_path()))
        .current_dir(&folder)
        .args(["-c", script])
        .timeout(DEADLINE)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn spawn_task() -> Tool {
    let tasks = json!([{"name": "Kid", "task": "Count."}]);
    Tool::new("task").arg("context", "c").arg("tasks", tasks)
}

fn yield_result() -> Tool {
    Tool::new("yield").arg("data", json!({"n": 1}))
}

#[rstest]
#[case::text(fake().reply("Yes."), "omp -p Hi", "Yes.\n")]
#[case::deltas(fake().reply(Reply::deltas(["a", "b"]).thinking("Hm.")), "omp -p --mode=json Hi | grep -c '\"text_delta\"'", "2\n")]
#[case::resumed(fake().reply("1").reply("2"), "omp -p Hi; omp -p -c More", "1\n2\n")]
#[case::retried(fake().reply(Reply::error(500, "Down.").times(2)).reply("Up."), "omp -p Hi", "Up.\n")]
#[case::relaunched(
    fake().reply(Reply::error(429, "Later.").retry_after(Duration::from_secs(3600)).when_launch(1)).reply("Now."),
    "omp -p Hi; echo $?; omp -p Hi", "1\nNow.\n"
)]
#[case::chosen(
    fake().reply(Reply::text("m").when_model("x")).reply(Reply::text("s").when_system("critic")).reply(Reply::text("p").when("ping").forever()),
    "omp -p ping; omp -p --model a/x Hi; omp -p --append-system-prompt critic Hi", "p\nm\ns\n"
)]
#[case::chosen_by_pattern_and_absence(
    fake().reply(Reply::text("m").when_matches("^p.ng$").when_lacks("o")).reply("other"),
    "omp -p ping; omp -p pong", "m\nother\n"
)]
#[case::chosen_by_result(
    fake().reply(Tool::new("bash").arg("command", "make").result("2 failed")).reply(Reply::text("Good.").when_result("0 failed"))
        .reply(Reply::text("Bad.").when_tool("bash").when_result("2 failed")).allow_unused(),
    "omp -p Hi", "Bad.\n"
)]
#[case::a_garbled_probe(
    fake().toml("fault.probe = [{ command = '--version', stdout = '?' }, { command = 'config get', stderr = 'no', exit = 3 }]"),
    "omp --version; omp config get a 2>&1; echo $?; omp config path >/dev/null; echo $?", "?no3\n0\n"
)]
#[case::arguments_keep_their_order(
    fake().reply(Tool::new("mine").arg("z", 1).arg("a", 2).result("r").writes("f", "kept")).reply("."),
    "omp -p --mode=json Hi | grep -o -m1 '\"args\":{[^}]*}'; cat f", "\"args\":{\"z\":1,\"a\":2}\nkept"
)]
#[case::priced(
    fake().set("cost", json!({"input": 2})).reply(Reply::text(".").usage(1_000_000, 0)),
    "omp -p --mode=json Hi | grep -o '\"total\":2' | uniq", "\"total\":2\n"
)]
#[case::subagent(
    fake().set("settings", json!({"background": false})).reply(spawn_task()).reply("One.").child("Kid", [yield_result()]),
    "omp -p Hi", "One.\n"
)]
#[case::built_in(fake().scenario("tool-loop"), "omp -p Hi", "The command printed hi.\n")]
#[case::relative_file(fake().scenario("fake-omp/scenarios/plain.toml"), "omp -p Hi", "Hello there.\n")]
#[case::toml(fake().toml("[[reply]]\ntext = 'Yes.'"), "omp -p Hi", "Yes.\n")]
#[case::recording(fake().recording("tests/recordings/17.3.5/version"), "omp --version", "omp/17.3.5\n")]
#[case::fault(fake().reply("Yes.").fault("stdout-noise"), "omp -p --mode=json Hi | grep -c -m1 -v '^{'", "1\n")]
#[case::version(fake().version("17.3.5"), "FAKE_OMP_VERSION=18.2.3 omp --version", "omp/17.3.5\n")]
#[case::the_calls_version(fake(), "FAKE_OMP_VERSION=18.1.20 omp --version", "omp/18.1.20\n")]
#[case::no_environment(fake().reply("Yes."), "env -i $(command -v omp) -p Hi", "Yes.\n")]
#[case::other_variables(fake().reply("Yes."), "FAKE_OMP_SCENARIO=plain FAKE_OMP_REPLAY=. omp -p Hi", "Yes.\n")]
#[case::through_a_link(fake().reply("Yes."), "ln -s $(command -v omp) pi; ./pi -p Hi", "Yes.\n")]
#[case::resolved(fake().reply("Yes."), "$(realpath $(command -v omp)) -p Hi", "Yes.\n")]
#[case::unused_is_allowed(fake().reply("Yes.").allow_unused(), "", "")]
fn a_fixture_plays_what_the_test_wrote(
    #[case] builder: Builder,
    #[case] script: &str,
    #[case] out: &str,
) {
    let omp = builder.start();
    assert_eq!(shell(&omp, script), out);
    assert_eq!((omp.player(), omp.skipped()), (Player::Fake, None));
}

#[test]
fn a_fixture_plays_the_newest_release() {
    let newest = profiles().next().unwrap();
    assert_eq!(
        shell(&fake().start(), "omp --version"),
        format!("omp/{newest}\n")
    );
}

#[rstest]
#[case(fake().reply("a").reply(Reply::text("b").set("txet", 1)), "in reply 2: unknown field `txet`")]
#[case(fake().reply(Reply::error(200, "Fine.")), "in reply 1: the `status` of an error is from 400")]
#[case(fake().set("api", "nope"), "in the scenario: unknown variant `nope`")]
#[case(fake().toml("\ntxet = 1"), "inline:2:1")]
#[case(fake().scenario("nope"), "no such file or built-in scenario")]
#[case(fake().recording("nope"), "cannot read nope")]
#[case(fake().recording(".").fault("killed"), "without faults")]
#[case(fake().scenario("plain").reply("a"), "only one")]
#[case(fake().fault("plain"), "plain has no [fault] table")]
#[case(fake().real_only().fault("killed"), "only the fake can play a fault, so it cannot have `.real_only()`")]
#[case(fake().reply(Reply::text("a").when_matches("(")), "`matches` is no regular expression: unclosed group")]
#[case(fake().toml("fault.send = [{ frame = {} }]"), "needs `before` or `after`")]
#[case(fake().version("1.0.0"), "the releases modelled are")]
fn a_mistake_is_found_at_the_start(#[case] builder: Builder, #[case] cause: &str) {
    let error = builder.try_start().unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case::never_called(fake().reply("a"), "", "  reply 1: \"a\"\n\nomp (fake) had 0 calls.")]
#[case::one_left(fake().reply("a").reply(Reply::text("b").when("x")), "omp -p Hi", ":\n  reply 2: \"b\", when the prompt has \"x\"\n\n")]
#[case::too_few(fake().reply(Reply::text("a").times(3)), "omp -p Hi", "reply 1, used 1 of 3 times")]
#[case::a_subagents(fake().reply("a").child("Kid", [yield_result()]), "omp -p Hi", "reply 1 of the subagent Kid: a call of yield")]
#[case::ran_out(fake().allow_unused(), "omp -p Hi", "Call 1 could not be played: scenario inline has run out of replies")]
#[case::a_near_miss(fake().reply(Reply::text("a").when("hi")), "omp -p Hi", "reply 1: `when.prompt` wants \"hi\", and the nearest text is \"Hi\"")]
#[case::refused(fake(), "omp stats", "run this test on real omp with `.real_only()`")]
#[case::the_whole_system_prompt(
    fake().toml("reply = [{ when.system.lacks = 'x' }]"), "omp -p Hi", "`lacks` or `matches` in `when.system` is not modelled"
)]
#[case::what_was_asked(fake().reply("a").reply("b"), "printf 'x\\033y' | omp -p 'a b'", "omp -p \"a b\"\n     prompt    x\\u{1b}y\n     prompt    a b\n")]
#[case::a_long_stream(fake().reply(Reply::deltas(["a"; 30])).reply("b"), "omp -p --mode=json Hi", "answer    aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa  [")]
fn the_verdict_says_what_happened(
    #[case] builder: Builder,
    #[case] script: &str,
    #[case] says: &str,
) {
    let omp = builder.start();
    shell(&omp, script);
    let error = omp.finish().unwrap_err().to_string();
    assert!(error.contains(says), "{error}");
}

#[test]
#[should_panic = "Replies were left unused"]
fn dropping_it_gives_the_verdict() {
    let _omp = fake().reply("a").start();
}

#[rstest]
#[should_panic = "no reply holds at \"slwo\"; the gates are [\"slow\"]"]
fn a_misspelt_gate_fails_at_once(
    #[values(FakeOmp::release, FakeOmp::wait_until_held)] step: fn(&FakeOmp, &str),
) {
    step(&fake().reply(Reply::text("a").hold("slow")).start(), "slwo");
}

#[rstest]
#[case::print("echo In | omp -p --model m One Two", &["In\n", "One", "Two"])]
#[case::rpc(r#"printf '%s\n' '{"type":"get_state"}' '{"type":"prompt","message":"Hi"}' | omp --mode rpc"#, &["Hi"])]
#[case::acp(r#"echo '{"jsonrpc":"2.0","id":1,"method":"session/prompt","params":{"prompt":[{"type":"text","text":"Hi"}]}}' | omp acp"#, &["Hi"])]
#[case::no_turn("omp --version", &[])]
fn the_prompts_are_found_in_every_mode(#[case] script: &str, #[case] prompts: &[&str]) {
    let omp = fake()
        .reply(Reply::text("a").forever())
        .allow_unused()
        .start();
    let stdout = shell(&omp, script);
    assert_eq!(omp.prompts(), prompts);
    assert_eq!(omp.calls()[0].stdout, stdout);
}

#[test]
fn each_request_has_the_thread_so_far() {
    let call = Tool::new("bash").arg("command", "ls").result("a.rs");
    let omp = fake().reply(call).reply("One.").reply("Bye.").start();
    shell(&omp, "omp -p Hi; omp -p -c --model a/b Thanks");
    let requests = omp.requests();
    let asked = requests.iter().map(|it| (it.model(), it.messages().len()));
    assert!(asked.eq([("mock/m1", 1), ("mock/m1", 3), ("a/b", 5)]));
    let [_, answer, result] = requests[1].messages() else {
        unreachable!()
    };
    assert_eq!(answer.tool_calls[0].args, json!({"command": "ls"}));
    assert_eq!(result.tool_call_id, Some(answer.tool_calls[0].id.clone()));
    assert!(result.text.starts_with("a.rs"));
}

#[rstest]
#[case::system("omp -p Hi", |omp: &FakeOmp| omp.requests()[0].system().len())]
#[case::tools("omp -p Hi", |omp: &FakeOmp| omp.requests()[0].tools().len())]
#[case::mention("echo a >f; omp -p 'See @f'", |omp: &FakeOmp| omp.requests()[0].messages().len())]
#[case::side_requests("omp -p Hi", |omp: &FakeOmp| omp.side_requests().len())]
#[should_panic = "run this test on real omp with `.real_only()`"]
fn reading_what_the_fake_does_not_know_fails(
    #[case] script: &str,
    #[case] read: fn(&FakeOmp) -> usize,
) {
    let omp = fake().reply("a").start();
    shell(&omp, script);
    read(&omp);
}

#[test]
fn a_calls_variables_are_kept_and_its_secrets_are_not() {
    let omp = fake().reply("a").start();
    shell(
        &omp,
        "omp --version; MODE=strict MY_API_KEY=hunter2hunter2 omp -p Hi",
    );
    let (probes, launches) = (omp.probes(), omp.launches());
    assert_eq!((probes.len(), launches.len()), (1, 1));
    let value = |name: &str| launches[0].env.get(name).map(String::as_str);
    let values = ["MODE", "MY_API_KEY", "FAKE_OMP_HOME"].map(value);
    assert_eq!(values, [Some("strict"), Some("[redacted]"), None]);
    let journal = fs::read_to_string(omp.home().with_file_name("journal")).unwrap();
    assert!(journal.contains("strict") && !journal.contains("hunter2"));
}

#[test]
fn a_replayed_call_has_its_prompt() {
    let omp = fake().recording("tests/recordings/18.2.3/plain").start();
    let stdout = shell(
        &omp,
        "echo Hi | omp -p --mode=json --api-key secret --model m1",
    );
    let call = &omp.calls()[0];
    assert_eq!(
        (&call.stdout, &call.prompts[..]),
        (&stdout, &["Hi\n".into()][..])
    );
    assert!(!omp.report().contains("secret"));
}

#[tokio::test]
async fn a_held_reply_waits_for_its_release() {
    let omp = fake().reply(Reply::text("a").hold("slow")).start();
    let mut turn = omp
        .command()
        .args(["-p", "Hi"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    omp.until_held("slow").await;
    assert_eq!(
        (omp.calls()[0].pid, turn.try_wait().unwrap()),
        (turn.id(), None)
    );
    omp.release("slow");
    assert_eq!(turn.wait_with_output().unwrap().stdout, b"a\n");
}

#[test]
fn a_closed_stdout_is_no_death() {
    let omp = fake().reply("a").allow_unused().start();
    let mut command = omp.command();
    command.args(["-p", "--mode=json"]).stdin(Stdio::piped());
    let mut turn = command.stdout(Stdio::piped()).spawn().unwrap();
    turn.stdout.take();
    turn.stdin.take().unwrap().write_all(b"Hi").unwrap();
    assert_eq!(turn.wait().unwrap().signal(), None);
}

#[test]
fn a_fixture_leaves_no_process_and_no_file_and_spares_another() {
    let held = || fake().reply(Reply::text("a").hold("never")).start();
    let fakes = [held(), held()];
    let [mut turn, mut other] = fakes.each_ref().map(|omp| {
        let turn = omp.command().args(["-p", "Hi"]).spawn().unwrap();
        omp.wait_until_held("never");
        turn
    });
    let [omp, spared] = fakes;
    let paths = [omp.path().parent().unwrap().into(), omp.home()];
    drop(omp);
    assert_eq!(turn.wait().unwrap().signal(), Some(9));
    assert!(!paths.iter().any(|path| path.parent().unwrap().exists()));
    assert_eq!(other.try_wait().unwrap(), None);
    drop(spared);
    other.wait().unwrap();
}

#[test]
fn what_a_call_has_left_running_is_killed() {
    let omp = fake().reply("a").fault("pipe-held").start();
    shell(&omp, "omp -p --mode=json Hi >/dev/null 2>&1");
    let left = fs::read_to_string(omp.home().join("leftovers")).unwrap();
    let pid = left.trim().parse().unwrap();
    assert!(table::process(pid).is_some());
    drop(omp);
    assert_eq!(table::process(pid), None);
}

/// One of the tests below, in a process of its own under `ompkit run`.
fn rerun(scratch: &Scratch, options: &[&str], test: &str) -> assert_cmd::assert::Assert {
    let _ = symlink(repo("tests/e2e/run/omp.sh"), scratch.path("bin/omp-3.0.0"));
    let mut run = scratch.run(OMPKIT);
    run.env("OMPKIT_CACHE", scratch.path("cache"));
    run.env("OMPKIT_CALLS", scratch.path("kept"));
    run.arg("run")
        .args(options)
        .arg("--")
        .arg(std::env::current_exe().unwrap());
    let name = format!("run::fixture::{test}");
    let done = run
        .args(["--nocapture", "--include-ignored", "--exact", &name])
        .assert();
    super::assert_nothing_is_left(scratch);
    done.stdout(contains("1 passed"))
}

#[test]
fn a_turn() {
    for answer in ["Yes.", "No."] {
        let omp = fake().reply(answer).start();
        assert_eq!(shell(&omp, "printf Hi | omp -p"), format!("{answer}\n"));
        assert_eq!(omp.prompts(), ["Hi"]);
        println!("{}", omp.report());
    }
}

#[test]
fn a_fault() {
    let omp = fake().reply("Yes.").fault("stdout-noise").start();
    assert!(shell(&omp, "omp -p --mode=json Hi").contains("agent_end"));
}

#[test]
#[should_panic = "its own words"]
fn a_failure() {
    let omp = fake().reply("Yes.").reply("Unused.").start();
    shell(&omp, "printf Hi | omp -p");
    panic!("its own words");
}

/// Only for `rerun`, which gives it a cache with `omp.sh` for each release.
#[test]
#[ignore = "another test runs it"]
fn a_real_only_turn() {
    let omp = fake().reply("Yes.").real_only().start();
    assert_eq!(shell(&omp, "printf Hi | omp -p"), "Yes.\n");
    assert_eq!(omp.player(), Player::Real);
    assert_eq!(omp.requests()[0].raw()["messages"][0]["content"], "Hi");
    print!("{}", shell(&omp, "omp --version"));
}

#[test]
#[ignore = "another test runs it"]
fn a_conversation() {
    let omp = fake()
        .reply(Reply::text("a").hold("g"))
        .reply("Steered.")
        .start();
    let chat = omp
        .conversation()
        .step(json!({"prompt": "Go.", "until_held": "g"}))
        .step(json!({"send": {"type": "steer", "message": "Stop."}, "until_held": "g"}))
        .step(json!({"release": "g"}));
    assert_eq!(chat.run().answer.as_deref(), Some("Steered."));
    for (chat, cause) in [
        (
            omp.conversation().answer(true),
            "no dialog came for answer 1",
        ),
        (
            omp.conversation().extension("nope.ts"),
            "cannot read nope.ts",
        ),
        (
            omp.conversation().step(json!({"promt": ""})),
            "in step 1: unknown field",
        ),
        (omp.conversation().arg("--nope"), "expected a first frame"),
    ] {
        let error = chat.try_run().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_fixture_holds_a_conversation_itself() {
    rerun(&Scratch::new(), &[], "a_conversation").success();
}

#[rstest]
#[case::on_the_fake(&[], "newest", "2 calls on real omp, 0 calls on the fake")]
#[case::on_a_replay(&["--replay", "."], "newest", "2 calls on real omp, 0 calls on the replay")]
#[case::on_the_runs_release(&["--omp", "omp-3.0.0"], "3.0.0", "2 calls on real omp")]
fn a_real_only_test_is_always_on_real_omp(
    #[case] options: &[&str],
    #[case] version: &str,
    #[case] counted: &str,
) {
    let (scratch, newest) = (Scratch::new(), profiles().next().unwrap());
    let cache = format!("cache/omp/{newest}/node_modules/.bin");
    let program = scratch.path(&format!("bin/omp-{newest}"));
    symlink(repo("tests/e2e/run/omp.sh"), &program).unwrap();
    let launcher = format!("#!/bin/sh\nexec {} \"$@\"", program.display());
    let launcher = scratch.write(&format!("{cache}/omp"), launcher);
    fs::set_permissions(launcher, fs::Permissions::from_mode(0o755)).unwrap();
    let version = version.replace("newest", &newest);
    let done = rerun(&scratch, options, "a_real_only_turn");
    done.stdout(contains(format!("omp/{version}")))
        .stderr(contains(counted));
}

#[test]
fn without_ompkit_a_real_only_test_says_how_to_install_it() {
    let scratch = Scratch::new();
    fs::remove_file(scratch.path("bin/ompkit")).unwrap();
    let mut test = scratch.run(std::env::current_exe().unwrap());
    test.args(["--ignored", "--exact", "run::fixture::a_real_only_turn"]);
    let line = format!(
        "cargo install --locked --path {:?}",
        env!("CARGO_MANIFEST_DIR")
    );
    test.assert().failure().stdout(contains(line));
    super::assert_nothing_is_left(&scratch);
}

#[test]
fn one_test_runs_on_every_player() {
    let scratch = Scratch::new();
    let real = ["--omp", "omp-3.0.0", "--record", "calls"];
    for (options, player) in [
        (&[][..], "fake"),
        (&real, "real"),
        (&["--replay", "calls"], "replay"),
    ] {
        let shown = contains(format!("omp ({player}) had 1 call")).and(contains("stdout    No."));
        rerun(&scratch, options, "a_turn").success().stdout(shown);
    }
}

#[test]
fn what_only_the_fake_can_play_stays_there_and_says_so() {
    let done = rerun(&Scratch::new(), &["--omp", "omp-3.0.0"], "a_fault");
    let counted = "0 calls on real omp, 1 call on the fake, 1 skipped; failed: no call reached";
    let skipped = contains("skipped: only the fake can play a fault").count(2);
    done.code(2).stderr(skipped.and(contains(counted)));
}

#[rstest]
fn a_failed_test_is_shown_the_calls(#[values(&[], &["--omp", "omp-3.0.0"])] options: &[&str]) {
    let done = rerun(&Scratch::new(), options, "a_failure").success();
    done.stderr(
        contains("omp -p\n     prompt    Hi\n  1  stdout    Yes.").and(contains("Unused").not()),
    );
}
