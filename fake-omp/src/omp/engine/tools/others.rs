//! The tools that are no more than a row. One that gets code of its own moves to a file of its own.

use super::bash;
use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};

pub(super) const ROWS: &[ToolSpec] = &[
    ToolSpec::new("web_search", Tier::Read, AcpKind::Fetch),
    ToolSpec::new("ast_grep", Tier::Read, AcpKind::Search),
    ToolSpec::new("browser", Tier::Exec, AcpKind::Other),
    ToolSpec {
        changes_things: true,
        ..ToolSpec::new("ast_edit", Tier::Varies, AcpKind::Other)
    },
    ToolSpec {
        runs_alone: true,
        dialog: |args| {
            let action = dialog_line("Action: ", &args["action"]);
            vec![action, dialog_line("Program: ", &args["program"])]
        },
        ..ToolSpec::new("debug", Tier::Varies, AcpKind::Other)
    },
    ToolSpec {
        is_offered: |agent| !agent.world.args.no_lsp,
        dialog: |args| {
            let action = dialog_line("Action: ", &args["action"]);
            vec![action, dialog_line("File: ", &args["file"])]
        },
        ..ToolSpec::new("lsp", Tier::Varies, AcpKind::Other)
    },
    ToolSpec {
        acp_gate: |_| AcpGate::Unplayed("a call of `hub` in ACP mode"),
        ..ToolSpec::new("hub", Tier::Varies, AcpKind::Other)
    },
    // omp has no such tools, but its ACP mode knows the names when an extension uses them.
    ToolSpec::new("delete", Tier::Write, AcpKind::Delete),
    ToolSpec::new("move", Tier::Write, AcpKind::Move),
    shell("exec"),
    shell("shell"),
];

const fn shell(name: &'static str) -> ToolSpec {
    ToolSpec {
        acp_source: bash::BASH.acp_source,
        ..ToolSpec::new(name, Tier::Write, AcpKind::Execute)
    }
}
