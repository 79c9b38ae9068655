//! What follows a file's name in the `path` of `read`, such as `:5-9` or `:raw`.

use super::super::{Execution, NoResult};
use crate::shared::release::TAIL_SELECTOR;
use crate::shared::tools::PathForm;

#[derive(Default)]
pub(super) struct Selector {
    pub(super) is_raw: bool,
    /// In order, and not touching each other.
    ranges: Vec<Range>,
    /// The number of lines to take from the end.
    tail: Option<usize>,
}

/// Lines, counted from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Range {
    pub(super) first: usize,
    pub(super) last: Option<usize>,
}

/// The file's name, and what follows it. No file of the whole name is looked for.
pub(crate) fn split(path: &str) -> (&str, Option<&str>) {
    let after_drive = if cfg!(windows) { 2 } else { 1 };
    let colon = path.match_indices(':').find(|(at, _)| *at >= after_drive);
    colon.map_or((path, None), |(at, _)| (&path[..at], Some(&path[at + 1..])))
}

impl Selector {
    pub(super) fn parse(it: Execution<'_>, text: &str) -> Result<Self, NoResult> {
        let mut selector = Self::default();
        for part in text.to_lowercase().split(':') {
            let tail = part
                .strip_prefix('-')
                .and_then(number)
                .filter(|&count| count > 0);
            // Releases differ on whether a bare number in a list is one line or the rest.
            let is_clear = |it: &str| !part.contains(',') || it.contains(['-', '+', '.']);
            let ranges: Option<Vec<_>> = part
                .split(',')
                .map(|it| range(it).filter(|_| is_clear(it)))
                .collect();
            let has_lines = selector.tail.is_some() || !selector.ranges.is_empty();
            match (part, ranges) {
                ("conflicts", _) => return Err(it.unplayed(PathForm::CONFLICTS)),
                ("img", _) => return Err(it.unplayed(PathForm::IMAGE)),
                ("raw", _) if !selector.is_raw => {
                    it.require(PathForm::RAW)?;
                    selector.is_raw = true;
                }
                _ if tail.is_some() && !has_lines && it.agent.world.release.has(TAIL_SELECTOR) => {
                    it.require(PathForm::TAIL)?;
                    selector.tail = tail;
                }
                (_, Some(ranges)) if !has_lines => {
                    it.require(PathForm::LINES)?;
                    selector.ranges = merged(ranges)?;
                }
                _ => return Err(it.unplayed(PathForm::SPELLING)),
            }
        }
        Ok(selector)
    }

    /// The lines that it chooses from `total`. None stands for all.
    pub(super) fn ranges(&self, total: usize) -> Vec<Range> {
        let Some(count) = self.tail else {
            return self.ranges.clone();
        };
        let first = total.saturating_sub(count) + 1;
        vec![Range {
            first,
            last: Some(total.max(first)),
        }]
    }
}

fn number(digits: &str) -> Option<usize> {
    let number: u32 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
    Some(number as usize)
}

/// `5`, `5-`, `5-9`, `5..9` or `5+3`, with or without an `L` before a number.
fn range(text: &str) -> Option<Range> {
    let line = |text: &str| number(text.strip_prefix('l').unwrap_or(text));
    let text = text.replacen("..", "-", 1);
    let (first, last) = match (text.split_once('-'), text.split_once('+')) {
        (Some((first, "")), _) => (line(first)?, None),
        (Some((first, last)), _) => (line(first)?, Some(line(last)?)),
        (_, Some((first, count))) => (
            line(first)?,
            Some((line(first)? + line(count)?).saturating_sub(1)),
        ),
        _ => (line(&text)?, None),
    };
    Some(Range { first, last })
}

fn merged(mut ranges: Vec<Range>) -> Result<Vec<Range>, NoResult> {
    for &Range { first, last } in &ranges {
        if first == 0 {
            return Err(NoResult::Thrown("Line selector 0 is invalid.".into()));
        } else if let Some(last) = last.filter(|&last| last < first) {
            return Err(NoResult::Thrown(format!("Invalid range {first}-{last}.")));
        }
    }
    ranges.sort();
    ranges.dedup_by(|next, kept| {
        let touches = kept.last.is_none_or(|last| next.first <= last + 1);
        if touches {
            kept.last = kept.last.zip(next.last).map(|(a, b)| a.max(b));
        }
        touches
    });
    Ok(ranges)
}
