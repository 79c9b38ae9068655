//! Calls of omp's own tools, with arguments drawn from the schemas in its catalogue.

use fake_omp::shared::catalogue::TOOLS;
use fake_omp::shared::release::Release;
use serde_json::{Map, Value, json};

use super::dice::Dice;
use super::words;
use crate::client::frame::{items, text};

/// These are drawn most often, since they are carried out.
const FILE_TOOLS: [&str; 5] = ["edit", "glob", "grep", "read", "write"];

/// What these do has to fit the rest of the conversation, so they are not drawn here.
const SCRIPTED_ELSEWHERE: [&str; 5] = ["ask", "task", "todo", "wait", "yield"];

/// Only `out` is ever changed, since the times of files decide the order of a listing.
pub(super) const FILES: [(&str, &str); 5] = [
    (
        "in/notes.txt",
        "quokka\ntapir\n\nQuokka 餌\n5\n6\n7\n8\n9\ntapir\n",
    ),
    ("in/windows.txt", "\u{feff}quokka\r\ntapir"),
    ("in/src/den.py", "def feed(quokka):\n    return quokka\n"),
    ("in/.hidden", "quokka\n"),
    ("out/draft.txt", "quokka\ntapir\ntapir\n"),
];

const READ: &str = "in in/src in/notes.txt in/windows.txt in/src/den.py in/gone.txt out/draft.txt \
    in/notes.txt:2-3 in/notes.txt:8 in/notes.txt:1+1,9-10 in/notes.txt:raw in/notes.txt:40 in/zoo.zip";
const SEARCHED: &str = "in in/src in/notes.txt in/*.txt in/**/*.py in/gone";
const CHANGED: &str = "out/draft.txt out/draft.txt out/new/den.txt";

/// A tool's name, and arguments that are usually valid.
pub(super) fn draw(dice: &mut Dice) -> (&'static str, Value) {
    let takes_any = dice.one_in(3);
    let mut tools: Vec<_> = TOOLS.entries(&Release::default()).collect();
    tools.retain(|it| takes_any || FILE_TOOLS.contains(&it.name));
    tools.retain(|it| !SCRIPTED_ELSEWHERE.contains(&it.name));
    let tool = dice.pick(&tools);
    let facts: Value = tool.facts.parse().unwrap_or_default();
    let schema = facts.get("replace").unwrap_or(&facts["parameters"]);
    let mut args = fields(dice, tool.name, schema);
    if dice.one_in(8) {
        args.insert("quokka".into(), 1.into());
    }
    (tool.name, args.into())
}

fn fields(dice: &mut Dice, tool: &str, schema: &Value) -> Map<String, Value> {
    let mut fields = Map::new();
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        // With no `path` a search would take in files that a call has just written.
        let is_path = key == "path";
        let is_required = items(&schema["required"]).iter().any(|it| it == key) || key == "content";
        let is_given = if is_required {
            !dice.one_in(15)
        } else {
            dice.one_in(3)
        };
        if is_given && !is_path && dice.one_in(10) {
            let mistakes = [
                json!(7),
                json!("7"),
                json!("yes"),
                json!(true),
                json!(["tapir"]),
            ];
            fields.insert(key.clone(), dice.pick(&mistakes));
        } else if is_given || is_path {
            fields.insert(key.clone(), value(dice, tool, key, inner));
        }
    }
    fields
}

fn value(dice: &mut Dice, tool: &str, key: &str, schema: &Value) -> Value {
    match (
        items(&schema["enum"]),
        items(&schema["anyOf"]),
        text(&schema["type"]),
    ) {
        (choices @ [_, ..], _, _) => dice.pick(choices),
        (_, [first, ..], _) => value(dice, tool, key, first),
        (.., "boolean") => dice.one_in(2).into(),
        (.., "number" | "integer") => dice.pick(&[0, 1, 2, 60]).into(),
        (.., "object") => fields(dice, tool, schema).into(),
        (.., "array") => {
            let count = dice.within(1..=2);
            (0..count)
                .map(|_| value(dice, tool, key, &schema["items"]))
                .collect()
        }
        _ => string(dice, tool, key).into(),
    }
}

fn string(dice: &mut Dice, tool: &str, key: &str) -> String {
    let mut path = |names: &str| dice.pick(&names.split(' ').collect::<Vec<_>>()).into();
    match (tool, key) {
        ("read", "path") => path(READ),
        ("write" | "edit", "path") => path(CHANGED),
        (_, "path" | "paths" | "file" | "cwd") => path(SEARCHED),
        (_, "pattern") => dice.pick(&["quokka", "^t.*r$", "餌|[57]", "okapi"]).into(),
        (_, "old_string") => dice
            .pick(&["quokka", "tapir", "quokka\ntapir\n", "zebu"])
            .into(),
        _ => words::line(dice),
    }
}
