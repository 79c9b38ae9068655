//! What omp makes of a prompt: keywords, images and `@path` mentions.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use super::tools::{EVAL, TASK};
use super::{Agent, Outlet};
use crate::omp::image;
use crate::omp::message::{Attribution, Custom, FileMention, Message, Prompt};
use crate::omp::world::World;
use crate::shared::clock::fingerprint;
use crate::shared::files::{MAX_READ_BYTES, numbered, read};
use crate::shared::json::{Json, Object, object};

/// Each keyword, the type of the notice that it adds, and the tools without which it adds none.
const KEYWORDS: [(&str, &str, &[&str]); 3] = [
    ("ultrathink", "ultrathink-notice", &[]),
    ("orchestrate", "orchestrate-notice", &[TASK.name]),
    ("workflowz", "workflow-notice", &[TASK.name, EVAL.name]),
];

/// The hidden notices that go before a prompt. Their words are not omp's.
pub(super) fn keyword_notices(agent: &Agent, prompt: &str) -> Vec<Message> {
    let notice = |(keyword, custom_type, tools): (&str, _, &[&str])| {
        (says(prompt, keyword) && tools.iter().all(|tool| agent.has_tool(tool))).then(|| {
            Message::Custom(Rc::new(Custom {
                custom_type,
                content: format!("<system-notice>\nThe prompt says {keyword}.\n</system-notice>"),
                display: false,
                attribution: Attribution::User,
                details: None,
                timestamp: agent.world.clock.now_ms(),
            }))
        })
    };
    KEYWORDS.into_iter().filter_map(notice).collect()
}

/// A prompt with its images, after a notice about them if the model takes none.
pub(super) fn with_images(out: &Outlet, prompt: Prompt, images: Vec<Json>) -> Vec<Message> {
    let images: Vec<_> = images.into_iter().map(image::as_sent).collect();
    let is_blind = !out.abilities.borrow().images;
    let notice = is_blind
        .then(|| image_notice(&out.world, &images))
        .flatten();
    let prompt = prompt.with_images(images).into();
    notice.into_iter().chain([prompt]).collect()
}

/// Its words and file names are not omp's.
fn image_notice(world: &World, images: &[Json]) -> Option<Message> {
    let describe = |image: &Json| {
        let name = fingerprint(image["data"].as_str().unwrap_or_default());
        let extension = image::extension(&image["mimeType"]);
        let text = format!(
            "<image path=\"local://image-{name:x}.{extension}\">\n[The model cannot see this image.]\n</image>"
        );
        object! {"type": "text", "text": text}
    };
    (!images.is_empty()).then(|| {
        let notice = object! {
            "role": "custom",
            "customType": "image-attachment-description",
            "content": images.iter().map(describe).collect::<Json>(),
            "display": false,
            "attribution": "user",
            "timestamp": world.clock.now_ms(),
        };
        Message::Other(notice.into())
    })
}

/// Whether the keyword stands alone in prose: not in a name, a path, a call, code or an element.
fn says(prompt: &str, keyword: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || "_/\\-".contains(c);
    // Backticks come in pairs, also where three make a fence, so every other piece is prose.
    prompt.split('`').step_by(2).any(|prose| {
        let element = prose.find('<').unwrap_or(usize::MAX)..prose.rfind("</").unwrap_or(0);
        prose.match_indices(keyword).any(|(at, _)| {
            let (before, after) = (&prose[..at], &prose[at + keyword.len()..]);
            !(before.ends_with(|c| joins(c) || c == '.')
                || before.ends_with("::")
                || after.starts_with('(')
                || after.strip_prefix('.').unwrap_or(after).starts_with(joins)
                || element.contains(&at))
        })
    })
}

/// The `fileMention` message for the `@path`s in a prompt that exist, inside `cwd` or not. Lines
/// are numbered only for a model that `can_edit`.
pub(super) fn mentions(world: &World, prompt: &str, cwd: &Path, can_edit: bool) -> Option<Message> {
    let mut seen = HashSet::new();
    let files: Vec<Object> = mentioned(prompt)
        .filter(|&name| seen.insert(name))
        .filter_map(|name| {
            let path = cwd.join(name);
            let meta = path.metadata().ok()?;
            let (content, lines) = if meta.is_dir() {
                let entries = fs::read_dir(&path).ok()?.flatten();
                let names = entries.map(|entry| entry.file_name().display().to_string());
                let mut names: Vec<_> = names.collect();
                names.sort();
                (names.join("\n"), names.len())
            } else if let Some(attached) = image::read(&path) {
                let image = image::as_sent(attached.image);
                return Some(object! {"path": name, "content": attached.note, "image": image});
            } else if meta.len() > MAX_READ_BYTES {
                return Some(object! {
                    "path": name,
                    "content": "(skipped auto-read: too large)",
                    "byteSize": meta.len(),
                    "skippedReason": "tooLarge",
                });
            } else {
                let text = read(&path)?;
                if can_edit {
                    (numbered(name, &text), text.lines().count())
                } else {
                    (text.clone(), text.split('\n').count())
                }
            };
            Some(object! {"path": name, "content": content, "lineCount": lines})
        })
        .collect();
    (!files.is_empty()).then(|| {
        let timestamp = world.clock.now_ms();
        Message::FileMention(FileMention { files, timestamp }.into())
    })
}

fn mentioned(prompt: &str) -> impl Iterator<Item = &str> {
    const OPENING: &str = "`\"'([{<";
    const CLOSING: &str = ")]}>.,;:!?\"'`";
    prompt.match_indices('@').filter_map(|(at, _)| {
        let before = prompt[..at].chars().next_back();
        if before.is_some_and(|c| !c.is_whitespace() && !OPENING.contains(c)) {
            return None;
        }
        let rest = &prompt[at + 1..];
        let quoted = |quote: char| Some(rest.strip_prefix(quote)?.split_once(quote)?.0.trim());
        let name = quoted('"').or_else(|| quoted('\'')).or_else(|| {
            let word = rest.split(|c: char| c.is_whitespace() || c == '@').next()?;
            let word = word.trim_start_matches(|c| OPENING.contains(c));
            Some(word.trim_end_matches(|c| CLOSING.contains(c)))
        });
        name.filter(|name| !name.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::sentence("Please orchestrate.", true)]
    #[case::longer_word("It orchestrates", false)]
    #[case::file("See orchestrate.ts, a/orchestrate and orchestrate()", false)]
    #[case::code("Run `orchestrate` or\n```\norchestrate\n```", false)]
    #[case::element("<file>orchestrate</file>", false)]
    fn a_keyword_counts_only_in_prose(#[case] prompt: &str, #[case] counts: bool) {
        assert_eq!(says(prompt, "orchestrate"), counts);
    }

    #[rstest]
    #[case::start_and_middle("@a.txt and @/b/c.", &["a.txt", "/b/c"])]
    #[case::address("mail me@example.com or @@ -1 +1 @@", &[])]
    #[case::punctuation("(@a), `@b`!", &["a", "b"])]
    #[case::quoted("see @\"a b.txt\"", &["a b.txt"])]
    fn mentions_are_found(#[case] prompt: &str, #[case] expected: &[&str]) {
        assert_eq!(mentioned(prompt).collect::<Vec<_>>(), expected);
    }
}
