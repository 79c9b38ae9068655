//! The cases that read one ordinary conversation: a turn with a tool call, and its resume.

use ompkit_protocol::json;
use serde_json::{Value, json};

use super::driven;
use crate::alarm::check::Context;
use crate::alarm::observation::disk::Snapshot;
use crate::client::print::{Turn, lines, texts};
use crate::client::{NoPass, Outcome, ensure};
use crate::host::model::text_of;
use crate::host::sandbox::Sandbox;

pub(super) const CASES: &[(&str, &str)] = &[
    (
        "print/flags",
        "-p --mode=json --auto-approve --model runs a turn and exits 0",
    ),
    ("print/schema", "every line satisfies the stream's schema"),
    (
        "print/framing",
        "each event is one line, ends in LF and has `type` first",
    ),
    (
        "print/stdin",
        "a prompt too long for argv is read whole from stdin",
    ),
    (
        "print/session-line",
        "the first line gives the session's id and directory",
    ),
    ("print/message-end", "message_end carries the answer"),
    ("print/turn-end", "turn_end carries the answer"),
    (
        "print/agent-end",
        "agent_end closes the run and carries the answer",
    ),
    ("print/deltas", "the text deltas add up to the text"),
    (
        "print/roles",
        "roles tell the assistant from the user and the tools",
    ),
    (
        "print/stop-reasons",
        "stopReason is toolUse for a call and stop for the answer",
    ),
    ("print/thinking", "reasoning stays out of the text blocks"),
    (
        "print/tool-loop",
        "a call, its execution and its result share an id, in that order",
    ),
    (
        "print/auto-approve",
        "--auto-approve runs a tool that would need approval",
    ),
    (
        "print/non-ascii",
        "non-ASCII text is raw UTF-8, byte for byte",
    ),
    ("print/usage", "each assistant message has its token counts"),
    (
        "print/resume",
        "--resume goes on in the same session, and replays nothing",
    ),
    (
        "print/session-file",
        "the session is saved under its id, with each message as an entry",
    ),
    (
        "print/model-request",
        "the model is sent the whole prompt, and on a resume the thread too",
    ),
];

const SESSIONS: &str = "home/.omp/agent/sessions/";

const NOTE: &str = "Let me look.";
const THOUGHT: &str = "The output decides it.";
const ANSWER: &str = " 結論：マージ可。é\u{2028}🎉\n";
const FOLLOW_UP: &str = "And now?";
const SECOND_ANSWER: &str = "Still the same.";

/// Over the 128 KiB that Linux allows one argument, and well within the model's context.
const PROMPT_BYTES: usize = 140_000;

fn scenario() -> Value {
    let (start, end) = ANSWER.split_at(" 結論：".len());
    let echo =
        json!({"name": "bash", "args": {"i": "Checking", "command": "echo hi"}, "result": "hi\n"});
    json!({
        "settings": {"approval_mode": "always-ask"},
        "reply": [
            {"text": NOTE, "tool": echo, "usage": {"input": 11, "output": 3}},
            {"thinking": THOUGHT, "text": [start, end], "usage": {"input": 17, "output": 5}},
            {"text": SECOND_ANSWER},
        ],
    })
}

pub(super) async fn run(cx: &Context) -> Outcome {
    let sandbox = cx.sandbox(&scenario().to_string()).await?;
    let filler = "Line of the diff.\n";
    let prompt = format!(
        "レビューして。\n{}The end.",
        filler.repeat(PROMPT_BYTES / filler.len())
    );
    let disk = Snapshot::take(&sandbox.path(""))?;
    let turn = &Turn::run(cx, &sandbox, driven(&sandbox, &[]), &prompt).await?;
    let replied = turn.messages("assistant").next().is_some();
    let replied = ensure(replied, "an assistant's message", turn.outline());
    let ran = turn.exits(0).and(replied);
    if turn.stdout.is_empty() {
        return ran;
    }
    cx.done("print/flags", ran);
    let prompt_sent = reached_model(cx, &sandbox, &[&prompt]);
    turn.observe(cx, "");
    cx.done("print/schema", turn.validate(cx));
    cx.done("print/framing", framing(turn));
    cx.done("print/stdin", stdin(turn, &prompt));
    cx.done("print/session-line", session_line(turn, &sandbox));
    cx.done(
        "print/message-end",
        carries("message_end", turn.messages("assistant")),
    );
    let turn_ends = turn.of_type("turn_end").map(|event| &event["message"]);
    cx.done("print/turn-end", carries("turn_end", turn_ends));
    cx.done("print/agent-end", agent_end(turn));
    cx.done("print/deltas", deltas(turn));
    cx.done("print/roles", roles(turn));
    let reasons = turn
        .messages("assistant")
        .map(|message| message["stopReason"].clone());
    cx.done(
        "print/stop-reasons",
        same("the stop reasons", json!(["toolUse", "stop"]), reasons),
    );
    cx.done("print/thinking", thinking(turn));
    cx.done("print/tool-loop", tool_loop(turn));
    cx.done("print/auto-approve", auto_approve(turn));
    cx.done("print/non-ascii", non_ascii(turn));
    cx.done("print/usage", usage(turn));
    if cx.wants_more() {
        cx.done("print/resume", resume(cx, &sandbox, turn).await);
        cx.done(
            "print/session-file",
            cx.disk(&disk).and(session_file(turn, &sandbox)),
        );
        let thread_sent = reached_model(cx, &sandbox, &[ANSWER.trim(), FOLLOW_UP]);
        cx.done("print/model-request", prompt_sent.and(thread_sent));
    }
    Ok(())
}

