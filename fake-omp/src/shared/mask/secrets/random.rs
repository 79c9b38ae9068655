//! Long random strings. They have no name and no known shape, so any of them may be a secret.

use std::ops::Range;

use super::looks::{is_random, words};
use super::{Find, Line, MAX_KEYWORD_BYTES};

const WHAT: &str = "a long random string";

/// The random strings in a line, but for what `found` has already. A key's prefix therefore stays.
pub(in crate::shared::mask) fn find(line: Line, found: &[Find]) -> Vec<Find> {
    let mut text = line.text.to_vec();
    for Find { place, .. } in found {
        let [start, end] = [place.start, place.end].map(|at| at.saturating_sub(line.start));
        text[start..end].fill(b'*');
    }
    let mut runs: Vec<_> = whole_runs(&text).collect();
    if line.is_cut && runs.last().is_none_or(|run| run.end < text.len()) {
        runs.extend(last_run(&text, begins_random).map(|start| start..text.len()));
    }
    let places = runs.into_iter().flat_map(|run| hidden(line, &text, run));
    places.map(|place| line.find(WHAT, place)).collect()
}

/// Where the first one stands that reaches past the `checked` bytes of an unfinished line.
pub(in crate::shared::mask) fn first_after(line: &[u8], checked: usize) -> Option<usize> {
    let from = checked.saturating_sub(MAX_KEYWORD_BYTES);
    whole_runs(&line[from..]).next().map(|run| from + run.start)
}

/// Where an unfinished line ends in what may become one. A plain word is not waited for, since a
/// recorder that is killed would then lose the last words of every text.
pub(in crate::shared::mask) fn possible_start(line: &[u8]) -> Option<usize> {
    last_run(line, |part| words(part).len() > 1)
}

/// Hashes of the length of a SHA-1 or SHA-256 in hex are left out.
fn whole_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let runs = pattern!(r"[A-Za-z0-9][A-Za-z0-9+/_\-]{19,}").find_iter(text);
    let is_telling = |part: &[u8]| {
        let has = |class: fn(&u8) -> bool| part.iter().any(class);
        let is_long_enough = if part.iter().all(u8::is_ascii_hexdigit) {
            part.len() >= 32 && ![40, 64].contains(&part.len())
        } else {
            part.len() >= 18
        };
        is_long_enough && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && is_random(part)
    };
    runs.filter(move |run| parts(run.as_bytes()).any(is_telling))
        .map(|run| run.range())
}

pub(super) fn is_in(text: &[u8]) -> bool {
    whole_runs(text).next().is_some()
}

fn parts(run: &[u8]) -> impl Iterator<Item = &[u8]> {
    run.split(|byte| !byte.is_ascii_alphanumeric())
}

/// Whether it has changed twice between kinds of character, and is no name such as `getUserName`.
fn begins_random(part: &[u8]) -> bool {
    let words = words(part).len();
    words > 2 && (part.iter().any(u8::is_ascii_digit) || part.len() < 3 * words)
}

/// Where the run begins that ends the text, if `is_telling` holds for a part of it.
fn last_run(text: &[u8], is_telling: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let in_run = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/_-".contains(byte);
    let tail = text.iter().rev().take(MAX_KEYWORD_BYTES).take_while(in_run);
    let run = &text[text.len() - tail.count()..];
    let start = text.len() - run.len() + run.iter().position(u8::is_ascii_alphanumeric)?;
    parts(run).any(is_telling).then_some(start)
}

/// What is masked of a run: all of it, or in a path or a URL only the names that are random.
fn hidden(line: Line, text: &[u8], run: Range<usize>) -> Vec<Range<usize>> {
    match text[..run.start].last() {
        Some(b'/' | b'.') => {
            let mut start = run.start;
            let names = text[run].split(|&byte| byte == b'/').filter_map(|name| {
                let place = start..start + name.len();
                start = place.end + 1;
                let may_grow = line.breaks_off_at(place.end) && parts(name).any(begins_random);
                (is_random(name) || may_grow).then_some(place)
            });
            names.collect()
        }
        // In a call's arguments the text is JSON, and the run begins inside an escape.
        Some(b'\\') => {
            let escape = match text[run.start] {
                b'u' => 5,
                b'n' | b'r' | b't' => 1,
                _ => 0,
            };
            std::iter::once(run.end.min(run.start + escape)..run.end).collect()
        }
        _ => vec![run],
    }
}
