//! What omp makes of a prompt: its keywords and its images.

use std::rc::Rc;

use super::tools::{EVAL, TASK};
use super::{Agent, Outlet};
use crate::omp::image;
use crate::omp::message::{Attribution, Custom, Message, Prompt};
use crate::omp::world::World;
use crate::shared::clock::fingerprint;
use crate::shared::json::{Json, object};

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
}
