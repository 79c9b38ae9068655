//! Flags, subcommands, commands and files: an omp that has changed in one of them is heard.

use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use super::{arguments, cases, check, edited, instead, script};
use crate::support::Scratch;

/// Runs `selection` on a script, and gives the exit code and the cases.
fn on_script(body: &str, selection: &str) -> (i32, Vec<Value>) {
    let scratch = Scratch::new();
    script(&scratch, "work/omp", body);
    cases(&mut check(
        &scratch,
        &["--omp=./omp", "--no-namespace", selection],
    ))
}

fn named(cases: &[Value], status: &str) -> Vec<String> {
    let cases = cases.iter().filter(|case| case["status"] == status);
    cases
        .map(|case| case["name"].as_str().unwrap().into())
        .collect()
}

fn refuses(flag: &str) -> String {
    format!(
        r#"case " $* " in *" {flag} "*) echo "Error: unknown flag: {flag}" >&2; exit 2; esac; exec "$fake" "$@""#
    )
}

/// Drops `flag` and its value, if the arguments match the pattern `when`.
fn ignores(flag: &str, when: &str) -> String {
    format!(
        r#"case "$*" in {when}) ;; *) exec "$fake" "$@";; esac
        for word do shift
            if [ "$skip" ]; then skip=; elif [ "$word" = {flag} ]; then skip=1; else set -- "$@" "$word"; fi
        done; exec "$fake" "$@""#
    )
}

#[rustfmt::skip]
#[rstest]
#[case(refuses("--provider"), "flags/provider", "on a first turn: exit 0")]
#[case(refuses("--add-dir"), "flags/add-dir", "on a first turn: exit 0")]
#[case(refuses("--fork"), "flags/fork", "on a resume: exit 0")]
#[case(refuses("--session"), "flags/session", "on a resume: exit 0")]
#[case(ignores("--model", "*pick*"), "flags/model", "on a first turn: an answer from mock/pick1")]
#[case(ignores("--model", "*pick2*"), "flags/model", "on a resume: an answer from mock/pick2")]
#[case(ignores("--tools", "*--resume*"), "flags/tools", "on a resume: no file work/written2")]
#[case(ignores("--session-dir", "*"), "flags/session-dir", "a session in work/seats/")]
#[case(ignores("-r", "*"), "flags/r", "repeat of the first session's id")]
fn one_broken_flag_is_one_failure(#[case] body: String, #[case] name: &str, #[case] expected: &str) {
    let (code, cases) = on_script(&body, "--suite=flags");
    assert_eq!((code, named(&cases, "failed")), (1, vec![name.to_owned()]));
    let case = cases.iter().find(|case| case["name"] == name).unwrap();
    assert!(case["expected"].as_str().unwrap().contains(expected), "{case}");
}

#[rstest]
fn no_case_passes_on_an_omp_that_does_nothing(
    #[values("flags", "subcommands", "commands", "conversations")] suite: &str,
) {
    let (code, cases) = on_script(&instead("exit 3"), &format!("--suite={suite}"));
    assert!(cases.len() >= 12, "{cases:#?}");
    assert_eq!((code, named(&cases, "failed").len()), (1, cases.len()));
}

#[test]
fn an_effect_that_only_a_model_shows_is_looked_for_on_real_omp_and_skipped_on_the_fake() {
    let selection = "--check=flags/append-system-prompt,flags/no-rules,flags/e,print/model-request";
    let (_, on_fake) = cases(&mut check(&Scratch::new(), &[selection]));
    assert_eq!(named(&on_fake, "skipped").len(), 4, "{on_fake:#?}");
    // It counts as real, and never asks the model.
    let body = r#"[ "$1" = --version ] && exec echo omp/18.2.3
        for word do shift; case $word in -e|*.js|--no-rules|--append*|APPENDED*) ;; *) set -- "$@" "$word";; esac; done
        exec "$fake" "$@""#;
    let (_, on_real) = on_script(body, selection);
    assert_eq!(named(&on_real, "failed").len(), 4, "{on_real:#?}");
}

#[rstest]
#[case("s/set_todos/renamed/", "commands/set_todos")]
#[case("s/The review/Another name/", "commands/set_session_name")]
#[case(r#"s/"mode":"wait"/"mode":"immediate"/"#, "commands/set_steering_mode")]
fn one_broken_command_is_one_failure(#[case] edit: &str, #[case] name: &str) {
    // In a pipeline, `sed` would keep the script alive after the fake has exited.
    let body = format!(
        r#"edited=$HOME/../stdin$$; mkfifo "$edited"; exec 3<&0
        sed -uE '{edit}' <&3 >"$edited" 2>/dev/null & exec "$fake" "$@" <"$edited""#
    );
    let (code, cases) = on_script(&instead(&body), "--suite=commands");
    assert_eq!((code, named(&cases, "failed")), (1, vec![name.to_owned()]));
}

