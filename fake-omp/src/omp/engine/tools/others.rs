//! The tools that are no more than a row. One that gets code of its own moves to a file of its own.

use super::bash;
use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};

pub(super) const ROWS: &[ToolSpec] = &[
    reserved("glob", Tier::Read, AcpKind::Search),
    reserved("grep", Tier::Read, AcpKind::Search),
    reserved("web_search", Tier::Write, AcpKind::Fetch),
    ToolSpec::new("ast_grep", Tier::Write, AcpKind::Search),
    ToolSpec {
        changes_things: true,
        ..ToolSpec::new("ast_edit", Tier::Write, AcpKind::Other)
    },
    ToolSpec {
        dialog: |args| {
            let action = dialog_line("Action: ", &args["action"]);
            vec![action, dialog_line("Program: ", &args["program"])]
        },
        ..ToolSpec::new("debug", Tier::Write, AcpKind::Other)
    },
    ToolSpec {
        dialog: |args| {
            let action = dialog_line("Action: ", &args["action"]);
            vec![action, dialog_line("File: ", &args["file"])]
        },
        ..ToolSpec::new("lsp", Tier::Write, AcpKind::Other)
    },
    ToolSpec {
        acp_gate: |_| AcpGate::Unplayed("a call of `hub` in ACP mode"),
        ..ToolSpec::new("hub", Tier::Write, AcpKind::Other)
    },
    // omp has no such tools, but its ACP mode knows the names when an extension uses them.
    ToolSpec::new("delete", Tier::Write, AcpKind::Delete),
    ToolSpec::new("move", Tier::Write, AcpKind::Move),
    shell("exec"),
    shell("shell"),
];

const fn reserved(name: &'static str, tier: Tier, acp_kind: AcpKind) -> ToolSpec {
    ToolSpec {
        reserves_name: true,
        ..ToolSpec::new(name, tier, acp_kind)
    }
}

const fn shell(name: &'static str) -> ToolSpec {
    ToolSpec {
        acp_source: bash::BASH.acp_source,
        ..ToolSpec::new(name, Tier::Write, AcpKind::Execute)
    }
}
