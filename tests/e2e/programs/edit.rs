//! A change to a stream, line by line.

use std::io::{self, BufRead, Write};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::step::Step;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edit {
    pattern: String,
    action: Action,
    /// Only lines that also match this are changed.
    lines: String,
    /// Nothing is changed before a line has matched this.
    start: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
enum Action {
    /// At most this many times in a line, or with 0 everywhere.
    Replace(String, usize),
    #[default]
    Remove,
    /// The line comes after the next one that matches this.
    Delay(String),
    /// The stream ends after the line.
    End,
    /// Each match becomes this byte, which need not be UTF-8.
    Damage(u8),
    /// The line waits for this step.
    Precede(Box<Step>),
    /// The stream ends after this many bytes.
    Truncate(u64),
    /// Nothing comes before the stream has ended.
    Buffer,
}

fn edit(pattern: &str, action: Action) -> Edit {
    Edit {
        pattern: pattern.into(),
        action,
        ..Edit::default()
    }
}

/// Replaces the first match in each line. `with` may name groups, as `${1}`.
pub(crate) fn once(pattern: &str, with: &str) -> Edit {
    edit(pattern, Action::Replace(with.into(), 1))
}

pub(crate) fn all(pattern: &str, with: &str) -> Edit {
    edit(pattern, Action::Replace(with.into(), 0))
}

pub(crate) fn without(pattern: &str) -> Edit {
    edit(pattern, Action::Remove)
}

pub(crate) fn twice(pattern: &str) -> Edit {
    once("(?s-u).*", "${0}\n${0}").in_lines(pattern)
}

pub(crate) fn delayed(pattern: &str, until: &str) -> Edit {
    edit(pattern, Action::Delay(until.into()))
}

pub(crate) fn ending_at(pattern: &str) -> Edit {
    edit(pattern, Action::End)
}

pub(crate) fn damaged(pattern: &str, byte: u8) -> Edit {
    edit(pattern, Action::Damage(byte))
}

pub(crate) fn preceded(pattern: &str, by: Step) -> Edit {
    edit(pattern, Action::Precede(by.into()))
}

pub(crate) fn truncated(bytes: u64) -> Edit {
    edit("", Action::Truncate(bytes))
}

pub(crate) fn buffered() -> Edit {
    edit("", Action::Buffer)
}

impl Edit {
    pub(crate) fn in_lines(self, pattern: &str) -> Self {
        let lines = pattern.into();
        Self { lines, ..self }
    }

    pub(crate) fn starting_at(self, pattern: &str) -> Self {
        let start = pattern.into();
        Self { start, ..self }
    }

    pub(super) fn filter(&self) -> i32 {
        // A reader that has left ends it, as it would end omp.
        let _ = self.copy(io::stdin().lock(), io::stdout().lock());
        0
    }

    pub(super) fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut edited = Vec::new();
        self.copy(bytes, &mut edited).unwrap();
        edited
    }

    fn copy(&self, mut from: impl BufRead, mut to: impl Write) -> io::Result<()> {
        match self.action {
            Action::Truncate(bytes) => {
                return io::copy(&mut from.take(bytes), &mut to).and(to.flush());
            }
            Action::Buffer => return to.write_all(io::read_to_string(from)?.as_bytes()),
            _ => {}
        }
        let compile = |pattern: &String| Regex::new(pattern).unwrap();
        let [pattern, lines, start] = [&self.pattern, &self.lines, &self.start].map(compile);
        let (mut has_started, mut held, mut whole) = (false, Vec::new(), Vec::new());
        while from.read_until(b'\n', &mut whole)? > 0 {
            let (line, end) = whole.split_at(whole.len() - usize::from(whole.ends_with(b"\n")));
            has_started |= start.is_match(line);
            let fits = has_started && lines.is_match(line) && pattern.is_match(line);
            match &self.action {
                Action::Replace(with, limit) if fits => {
                    to.write_all(
                        &[&pattern.replacen(line, *limit, with.as_bytes()), end].concat(),
                    )?;
                }
                Action::Damage(byte) if fits => {
                    to.write_all(&pattern.replace_all(&whole, &[*byte][..]))?;
                }
                Action::Precede(step) if fits => {
                    step.take();
                    to.write_all(&whole)?;
                }
                Action::Remove if fits => {}
                Action::Delay(_) if fits => held.extend(&whole),
                Action::Delay(until) if !held.is_empty() && compile(until).is_match(line) => {
                    to.write_all(&[&whole, &std::mem::take(&mut held)[..]].concat())?;
                }
                Action::End if fits => return to.write_all(&whole),
                _ => to.write_all(&whole)?,
            }
            to.flush()?;
            whole.clear();
        }
        Ok(())
    }
}
