//! `write`.

use std::fs;

use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};
use super::{EDIT, Execution, Outcome};
use crate::shared::files;
use crate::shared::json::{Object, object};
use crate::shared::release::{COUNTS_WRITTEN_BYTES, Release};
use crate::shared::staging::has_url;

pub(crate) const WRITE: ToolSpec = ToolSpec {
    reserves_name: true,
    runs_alone: true,
    changes_things: true,
    dialog: |args| {
        let path = dialog_line("Path: ", &args["path"]);
        vec![path, dialog_line("Content:\n", &args["content"])]
    },
    acp_gate,
    stage: |it| Box::pin(it.stage(Some(pretend))),
    play: |it| Box::pin(async move { play(it) }),
    through_editor: |it| Box::pin(through_editor(it)),
    ..ToolSpec::new("write", Tier::Write, AcpKind::Edit)
};

fn acp_gate(args: &Object) -> AcpGate {
    if args["path"].to_string().contains("://") {
        return AcpGate::Unplayed("a `write` to one of omp's own URLs in ACP mode");
    }
    AcpGate::Open
}

fn pretend(it: Execution<'_>) -> Outcome {
    report_start(it);
    outcome(it, it.scripted.result.clone())
}

fn play(it: Execution<'_>) -> Outcome {
    if has_url(&it.call.args) {
        return pretend(it);
    }
    report_start(it);
    let path = it.path();
    let made = fs::create_dir_all(path.parent().unwrap_or(&path));
    match made.and_then(|()| fs::write(&path, it.call.text("content"))) {
        Ok(()) => outcome(it, None),
        Err(error) => Outcome::thrown(error.to_string()),
    }
}

async fn through_editor(it: Execution<'_>) -> Option<Outcome> {
    let (editor, path) = (it.agent.out.frontend.editor()?, it.path());
    let writing = editor.write_file(&path, it.call.text("content"))?;
    report_start(it);
    let written = writing.await;
    Some(written.map_or_else(Outcome::thrown, |()| outcome(it, None)))
}

fn report_start(it: Execution<'_>) {
    let size = written_size(&it.agent.world.release, it.call.text("content"));
    let text = format!("Writing {size} bytes to {}...", it.call.text("path"));
    it.update(&text, object! {"resolvedPath": it.path().as_path()});
}

fn outcome(it: Execution<'_>, result: Option<String>) -> Outcome {
    let (name, content) = (it.call.text("path"), it.call.text("content"));
    let text = result.unwrap_or_else(|| {
        let size = written_size(&it.agent.world.release, content);
        let done = format!("Successfully wrote {size} bytes to {name}");
        if !it.agent.has_tool(EDIT.name) {
            return done;
        }
        format!("{}\n{done}", files::heading(name, content))
    });
    Outcome::ok(text, object! {"resolvedPath": it.path().as_path()})
}

/// What omp calls the size of a text in bytes.
pub(crate) fn written_size(release: &Release, content: &str) -> usize {
    if release.has(COUNTS_WRITTEN_BYTES) {
        return content.len();
    }
    content.encode_utf16().count()
}
