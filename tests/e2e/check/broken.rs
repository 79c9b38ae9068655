//! For each case of the print suite, an omp that is broken in just that way.

use rstest::rstest;

use super::{arguments, cases, check, edited, instead, listed, script};
use crate::support::Scratch;

fn exits(code: u8) -> String {
    instead(&format!(r#""$fake" "$@"; exit {code}"#))
}

/// It writes no journal, so it counts as real, and it starts the command that real omp would.
fn with_a_real_tool(on_term: &str) -> String {
    format!(
        r#"[ "$1" = --version ] && exec echo omp/1.0.0
        trap '{on_term}' TERM
        sleep 600 >/dev/null 2>&1 &
        echo $! >pid; echo '{{"type":"tool_execution_start"}}'; wait"#
    )
}

#[rstest]
#[case("print/version", edited("s|omp/|v|"), "omp/18.2.3")]
#[case("print/help", edited("/--auto-approve/d"), "no --auto-approve")]
#[case("print/flags", arguments("s/--auto-approve/--renamed/"), "exit 2")]
#[case("print/schema", edited(r#"s/"version":3/"version":"3"/"#), "/version")]
#[case(
    "print/framing",
    edited(r#"s/^\{("type":"turn_start")/{"n":1,\1/"#),
    "turn_start"
)]
#[case(
    "print/stdin",
    instead(r#"head -c 65536 | "$fake" "$@""#),
    "65536 bytes"
)]
#[case("print/session-line", edited("1{h;d;};2G"), "first line")]
#[case(
    "print/message-end",
    edited(r#"/^\{"type":"message_end/s/Let me//"#),
    "in message_end"
)]
#[case("print/turn-end", edited(r#"/^\{"type":"turn_end/d"#), "in turn_end")]
#[case(
    "print/agent-end",
    edited(r#"/^\{"type":"agent_end/d"#),
    "agent_end as the last"
)]
#[case("print/deltas", edited("/text_delta/p"), "Let me look.Let me look.")]
#[case(
    "print/roles",
    edited(r#"s/"role":"toolResult"/"role":"user"/g"#),
    "the roles"
)]
#[case("print/stop-reasons", edited("s/toolUse/stop/g"), "the stop reasons")]
#[case(
    "print/thinking",
    edited(r#"s/"thinking","thinking"/"text","text"/g"#),
    "thinking blocks"
)]
#[case(
    "print/tool-loop",
    edited("/tool_execution_end/s/call_/other_/"),
    "the call's id"
)]
#[case("print/auto-approve", arguments("s/--auto-approve//"), "echo hi")]
#[case("print/non-ascii", edited(r"s/é/\\u00e9/g"), "no escapes")]
#[case("print/usage", edited(r#"s/"output":5/"output":0/g"#), "totalTokens")]
#[case(
    "print/resume",
    arguments("s/^(--resume|[0-9a-f-]{36})$//"),
    "the session"
)]
#[case(
    "print/unknown-session",
    arguments("s/^(--resume|00000000-.*)$//"),
    "exit 1"
)]
#[case("print/unknown-flag", arguments("s/--no-such-flag//"), "exit 2")]
#[case(
    "print/unknown-model",
    arguments("s|nowhere/nothing|mock/m1|"),
    "exit 1"
)]
#[case(
    "print/failed-turn-reason",
    edited("s/errorMessage/why/g"),
    "errorMessage"
)]
#[case("print/failed-turn-exit", exits(0), "non-zero")]
#[case("print/length", edited(r#"s/"length"/"stop"/g"#), "length")]
#[case("print/retry", exits(1), "exit 0")]
#[case(
    "print/read-only-tools",
    arguments("s/read,grep/read,write/"),
    "no file"
)]
#[case("print/text-mode", edited("s/Hello/> Hello/"), "> Hello")]
#[case(
    "print/sigterm-exit",
    with_a_real_tool("kill $!; exit 0"),
    "any end but exit 0"
)]
#[case(
    "print/session-file",
    instead(r#""$fake" "$@" && sed -i.old s/look/see/ "$HOME"/.omp/agent/sessions/*/*l"#),
    "in the session's file"
)]
#[case("print/model-request", r#"[ "$1" = --version ] && exec echo omp/1.0.0; exec "$fake" "$@""#.into(), "the model to be sent")]
#[case("print/long-answer", edited("/^5000/d"), "in text mode")]
#[case("print/session-id", edited(r#"1s/"id":"/&s+/"#), "s+")]
#[case(
    "print/pipes-close",
    instead(
        r#"case $(cat "$FAKE_OMP_SCENARIO") in *Starting*) sleep 600 & esac; exec "$fake" "$@""#
    ),
    "still open"
)]
#[case("print/sigterm-ends-tools", with_a_real_tool("exit 143"), "still ran")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] body: String, #[case] evidence: &str) {
    let scratch = Scratch::new();
    script(&scratch, "work/omp", &body);
    // It shares its process with most of the cases, and no other fault may fail it.
    let control = if name == "print/flags" {
        "print/version"
    } else {
        "print/flags"
    };
    let control = (!name.contains("sigterm") && name != "print/retry").then_some(control);
    let mut command = check(
        &scratch,
        &["--omp=./omp", "--no-namespace", "--check", name],
    );
    let (code, cases) = cases(command.args(control.map(|name| format!("--check={name}"))));
    let failed = Vec::from_iter(cases.iter().filter(|case| case["status"] != "passed"));
    assert_eq!((code, failed.len()), (1, 1), "{cases:#?}");
    assert_eq!(failed[0]["name"], name);
    let said = format!("{} {}", failed[0]["expected"], failed[0]["got"]);
    assert!(said.contains(evidence), "{said}");
}

#[test]
fn every_print_check_has_a_broken_omp() {
    let names = listed("--suite=print");
    assert!(names.len() >= 30, "{names:?}");
    for name in names {
        assert!(
            include_str!("broken.rs").contains(&format!("\"{name}\",")),
            "{name}"
        );
    }
}
