//! Finds the values that are given a secret-like name, also where they go on in later lines.

use std::ops::Range;

use super::names::{self, Secrecy, SecretName};
use super::quotes::{OpenQuotes, Quote};
use super::separators::{SEPARATORS, Syntax};
use super::value::{self, Context, FoundValue};
use super::{Find, KnownValues, Line, looks};

pub(in crate::shared::mask) const WHAT: &str = "an assigned secret";

/// Only this many bytes on either side of a name decide about its value, which keeps a long line linear.
const CONTEXT_BYTES: usize = 400;

/// A quote that is still open after so many lines was a stray one.
const MAX_QUOTED_LINES: usize = 64;

/// A random value of this length is unlikely to stand anywhere by chance, so it is learned.
const LEARNED_BYTES: Range<usize> = 12..512;

/// What the previous line left open.
#[derive(Clone)]
enum Expecting {
    /// The value, or another item of a list of them.
    Value { indent: usize },
    /// The value of a flag, in the next word of a command. It may hold spaces.
    Argument,
    /// A field `value`, after a field that held the name.
    ValueField,
    /// The lines of a YAML block, which are indented further than its name.
    Block { indent: usize },
    /// The closing quote. Until it comes, the lines so far are undecided.
    Quote {
        opening: Quote,
        lines: Vec<Range<usize>>,
    },
}

#[derive(Clone, Default)]
pub(super) struct NamedSearch {
    expecting: Option<(Expecting, Secrecy)>,
}

impl NamedSearch {
    pub(super) fn expects_more(&self) -> bool {
        self.expecting.is_some()
    }

    pub(super) fn undecided_from(&self) -> Option<usize> {
        match &self.expecting {
            Some((Expecting::Quote { lines, .. }, _)) => lines.first().map(|line| line.start),
            _ => None,
        }
    }

    pub(super) fn line(
        &mut self,
        line: Line,
        mut quotes: OpenQuotes,
        known: &KnownValues,
        finds: &mut Vec<Find>,
    ) {
        if let Some((expecting, secrecy)) = self.expecting.take() {
            let next = resume(expecting, secrecy, line, &quotes, finds);
            self.expecting = next.map(|next| (next, secrecy));
        }
        let mut from = 0;
        while let Some(name) = names::find(line.text, from) {
            quotes.read_to(line.text, name.place.end);
            from = name.place.end;
            for place in self.values_of(&name, line, &quotes) {
                let value = &line.text[place.clone()];
                if name.secrecy >= Secrecy::Likely && !line.is_cut && is_worth_learning(value) {
                    known.learn(WHAT, value);
                }
                from = from.max(place.end);
                finds.push(line.find(WHAT, place));
            }
        }
    }

