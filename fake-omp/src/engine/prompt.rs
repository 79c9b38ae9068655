//! What omp makes of the text of a prompt: custom commands and `@path` mentions.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use crate::files::{MAX_READ_BYTES, numbered, read};
use crate::json::{Object, object};
use crate::message::{FileMention, Message};
use crate::world::World;

/// The `fileMention` message for the `@path`s in a prompt that exist, inside `cwd` or not.
pub(super) fn mentions(world: &World, prompt: &str, cwd: &Path) -> Option<Message> {
    let mut seen = HashSet::new();
    let files: Vec<Object> = mentioned(prompt)
        .filter(|&name| seen.insert(name))
        .filter_map(|name| {
            let path = cwd.join(name);
            let meta = path.metadata().ok()?;
            let (content, lines) = if meta.is_dir() {
                let names = fs::read_dir(&path)
                    .ok()?
                    .flatten()
                    .map(|entry| entry.file_name());
                let mut names: Vec<_> = names
                    .map(|name| name.to_string_lossy().into_owned())
                    .collect();
                names.sort();
                (names.join("\n"), names.len())
            } else if meta.len() > MAX_READ_BYTES {
                return Some(object! {
                    "path": name,
                    "content": "(skipped auto-read: too large)",
                    "byteSize": meta.len(),
                    "skippedReason": "tooLarge",
                });
            } else {
                let text = read(&path)?;
                (numbered(name, &text), text.lines().count())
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
            Some(
                word.trim_start_matches(|c| OPENING.contains(c))
                    .trim_end_matches(|c| CLOSING.contains(c)),
            )
        });
        name.filter(|name| !name.is_empty())
    })
}

/// The prompt that `/name arguments` stands for, if the project has such a command.
pub(super) fn expand_command(prompt: &str, cwd: &Path) -> Option<String> {
    let mut words = prompt.strip_prefix('/')?.split_whitespace();
    let name = words.next().filter(|name| !name.contains('/'))?;
    let template = read(&cwd.join(format!(".omp/commands/{name}.md")))?;
    let words: Vec<&str> = words.collect();
    let all = words.join(" ");
    let text = template
        .trim()
        .replace("$ARGUMENTS", &all)
        .replace("$@", &all);
    Some((1..=9).fold(text, |text, n| {
        text.replace(&format!("${n}"), words.get(n - 1).unwrap_or(&""))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::start_and_middle("@a.txt and @/b/c.", &["a.txt", "/b/c"])]
    #[case::address("mail me@example.com or @@ -1 +1 @@", &[])]
    #[case::punctuation("(@a), `@b`!", &["a", "b"])]
    #[case::quoted("see @\"a b.txt\"", &["a b.txt"])]
    fn mentions_are_found(#[case] prompt: &str, #[case] expected: &[&str]) {
        assert_eq!(mentioned(prompt).collect::<Vec<_>>(), expected);
    }
}