fn same<T: Clone + Into<Value>>(
    what: &str,
    expected: Value,
    got: impl Iterator<Item = T>,
) -> Outcome {
    let got = got.collect::<Value>();
    ensure(got == expected, format_args!("{what} {expected}"), &got)
}

fn framing(turn: &Turn) -> Outcome {
    let mut lines = turn.stdout.split_inclusive(|&byte| byte == b'\n');
    match lines.find(|line| !line.starts_with(br#"{"type":""#) || !line.ends_with(b"}\n")) {
        Some(line) => {
            let got = format_args!("{:?}", String::from_utf8_lossy(line));
            Err(NoPass::failed(
                r#"lines that begin {"type":" and end }\n"#,
                got,
            ))
        }
        None => Ok(()),
    }
}

fn stdin(turn: &Turn, prompt: &str) -> Outcome {
    let echoed: String = turn.messages("user").flat_map(texts).collect();
    let expected = format_args!(
        "the {} bytes of the prompt as the user's message",
        prompt.len()
    );
    ensure(
        echoed == prompt,
        expected,
        format_args!("{} bytes: {echoed:?}", echoed.len()),
    )
}

/// The model's latest request must hold each of `parts`.
fn reached_model(cx: &Context, sandbox: &Sandbox, parts: &[&str]) -> Outcome {
    if cx.target.fake {
        return Err(NoPass::skipped("the fake asks no model"));
    }
    let request = sandbox.requests().pop().unwrap_or_default();
    let sent: String = request["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .map(text_of)
        .collect();
    match parts.iter().find(|part| !sent.contains(**part)) {
        Some(part) => Err(NoPass::failed(
            format_args!("the model to be sent {part:?}"),
            "no such request",
        )),
        None => Ok(()),
    }
}

fn session_line(turn: &Turn, sandbox: &Sandbox) -> Outcome {
    let line = lines(&turn.stdout).next().unwrap_or_default();
    let first: Value = json::parse(line).unwrap_or_default();
    let cwd = first["cwd"]
        .as_str()
        .and_then(|cwd| dunce::canonicalize(cwd).ok());
    let sound = first["type"] == "session"
        && first["id"].as_str().is_some_and(|id| !id.is_empty())
        && cwd == Some(sandbox.path("work"));
    let expected =
        "a first line of type `session`, with an `id` and the working directory as `cwd`";
    ensure(sound, expected, String::from_utf8_lossy(line))
}

fn carries<'a>(carrier: &str, messages: impl Iterator<Item = &'a Value>) -> Outcome {
    let said = messages
        .filter(|message| message["role"] == "assistant")
        .flat_map(texts);
    same(
        &format!("in {carrier}, the assistant's texts"),
        json!([NOTE, ANSWER]),
        said,
    )
}

fn agent_end(turn: &Turn) -> Outcome {
    // Anything may follow it that is no part of a run.
    let of_a_run = [
        "agent_start",
        "agent_end",
        "turn_start",
        "turn_end",
        "message_start",
        "message_end",
    ];
    let last = turn
        .events
        .iter()
        .rfind(|event| of_a_run.iter().any(|kind| event["type"] == *kind));
    let end = last.filter(|event| event["type"] == "agent_end" && event["isTerminal"] != false);
    let end = end.ok_or_else(|| {
        NoPass::failed(
            "a terminal agent_end as the last event of a run",
            turn.outline(),
        )
    })?;
    carries(
        "agent_end",
        end["messages"].as_array().into_iter().flatten(),
    )
}

fn deltas(turn: &Turn) -> Outcome {
    let steps = turn
        .of_type("message_update")
        .map(|event| &event["assistantMessageEvent"]);
    let deltas = steps.filter(|step| step["type"] == "text_delta");
    let joined: String = deltas.filter_map(|step| step["delta"].as_str()).collect();
    let whole = format!("{NOTE}{ANSWER}");
    ensure(
        joined == whole,
        format_args!("{whole:?}"),
        format_args!("{joined:?}"),
    )
}

fn roles(turn: &Turn) -> Outcome {
    let roles = turn
        .of_type("message_end")
        .map(|event| &event["message"]["role"]);
    // omp may add notes of its own under other roles.
    let known = ["user", "assistant", "toolResult"];
    let roles = roles
        .filter_map(Value::as_str)
        .filter(|role| known.contains(role));
    same(
        "the roles",
        json!(["user", "assistant", "toolResult", "assistant"]),
        roles,
    )
}

fn blocks<'a>(turn: &'a Turn, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let contents = turn
        .messages("assistant")
        .filter_map(|message| message["content"].as_array());
    contents
        .flatten()
        .filter(move |block| block["type"] == kind)
}

