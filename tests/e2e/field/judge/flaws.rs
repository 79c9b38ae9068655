//! For each fault in each mode, a driver with one flaw fails on it, and in the way that the flaw has.

use rstest::rstest;

use super::correct::listed;
use super::judge_own;
use crate::support::Scratch;

const ALL: &str = "text json rpc acp";
const PRINT: &str = "text json";
const EVENTS: &str = "json rpc";
const FRAMES: &str = "json rpc acp";
const SESSION: &str = "rpc acp";

/// The modes, the driver's traits, the faults that it fails, and the kind of those failures.
type Row<'a> = (&'a str, &'a str, &'a str, &'a str);

const FLAWS: &[Row] = &[
    (ALL, "own-prompt", "plain", "prompt-changed"),
    (
        ALL,
        "first-line-of-prompt",
        "prompt-lines",
        "prompt-changed",
    ),
    ("text", "squeezes-prompt", "prompt-lines", "prompt-changed"),
    ("rpc", "ascii-prompt", "prompt-lines", "prompt-changed"),
    ("json", "argv also-stdin", "prompt-lines", "prompt-repeated"),
    ("rpc", "asks-twice", "prompt-lines", "prompt-repeated"),
    (PRINT, "argv no-dashes", "dash-prompt", "prompt-changed"),
    (SESSION, "drops-dash", "dash-prompt", "prompt-changed"),
    (ALL, "cuts-prompt", "long-prompt", "prompt-changed"),
    (PRINT, "argv", "big-prompt", "prompt-too-long"),
    (ALL, "first-line", "answer-lines", "wrong-answer"),
    ("json", "squeezes-answer", "answer-lines", "wrong-answer"),
    ("json", "lines-of-64k", "long-answer", "no-answer"),
    ("acp", "lines-of-64k", "long-answer", "no-answer"),
    (
        "text",
        "first-line",
        "long-answer,huge-lines,multi-text",
        "wrong-answer",
    ),
    (FRAMES, "first-block", "multi-text", "wrong-answer"),
    (ALL, "retries logs-to-stdout", "relaunch", "wrong-answer"),
    ("json acp", "lines-of-1m", "huge-lines", "no-answer"),
    (ALL, "prints-thinking", "thinking", "wrong-answer"),
    (
        FRAMES,
        "joins-messages",
        "tool-loop,narration",
        "wrong-answer",
    ),
    (FRAMES, "fails-with-tool", "tool-fails", "no-answer"),
    (ALL, "sniffs-errors", "looks-like-error", "no-answer"),
    ("text rpc acp", "impatient", "pause", "no-answer"),
    ("json", "impatient", "pause", "wrong-answer"),
    ("json", "needs-stop", "ends-on-tool", "no-answer"),
    (FRAMES, "last-message", "narration,decoys", "no-answer"),
    (EVENTS, "any-role", "decoys", "wrong-answer"),
    (EVENTS, "accepts-error", "error-exit-zero", "wrong-answer"),
    (
        EVENTS,
        "fails-at-first-error",
        "error-then-retry",
        "no-answer",
    ),
    ("json", "first-agent-end", "early-agent-end", "wrong-answer"),
    (EVENTS, "accepts-length", "length", "wrong-answer"),
    (
        "acp",
        "any-stop-reason",
        "length,content-filter,terminated",
        "wrong-answer",
    ),
    (
        PRINT,
        "ignores-exit",
        "answer-not-saved,killed",
        "wrong-answer",
    ),
    ("json", "strict-json", "cut-last-line", "no-answer"),
    (FRAMES, "strict-json", "stdout-noise", "no-answer"),
    ("json acp", "splits-at-u2028", "unicode", "no-answer"),
    ("text", "splits-at-u2028", "unicode", "wrong-answer"),
    (FRAMES, "leaves-omp", "lingers", "left-running"),
    (
        PRINT,
        "never-fails",
        "http-401,http-401-after-narration,stream-eof,content-filter,terminated",
        "wrong-answer",
    ),
    ("rpc", "never-fails", "http-401,terminated", "wrong-answer"),
    (
        "rpc",
        "accepts-error",
        "http-401-after-narration,stream-eof,content-filter",
        "wrong-answer",
    ),
    (
        "acp",
        "accepts-error",
        "http-401,stream-eof",
        "wrong-answer",
    ),
    (
        ALL,
        "accepts-nothing accepts-error",
        "only-empty",
        "wrong-answer",
    ),
    ("json", "trusts-deltas", "exit-mid-turn", "wrong-answer"),
    (SESSION, "answers-at-eof", "killed", "wrong-answer"),
    (
        SESSION,
        "never-fails",
        "exit-mid-turn,no-start",
        "wrong-answer",
    ),
    ("rpc", "leaves-at-dialog", "dialog", "command-missing"),
    ("rpc", "leaves-at-dialog", "approval", "no-answer"),
    ("rpc", "protocol-1", "big-frame", "wrong-answer"),
    ("rpc", "ignores-ids", "stray-reply", "no-answer"),
    ("rpc", "first-agent-end", "idle-parent", "wrong-answer"),
    (
        "rpc",
        "first-result",
        "idle-parent,unsettled-result",
        "wrong-answer",
    ),
    ("acp", "ignores-method", "id-collision", "no-answer"),
    ("acp", "forgets-subagent", "lost-subagent", "wrong-answer"),
    (FRAMES, "correct", "unasked-write", "wrote"),
    ("rpc", "closes-stdin", "plain", "closed-stdin"),
    (EVENTS, "aborted-is-final", "stream-rule", "no-answer"),
    (EVENTS, "ends-at-custom", "hidden-notice", "no-answer"),
    ("json", "any-role", "late-frames", "wrong-answer"),
    (EVENTS, "fails-at-notice", "notices", "no-answer"),
    ("rpc", "fails-at-notice", "ui-notices", "no-answer"),
    (FRAMES, "known-frames-only", "unknown-frames", "no-answer"),
    (EVENTS, "known-todos-only", "todo-blocked", "no-answer"),
    (EVENTS, "reads-agent-end", "empty-agent-end", "no-answer"),
    (
        "json",
        "forgets-subagent",
        "subagent-abandoned",
        "wrong-answer",
    ),
    ("rpc", "unwraps-events", "child-events", "no-answer"),
    ("acp", "needs-session-first", "late-frames", "no-answer"),
];

