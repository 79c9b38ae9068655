//! The cases that read one turn with a long answer, and how its process ends.

use serde_json::json;

use super::driven;
use crate::alarm::check::Context;
use crate::client::print::Turn;
use crate::client::{Outcome, ensure};

pub(super) const CASES: &[(&str, &str)] = &[
    (
        "print/long-answer",
        "an answer of thousands of lines comes whole, in JSON mode and in text mode",
    ),
    (
        "print/session-id",
        "the session's id is one that `ompkit ask` can pass to --resume",
    ),
    (
        "print/pipes-close",
        "stdout closes when omp exits, though a tool has left a process running",
    ),
];

/// With their blank lines these come to about 300 KB, far past a pipe's and any tool's buffer.
const LINES: usize = 6000;
const LINES_IN_A_DELTA: usize = 500;

/// The longest id that `ompkit ask` takes.
const MAX_ID_BYTES: usize = 256;

pub(super) async fn run(cx: &Context) -> Outcome {
    // No line repeats another, or omp would take the reply for a loop.
    let line = |n: usize| {
        format!(
            "{n}. 指摘 {:x} in line {} of part {}.\n\n",
            n * 2_654_435_761,
            n * 7,
            n % 89
        )
    };
    let lines = (1..=LINES)
        .map(line)
        .chain(["The end.".into()])
        .collect::<Vec<_>>();
    let deltas: Vec<_> = lines
        .chunks(LINES_IN_A_DELTA)
        .map(<[String]>::concat)
        .collect();
    let answer = deltas.concat();
    let command = "/bin/sh -c 'sleep 600 >/dev/null 2>&1 &'";
    let leave = json!({"name": "bash", "args": {"i": "Starting", "command": command}});
    let scenario =
        json!({"reply": [{"when": "Go.", "tool": leave}, {"text": deltas, "repeat": true}]});
    let sandbox = cx.sandbox(&scenario.to_string()).await?;

    let mut process = cx.spawn(&sandbox, driven(&sandbox, &[]))?;
    process.send("Go.");
    let turn = Turn::finish(&mut process).await?;
    let closed = process.stdout().is_closed();
    turn.observe(cx, "");
    let mut whole = turn
        .validate(cx)
        .and(turn.exits(0))
        .and(turn.answers(&answer));
    if whole.is_ok() && cx.wants("print/long-answer") {
        let mut omp = sandbox.omp();
        omp.args(["-p", "--model", "mock/m1"]);
        let printed = Turn::run(cx, &sandbox, omp, "Again.").await?.stdout;
        let expected = format_args!("the {} bytes of the answer in text mode", answer.len() + 1);
        let got = format_args!(
            "{} bytes: {}",
            printed.len(),
            String::from_utf8_lossy(&printed)
        );
        whole = ensure(printed == format!("{answer}\n").as_bytes(), expected, got);
    }
    cx.done("print/long-answer", whole);

    let id = turn.session().unwrap_or_default();
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let usable = id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.len() <= MAX_ID_BYTES
        && id.bytes().all(plain)
        && !id.ends_with(".jsonl");
    let expected = "an id of letters, digits and `-_.:`";
    cx.done(
        "print/session-id",
        ensure(usable, expected, format_args!("{id:?}")),
    );

    let got = "it was still open seconds after the exit";
    cx.done(
        "print/pipes-close",
        ensure(closed, "stdout to close with omp", got),
    );
    Ok(())
}