#[test]
fn what_every_turn_needs_is_one_failure_and_the_rest_could_not_run() {
    let scratch = Scratch::new();
    script(
        &scratch,
        "work/omp",
        &arguments("s/--auto-approve/--renamed/"),
    );
    let mut command = check(
        &scratch,
        &["--omp=./omp", "--no-namespace", "--baseline=18.2.3"],
    );
    let ran = command.arg("--suite=print,fidelity,flags").assert().code(1);
    let report = String::from_utf8_lossy(&ran.get_output().stdout);
    assert!(
        report.contains("FAIL print/flags") && report.contains(" 1 failed, "),
        "{report}"
    );
    assert!(report.lines().count() < 20, "{report}");
}

fn then(command: &str) -> String {
    instead(&format!(
        r#""$fake" "$@"; code=$?; cd "$HOME/.omp"; {command}; exit $code"#
    ))
}

fn rpc(edit: &str) -> String {
    instead(&format!(r#""$fake" "$@" | sed -uE '{edit}'"#))
}

#[rustfmt::skip]
#[rstest]
#[case::new_file("fidelity/plain", then("echo x >notes"), 0, "file `home/.omp/notes` is new")]
#[case::config_rewritten("commands/disk", then("echo >>agent/config.yml"), 1, "is now `home/.omp/agent/config.yml`")]
#[case::sessions_moved("fidelity/plain", then("mv agent/sessions agent/threads"), 1, "file `home/.omp/agent/sessions/")]
#[case::entry_changed("fidelity/plain", then("sed -i.old s/parentId/parent/ agent/sessions/*/*; rm agent/sessions/*/*.old"), 1, "field `parentId` is gone")]
#[case::stderr("fidelity/plain", then("echo Deprecated >&2"), 0, "stderr: the text `Deprecated")]
#[case::after_the_end("print/schema,print/agent-end", then(r#"echo '{"type":"late"}'"#), 0, "event `late` is new")]
#[case::tokens("fidelity/plain", edited(r#"s/"input":100/"input":101/g"#), 1, "field `usage.input` of `assistant` messages was `100` and is now `101`")]
#[case::arguments("fidelity/tool-loop", edited(r#"/execution_start/s/echo hi/echo  hi/"#), 1, "field `args.command`")]
#[case::result("fidelity/tool-loop", edited(r#"s/"hi\\n/"/g"#), 1, "breaking")]
#[case::racy_frame_gone("fidelity/tool-loop", edited("/tool_execution_update/d"), 1, "event `tool_execution_update bash` is gone")]
#[case::optional("fidelity/tool-loop", edited(r#"/"toolUse"/s/"provider":"mock",//"#), 1, "field `provider` of `assistant` messages is gone")]
#[case::bad_bytes("fidelity/japanese", instead(r#""$fake" "$@" | LC_ALL=C tr '\202' '\377'"#), 1, "«byte ff»")]
#[case::wording("fidelity/unknown-flag", instead(r#""$fake" "$@" 2>"$TMPDIR/../err"; code=$?; sed 's/for available flags/to see the flags/' "$TMPDIR/../err" >&2; exit $code"#), 0, "wording   stderr")]
#[case::rpc_after_the_end("conversations/plain", rpc(r#"/^\{"type":"agent_end/{p;s/.*/{"type":"settled"}/;}"#), 0, "rpc: event `settled` is new")]
#[case::rpc_value("rpc/state", rpc(r#"s/"interruptMode":"immediate"/"interruptMode":"wait"/"#), 1, "field `data.interruptMode`")]
fn a_change_is_heard(#[case] checks: &str, #[case] body: String, #[case] lax: i32, #[case] said: &str) {
    let scratch = Scratch::new();
    let selection = format!("--check={checks}");
    check(&scratch, &[&selection, "--save-baseline=b.json"]).assert().success();
    script(&scratch, "work/omp", &body);
    let mut command = check(&scratch, &[&selection, "--omp=./omp", "--no-namespace", "--baseline=b.json"]);
    command.assert().code(lax).stdout(contains(said));
    command.arg("--strict").assert().code(1);
}