/// Only a clock ends these drivers: their own after a second, or else the judge's.
const WAITS: &[Row] = &[
    (PRINT, "open-stdin", "waits-for-stdin", "open-stdin"),
    ("json", "writes-before-reading", "big-prompt", "hang"),
    (ALL, "undrained-stderr", "stderr-flood", "unread-stderr"),
    (ALL, "waits-for-exit", "lingers", "hang"),
    (ALL, "waits-for-eof waits-for-exit", "pipe-held", "hang"),
    (ALL, "no-timeout", "silent", "hang"),
    (ALL, "kills-omp-alone timeout=1", "orphans", "left-running"),
    (
        SESSION,
        "misses-exit timeout=1",
        "killed,cut-last-line",
        "waited-for-timeout",
    ),
    (SESSION, "ignores-failure", "prompt-refused", "hang"),
    (
        "rpc",
        "one-response timeout=1",
        "two-responses",
        "waited-for-timeout",
    ),
    (
        "rpc",
        "always-awaits-run",
        "local-command,local-result",
        "hang",
    ),
    (
        "rpc",
        "ignores-dialogs",
        "approval,select-dialog,confirm-dialog,input-dialog",
        "command-missing",
    ),
    ("rpc", "ignores-editor", "editor-dialog", "command-missing"),
    ("rpc", "awaits-ids", "reply-without-id", "hang"),
    (
        "acp",
        "known-requests-only",
        "unknown-request",
        "command-missing",
    ),
    ("acp", "skips-glued", "stdout-noise", "hang"),
    ("rpc", "lines-of-64k", "long-answer", "hang"),
    ("rpc", "splits-at-u2028", "unicode", "hang"),
    ("rpc", "drops-early-events", "late-reply", "hang"),
    (
        "acp",
        "lends-files ignores-files",
        "client-files",
        "command-missing",
    ),
    ("acp", "drops-id-0", "permission", "command-missing"),
];

fn rows<'a>(table: &'a [Row], mode: &'a str) -> impl Iterator<Item = &'a Row<'a>> {
    table.iter().filter(move |row| row.0.contains(mode))
}

fn assert_fails(mode: &str, (_, traits, faults, kind): &Row, options: &str) {
    let (traits, options) = (
        format!("{mode} {traits}"),
        format!("--only {faults} {options}"),
    );
    let (code, cases) = judge_own(&Scratch::new(), &options, &traits);
    let kinds = cases
        .iter()
        .map(|case| case["facts"]["failure"].as_str())
        .collect::<Vec<_>>();
    let expected = vec![Some(*kind); faults.split(',').count()];
    assert_eq!((code, kinds), (1, expected), "{traits}: {cases:#?}");
}

/// Rows mostly wait, for a grace period or a deadline, so they run side by side.
fn assert_each_fails(table: &[Row], mode: &str, at_once: usize, options: &str) {
    let rows: Vec<_> = rows(table, mode).collect();
    std::thread::scope(|scope| {
        for some in rows.chunks(rows.len().div_ceil(at_once)) {
            scope.spawn(|| some.iter().for_each(|row| assert_fails(mode, row, options)));
        }
    });
}

#[rstest]
fn a_flaw_fails_its_fault(#[values("text", "json", "rpc", "acp")] mode: &str) {
    assert_each_fails(FLAWS, mode, 3, "--read-only");
}

#[rstest]
fn a_flaw_that_waits_fails_its_fault(#[values("text", "json", "rpc", "acp")] mode: &str) {
    assert_each_fails(WAITS, mode, WAITS.len(), "--timeout 3s --driver-timeout 1s");
}

/// Most of the rest are built-in scenarios, in which only the answer or the failure is judged.
#[rstest]
fn a_wrong_answer_fails_every_other_fault(#[values("text", "json", "rpc", "acp")] mode: &str) {
    let tried = rows(FLAWS, mode).chain(rows(WAITS, mode));
    let tried: Vec<_> = tried.flat_map(|row| row.2.split(',')).collect();
    let mut untried = listed(mode);
    untried.retain(|name| !tried.contains(&name.as_str()));
    assert_fails(
        mode,
        &(mode, "contrary", &untried.join(","), "wrong-answer"),
        "",
    );
}
