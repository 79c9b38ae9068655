//! `edit`. Of its ways to say a change, the fake plays the one that replaces a text.

mod diff;
mod replace;

use std::sync::LazyLock;

use regex::Regex;

use super::spec::{AcpGate, AcpKind, Tier, ToolSpec};
use crate::shared::json::{self, Object};

pub(crate) const EDIT: ToolSpec = ToolSpec {
    runs_alone: true,
    changes_things: true,
    play: |it| Box::pin(async move { it.settle(replace::play(it).await).await }),
    dialog,
    acp_gate,
    ..ToolSpec::new("edit", Tier::Write, AcpKind::Edit)
};

/// The call's `path`, and each `[path#TAG]` that heads a part of its `input`.
fn dialog(args: &Object) -> Vec<Option<String>> {
    let input = args["input"].as_str().unwrap_or_default().lines();
    let headed = input.filter_map(|line| Some(line.strip_prefix('[')?.rsplit_once('#')?.0));
    let mut paths: Vec<_> = args["path"].as_str().into_iter().chain(headed).collect();
    if paths.is_empty() {
        paths.push("(unknown)");
    }
    let line = |path| Some(format!("File: {path}"));
    paths.into_iter().map(line).collect()
}

fn acp_gate(args: &Object) -> AcpGate {
    // In any of the three languages of `edit`, as the JSON of its arguments has them.
    static DELETES_OR_MOVES: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"\\n(REM(\\n|")|MV |\*\*\* (Delete File|Move to):)|"op":"delete"|"rename":"#;
        Regex::new(pattern).expect("it is a pattern")
    });
    if DELETES_OR_MOVES.is_match(&json::to_string(args)) {
        return AcpGate::AsksUnplayed("the permission for an `edit` that deletes or moves a file");
    }
    AcpGate::Open
}