    /// The secrets that follow a name in its line. It notes if more is expected in the next.
    fn values_of(
        &mut self,
        name: &SecretName,
        line: Line,
        quotes: &OpenQuotes,
    ) -> Vec<Range<usize>> {
        let (text, Range { start, end }) = (line.text, name.place.clone());
        let context_start = start.saturating_sub(CONTEXT_BYTES);
        let after_name = &text[end..text.len().min(end + CONTEXT_BYTES)];
        let mut expect = |expecting| self.expecting = Some((expecting, name.secrecy));
        if pattern!(r#"^\\*["']?,?\s*$"#).is_match(after_name)
            && pattern!(r#"(?i)\b(?:name|key)\\*"?: *\\*["']?$"#)
                .is_match(&text[context_start..start])
        {
            expect(Expecting::ValueField);
        }
        for separator in SEPARATORS {
            let Some(between) = separator.pattern.find(after_name) else {
                continue;
            };
            if separator
                .name
                .is_some_and(|name| !name.is_match(&text[context_start..end]))
            {
                continue;
            }
            let value_start = end + between.end();
            let rest = &text[value_start..];
            let mut quotes = quotes.clone();
            quotes.read_to(text, value_start);
            let context = Context {
                before: &text[context_start..start],
                name: &text[start..end],
                separator: between.as_bytes(),
                secrecy: name.secrecy,
                syntax: separator.syntax,
                quotes: &quotes,
                is_cut: line.is_cut,
            };
            if let Some(expecting) = expected_next(&context, rest, indentation(text).len()) {
                expect(expecting);
                break;
            }
            let FoundValue { secrets, unclosed } = read_value(context, rest);
            if let Some(opening) = unclosed {
                let lines = Vec::new();
                expect(Expecting::Quote { opening, lines });
            }
            if !secrets.is_empty() {
                let in_line =
                    |place: Range<usize>| value_start + place.start..value_start + place.end;
                return secrets.into_iter().map(in_line).collect();
            }
        }
        Vec::new()
    }
}

/// Judges a value by its start, and reads all of a long line only for a secret that goes on.
fn read_value(context: Context, rest: &[u8]) -> FoundValue {
    if rest.len() > CONTEXT_BYTES {
        let is_cut = false;
        let start = Context { is_cut, ..context }.read(&rest[..CONTEXT_BYTES]);
        let goes_on = start
            .secrets
            .last()
            .is_some_and(|last| last.end + 8 > CONTEXT_BYTES);
        if !goes_on && start.unclosed.is_none() {
            return start;
        }
    }
    context.read(rest)
}

/// What must come in the next line, if `rest` only leads up to the value.
fn expected_next(context: &Context, rest: &[u8], indent: usize) -> Option<Expecting> {
    match context.syntax {
        Syntax::Setting if context.separator.is_empty() => {
            let is_alone = context.before.is_empty() && context.name.starts_with(b"-");
            is_alone.then_some(Expecting::Argument)
        }
        Syntax::Assignment if pattern!(r"^[|>][+\-]?\d?\s*$").is_match(rest) => {
            (context.secrecy >= Secrecy::Likely).then_some(Expecting::Block { indent })
        }
        Syntax::Assignment | Syntax::Setting if pattern!(r"^(?:[\[(]|\\+)?\s*$").is_match(rest) => {
            // In a shell, `NAME=` is an empty value.
            (context.separator != b"=" || !rest.is_empty()).then_some(Expecting::Value { indent })
        }
        _ => None,
    }
}

/// Finds what an earlier line led up to, and tells what is expected after this one.
fn resume(
    expecting: Expecting,
    secrecy: Secrecy,
    line: Line,
    quotes: &OpenQuotes,
    finds: &mut Vec<Find>,
) -> Option<Expecting> {
    let text = line.text;
    let margin = indentation(text);
    let content = margin.end..text.trim_ascii_end().len().max(margin.end);
    let mut find_value = |start: usize, syntax: Syntax| {
        let context = Context {
            before: b"",
            name: b"",
            separator: b": ",
            secrecy,
            syntax,
            quotes,
            is_cut: line.is_cut,
        };
        let secrets = read_value(context, &text[start..]).secrets;
        let in_line = |place: &Range<usize>| start + place.start..start + place.end;
        finds.extend(secrets.iter().map(|place| line.find(WHAT, in_line(place))));
        !secrets.is_empty()
    };
    match expecting {
        Expecting::Argument => {
            if !text.starts_with(b"-") && value::is_secret(text, secrecy, Syntax::Setting) {
                finds.push(line.find(WHAT, 0..text.len()));
            }
            None
        }
        Expecting::ValueField => {
            let field = pattern!(r#"^\\*"?(?i:value)\\*"?: *"#).find(&text[content.start..])?;
            find_value(content.start + field.end(), Syntax::Assignment);
            None
        }
        Expecting::Value { indent } => {
            let item = pattern!(r#"^(?:- +)?(\\*["'].*["'][,;)]*|[^\s:=]+=*)(?: +\\+)?$"#);
            let item = item.captures(&text[content.clone()])?.get(1)?;
            let is_indented = margin.len() > indent;
            let syntax = if is_indented {
                Syntax::Assignment
            } else {
                Syntax::Mention
            };
            let is_field = pattern!(r#"["']: "#).is_match(item.as_bytes());
            (!is_field && find_value(content.start + item.start(), syntax)).then_some(expecting)
        }
        Expecting::Block { .. } if content.is_empty() => Some(expecting),
        Expecting::Block { indent } if margin.len() > indent => {
            // The string that the block is written in may end in this line.
            let closing = Quote::all(text).find(|(quote, ..)| quotes.contains(*quote));
            let end = closing.map_or(content.end, |(_, start, _)| start.max(content.start));
            finds.push(line.find(WHAT, content.start..end));
            Some(expecting)
        }
        Expecting::Block { .. } => None,
        Expecting::Quote { opening, mut lines } => {
            let closing = value::closing_quote(text, opening);
            let end = closing.unwrap_or(text.len());
            lines.push(line.in_text(margin.start.min(end)..end));
            // Another quote before the closing one means that this is a string of its own.
            let mut earlier = Quote::all(&text[..end]);
            if earlier.any(|(quote, ..)| quote == opening) {
                return None;
            }
            if closing.is_none() && !line.is_cut {
                let is_stray = lines.len() == MAX_QUOTED_LINES;
                return (!is_stray).then_some(Expecting::Quote { opening, lines });
            }
            finds.extend(lines.into_iter().map(|place| Find::new(WHAT, place)));
            None
        }
    }
}

/// The white space at the start of a line, after the line's number or the mark of a diff.
fn indentation(line: &[u8]) -> Range<usize> {
    let margin = pattern!(r"^(?:[+\- ]?\s*\d+(?:#\w+)?[:|\t]|\+)?((?:[ \t]|\\+t)*)");
    let spaces = margin.captures(line).and_then(|found| found.get(1));
    spaces.map_or(0..0, |spaces| spaces.range())
}

fn is_worth_learning(value: &[u8]) -> bool {
    LEARNED_BYTES.contains(&value.len()) && !value.contains(&b'*') && looks::is_random(value)
}

/// Whether a field of a frame holds a secret, going by its name.
pub(in crate::shared::mask) fn is_secret_field(name: &[u8], value: &[u8], is_cut: bool) -> bool {
    names::secrecy(name).is_some_and(|secrecy| {
        is_cut && !looks::is_placeholder(value)
            || value::is_secret(value, secrecy, Syntax::Assignment)
    })
}
