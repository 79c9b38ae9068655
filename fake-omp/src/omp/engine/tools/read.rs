//! `read`.

mod folder;
mod lines;
mod selector;

use std::path::Path;

use lines::Reading;
use selector::Selector;
pub(crate) use selector::split as split_selector;

use super::spec::{AcpKind, Tier, ToolSpec};
use super::target::{Target, is_plain_text};
use super::{Execution, NoResult, Outcome, Played};
use crate::omp::message::{Content, text};
use crate::shared::json::{Object, object};
use crate::shared::release::REPEATED_READ_HINT;
use crate::shared::tools::PathForm;

pub(crate) const READ: ToolSpec = ToolSpec {
    stage: |it| Box::pin(it.stage(Some(read))),
    play: |it| Box::pin(async move { it.settle(read(it)).await }),
    through_editor: |it| {
        Box::pin(async move {
            let played = through_editor(it).await.transpose()?;
            Some(it.settle(played).await)
        })
    },
    ..ToolSpec::new("read", Tier::Read, AcpKind::Read)
};

/// omp shows a source file of this many lines as an outline.
const SUMMARY_LINES: usize = 100;

/// Extensions of files that omp never sums up.
const PROSE: &str = "txt md markdown mdx";

/// From this many equal results on, omp tells the model that it repeats itself.
const HINT_AT_READS: usize = 3;

fn parse(it: Execution<'_>) -> Result<(Target<'_>, Option<Selector>), NoResult> {
    let path = it.call.text("path");
    let (name, selector) = selector::split(path);
    let file = it.target(name)?;
    file.require_text_name()?;
    if selector.is_some() && it.cwd().join(path).exists() {
        return Err(it.unplayed(PathForm::SPELLING));
    }
    Ok((
        file,
        selector.map(|text| Selector::parse(it, text)).transpose()?,
    ))
}

/// The scenario's `result` stands for the file's content.
fn read(it: Execution<'_>) -> Played {
    let (file, selector) = parse(it)?;
    let text = match &it.scripted.result {
        Some(text) if is_plain_text(text) => text.clone(),
        Some(_) => return Err(it.unplayed(PathForm::BINARY)),
        None if file.path.is_dir() && selector.is_none() => {
            it.require(PathForm::FOLDER)?;
            return Ok(with_hint(it, folder::list(it, &file)?));
        }
        None if let Some(text) = file.text()? => text,
        None => {
            file.require_no_guess()?;
            return Err(NoResult::Thrown(format!("Path '{}' not found", file.name)));
        }
    };
    require_no_summary(it, &file, selector.as_ref(), &text)?;
    let (file, selector, text) = (&file, &selector.unwrap_or_default(), &text);
    let outcome = Reading {
        it,
        file,
        selector,
        text,
    }
    .of_disk()?;
    Ok(with_hint(it, outcome))
}

fn require_no_summary(
    it: Execution<'_>,
    file: &Target<'_>,
    selector: Option<&Selector>,
    text: &str,
) -> Result<(), NoResult> {
    let may_be_summed_up = selector.is_none() && file.may_be_code() && !file.has_extension(PROSE);
    if may_be_summed_up && text.split('\n').count() >= SUMMARY_LINES {
        return Err(it.unplayed(PathForm::SUMMARY));
    }
    Ok(())
}

/// omp asks only for a file that it finds on disk, and reads that itself if the client fails.
async fn through_editor(it: Execution<'_>) -> Result<Option<Outcome>, NoResult> {
    let Some(editor) = it.agent.out.frontend.editor() else {
        return Ok(None);
    };
    let (file, selector) = parse(it)?;
    if !file.path.is_file() || file.text()?.is_none() {
        return Ok(None);
    }
    // It asks once more beforehand, to see whether the text can be summed up.
    let requests = if selector.is_none() && !file.has_extension(PROSE) {
        2
    } else {
        1
    };
    let mut answer = None;
    for _ in 0..requests {
        let Some(asked) = editor.read_file(&file.path) else {
            return Ok(None);
        };
        answer = asked.await.ok();
    }
    let Some(text) = &answer else {
        return Ok(None);
    };
    require_no_summary(it, &file, selector.as_ref(), text)?;
    let (file, selector) = (&file, &selector.unwrap_or_default());
    let outcome = Reading {
        it,
        file,
        selector,
        text,
    }
    .of_client()?;
    Ok(Some(with_hint(it, outcome)))
}

/// The hint goes before the notice that omp adds to a result that it has cut.
fn with_hint(it: Execution<'_>, mut outcome: Outcome) -> Outcome {
    let (path, output) = (it.call.text("path"), &mut outcome.output);
    let said = output
        .content
        .first()
        .and_then(Content::text)
        .unwrap_or_default();
    if said.is_empty()
        || it.scripted.result.is_some()
        || !it.agent.world.release.has(REPEATED_READ_HINT)
    {
        return outcome;
    }
    let count = it.agent.world.file_history.count_read(it.agent, path, said);
    if count >= HINT_AT_READS {
        let has_notice = output.details["meta"].fields().count() > 1;
        let (body, notice) = said.split_at(
            said.rfind("\n\n[")
                .filter(|_| has_notice)
                .unwrap_or(said.len()),
        );
        output.content = text(format!(
            "{body}\n\n[You have received this identical output {count} times, for '{path}'.]{notice}"
        ));
    }
    outcome
}

/// The `meta` of a result that comes from this path.
fn source(path: &Path) -> Object {
    object! {"source": object! {"type": "path", "value": path}}
}
