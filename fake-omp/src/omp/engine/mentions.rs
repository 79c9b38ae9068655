//! The files that a prompt mentions with `@path`, which omp sends along with it.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::Agent;
use super::listing::{age, collation_key, size};
use crate::omp::message::{FileMention, Message};
use crate::omp::{folder, image};
use crate::shared::catalogue::moment::Moment;
use crate::shared::files::{
    MAX_OUTPUT_BYTES, MAX_OUTPUT_LINES, MAX_READ_BYTES, heading, normalised,
};
use crate::shared::json::{Object, object};

const MAX_ENTRIES: usize = 500;

/// How much of a file omp reads to tell whether it is text.
const SNIFFED_BYTES: usize = 8192;

/// The `fileMention` message for the paths that exist, inside the working directory or not.
pub(super) async fn message(agent: &Agent, prompt: &str) -> Option<Message> {
    let (world, mut seen) = (&agent.world, HashSet::new());
    let mut files = Vec::new();
    for name in mentioned(prompt).filter(|&name| seen.insert(name)) {
        let Some(fields) = describe(name, &agent.cwd().join(name), agent.tags_files()) else {
            continue;
        };
        world.refuse_at(Moment::Mention).await;
        match fields {
            Ok(fields) => files.push(object! {"path": name}.and(fields)),
            Err(TooLong) => {
                world
                    .refuse(format_args!("how omp cuts `@{name}`, which is long,"))
                    .await
            }
        }
    }
    (!files.is_empty()).then(|| {
        let timestamp = world.clock.now_ms();
        Message::FileMention(FileMention { files, timestamp }.into())
    })
}

struct TooLong;

/// None for what omp passes over. A device or a pipe could block, or never end.
fn describe(name: &str, path: &Path, is_tagged: bool) -> Option<Result<Object, TooLong>> {
    let meta = path.metadata().ok()?;
    let skipped = |reason: &str, words: &str| {
        let content = format!("(skipped auto-read: {words}, {})", size(meta.len()));
        Some(Ok(
            object! {"content": content, "byteSize": meta.len(), "skippedReason": reason},
        ))
    };
    if meta.is_dir() {
        return Some(entries(path));
    } else if !meta.is_file() {
        return None;
    } else if let Some(attached) = image::read(path) {
        let image = image::as_sent(attached.image);
        return Some(Ok(object! {"content": attached.note, "image": image}));
    } else if meta.len() > MAX_READ_BYTES {
        return skipped("tooLarge", "too large");
    }
    let bytes = fs::read(path).ok()?;
    let start = &bytes[..bytes.len().min(SNIFFED_BYTES)];
    if start.contains(&0) || str::from_utf8(start).is_err_and(|it| it.error_len().is_some()) {
        return skipped("binary", "binary file");
    }
    Some(text(name, &String::from_utf8_lossy(&bytes), is_tagged))
}

fn text(name: &str, text: &str, is_tagged: bool) -> Result<Object, TooLong> {
    let plain = normalised(text);
    let shown = if is_tagged {
        plain.strip_suffix('\n').unwrap_or(&plain)
    } else {
        text.trim_start_matches('\u{feff}')
    };
    let count = shown.split('\n').count();
    if count > MAX_OUTPUT_LINES || shown.len() > MAX_OUTPUT_BYTES {
        return Err(TooLong);
    }
    let content = if is_tagged {
        let lines = (1..).zip(shown.split('\n'));
        let lines = lines.map(|(number, line)| format!("\n{number}:{line}"));
        heading(name, text) + &lines.collect::<String>()
    } else {
        shown.into()
    };
    Ok(object! {"content": content, "lineCount": count})
}

fn entries(path: &Path) -> Result<Object, TooLong> {
    let row = |entry: &Path| {
        let (name, meta) = (entry.file_name()?.to_string_lossy(), entry.metadata().ok()?);
        let slash = if meta.is_dir() { "/" } else { "" };
        let age = age(&meta)
            .map(|age| format!(" ({age})"))
            .unwrap_or_default();
        Some((collation_key(&name), format!("{name}{slash}{age}")))
    };
    let mut rows: Vec<_> = folder::list(path).iter().filter_map(|it| row(it)).collect();
    if rows.len() > MAX_ENTRIES {
        return Err(TooLong);
    }
    rows.sort();
    let mut lines: Vec<_> = rows.iter().map(|(_, line)| line.as_str()).collect();
    if lines.is_empty() {
        lines.push("(empty directory)");
    }
    Ok(object! {"content": lines.join("\n"), "lineCount": lines.len()})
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
    #[case::start_and_middle("@a.txt and @/b/c.", &["a.txt", "/b/c"])]
    #[case::address("mail me@example.com or @@ -1 +1 @@", &[])]
    #[case::punctuation("(@a), `@b`!", &["a", "b"])]
    #[case::quoted("see @\"a b.txt\"", &["a b.txt"])]
    fn mentions_are_found(#[case] prompt: &str, #[case] expected: &[&str]) {
        assert_eq!(mentioned(prompt).collect::<Vec<_>>(), expected);
    }
}
