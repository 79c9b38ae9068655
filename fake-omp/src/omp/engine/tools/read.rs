//! `read`.

use std::path::Path;

use super::spec::{AcpKind, Tier, ToolSpec};
use super::{EDIT, Execution, Outcome};
use crate::shared::files;
use crate::shared::json::{Json, object};

pub(crate) const READ: ToolSpec = ToolSpec {
    reserves_name: true,
    stage: |it| Box::pin(it.stage(Some(read))),
    play: |it| Box::pin(async move { read(it) }),
    through_editor: |it| Box::pin(through_editor(it)),
    ..ToolSpec::new("read", Tier::Read, AcpKind::Read)
};

/// The scenario's `result` stands for the file's content.
fn read(it: Execution<'_>) -> Outcome {
    let (name, cwd) = (it.call.text("path"), &it.agent.session.borrow().cwd);
    let on_disk = || files::read(&files::inside(cwd, Path::new(name)).ok()?);
    match it.scripted.result.clone().or_else(on_disk) {
        Some(content) => outcome(it, &content, false),
        None => Outcome::thrown(format!("Path '{name}' not found")),
    }
}

/// omp asks only for a file that it finds on disk, and reads that itself if the client fails.
async fn through_editor(it: Execution<'_>) -> Option<Outcome> {
    let editor = it.agent.out.frontend.editor()?;
    let path = Some(it.path()).filter(|path| path.is_file())?;
    let content = editor.read_file(&path)?.await.ok()?;
    Some(outcome(it, &content, true))
}

fn outcome(it: Execution<'_>, content: &str, from_client: bool) -> Outcome {
    let path = it.path();
    let shown = content.strip_suffix('\n').unwrap_or(content);
    let lines = content.lines().count();
    let details = object! {
        "resolvedPath": from_client.then_some(path.as_path()),
        "totalLines": lines,
        "displayContent": object! {"text": shown, "startLine": 1, "lineNumbers": (1..=lines).collect::<Json>()},
        "fileSize": (!from_client).then_some(content.len()),
        "meta": object! {"source": object! {"type": "path", "value": path.as_path()}},
    };
    if it.agent.has_tool(EDIT.name) {
        return Outcome::ok(files::numbered(it.call.text("path"), content), details);
    }
    Outcome::ok(shown, details)
}
