//! Where the fake touches the user's files: mentions, custom commands and a scenario's writes.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;
use serde_json::{Value, json};

use crate::clock::fingerprint;
use crate::world::World;

/// omp sends no larger file for a mention.
const MAX_READ_BYTES: u64 = 5 << 20;

/// The `fileMention` message for the `@path`s in a prompt that exist, inside `cwd` or not.
pub(super) fn mentions(world: &World, prompt: &str, cwd: &Path) -> Option<Value> {
    let mut seen = HashSet::new();
    let files: Vec<Value> = mentioned(prompt)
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
                return Some(json!({
                    "path": name,
                    "content": "(skipped auto-read: too large)",
                    "byteSize": meta.len(),
                    "skippedReason": "tooLarge",
                }));
            } else {
                let text = read(&path)?;
                (numbered(name, &text), text.lines().count())
            };
            Some(json!({"path": name, "content": content, "lineCount": lines}))
        })
        .collect();
    (!files.is_empty())
        .then(|| json!({"role": "fileMention", "files": files, "timestamp": world.clock.now_ms()}))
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

/// A regular file's text. A device or a pipe could block, or never end.
pub(super) fn read(path: &Path) -> Option<String> {
    path.metadata()
        .ok()
        .filter(|meta| meta.is_file() && meta.len() <= MAX_READ_BYTES)?;
    Some(decode(&fs::read(path).ok()?).into_owned())
}

/// The line with which omp heads a file. The tag has the form of omp's, and not its value.
pub(super) fn heading(name: &str, text: &str) -> String {
    format!("[{name}#{:04X}]", fingerprint(text) as u16)
}

pub(super) fn numbered(name: &str, text: &str) -> String {
    let lines = text
        .lines()
        .zip(1..)
        .map(|(line, number)| format!("\n{number}:{line}"));
    heading(name, text) + &lines.collect::<String>()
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

/// `path` from `cwd`, unless it or a link on the way leads outside.
pub(crate) fn inside(cwd: &Path, path: &Path) -> io::Result<PathBuf> {
    let full = cwd.join(path);
    let existing = full
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())
        .unwrap_or(cwd);
    if existing.canonicalize()?.starts_with(cwd.canonicalize()?) {
        Ok(full)
    } else {
        Err(io::Error::other("it leads outside the working directory"))
    }
}

pub(super) fn write(cwd: &Path, path: &Path, content: &str) -> io::Result<()> {
    let path = inside(cwd, path)?;
    fs::create_dir_all(path.parent().unwrap_or(cwd))?;
    fs::write(path, content)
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

    #[rstest]
    fn no_write_follows_a_link_outside(#[values("link/new/a.txt", "dangling")] path: &str) {
        let (cwd, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), cwd.path().join("link")).unwrap();
        std::os::unix::fs::symlink(outside.path().join("a"), cwd.path().join("dangling")).unwrap();
        assert!(write(cwd.path(), Path::new(path), "x").is_err());
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}
