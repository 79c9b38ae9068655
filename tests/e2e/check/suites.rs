//! The rpc, bridge and smoke suites: for each case, an omp that is broken in just that way.

use predicates::str::contains;
use rstest::rstest;

use crate::check::{assert_fails_alone, cases, check, listed, without_a_row};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::{OMPKIT, Scratch, repo};

const SUITES: &str = "--suite=rpc,bridge,smoke";

/// The fake skips these.
const NEED_REAL_OMP: [&str; 3] = ["rpc/omp-client", "bridge/token", "bridge/plugin"];

/// Gives the scenario this `[host]` table.
fn host(table: &str) -> Broken {
    append("<FAKE_OMP_SCENARIO>", &format!("\n[host]\n{table}\n"))
}

fn append(file: &str, text: &str) -> Broken {
    first(Step::Append(file.into(), text.into()))
}

fn set_mode(place: &str, end: &str, mode: u32) -> Step {
    let (place, end) = (place.into(), end.into());
    UnixStep::SetMode { place, end, mode }.into()
}

fn on_resume(broken: Broken) -> Broken {
    broken.if_arguments("--resume")
}

fn opens_the_socket() -> Broken {
    let open = set_mode("<NOLI_BRIDGE_DIR>", ".sock", 0o666);
    frames(preceded(r#""response""#, open))
}

/// It counts as real, and its `bash` tool prints the token.
fn shows_the_token() -> Broken {
    let with_result = "${0}, result = 'token=[<NOLI_BRIDGE_TOKEN>] sum=42'";
    playing(once(r"; env' \}", with_result)).claiming("18.3.4")
}

/// The token file is put back once the fake has taken it.
fn keeps_the_token_file() -> Broken {
    let put_back = Step::Append("<NOLI_BRIDGE_TOKEN_FILE>".into(), String::new());
    frames(preceded(r#""response""#, put_back)).if_variable("NOLI_BRIDGE_TOKEN_FILE")
}

/// The sequence on later releases is the one that counts its sidecar's starts.
fn on_later_omp(broken: Broken) -> Broken {
    broken.if_extension("package.json", "/starts")
}

fn registry_seems_sound() -> Broken {
    reports(once(r#""registry":"missing""#, r#""registry":"ok""#))
}

#[rstest]
#[case(
    "rpc/ready",
    frames(once(r#""protocolVersion":1"#, r#""protocolVersion":2"#)),
    "protocolVersion"
)]
#[case(
    "rpc/bad-input",
    frames(once(r#""command":"parse""#, r#""command":"other""#)),
    "parse"
)]
#[case(
    "rpc/negotiation",
    commands(once(r#""protocolVersion":999"#, r#""protocolVersion":2"#)),
    "success"
)]
#[case("rpc/chunks", frames(once(r#""byteLength":"#, "${0}1").in_lines("rpc_chunk")), "byteLength")]
#[case("rpc/state", frames(once(r#""sessionId":""#, "${0}x")), ".jsonl")]
#[case("rpc/prompt", frames(twice("text_delta")), "the streamed text")]
#[case(
    "rpc/queue",
    commands(once(r#""type":"steer""#, r#""type":"follow_up""#)),
    "Steered.Followed up."
)]
#[case(
    "rpc/abort",
    frames(all(r#""stopReason":"aborted""#, r#""stopReason":"stop""#)),
    "aborted"
)]
#[case(
    "rpc/sessions",
    commands(once("switch_session", "get_state")),
    "step 5: a response to get_state"
)]
#[case(
    "rpc/subagents",
    frames(without("subagent_progress")),
    "the event subagent_progress"
)]
#[case("rpc/exit", exits(1), "exit 0")]
#[case("bridge/access", opens_the_socket(), "mode 600")]
#[case("bridge/token", shows_the_token(), "token=[<the token>]")]
#[case(
    "bridge/steer",
    calls(once(r#""name":"steer""#, r#""name":"followUp""#)),
    "a transcript"
)]
#[case(
    "bridge/follow-up",
    calls(once(r#""name":"followUp""#, r#""name":"steer""#)),
    "a transcript"
)]
#[case(
    "bridge/kill-live",
    frames(once(r#""status":"aborted""#, r#""status":"completed""#)),
    "an aborted or failed child"
)]
#[case(
    "bridge/turn-events",
    frames(without("subagent_progress")),
    "a subagent_progress frame"
)]
#[case(
    "bridge/kill-turn",
    calls(once("Take your time", "Once more")),
    "a turn that waits for the model"
)]
#[case(
    "bridge/nested",
    reports(once(r#""parentId":"Parent""#, r#""parentId":"Main""#)),
    "parentId"
)]
#[case("bridge/output-live", reports(once("考え中", "")), "考え中")]
#[case(
    "bridge/output-parked",
    reports(once(r#""input":700"#, r#""input":400"#)),
    "a usage"
)]
#[case(
    "bridge/switch",
    commands(once("new_session", "get_state")),
    "stale_session"
)]
#[case("bridge/shutdown", append("log", "<NOLI_BRIDGE_TOKEN>"), "home/log")]
#[case("bridge/output-restored", on_resume(first(Step::Remove("Reader.jsonl".into()))), "unknown_agent")]
#[case(
    "bridge/output-terminated",
    on_resume(host(r#"release = "ignored""#)),
    "agents.kill to succeed"
)]
#[case("bridge/sidecar-restart", reports(without(r#""spawned""#).starting_at(r#""staleInode":""#)), "definition")]
#[case("bridge/sigkill", on_resume(first(UnixStep::StartTool("tool".into()).into())), "no process left")]
#[case(
    "bridge/sidecar-missing",
    complaints(without("")),
    "a warning on stderr"
)]
#[case("bridge/sidecar-crashes", frames(without("notifyType")).if_extension("package.json", "enough"), "a warning")]
#[case("bridge/entry-file", host(r#"missing = ["read"]"#).if_variable("NOLI_BRIDGE_TOKEN_FILE"), "tool_missing")]
#[case("bridge/token-file", keeps_the_token_file(), "to be removed")]
#[case("bridge/token-file-refused", first(set_mode("<NOLI_BRIDGE_TOKEN_FILE>", "", 0o600)).if_variable("NOLI_BRIDGE_TOKEN_FILE"), "left alone")]
#[case("bridge/plugin", instead(&[Step::Complain("no plugins".into())], 1).if_arguments("^plugin").claiming("18.3.4"), "no plugins")]
#[case(
    "bridge/no-token",
    with_variable("NOLI_BRIDGE_TOKEN", "x"),
    "no directory"
)]
#[case(
    "bridge/tree",
    commands(once("fake_tree", "get_state")),
    "after the move"
)]
#[case(
    "bridge/advisor",
    reports(once(r#""kind":"advisor""#, r#""kind":"sub""#)),
    "kind"
)]
#[case(
    "bridge/definition-required",
    reports(all(r#""historyAgent":null"#, r#""historyAgent":"task""#)),
    "definition"
)]
#[case(
    "bridge/hook-missing",
    reports(once(r#""missing""#, r#""ok""#)),
    "export_missing"
)]
#[case(
    "bridge/hook-changed",
    reports(once(r#":"changed""#, r#":"missing""#)),
    "hook_changed"
)]
#[case("bridge/hook-throws", commands(once(r#""revive""#, "")), "internal")]
#[case(
    "bridge/lookup-fails",
    reports(once(r#""latched":false"#, r#""latched":true"#)),
    "inconclusive"
)]
#[case(
    "bridge/release-ignored",
    commands(once(r#""release":"ignored""#, "")),
    "internal"
)]
#[case("bridge/no-registry", registry_seems_sound(), "definitions.list alone")]
#[case("bridge/no-registry-ctx-agent", registry_seems_sound().if_extension("faults.json", ":true"), "definitions.list alone")]
#[case(
    "bridge/late-load",
    on_later_omp(reports(all(r#""status":"idle""#, r#""status":"running""#))),
    "idle"
)]
#[case(
    "bridge/worker-follow-up",
    calls(once("/then", "")),
    "the child's messages"
)]
#[case(
    "bridge/worker-usage",
    reports(once(r#""requests":2"#, r#""requests":0"#)),
    "a usage"
)]
#[case(
    "bridge/kill-by-release",
    commands(once(r#""reopened""#, r#""ignored""#)),
    "agents.kill to succeed"
)]
#[case(
    "bridge/reopened",
    reports(once(r#""historyAgent":"task""#, r#""historyAgent":null"#)),
    "definition"
)]
#[case(
    "bridge/plain-turn",
    commands(once(r#""plain_turns":true"#, r#""plain_turns":false"#)),
    "Plainly"
)]
#[case(
    "bridge/loaded-again",
    append("../starts", "\n"),
    "one start of the sidecar"
)]
#[case(
    "smoke/hello",
    host(r#"missing = ["discoverAgents"]"#),
    "export_missing"
)]
#[case("smoke/spawn", reports(without(r#""spawned""#)), "definition")]
#[case("smoke/resume", on_resume(first(Step::Remove(".tombstone".into()))), "terminated")]
#[case("smoke/no-tools", dropping("--tools"), "tool_missing")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] omp: Broken, #[case] evidence: &str) {
    // The case before it meets the same omp, and must not mind.
    let suite = listed(&format!("--suite={}", name.split('/').next().unwrap()));
    let before = suite.into_iter().take_while(|other| other != name);
    let control = before
        .filter(|other| !NEED_REAL_OMP.contains(&other.as_str()))
        .last();
    assert_fails_alone(name, omp, evidence, control.as_slice());
}

