//! What the client sends in RPC mode, while omp is idle and in the middle of a reply.

use std::collections::BTreeMap;

use fake_omp::shared::catalogue::RPC_COMMANDS;
use fake_omp::shared::release::Release;
use serde::Serialize;
use serde_json::{Value, json};

use super::dice::Dice;
use super::replies::Author;
use super::setup::SPARE;
use super::words;

/// Commands that change nothing. A release that lacks one must refuse it alike.
const QUESTIONS: &[&str] = &[
    "get_state",
    "get_messages",
    "get_messages_page",
    "get_session_stats",
    "get_entries",
    "get_last_assistant_text",
    "get_branch_messages",
    "abort_retry",
    "abort_bash",
];

/// Commands that are drawn elsewhere, with care for what races, or that the client could not follow:
/// a filter hides the events that it waits for, and a tree nests deeper than it reads.
const NOT_AT_RANDOM: [&str; 6] = [
    "prompt",
    "steer",
    "follow_up",
    "abort_and_prompt",
    "set_event_filter",
    "get_tree",
];

const CHANGES_SESSION: [&str; 3] = ["new_session", "open_session", "switch_session"];

/// The scenario's outcome for the client's `bash`.
pub(super) fn client_command() -> Value {
    json!({"command": "echo quokka", "result": "quokka\n"})
}

/// Any command that omp has. One whose fields are not known here goes without.
fn any_command(dice: &mut Dice) -> Value {
    let mut names: Vec<_> = RPC_COMMANDS
        .entries(&Release::default())
        .map(|it| it.name)
        .collect();
    names.retain(|name| !NOT_AT_RANDOM.contains(name));
    let name = dice.pick(&names);
    let mut command = match name {
        "bash" => json!({"command": client_command()["command"]}),
        "branch" => json!({"entryId": "quokka"}),
        "get_subagent_messages" => json!({"subagentId": "quokka"}),
        "login" => json!({"providerId": "quokka"}),
        "negotiate_protocol" => json!({"protocolVersion": 2}),
        "open_session" => json!({"sessionDir": "burrow"}),
        "set_auto_compaction" | "set_auto_retry" | "set_fast_mode" => {
            json!({"enabled": dice.one_in(2)})
        }
        "set_follow_up_mode" | "set_steering_mode" => {
            json!({"mode": dice.pick(&["all", "one-at-a-time"])})
        }
        "set_host_tools" => json!({"tools": []}),
        "set_host_uri_schemes" => json!({"schemes": []}),
        "set_interrupt_mode" => json!({"mode": dice.pick(&["immediate", "wait"])}),
        "set_model" => json!({"provider": SPARE[0], "modelId": SPARE[1]}),
        "set_session_name" => json!({"name": words::line(dice)}),
        "set_subagent_subscription" => json!({"level": dice.pick(&["off", "progress"])}),
        "set_thinking_level" => json!({"level": dice.pick(&["off", "low", "high"])}),
        "set_todos" => json!({"phases": []}),
        "switch_session" => json!({"sessionPath": "burrow.jsonl"}),
        _ => json!({}),
    };
    command["type"] = name.into();
    command
}

#[derive(Serialize)]
pub(crate) struct RpcScript {
    /// What omp is started with.
    pub(crate) arguments: Vec<String>,
    /// Each is sent once omp is at rest.
    pub(crate) commands: Vec<Value>,
    /// What is sent while a reply is held, by its gate.
    pub(crate) at_gates: BTreeMap<String, Vec<Value>>,
    /// The answer to each dialog that asks for approval.
    pub(crate) approval: &'static str,
}

impl RpcScript {
    pub(super) fn draw(author: &mut Author<'_>, prompts: &[String]) -> Self {
        let (dice, queues) = (&mut *author.dice, author.has_queues);
        let mut commands: Vec<_> = (0..dice.within(0..=3)).map(|_| any_command(dice)).collect();
        for prompt in prompts {
            commands.push(json!({"type": "prompt", "message": prompt}));
            commands.extend((0..dice.within(0..=2)).map(|_| when_idle(dice, queues)));
        }
        if author.setup.has_background() && !author.children.is_empty() {
            // A new session would spawn each child again, at a gate that is open by then.
            commands.retain(|it| !CHANGES_SESSION.iter().any(|name| it["type"] == *name));
        }
        commands.push(json!({"type": "get_messages"}));
        let at_gate = |gate: &String| {
            let mut commands = (0..dice.within(1..=3))
                .map(|_| in_mid_reply(dice, queues))
                .collect::<Vec<_>>();
            match dice.within(1..=10) {
                _ if queues => {}
                1..=3 => commands.push(json!({"type": "abort"})),
                4 => commands.push(saying(dice, "abort_and_prompt")),
                _ => {}
            }
            (gate.clone(), commands)
        };
        Self {
            arguments: ["--mode", "rpc"]
                .into_iter()
                .chain(author.setup.arguments())
                .map(Into::into)
                .collect(),
            commands,
            at_gates: author.gates.iter().map(at_gate).collect(),
            approval: dice.pick(&["Approve", "Deny"]),
        }
    }
}

fn saying(dice: &mut Dice, kind: &str) -> Value {
    // Of two equal messages in one millisecond, omp saves only the first.
    let number = dice.within(0..=999_999);
    json!({"type": kind, "message": format!("Lemur{number} {}", words::line(dice))})
}

fn at_any_time(dice: &mut Dice, queues: bool) -> Value {
    match dice.within(1..=16) {
        1 => json!({"type": "set_session_name", "name": words::line(dice)}),
        2 => {
            let task = json!({"content": "Feed quokka", "status": dice.pick(&["in_progress", "abandoned"])});
            json!({"type": "set_todos", "phases": [{"name": "Menagerie", "tasks": [task]}]})
        }
        3 | 4 if queues => saying(dice, "steer"),
        5 | 6 if queues => saying(dice, "follow_up"),
        _ => json!({"type": dice.pick(QUESTIONS)}),
    }
}

fn when_idle(dice: &mut Dice, queues: bool) -> Value {
    if dice.one_in(2) {
        any_command(dice)
    } else {
        at_any_time(dice, queues)
    }
}

fn in_mid_reply(dice: &mut Dice, queues: bool) -> Value {
    match dice.within(1..=7) {
        _ if !queues => at_any_time(dice, queues),
        1 | 2 => saying(dice, "steer"),
        3 | 4 => saying(dice, "follow_up"),
        5 => {
            let mut prompt = saying(dice, "prompt");
            prompt["streamingBehavior"] = dice.pick(&["steer", "followUp"]).into();
            prompt
        }
        _ => at_any_time(dice, queues),
    }
}
