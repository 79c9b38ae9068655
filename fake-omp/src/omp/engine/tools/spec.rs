//! The one shape of a tool, and the table of those that the fake tells apart. Whether a call is
//! staged or played is decided for both players in `shared::staging`.

use futures_util::future::{LocalBoxFuture, ready};
use serde::Serialize;

use super::{
    Execution, Outcome, ask, bash, edit, eval, glob, grep, others, read, task, todo, wait, write,
    r#yield,
};
use crate::omp::engine::Agent;
use crate::omp::message::ToolResult;
use crate::shared::json::{Json, Object};

/// With `others::ROWS`, every tool. A row that nothing uses is reported as dead code.
const TABLE: &[ToolSpec] = &[
    ask::ASK,
    bash::BASH,
    edit::EDIT,
    eval::EVAL,
    glob::GLOB,
    grep::GREP,
    read::READ,
    task::TASK,
    todo::TODO,
    wait::WAIT,
    write::WRITE,
    r#yield::YIELD,
];

/// The row of every other tool, such as a host's or an extension's.
pub(super) static OF_OTHERS: ToolSpec = ToolSpec::new("", Tier::Write, AcpKind::Other);

/// How much of one argument the approval dialog shows, in UTF-16 units.
const DIALOG_UNITS: usize = 2000;

type AsyncHook<T> = for<'a> fn(Execution<'a>) -> LocalBoxFuture<'a, T>;

/// All that differs from one tool to the next. [`ToolSpec::new`] gives the defaults.
pub(crate) struct ToolSpec {
    pub(crate) name: &'static str,
    /// Whether an agent has the tool, where the catalogue and the flags give it.
    pub(super) is_offered: fn(&Agent) -> bool,
    /// It gets arguments that fail its schema as they are, and checks them itself.
    pub(super) is_lenient: bool,
    /// Its question to the client goes out before `tool_execution_start`.
    pub(super) asks_before_start: bool,
    /// Its calls do not overlap with the other calls of a reply.
    pub(super) runs_alone: bool,
    /// Its calls count towards the nudge about open todos.
    pub(super) changes_things: bool,

    pub(super) tier: Tier,
    /// The lines about the arguments in RPC's approval dialog.
    pub(crate) dialog: fn(&Object) -> Vec<Option<String>>,

    pub(crate) acp_kind: AcpKind,
    /// The command or code that ACP shows as the call's title.
    pub(crate) acp_source: fn(&Object) -> Option<String>,
    pub(crate) acp_gate: fn(&Object) -> AcpGate,

    /// Completes the arguments, as omp does when they pass its schema.
    pub(super) fill_defaults: fn(&mut Object),
    /// The intent of a call that states none.
    pub(crate) intent: fn(&Object) -> Option<String>,
    /// Reports the scenario's outcome, and carries nothing out.
    pub(super) stage: AsyncHook<Outcome>,
    /// Carries out a call that is harmless.
    pub(super) play: AsyncHook<Outcome>,
    /// Carries out a call with the ACP client's files or terminal, if it lends them.
    pub(super) through_editor: AsyncHook<Option<Outcome>>,
    pub(super) aborted: fn(&Agent) -> Outcome,
    /// What omp does once it has reported the result.
    pub(super) after_result: fn(&Agent, &ToolResult),
}

/// omp's approval tier. The mode `always-ask` asks from `Write` up, and `write` asks for `Exec`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tier {
    Read,
    Write,
    Exec,
    /// It depends on the arguments, in a way that the fake does not model.
    Varies,
}

/// The `kind` of a tool call in ACP.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AcpKind {
    Read,
    Edit,
    Delete,
    Move,
    Execute,
    Search,
    Fetch,
    Think,
    Other,
}

/// What ACP mode does before a call starts.
pub(crate) enum AcpGate {
    Open,
    /// omp asks the client's permission to run this command.
    Asks(String),
    /// omp would ask for permission in a form that the fake does not model, which this names.
    AsksUnplayed(&'static str),
    /// The fake does not model what the client would see, which this names.
    Unplayed(&'static str),
    /// The call starts subagents of these names, which no other session may have used.
    Spawns(Vec<String>),
}

impl ToolSpec {
    pub(super) const fn new(name: &'static str, tier: Tier, acp_kind: AcpKind) -> Self {
        Self {
            name,
            is_offered: |_| true,
            is_lenient: false,
            asks_before_start: false,
            runs_alone: false,
            changes_things: false,
            tier,
            dialog: |_| Vec::new(),
            acp_kind,
            acp_source: |_| None,
            acp_gate: |_| AcpGate::Open,
            fill_defaults: |_| {},
            intent: |_| None,
            stage: |it| Box::pin(it.stage(None)),
            play: |it| Box::pin(it.play_unknown()),
            through_editor: |_| Box::pin(ready(None)),
            aborted: |_| Outcome::thrown("Operation aborted"),
            after_result: |_, _| {},
        }
    }

    /// The row for a name. Any tool without one, such as an extension's, has the defaults.
    pub(crate) fn of(name: &str) -> &'static Self {
        let mut rows = TABLE.iter().chain(others::ROWS);
        rows.find(|row| row.name == name).unwrap_or(&OF_OTHERS)
    }
}

/// A line of the approval dialog, if the argument is a string.
pub(super) fn dialog_line(label: &str, argument: &Json) -> Option<String> {
    let units: Vec<_> = argument.as_str()?.encode_utf16().collect();
    let (shown, rest) = units.split_at(units.len().min(DIALOG_UNITS));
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
    #[case("write", r#"{"path":"a","content":"b\n"}"#, "Path: a\nContent:\nb\n")]
    #[case("edit", r#"{"input":"[a.txt#1F2E]\nx"}"#, "File: a.txt")]
    #[case("eval", r#"{"language":"py"}"#, "Language: python")]
    #[case("eval", r#"{"language":"r","code":"1"}"#, "Language: r\nCode:\n1")]
    #[case(
        "task",
        r#"{"context":"c","tasks":[{"name":"A","task":"t"},{"agent":"scout"}]}"#,
        "Context:\nc\nBatch agents: task ×1, scout ×1\nName: A\nAgent: task\nTask:\nt\n+1 more task"
    )]
    fn the_dialog_shows_the_arguments(#[case] name: &str, #[case] args: &str, #[case] shown: &str) {
        let lines = (ToolSpec::of(name).dialog)(&serde_json::from_str(args).unwrap());
        let lines: Vec<_> = lines.into_iter().flatten().collect();
        assert_eq!(lines.join("\n"), shown);
    }

    #[test]
    fn the_dialog_cuts_a_long_argument() {
        let cut = dialog_line("", &"語".repeat(2005).into()).unwrap();
        assert_eq!(cut.trim_start_matches('語'), "[…5ch elided…]");
    }
}
