//! The cases of the `details` suite that are too long to write out, so that their scenarios are computed.

use std::io;

use serde_json::{Value, json};

use super::case::CaseFile;
use crate::alarm::check::Check;
use crate::host::sandbox::Calls;

/// Large enough that omp compacts none of these texts.
const CONTEXT_WINDOW: u32 = 2_000_000;

/// How many sessions `session/list` gives at once.
const SESSIONS_ON_A_PAGE: usize = 50;

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let check = |scenario: Value| {
        // As in a test, where omp does not take a long filler text for a loop.
        let calls = Calls::Staged { workspace: "work" };
        let file = CaseFile::parse("sizes", &scenario.to_string(), calls)?;
        Ok(file.each_run("details"))
    };
    let scenarios = [
        long_prompt(),
        large_agent_end(),
        long_output(),
        many_sessions(),
    ];
    scenarios.into_iter().map(check).collect()
}

fn long_prompt() -> Value {
    let cut = r"🦀\n\n[Session persistence truncated large content]";
    json!({
        "context_window": CONTEXT_WINDOW,
        "reply": [{"text": "Read."}],
        "run": [{
            "name": "long-text-cut-on-disk",
            "shows": "a long text is cut between two characters in the transcript, and whole in the stream",
            "prompt": "🦀".repeat(300_000) + " The end.",
            "expect": {"stdout": "🦀 The end.", "files": {"~/.omp/agent/sessions/*.jsonl": cut}},
        }],
    })
}

fn large_agent_end() -> Value {
    json!({
        "context_window": CONTEXT_WINDOW,
        "reply": [{"text": "y".repeat(500_000)}],
        "run": [{
            "name": "rpc-large-agent-end",
            "shows": "an `agent_end` past the frame limit counts its messages, and drops those that were streamed",
            "modes": ["rpc"],
            "prompt": "x".repeat(700_000),
            "expect": {"frames": [{"type": "agent_end", "messageCount": 2}]},
        }],
    })
}

fn long_output() -> Value {
    let line = "語".repeat(99) + "\n";
    let update = json!({
        "content": [{"content": {"text": "*語…"}}],
        "rawOutput": {"content": [{"text": "*End"}]},
    });
    json!({
        "files": {"long.txt": line.repeat(50) + "End"},
        "reply": [{"tool": {"name": "read", "args": {"path": "long.txt"}}}, {"text": "Read."}],
        "run": [{
            "name": "acp-long-output",
            "shows": "a call's long output is cut in `content`, and whole in `rawOutput`",
            "modes": ["acp"],
            "expect": {"frames": [{"params": {"update": update}}]},
        }],
    })
}

fn many_sessions() -> Value {
    let list = |params: Value, count: usize| {
        let sessions = vec![json!({}); count];
        json!({"send": {"method": "session/list", "params": params}, "gives": {"result": {"sessions": sessions}}})
    };
    // The case has one session already.
    let mut steps = vec![json!({"send": {"method": "session/new"}}); SESSIONS_ON_A_PAGE];
    steps.push(list(json!({}), SESSIONS_ON_A_PAGE));
    steps.push(list(json!({"cursor": "{/result/nextCursor}"}), 1));
    json!({"run": [{
        "name": "acp-session-pages",
        "shows": "sessions are listed fifty at a time",
        "modes": ["acp"],
        "step": steps,
    }]})
}
