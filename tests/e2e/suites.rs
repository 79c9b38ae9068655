//! The rpc, bridge and smoke suites: for each case, an omp that is broken in just that way.

use predicates::str::contains;
use rstest::rstest;

use crate::check::{cases, check, listed, script};
use crate::support::{OMPKIT, Scratch, repo};

const SUITES: &str = "--suite=rpc,bridge,smoke";

const AS_IT_IS: &str = r#"exec "$fake" "$@""#;

/// `sed` edits the commands before the fake reads them.
fn commands(edit: &str) -> String {
    format!(r#"sed -uE '{edit}' | "$fake" "$@""#)
}

/// `sed` edits the fake's stdout.
fn frames(edit: &str) -> String {
    format!(r#""$fake" "$@" | sed -uE '{edit}'"#)
}

/// The fake starts its sidecar with this redirection. `$4` is the extension's folder.
fn link(redirection: &str) -> String {
    format!(
        r#"mkdir -p "$TMPDIR/e"
        cat >"$TMPDIR/e/run" <<'END'
exec "$@" {redirection}
END
        sed "s|\"sidecar\":\[|&\"bash\",\"$TMPDIR/e/run\",|" "$4/package.json" >"$TMPDIR/e/package.json"
        shift 4; exec "$fake" --mode rpc-ui -e "$TMPDIR/e" "$@""#
    )
}

/// `sed` edits what omp tells the sidecar.
fn reports(edit: &str) -> String {
    link(&format!("< <(sed -uE '{edit}')"))
}

/// `sed` edits what the sidecar asks of omp.
fn calls(edit: &str) -> String {
    link(&format!("> >(sed -uE '{edit}')"))
}

fn first(command: &str) -> String {
    format!("{command}\n{AS_IT_IS}")
}

/// A command that gives the fake a `[host]` table.
fn host(table: &str) -> String {
    format!(r#"printf '\n[host]\n%s\n' '{table}' >>"$FAKE_OMP_SCENARIO""#)
}

fn only_if(condition: &str, body: String) -> String {
    format!("{condition} || {AS_IT_IS}\n{body}")
}

fn on_resume(command: &str) -> String {
    only_if(r#"[ "$5" = --resume ]"#, first(command))
}

const OPEN_SOCKET: &str = r#""$fake" "$@" | while IFS= read -r line; do
    case $line in *'"response"'*) until chmod 666 "$NOLI_BRIDGE_DIR"/*.sock; do sleep 0.02; done; esac
    printf '%s\n' "$line"
done"#;

/// It counts as real, and its `bash` tool prints the token.
const TOKEN_IN_BASH: &str = r#"
    sed "s/; env' }/&, result = 'token=[$NOLI_BRIDGE_TOKEN] sum=42'/" "$FAKE_OMP_SCENARIO" >"$TMPDIR/s.toml"
    FAKE_OMP_SCENARIO=$TMPDIR/s.toml exec "$fake" "$@""#;

/// It counts as real, and cannot install a plugin.
const NO_PLUGINS: &str = r#"[ "$1" = plugin ] && { echo no plugins >&2; exit 1; }"#;

/// The token file is put back once the fake has taken it.
const TOKEN_FILE_STAYS: &str = r#""$fake" "$@" | while IFS= read -r line; do
    case $line in *'"response"'*) : >"$NOLI_BRIDGE_TOKEN_FILE"; esac
    printf '%s\n' "$line"
done"#;

/// The sequence on later releases is the one that counts its sidecar's starts.
fn on_later_omp(body: String) -> String {
    only_if(r#"grep -q '/starts"' "$4/package.json""#, body)
}

const REGISTRY_SEEMS_SOUND: &str = r#"s/"registry":"missing"/"registry":"ok"/"#;

#[rustfmt::skip]
#[rstest]
#[case("rpc/ready", frames(r#"s/"protocolVersion":1/"protocolVersion":2/"#), "protocolVersion")]
#[case("rpc/bad-input", frames(r#"s/"command":"parse"/"command":"other"/"#), "parse")]
#[case("rpc/negotiation", commands(r#"s/"protocolVersion":999/"protocolVersion":2/"#), "success")]
#[case("rpc/chunks", frames(r#"/rpc_chunk/s/"byteLength":/&1/"#), "byteLength")]
#[case("rpc/state", frames(r#"s/"sessionId":"/&x/"#), ".jsonl")]
#[case("rpc/prompt", frames("/text_delta/p"), "deltas of")]
#[case("rpc/queue", commands(r#"s/"type":"steer"/"type":"follow_up"/"#), "one run")]
#[case("rpc/abort", frames(r#"s/"stopReason":"aborted"/"stopReason":"stop"/g"#), "aborted")]
#[case("rpc/sessions", commands("s/switch_session/get_state/"), "the first session")]
#[case("rpc/subagents", frames("/subagent_progress/d"), "a subagent_progress frame")]
#[case("rpc/exit", r#""$fake" "$@"; exit 1"#, "exit 0 once stdin is closed")]
#[case("bridge/access", OPEN_SOCKET, "mode 600")]
#[case("bridge/token", TOKEN_IN_BASH, "token=[<the token>]")]
#[case("bridge/steer", calls(r#"s/"name":"steer"/"name":"followUp"/"#), "a transcript")]
#[case("bridge/follow-up", calls(r#"s/"name":"followUp"/"name":"steer"/"#), "a transcript")]
#[case("bridge/kill-live", frames(r#"s/"status":"aborted"/"status":"completed"/"#), "an aborted or failed child")]
#[case("bridge/turn-events", frames("/subagent_progress/d"), "a subagent_progress frame")]
#[case("bridge/kill-turn", calls("s/Take your time/Once more/"), "a turn that waits for the model")]
#[case("bridge/nested", reports(r#"s/"parentId":"Parent"/"parentId":"Main"/"#), "parentId")]
#[case("bridge/output-live", reports("s/考え中//"), "考え中")]
#[case("bridge/output-parked", reports(r#"s/"input":700/"input":400/"#), "a usage")]
#[case("bridge/switch", commands("s/new_session/get_state/"), "stale_session")]
#[case("bridge/shutdown", first(r#"echo "$NOLI_BRIDGE_TOKEN" >"$HOME/log""#), "home/log")]
#[case("bridge/output-restored", on_resume(r#"find "$HOME" -name Reader.jsonl -delete"#), "unknown_agent")]
#[case("bridge/output-terminated", on_resume(&host(r#"release = "ignored""#)), "agents.kill to succeed")]
#[case("bridge/sidecar-restart", reports(r#"/"staleInode":"/,${/"spawned"/d;}"#), "definition")]
#[case("bridge/sigkill", on_resume("sleep 600 >/dev/null 2>&1 &"), "no process left")]
#[case("bridge/sidecar-missing", format!("{AS_IT_IS} 2>/dev/null"), "a warning on stderr")]
#[case("bridge/sidecar-crashes", only_if(r#"grep -q enough "$4/package.json""#, frames("/notifyType/d")), "a warning")]
#[case("bridge/entry-file", only_if(r#"[ -n "$NOLI_BRIDGE_TOKEN_FILE" ]"#, first(&host(r#"missing = ["read"]"#))), "tool_missing")]
#[case("bridge/token-file", TOKEN_FILE_STAYS, "to be removed")]
#[case("bridge/token-file-refused", only_if(r#"[ -n "$NOLI_BRIDGE_TOKEN" ]"#, first(r#"chmod 600 "$NOLI_BRIDGE_TOKEN_FILE""#)), "left alone")]
#[case("bridge/plugin", first(NO_PLUGINS), "no plugins")]
#[case("bridge/no-token", first(r#"export NOLI_BRIDGE_TOKEN="${NOLI_BRIDGE_TOKEN:-x}""#), "no directory")]
#[case("bridge/tree", commands("s/fake_tree/get_state/"), "after the move")]
#[case("bridge/advisor", reports(r#"s/"kind":"advisor"/"kind":"sub"/"#), "kind")]
#[case("bridge/definition-required", reports(r#"s/"historyAgent":null/"historyAgent":"task"/g"#), "definition")]
#[case("bridge/hook-missing", reports(r#"s/"missing"/"ok"/"#), "export_missing")]
#[case("bridge/hook-changed", reports(r#"s/:"changed"/:"missing"/"#), "hook_changed")]
#[case("bridge/hook-throws", commands(r#"s/"revive"//"#), "internal")]
#[case("bridge/lookup-fails", reports(r#"s/"latched":false/"latched":true/"#), "inconclusive")]
#[case("bridge/release-ignored", commands(r#"s/"release":"ignored"//"#), "internal")]
#[case("bridge/no-registry", reports(REGISTRY_SEEMS_SOUND), "definitions.list alone")]
#[case("bridge/no-registry-ctx-agent", only_if(r#"grep -q :true "$4/faults.json""#, reports(REGISTRY_SEEMS_SOUND)), "definitions.list alone")]
#[case("bridge/late-load", on_later_omp(reports(r#"s/"status":"idle"/"status":"running"/g"#)), "idle")]
#[case("bridge/worker-follow-up", calls("s|/then||"), "the child's messages")]
#[case("bridge/worker-usage", reports(r#"s/"requests":2/"requests":0/"#), "a usage")]
#[case("bridge/kill-by-release", commands(r#"s/"reopened"/"ignored"/"#), "agents.kill to succeed")]
#[case("bridge/reopened", reports(r#"s/"historyAgent":"task"/"historyAgent":null/"#), "definition")]
#[case("bridge/plain-turn", commands(r#"s/"plain_turns":true/"plain_turns":false/"#), "Plainly")]
#[case("bridge/loaded-again", first(r#"echo >>"$HOME/../starts""#), "one start of the sidecar")]
#[case("smoke/hello", first(&host(r#"missing = ["discoverAgents"]"#)), "export_missing")]
#[case("smoke/spawn", reports(r#"/"spawned"/d"#), "definition")]
#[case("smoke/resume", on_resume(r#"find "$HOME" -name '*.tombstone' -delete"#), "terminated")]
#[case("smoke/no-tools", only_if(r#"[ "$7" = --tools ]"#, first(r#"set -- "$1" "$2" "$3" "$4" "$5" "$6""#)), "tool_missing")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] body: impl AsRef<str>, #[case] evidence: &str) {
    let scratch = Scratch::new();
    let version = if matches!(name, "bridge/token" | "bridge/plugin") { "echo omp/18.2.3" } else { r#""$fake" --version"# };
    let body = format!("[ \"$1\" = --version ] && exec {version}\n{}", body.as_ref());
    script(&scratch, "work/omp", &body);
    // The case before it meets the same omp, and must not mind.
    let suite = listed(&format!("--suite={}", name.split('/').next().unwrap()));
    let control = suite.iter().take_while(|other| *other != name).last();
    let mut command = check(&scratch, &["--omp=./omp", "--no-namespace", "--check", name]);
    let (code, cases) = cases(command.args(control.map(|name| format!("--check={name}"))));
    let failed = Vec::from_iter(cases.iter().filter(|case| case["status"] == "failed"));
    assert_eq!((code, failed.len()), (1, 1), "{cases:#?}");
    assert_eq!(failed[0]["name"], name);
    let said = format!("{} {}", failed[0]["expected"], failed[0]["got"]);
    assert!(said.contains(evidence), "{said}");
}

#[test]
fn every_check_has_a_broken_omp() {
    let mut names = listed(SUITES);
    assert!(names.len() > 40, "{names:?}");
    names.retain(|name| !include_str!("suites.rs").contains(&format!("#[case(\"{name}\",")));
    // It needs omp's package and bun.
    assert_eq!(names, ["rpc/omp-client"]);
}

#[test]
fn the_fake_passes_with_nothing_on_path_and_nothing_is_left() {
    let scratch = Scratch::new();
    let (code, cases) = cases(check(&scratch, &[SUITES]).env("PATH", ""));
    let others = cases.iter().filter(|case| case["status"] != "passed");
    let others = Vec::from_iter(others.map(|case| &case["name"]));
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
    script(&scratch, "work/omp", &commands("/get_state/q"));
    let arguments = ["--omp=./omp", "--check=rpc/state,rpc/prompt,rpc/exit"];
    let (code, cases) = cases(&mut check(&scratch, &arguments));
    let statuses = Vec::from_iter(cases.iter().map(|case| &case["status"]));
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
