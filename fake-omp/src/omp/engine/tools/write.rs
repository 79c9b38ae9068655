//! `write`.

use std::sync::LazyLock;

use regex::Regex;

use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};
use super::target::{Target, unreadable};
use super::{Execution, NoResult, Outcome, Played};
use crate::shared::json::{Object, object};
use crate::shared::release::{COUNTS_WRITTEN_BYTES, Release};
use crate::shared::staging::has_url;
use crate::shared::{files, os};

pub(crate) const WRITE: ToolSpec = ToolSpec {
    runs_alone: true,
    changes_things: true,
    dialog: |args| {
        let path = dialog_line("Path: ", &args["path"]);
        vec![path, dialog_line("Content:\n", &args["content"])]
    },
    acp_gate,
    stage: |it| Box::pin(it.stage(Some(pretend))),
    play: |it| Box::pin(async move { it.settle(write(it).await).await }),
    through_editor: |it| {
        Box::pin(async move {
            let editor = it.agent.out.frontend.editor();
            editor.filter(|editor| it.scripted.run && editor.writes_files())?;
            Some(it.settle(write(it).await).await)
        })
    },
    ..ToolSpec::new("write", Tier::Write, AcpKind::Edit)
};

fn acp_gate(args: &Object) -> AcpGate {
    if args["path"].to_string().contains("://") {
        return AcpGate::Unplayed("a `write` to one of omp's own URLs in ACP mode");
    }
    AcpGate::Open
}

/// The file, once omp's checks of the call have passed.
fn accept(it: Execution<'_>) -> Result<Target<'_>, NoResult> {
    let path = it.call.text("path");
    let Some(content) = it.call.args["content"].as_str() else {
        return Err(NoResult::Thrown(format!("content is required for {path}.")));
    };
    if has_url(&it.call.args) {
        return Err(NoResult::Unplayed(format!("`write` of the URL `{path}`")));
    } else if is_numbered(content) && it.agent.tags_files() {
        return Err(NoResult::Unplayed(
            "a `write` of lines that each begin with a number, which omp strips".into(),
        ));
    }
    it.target(path)
}

/// Whether it looks like what `read` shows.
fn is_numbered(content: &str) -> bool {
    static NUMBERED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\s>*+-]*[0-9]+[:|]").expect("it is a pattern"));
    let lines = content
        .lines()
        .filter(|it| !it.trim().is_empty() && !it.starts_with('['));
    let mut lines = lines.peekable();
    // Compiling the pattern costs more than the rest of a turn.
    lines.peek().is_some() && lines.all(|it| it.contains([':', '|']) && NUMBERED.is_match(it))
}

fn pretend(it: Execution<'_>) -> Played {
    let file = accept(it)?;
    report_start(it, &file);
    let content = it.call.text("content");
    let mut outcome = outcome(it, &file, content, content.starts_with("#!"));
    if let Some(result) = &it.scripted.result {
        outcome.output.content = crate::omp::message::text(result);
    }
    Ok(outcome)
}

async fn write(it: Execution<'_>) -> Played {
    let (file, content) = (accept(it)?, it.call.text("content"));
    if let Some(before) = files::read(&file.path) {
        file.require_not_generated(&before)?;
    }
    report_start(it, &file);
    let saved = save(it, &file, content).await?;
    let is_made_executable = content.starts_with("#!") && os::make_executable(&file.path);
    Ok(outcome(it, &file, &saved, is_made_executable))
}

/// Writes through an ACP client that lends its files, or else to the disk. Gives what the disk
/// then holds, which omp reports even if the client has kept the text in a buffer.
pub(super) async fn save(
    it: Execution<'_>,
    file: &Target<'_>,
    text: &str,
) -> Result<String, NoResult> {
    let (editor, path) = (it.agent.out.frontend.editor(), &file.path);
    if let Some(writing) = editor.and_then(|editor| editor.write_file(path, text)) {
        writing.await.map_err(NoResult::Thrown)?;
        return Ok(files::read(path).unwrap_or_else(|| text.into()));
    } else if path.is_dir() {
        return Err(NoResult::Thrown(format!(
            "EISDIR: illegal operation on '{}'",
            path.display()
        )));
    }
    let written = it.agent.world.file_history.write(path, text);
    written.map_err(|error| unreadable(path, &error))?;
    Ok(text.into())
}

fn report_start(it: Execution<'_>, file: &Target<'_>) {
    let size = written_size(&it.agent.world.release, it.call.text("content"));
    let text = format!("Writing {size} bytes to {}...", file.shown());
    it.update(&text, object! {"resolvedPath": file.path.as_path()});
}

fn outcome(it: Execution<'_>, file: &Target<'_>, saved: &str, is_made_executable: bool) -> Outcome {
    let (name, content) = (file.shown(), it.call.text("content"));
    let size = written_size(&it.agent.world.release, content);
    let mut lines = Vec::new();
    lines.extend(it.agent.tags_files().then(|| files::heading(&name, saved)));
    lines.push(format!("Successfully wrote {size} bytes to {name}"));
    lines.extend(is_made_executable.then(|| "[Notice: Made executable]".into()));
    let executable = is_made_executable.then_some(true);
    let details = object! {"resolvedPath": file.path.as_path(), "madeExecutable": executable};
    Outcome::ok(lines.join("\n"), details)
}

/// What omp calls the size of a text in bytes.
pub(crate) fn written_size(release: &Release, content: &str) -> usize {
    if release.has(COUNTS_WRITTEN_BYTES) {
        return content.len();
    }
    content.encode_utf16().count()
}
