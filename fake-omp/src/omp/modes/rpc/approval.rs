//! The dialog that asks whether a tool may run.

use std::collections::BTreeMap;

use crate::omp::engine::Call;
use crate::shared::json::{Json, Object, object};

/// The one answer that lets the call run.
pub(super) const APPROVE: &str = "Approve";

/// How much of one argument is shown, in UTF-16 units.
const SHOWN_UNITS: usize = 2000;

pub(super) fn dialog(call: &Call) -> Object {
    let lines = [vec![format!("Allow tool: {}", call.name)], details(call)].concat();
    object! {"method": "select", "title": lines.join("\n"), "options": vec![APPROVE, "Deny"]}
}

/// What omp's own tools show of their arguments.
fn details(call: &Call) -> Vec<String> {
    let args = &call.args;
    let lines = match call.name.as_str() {
        "bash" => vec![line("Command: ", &args["command"])],
        "write" => vec![
            line("Path: ", &args["path"]),
            line("Content:\n", &args["content"]),
        ],
        "edit" => return edited_files(args),
        "eval" => {
            let language = match args["language"].as_str() {
                Some("py") => "python",
                Some("js") => "javascript",
                other => other.unwrap_or("javascript (default)"),
            };
            vec![
                Some(format!("Language: {language}")),
                line("Code:\n", &args["code"]),
            ]
        }
        "lsp" => vec![
            line("Action: ", &args["action"]),
            line("File: ", &args["file"]),
        ],
        "debug" => vec![
            line("Action: ", &args["action"]),
            line("Program: ", &args["program"]),
        ],
        "task" => batch(args),
        _ => Vec::new(),
    };
    lines.into_iter().flatten().collect()
}

/// The call's `path`, or else each `[path#TAG]` that heads a part of its `input`.
fn edited_files(args: &Object) -> Vec<String> {
    let input = args["input"].as_str().unwrap_or_default().lines();
    let headed = input.filter_map(|line| Some(line.strip_prefix('[')?.rsplit_once('#')?.0));
    let mut paths = Vec::from_iter(args["path"].as_str().into_iter().chain(headed));
    if paths.is_empty() {
        paths.push("(unknown)");
    }
    paths.iter().map(|path| format!("File: {path}")).collect()
}

/// A `task` call is shown by its first item.
fn batch(args: &Object) -> Vec<Option<String>> {
    let tasks = args["tasks"].items();
    let agent = |task: &Json| task["agent"].as_str().unwrap_or("task").to_owned();
    let mut counts = BTreeMap::new();
    for (place, task) in tasks.iter().enumerate() {
        counts.entry(agent(task)).or_insert((place, 0)).1 += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, (first, _))| first);
    let counts =
        Vec::from_iter((counts.iter()).map(|(name, (_, count))| format!("{name} ×{count}")));
    let mut lines = vec![line("Context:\n", &args["context"])];
    if let [first, others @ ..] = tasks {
        let more = others.len();
        lines.extend([
            Some(format!("Batch agents: {}", counts.join(", "))),
            line("Name: ", &first["name"]),
            Some(format!("Agent: {}", agent(first))),
            line("Task:\n", &first["task"]),
            (more > 0).then(|| format!("+{more} more task{}", crate::shared::words::plural(more))),
        ]);
    }
    lines
}

fn line(label: &str, value: &Json) -> Option<String> {
    let units = Vec::from_iter(value.as_str()?.encode_utf16());
    let (shown, rest) = units.split_at(units.len().min(SHOWN_UNITS));
    let shown = String::from_utf16_lossy(shown);
    Some(match rest.len() {
        0 => format!("{label}{shown}"),
        lost => format!("{label}{shown}[…{lost}ch elided…]"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("open_tab", r#"{"title":"x"}"#, "")]
    #[case("write", r#"{"path":"a","content":"b\n"}"#, "\nPath: a\nContent:\nb\n")]
    #[case("edit", r#"{"input":"[a.txt#1F2E]\nx"}"#, "\nFile: a.txt")]
    #[case(
        "eval",
        r#"{"language":"py","code":"1"}"#,
        "\nLanguage: python\nCode:\n1"
    )]
    #[case(
        "task",
        r#"{"context":"c","tasks":[{"name":"A","task":"t"},{"agent":"scout"}]}"#,
        "\nContext:\nc\nBatch agents: task ×1, scout ×1\nName: A\nAgent: task\nTask:\nt\n+1 more task"
    )]
    fn the_title_shows_the_call(#[case] name: &str, #[case] args: &str, #[case] shown: &str) {
        let call = Call {
            id: String::new(),
            name: name.into(),
            args: serde_json::from_str(args).unwrap(),
        };
        assert_eq!(
            dialog(&call)["title"],
            *format!("Allow tool: {name}{shown}")
        );
    }

    #[test]
    fn a_long_argument_is_cut() {
        let cut = line("", &"語".repeat(2005).into()).unwrap();
        assert_eq!(cut.trim_start_matches('語'), "[…5ch elided…]");
    }
}