fn thinking(turn: &Turn) -> Outcome {
    let thoughts = blocks(turn, "thinking").map(|block| block["thinking"].clone());
    same("the thinking blocks", json!([THOUGHT]), thoughts)
}

fn tool_loop(turn: &Turn) -> Outcome {
    let call = blocks(turn, "toolCall").find(|call| call["name"] == "bash");
    let id =
        &call.ok_or_else(|| NoPass::failed("a toolCall block for bash", turn.outline()))?["id"];
    let about_it =
        |event: &&Value| event["toolCallId"] == *id || event["message"]["toolCallId"] == *id;
    let steps = turn
        .events
        .iter()
        .filter(about_it)
        .filter_map(|event| event["type"].as_str());
    let expected = json!([
        "tool_execution_start",
        "tool_execution_end",
        "message_start",
        "message_end"
    ]);
    same(
        "under the call's id, the events",
        expected,
        steps.filter(|step| !step.ends_with("_update")),
    )
}

fn auto_approve(turn: &Turn) -> Outcome {
    let result = &turn
        .of_type("tool_execution_end")
        .next()
        .unwrap_or(&Value::Null);
    let ran =
        result["isError"] != true && texts(&result["result"]).any(|text| text.starts_with("hi"));
    ensure(ran, "the output of `echo hi` as the tool's result", result)
}

fn non_ascii(turn: &Turn) -> Outcome {
    let raw = ANSWER.trim();
    let found = memchr::memmem::find(&turn.stdout, raw.as_bytes()).is_some();
    let got = format_args!(
        "other bytes, which read as {:?}",
        turn.answer().unwrap_or_default()
    );
    ensure(found, format_args!("{raw:?} with no escapes"), got)
}

fn usage(turn: &Turn) -> Outcome {
    let counts = turn.messages("assistant").map(|message| {
        json!(["input", "output", "totalTokens"].map(|count| &message["usage"][count]))
    });
    same(
        "as input, output and totalTokens",
        json!([[11, 3, 14], [17, 5, 22]]),
        counts,
    )
}

async fn resume(cx: &Context, sandbox: &Sandbox, first: &Turn) -> Outcome {
    let id = first
        .session()
        .ok_or_else(|| NoPass::failed("a session to resume", first.outline()))?;
    let turn = Turn::run(cx, sandbox, driven(sandbox, &["--resume", id]), FOLLOW_UP).await?;
    turn.observe(cx, "");
    turn.validate(cx)?;
    turn.exits(0)?;
    same("the session", json!([id]), turn.session().into_iter())?;
    let said = turn
        .messages("user")
        .chain(turn.messages("assistant"))
        .flat_map(texts);
    same(
        "the new messages alone,",
        json!([FOLLOW_UP, SECOND_ANSWER]),
        said,
    )
}

fn session_file(turn: &Turn, sandbox: &Sandbox) -> Outcome {
    let end = format!("_{}.jsonl", turn.session().unwrap_or_default());
    let files = Snapshot::take(&sandbox.path(""))?;
    let mut saved = files.files().filter(|(path, _)| path.starts_with(SESSIONS));
    let (_, content) = saved
        .find(|(path, _)| path.ends_with(&end))
        .ok_or_else(|| {
            let paths: Vec<_> = files.files().map(|(path, _)| path).collect();
            NoPass::failed(format_args!("a file {SESSIONS}…{end}"), paths.join("\n"))
        })?;
    let entries: Vec<_> = lines(content)
        .filter_map(|line| json::parse::<Value>(line).ok())
        .collect();
    let messages = entries.iter().filter(|entry| entry["type"] == "message");
    let messages = messages.map(|entry| &entry["message"]);
    let said = messages
        .filter(|message| message["role"] == "assistant")
        .flat_map(texts);
    same(
        "in the session's file, the assistant's first texts",
        json!([NOTE, ANSWER]),
        said.take(2),
    )
}
