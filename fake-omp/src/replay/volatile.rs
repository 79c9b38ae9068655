//! The parts of a text that change from one run to the next: folders, ids, times and ports.

use std::borrow::Cow;
use std::path::Path;

use super::likeness::MASK;

/// Words, and each mark that may stand right beside a path as a word of its own.
pub(super) fn words(text: &str) -> Vec<&str> {
    let is_mark = |c: char| "\"'`=,;()[]<>".contains(c);
    let mut words = Vec::new();
    for piece in text
        .split_whitespace()
        .flat_map(|word| word.split_inclusive(is_mark))
    {
        let (word, mark) = piece.split_at(piece.len() - usize::from(piece.ends_with(is_mark)));
        words.extend([word, mark].into_iter().filter(|word| !word.is_empty()));
    }
    words
}

/// A text without what `Likeness::Alike` lets differ, but for its white space.
pub fn outline(text: &str) -> String {
    let (mut outline, mut copied) = (String::new(), 0);
    for word in words(text) {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        outline += &text[copied..start];
        copied = start + word.len();
        outline += &without_generated(match absolute_path(word) {
            Some(path) if is_temporary(path) => extension(path).unwrap_or_default(),
            Some(path) => file_name(path),
            None => word,
        });
    }
    outline + &text[copied..]
}

pub(super) fn file_name(path: &str) -> &str {
    let mut names = path.trim_end_matches('/').rsplit('/');
    names.next().unwrap_or_default()
}

pub(super) fn extension(path: &str) -> Option<&str> {
    Path::new(path).extension()?.to_str()
}

/// The path in a word such as `/a/b`, `@/a/b` or `file:///a/b`. With one slash it is a command such
/// as `/compact`, unless it is a masked home.
pub(super) fn absolute_path(word: &str) -> Option<&str> {
    let path = word
        .strip_prefix('@')
        .or(word.strip_prefix("file://"))
        .unwrap_or(word);
    let below_root = path.strip_prefix('/')?;
    // A space in the first name follows a command, and one in the last begins a sentence.
    let ends = [
        below_root.split('/').next()?,
        below_root.rsplit('/').next()?,
    ];
    let is_path = below_root.contains('/') || below_root.starts_with(MASK);
    (is_path && !ends.iter().any(|name| name.contains(' '))).then_some(path)
}

/// Whether it is in a temporary folder, and its name may have been made up for this run.
pub(super) fn is_temporary(path: &str) -> bool {
    let mut parts = path.trim_end_matches('/').rsplit('/');
    let (name, parent) = (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    );
    let is_root = |part: &str| ["tmp", "temp", "_temp", "T"].contains(&part);
    let is_own_root = Path::new(path).parent() == Some(&std::env::temp_dir());
    let is_inside =
        path.split('/').any(is_root) || Path::new(path).starts_with(std::env::temp_dir());
    let looks_made_up = name.trim_start_matches('.').starts_with("tmp")
        || name.contains(|c: char| c.is_ascii_digit());
    is_root(parent) || is_own_root || is_inside && looks_made_up
}

/// A word with `#` for each number in it, if it holds an id, a hash, a time or a local port.
pub(super) fn without_generated(word: &str) -> Cow<'_, str> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let is_number = |run: &str| {
        !run.is_empty()
            && run
                .chars()
                .all(|c| c.is_ascii_hexdigit() || "TZ".contains(c))
    };
    let is_id =
        |run: &str| run.len() >= 7 && is_number(run) && run.contains(|c: char| c.is_ascii_digit());
    let digits_as_zeros = word.replace(|c: char| c.is_ascii_digit(), "0");
    let is_generated = word.split(is_separator).any(is_id)
        || ["0000-00-00", "00:00:00", "localhost:0", "000.0.0.0:0"]
            .iter()
            .any(|form| digits_as_zeros.contains(form));
    if !is_generated {
        return word.into();
    }
    let pieces = word.split_inclusive(is_separator).map(|piece| {
        let run = piece.trim_end_matches(is_separator);
        if is_number(run) {
            format!("#{}", &piece[run.len()..])
        } else {
            piece.to_owned()
        }
    });
    pieces.collect::<String>().into()
}
