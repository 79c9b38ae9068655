//! What the client does in ACP mode, as the steps of a run.

use fake_omp::shared::catalogue::{ACP_METHODS, Class};
use fake_omp::shared::release::Release;
use serde_json::{Value, json};

use super::dice::Dice;
use super::setup::{CLOSING_PROMPT, DrawnSetup, SPARE};
use super::words;

/// The prompt whose reply is held, and the name of its gate.
const HELD: &str = "Narwhal";

/// The run, and the reply that it needs before all others.
pub(super) fn run(dice: &mut Dice, setup: &DrawnSetup, prompts: &[String]) -> (Value, Value) {
    let mut steps = Vec::new();
    for prompt in prompts {
        steps.push(json!({"prompt": prompt, "approve": !dice.one_in(4), "may_fail": true}));
        steps.extend((0..dice.within(0..=2)).filter_map(|_| request(dice)));
    }
    if dice.one_in(3) {
        steps.push(json!({"prompt": HELD, "until_held": HELD, "may_fail": true}));
        if dice.one_in(2) {
            steps.push(json!({"send": {"method": "session/cancel"}}));
        }
        steps.push(json!({"release": HELD}));
    }
    steps.push(json!({"prompt": CLOSING_PROMPT, "may_fail": true}));
    let run = json!({"modes": ["acp"], "flags": setup.arguments(), "step": steps});
    (
        run,
        json!({"when": HELD, "text": words::line(dice), "hold": HELD}),
    )
}

/// Any method that omp has, between two prompts.
fn request(dice: &mut Dice) -> Option<Value> {
    let methods: Vec<_> = ACP_METHODS.entries(&Release::default()).collect();
    let method = dice.pick(&methods).name;
    if matches!(ACP_METHODS.class(method), Class::Refused(_)) && !dice.one_in(10) {
        return None;
    }
    let params = match method {
        // No step could follow these, or the client sends them in its own time.
        "initialize" | "session/close" | "session/prompt" => return None,
        // It counts the messages in a transcript's first 4 KiB, and the lengths of times and paths vary.
        "session/list" => return None,
        "authenticate" => json!({"methodId": dice.pick(&["agent", "quokka"])}),
        "session/set_mode" => json!({"modeId": dice.pick(&["default", "default", "quokka"])}),
        "session/set_config_option" => {
            let spare = SPARE.join("/");
            let options = [("model", &*spare), ("thinking", "low"), ("quokka", "tapir")];
            let (option, value) = dice.pick(&options);
            json!({"configId": option, "value": value})
        }
        _ => json!({}),
    };
    Some(json!({"send": {"method": method, "params": params}, "may_fail": true}))
}
