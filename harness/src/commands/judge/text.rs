//! Long texts to send, and words for how a text that came differs from the one that was sent.

use std::fmt::Write;

use fake_omp::shared::mask::Masker;

/// How much of a text a report quotes.
const SHOWN_CHARS: usize = 200;

/// At least `bytes` of numbered lines, so that no part of it can stand for another.
pub(super) fn long(bytes: usize) -> String {
    let mut text = String::with_capacity(bytes + 200);
    let mut number = 0;
    while text.len() < bytes {
        number += 1;
        let gap = if number % 5 == 0 { "\n" } else { "" };
        let _ = writeln!(
            text,
            "Note {number}: the change keeps the order of the entries. 変更は順序を保ちます。{gap}"
        );
    }
    text
}

pub(super) fn quoted(text: &str) -> String {
    match Masker::default().start(text, SHOWN_CHARS) {
        (start, true) => format!("{start:?}… ({} bytes)", text.len()),
        (whole, false) => format!("{whole:?}"),
    }
}

/// The first line of `sent` that `came` lacks. Lines may stand before it, as a driver's own do.
pub(super) fn first_difference(sent: &str, came: &str) -> Option<String> {
    let first = sent.lines().next()?;
    let start = came.find(first).unwrap_or(0);
    let mut theirs = came[start..].split('\n');
    sent.lines()
        .zip(1..)
        .find_map(|(line, number)| match theirs.next() {
            Some(their) if their == line => None,
            Some(their) => Some(format!(
                "line {number} is {}, not {}",
                quoted(their),
                quoted(line)
            )),
            None => Some(format!("it ends before line {number}")),
        })
}

/// omp numbers the lines of a file that a prompt mentions.
pub(super) fn without_line_numbers(text: &str) -> String {
    let lines = text.split('\n').map(|line| match line.split_once(':') {
        Some((number, rest)) if number.parse::<u32>().is_ok() => rest,
        _ => line,
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::wrapped("Be brief.\nOne\n\nTwo\nThanks.", None)]
    #[case::cut("One", Some("it ends before line 2"))]
    #[case::squeezed("One\nTwo", Some(r#"line 2 is "Two", not """#))]
    #[case::other("Hi", Some(r#"line 1 is "Hi", not "One""#))]
    fn the_first_line_that_differs_is_named(#[case] came: &str, #[case] words: Option<&str>) {
        assert_eq!(first_difference("One\n\nTwo", came).as_deref(), words);
    }
}