#[test]
fn every_check_has_a_broken_omp() {
    let names = without_a_row(SUITES, include_str!("suites.rs"));
    // It needs omp's package and bun.
    assert_eq!(names, ["rpc/omp-client"]);
}

#[test]
fn the_fake_passes_with_nothing_on_path_and_nothing_is_left() {
    let scratch = Scratch::new();
    let (code, cases) = cases(check(&scratch, &[SUITES]).env("PATH", ""));
    let others = cases.iter().filter(|case| case["status"] != "passed");
    let others = others.map(|case| &case["name"]).collect::<Vec<_>>();
    assert_eq!(
        others,
        ["rpc/omp-client", "bridge/token", "bridge/plugin"],
        "{cases:#?}"
    );
    assert_eq!(code, 0);
    assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_cases_after_an_early_exit_do_not_count_as_passed() {
    let scratch = Scratch::new();
    commands(ending_at("Say hello")).install(&scratch);
    let arguments = ["--omp=./omp", "--check=rpc/state,rpc/prompt,rpc/exit"];
    let (code, cases) = cases(&mut check(&scratch, &arguments));
    let statuses = cases.iter().map(|case| &case["status"]).collect::<Vec<_>>();
    assert_eq!(statuses, ["passed", "failed", "could_not_run"]);
    assert_eq!(code, 1);
}

#[test]
fn the_smoke_script_runs_the_smoke() {
    let scratch = Scratch::new();
    let mut smoke = scratch.run(repo("harness/smoke.sh"));
    let smoke = smoke.env("OMPKIT", OMPKIT).assert();
    smoke.success().stdout(contains(": 4 passed\n"));
}
