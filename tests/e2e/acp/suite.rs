//! The `acp` suite: for each case, an omp that is broken in just that way.

use rstest::rstest;

use crate::check::{cases, check, listed, script};
use crate::support::Scratch;

const SUITE: &str = "--suite=acp";

/// `sed` edits the fake's stdout, and the fake stays the process that gets signals.
fn frames(edit: &str) -> String {
    format!(r#"exec "$fake" "$@" > >(sed -uE '{edit}')"#)
}

/// `sed` edits the client's messages before the fake reads them.
fn messages(edit: &str) -> String {
    format!(r#"exec "$fake" "$@" < <(sed -uE '{edit}')"#)
}

fn with_flags(flags: &str, instead: &str) -> String {
    format!("[[ $* == *{flags}* ]] && {{ {instead}; }}\nexec \"$fake\" \"$@\"")
}

#[rustfmt::skip]
#[rstest]
#[case("acp/initialize", frames(r#"s/"protocolVersion":1/"protocolVersion":2/"#), "protocolVersion")]
#[case("acp/new-session", frames(r#"s/"currentModeId"/"modeId"/"#), "a valid result")]
#[case("acp/answer", frames("/That is all/d"), "That is all")]
#[case("acp/answer", frames(r#"s/"used":([0-9]+)/"used":"\1"/"#), "a valid frame")]
#[case("acp/background-subagent", frames(r#"s/"error":\{"code":-32003.*/"result":{"stopReason":"end_turn"}}/"#), "while the result is heard")]
#[case("acp/tools", frames(r#"s/"kind":"edit"/"kind":"other"/"#), "edit completed")]
#[case("acp/permission", messages("s/reject_once/allow_once/"), "execute failed")]
#[case("acp/permission", frames("/request_permission/{h;d}; /\"title\":\"\\$ echo one/G"), "before its tool_call")]
#[case("acp/load", frames("/user_message_chunk/d"), "the prompts")]
#[case("acp/plan", frames(r#"/"sessionUpdate":"plan"/d"#), "plans")]
#[case("acp/subagent", frames("s/<task-result/Spawned/"), "task-result")]
#[case("acp/max-tokens", frames("s/max_tokens/end_turn/"), "max_tokens")]
#[case("acp/provider-failure", frames("/401 Incorrect/d"), "401")]
#[case("acp/cancel", frames(r#"s/"stopReason":"cancelled"/"stopReason":"refusal"/"#), "cancelled")]
#[case("acp/options", messages(r#"s|mock/m2|mock/m1|"#), "mock/m2")]
#[case("acp/errors", frames("/ext method/s/32603/32601/"), "session/set_model")]
#[case("acp/client-files", messages(r#"s/"writeTextFile":true/"writeTextFile":false/"#), "fs/write_text_file")]
#[case("acp/client-terminal", frames(r#"s/"-l",//"#), "a command")]
#[case("acp/stored-sessions", messages("s|session/resume|session/load|"), "no history on a resume")]
#[case("acp/stdin-closed", r#""$fake" "$@"; exit 1"#, "exit 0")]
#[case("acp/restart", with_flags("always-ask", r#"rm -r "$FAKE_OMP_HOME/agent/sessions""#), "session/load to succeed")]
#[case("acp/always-ask", with_flags("always-ask", "set -- acp"), "edit failed")]
#[case("acp/sigterm", with_flags("always-ask", r#"trap 'kill $!; wait $!; exit 0' TERM; "$fake" "$@" <&0 & wait; exit"#), "exit 143")]
#[case("acp/auto-approve", with_flags("auto-approve", "set -- acp"), "request_permission")]
#[case("acp/malformed-line", with_flags("auto-approve", r#""$fake" "$@"; exit 1"#), "exit 0")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] body: impl AsRef<str>, #[case] evidence: &str) {
    let scratch = Scratch::new();
    scratch.write("work/omp.bash", body.as_ref());
    let bash = format!("fake=$fake exec bash '{}' \"$@\"", scratch.path("work/omp.bash").display());
    script(&scratch, "work/omp", &format!("[ \"$1\" = --version ] && exec \"$fake\" \"$@\"\n{bash}"));
    // The cases before it meet the same omp, and must not mind.
    let before = listed(SUITE).into_iter().take_while(|other| other != name);
    let mut command = check(&scratch, &["--omp=./omp", "--no-namespace", "--check", name]);
    let (code, cases) = cases(command.args(before.map(|name| format!("--check={name}"))));
    let others = Vec::from_iter(cases.iter().filter(|case| case["status"] != "passed"));
    assert_eq!((code, others.len()), (1, 1), "{others:#?}");
    assert_eq!(others[0]["name"], name);
    let said = format!("{} {}", others[0]["expected"], others[0]["got"]);
    assert!(said.contains(evidence), "{said}");
}

#[test]
fn the_fake_passes_each_check_and_each_has_a_broken_omp() {
    let (code, cases) = cases(&mut check(&Scratch::new(), &[SUITE]));
    assert!(code == 0 && cases.len() > 20, "{cases:#?}");
    for case in cases {
        let row = format!("#[case({},", case["name"]);
        assert!(
            case["status"] == "passed" && include_str!("suite.rs").contains(&row),
            "{case}"
        );
    }
}
