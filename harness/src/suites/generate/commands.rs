//! What the client sends in RPC mode, while omp is idle and in the middle of a reply.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::dice::Dice;
use super::replies::Author;
use super::setup::SPARE;
use super::words;

/// Commands that change nothing. A release that lacks one must refuse it alike.
#[rustfmt::skip]
const QUESTIONS: &[&str] = &[
    "get_state", "get_messages", "get_messages_page", "get_session_stats", "get_entries",
    "get_last_assistant_text", "get_branch_messages", "abort_retry", "abort_bash",
];

/// Each command that sets something for the whole process, its field, and omp's default for that.
fn switches() -> [(&'static str, &'static str, [Value; 2]); 6] {
    let all_or_one = || ["one-at-a-time".into(), "all".into()];
    [
        ("set_steering_mode", "mode", all_or_one()),
        ("set_follow_up_mode", "mode", all_or_one()),
        (
            "set_interrupt_mode",
            "mode",
            ["immediate".into(), "wait".into()],
        ),
        ("set_auto_retry", "enabled", [true.into(), false.into()]),
        (
            "set_auto_compaction",
            "enabled",
            [true.into(), false.into()],
        ),
        (
            "set_subagent_subscription",
            "level",
            ["off".into(), "progress".into()],
        ),
    ]
}

#[derive(Serialize)]
pub(crate) struct RpcScript {
    /// What omp is started with.
    pub(crate) arguments: Vec<&'static str>,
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
        let (mut commands, mut undoing) = (Vec::new(), Vec::new());
        for (kind, field, [usual, other]) in switches() {
            // Where retrying begins turned off, omp's default would not undo the switch.
            if dice.one_in(6) && (kind != "set_auto_retry" || author.setup.retries()) {
                commands.push(json!({"type": kind, field: other}));
                undoing.push(json!({"type": kind, field: usual}));
            }
        }
        for prompt in prompts {
            commands.push(json!({"type": "prompt", "message": prompt}));
            commands.extend((0..dice.within(0..=2)).map(|_| when_idle(dice, queues)));
        }
        commands.extend(undoing);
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
            arguments: [&["--mode", "rpc"], &author.setup.flags[..]].concat(),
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
    match dice.within(1..=40) {
        1 => json!({"type": "set_model", "provider": SPARE[0], "modelId": SPARE[1]}),
        2 | 3 => json!({"type": "abort"}),
        4 | 5 => json!({"type": "compact"}),
        _ => at_any_time(dice, queues),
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
