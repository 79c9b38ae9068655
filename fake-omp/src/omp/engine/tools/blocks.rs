//! The lines that omp adds to a part of a file: where it shows one end of a block, it shows the other.
//!
//! omp finds blocks with a parser for each language. The fake has none, so it goes by brackets and
//! indentation, and only where the lines concerned are too simple for a parser to see more in them.

use std::collections::BTreeSet;

use super::NoResult;
use super::target::Target;
use crate::shared::tools::PathForm;
use crate::shared::words::listed;

/// Words with which a statement goes on after its first block.
const CONTINUING: &str = "else elif except finally catch try case default do match switch where";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grammar {
    /// omp has none, and pairs brackets itself.
    Plain,
    Json,
    Braces,
    Python,
}

/// The indexes of the lines that omp adds to those that are `shown`.
pub(super) fn added(
    file: &Target<'_>,
    lines: &[&str],
    shown: &BTreeSet<usize>,
) -> Result<BTreeSet<usize>, NoResult> {
    if shown.is_empty() || shown.len() >= lines.len() {
        return Ok(BTreeSet::new());
    }
    let grammar = match () {
        () if !file.may_be_code() => Some(Grammar::Plain),
        () if file.has_extension("json") => Some(Grammar::Json),
        () if file.has_extension("rs ts js mjs cjs") => Some(Grammar::Braces),
        () => file.has_extension("py").then_some(Grammar::Python),
    };
    let found = grammar.and_then(|grammar| other_ends(grammar, lines, shown));
    found.ok_or_else(|| file.unplayed(PathForm::BLOCKS))
}

fn other_ends(
    grammar: Grammar,
    lines: &[&str],
    shown: &BTreeSet<usize>,
) -> Option<BTreeSet<usize>> {
    let lines = &without_long_strings(grammar, lines)[..];
    let mut blocks = bracket_pairs(grammar, lines)?;
    if grammar == Grammar::Python {
        blocks.extend(indented_blocks(lines));
    }
    let ends = blocks
        .into_iter()
        .flat_map(|(first, last)| [(first, last), (last, first)]);
    let added = ends.filter(|(one, other)| shown.contains(one) && !shown.contains(other));
    let added: BTreeSet<_> = added.map(|(_, other)| other).collect();
    let filled: Vec<_> = (0..lines.len())
        .filter(|&at| !lines[at].trim().is_empty())
        .collect();
    let is_clear = |(place, at): (usize, &usize)| {
        let around = &filled[place.saturating_sub(1)..filled.len().min(place + 2)];
        let is_concerned = around
            .iter()
            .any(|it| shown.contains(it) || added.contains(it));
        let next = filled
            .get(place + 1)
            .map_or("}", |&next| lines[next].trim());
        !is_concerned || is_simple(grammar, lines[*at].trim(), next)
    };
    filled.iter().enumerate().all(is_clear).then_some(added)
}

/// Each further line of a string becomes one that is not simple, and that ends no block.
fn without_long_strings<'a>(grammar: Grammar, lines: &[&'a str]) -> Vec<&'a str> {
    const IN_STRING: &str = "                                        @";
    let delimiters: &[&str] = match grammar {
        Grammar::Python => &["\"\"\"", "'''"],
        Grammar::Braces => &["`", "\""],
        Grammar::Plain | Grammar::Json => &[],
    };
    let mut open = None;
    let mask = |&line: &&'a str| {
        let toggles = |it: &&&str| line.replace("\\\"", "").matches(**it).count() % 2 == 1;
        let Some(delimiter) = open else {
            open = delimiters.iter().find(toggles);
            return if open.is_some() && grammar == Grammar::Braces {
                IN_STRING
            } else {
                line
            };
        };
        open = Some(delimiter).filter(|it| !toggles(it));
        IN_STRING
    };
    lines.iter().map(mask).collect()
}

/// Whether a line is a whole statement, or no more than one end of a block.
fn is_simple(grammar: Grammar, line: &str, next: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let goes_on = words.any(|word| !word.is_empty() && listed(CONTINUING, word));
    let brackets: Vec<_> = unpaired(&code_of(grammar, line)).collect();
    match grammar {
        Grammar::Plain => true,
        Grammar::Json => !line.ends_with(':') && !line.starts_with(['/', '*', ':', ',']),
        Grammar::Braces if line.starts_with("//") => {
            !line.starts_with("///") && !line.starts_with("//!")
        }
        Grammar::Braces => {
            let begins = line.starts_with(|c: char| c.is_alphanumeric() || "_}".contains(c));
            let ends = line.ends_with([';', '{', '}', ',']) || next.starts_with('}');
            let is_one_end = brackets.iter().all(|it| "([{".contains(*it))
                || brackets.iter().all(|it| ")]}".contains(*it));
            begins && ends && is_one_end && !goes_on && !line.contains('`') && !line.contains("/*")
        }
        Grammar::Python => {
            let has_long_string = line.contains("\"\"\"") || line.contains("'''");
            brackets.is_empty()
                && !goes_on
                && !has_long_string
                && !line.starts_with(['@', '#'])
                && !line.ends_with(['\\', ','])
        }
    }
}

/// A line without its strings and its comment.
fn code_of(grammar: Grammar, line: &str) -> String {
    let (mut code, mut quote, mut chars) = (String::new(), None, line.chars().peekable());
    // In Rust an apostrophe also begins a lifetime.
    let has_apostrophes = grammar != Grammar::Braces
        || line.matches('\'').count().is_multiple_of(2)
            && !line.contains("&'")
            && !line.contains("<'");
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', Some(_)) => drop(chars.next()),
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('"' | '`', _) => quote = Some(c),
            ('\'', _) if has_apostrophes => quote = Some(c),
            ('/', _) if grammar != Grammar::Python && chars.peek() == Some(&'/') => break,
            ('#', _)
                if grammar == Grammar::Python
                    || grammar == Grammar::Plain && code.trim().is_empty() =>
            {
                break;
            }
            _ => code.push(c),
        }
    }
    code
}

/// The brackets of a text that it does not pair itself.
pub(super) fn unpaired(text: &str) -> impl Iterator<Item = char> + use<> {
    let mut left = Vec::new();
    for c in text.chars().filter(|&c| "()[]{}".contains(c)) {
        if left.pop_if(|open| closer_of(*open) == Some(c)).is_none() {
            left.push(c);
        }
    }
    left.into_iter()
}

fn closer_of(open: char) -> Option<char> {
    "([{"
        .chars()
        .zip(")]}".chars())
        .find(|it| it.0 == open)
        .map(|it| it.1)
}

/// `None` if brackets are left over, which a parser may explain and the fake cannot.
fn bracket_pairs(grammar: Grammar, lines: &[&str]) -> Option<Vec<(usize, usize)>> {
    let (mut open, mut pairs) = (Vec::new(), Vec::new());
    for (at, line) in lines.iter().enumerate() {
        for bracket in unpaired(&code_of(grammar, line)) {
            match closer_of(bracket) {
                Some(closer) => open.push((closer, at)),
                None if grammar == Grammar::Plain && open.is_empty() => {}
                None => pairs.push((open.pop().filter(|it| it.0 == bracket)?.1, at)),
            }
        }
    }
    // omp's own scan carries a backtick or a comment over to later lines.
    let carries_over = |line: &&str| line.contains("/*") || line.matches('`').count() % 2 == 1;
    match grammar {
        Grammar::Plain => (pairs.is_empty() || !lines.iter().any(carries_over)).then_some(pairs),
        _ => open.is_empty().then_some(pairs),
    }
}

/// Each line that has deeper ones after it, and the first of those, with the last of them.
fn indented_blocks(lines: &[&str]) -> Vec<(usize, usize)> {
    let filled = lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    let depths: Vec<_> = filled
        .map(|(at, line)| (at, line.len() - line.trim_start().len()))
        .collect();
    let mut blocks = Vec::new();
    for (place, &(header, depth)) in depths.iter().enumerate() {
        let mut body = depths[place + 1..]
            .iter()
            .take_while(|it| it.1 > depth)
            .map(|it| it.0)
            .peekable();
        if let (Some(first), Some(last)) = (body.peek().copied(), body.last()) {
            blocks.extend([(header, last), (first, last)]);
        }
    }
    blocks
}
