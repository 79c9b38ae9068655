//! The lines that an edit changes, with two lines around each change.
//!
//! Where several diffs are equally short, clients get the one that Myers' greedy search finds
//! first. Libraries shorten the search in ways that choose another.

use std::collections::BTreeSet;

use super::super::target::Target;
use super::super::{NoResult, blocks};

/// With more changed lines the search costs too much memory.
const MAX_CHANGES: usize = 2000;
const CONTEXT_LINES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineChange {
    Kept,
    Removed,
    Added,
}

pub(super) struct DiffRow<'a> {
    pub(super) change: LineChange,
    /// Its number in the old text and in the new one, or that of the next line there.
    pub(super) old: usize,
    pub(super) new: usize,
    pub(super) text: &'a str,
    /// A blank line goes before it, for lines that are left out beside the end of a block.
    pub(super) follows_gap: bool,
}

pub(super) fn rows<'a>(
    file: &Target<'_>,
    old: &'a str,
    new: &'a str,
) -> Result<Vec<DiffRow<'a>>, NoResult> {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let too_large =
        || NoResult::Unplayed(format!("an `edit` that changes over {MAX_CHANGES} lines"));
    let changes = shortest_path(&old, &new).ok_or_else(too_large)?;
    let (mut all, mut x, mut y) = (Vec::new(), 0, 0);
    let (mut shown_old, mut shown_new) = (BTreeSet::new(), BTreeSet::new());
    for (at, &change) in changes.iter().enumerate() {
        let around = at.saturating_sub(CONTEXT_LINES)..changes.len().min(at + CONTEXT_LINES + 1);
        let is_near = changes[around].iter().any(|&it| it != LineChange::Kept);
        let (is_old, is_new) = (change != LineChange::Added, change != LineChange::Removed);
        shown_old.extend((is_near && is_old).then_some(x));
        shown_new.extend((is_near && is_new).then_some(y));
        let text = if is_old { old[x] } else { new[y] }.trim_end_matches('\n');
        all.push((
            DiffRow {
                change,
                old: x + 1,
                new: y + 1,
                text,
                follows_gap: false,
            },
            is_near,
        ));
        (x, y) = (x + usize::from(is_old), y + usize::from(is_new));
    }
    let (ends_old, ends_new) = (
        blocks::added(file, &old, &shown_old)?,
        blocks::added(file, &new, &shown_new)?,
    );
    let mut rows = Vec::new();
    let (mut has_skipped, mut follows_end) = (false, false);
    for (row, is_near) in all {
        let is_end =
            !is_near && (ends_old.contains(&(row.old - 1)) || ends_new.contains(&(row.new - 1)));
        if is_near || is_end {
            let follows_gap = has_skipped && !rows.is_empty() && (is_end || follows_end);
            rows.push(DiffRow { follows_gap, ..row });
            follows_end = is_end;
        }
        has_skipped = !is_near && !is_end;
    }
    Ok(rows)
}

/// `rounds[d][r]` is how far into `old` a path gets with `d` changes, of which `r` are removals.
fn shortest_path(old: &[&str], new: &[&str]) -> Option<Vec<LineChange>> {
    let mut rounds = Vec::<Vec<usize>>::new();
    // The last change of such a path, and where in `old` it leads.
    let step =
        |earlier: &[usize], removals: usize| match (earlier.get(removals), removals.checked_sub(1))
        {
            (Some(&x), Some(fewer)) if earlier[fewer] < x => (LineChange::Added, x),
            (_, Some(fewer)) => (LineChange::Removed, earlier[fewer] + 1),
            (x, None) => (LineChange::Added, x.copied().unwrap_or_default()),
        };
    let mut removals = loop {
        let (changes, earlier) = (rounds.len(), rounds.last().map_or(&[][..], Vec::as_slice));
        let y_of = |x: usize, removals: usize| x + changes - 2 * removals;
        let reach = |removals| {
            let x = step(earlier, removals).1;
            let pairs = old.iter().skip(x).zip(new.iter().skip(y_of(x, removals)));
            x + pairs.take_while(|(a, b)| a == b).count()
        };
        let round: Vec<_> = (0..=changes).map(reach).collect();
        let end =
            (0..=changes).find(|&it| round[it] == old.len() && y_of(round[it], it) == new.len());
        rounds.push(round);
        match end {
            Some(removals) => break removals,
            None if changes == MAX_CHANGES => return None,
            None => {}
        }
    };
    let mut path = Vec::new();
    for pair in rounds.windows(2).rev() {
        let (change, x) = step(&pair[0], removals);
        path.extend(std::iter::repeat_n(LineChange::Kept, pair[1][removals] - x).chain([change]));
        removals -= usize::from(change == LineChange::Removed);
    }
    path.extend(std::iter::repeat_n(LineChange::Kept, rounds[0][0]));
    path.reverse();
    Some(path)
}

/// The result's `diff`.
pub(super) fn text(rows: &[DiffRow<'_>]) -> String {
    let lines = rows.iter().map(|row| {
        let (sign, number) = match row.change {
            LineChange::Kept => (' ', row.old),
            LineChange::Removed => ('-', row.old),
            LineChange::Added => ('+', row.new),
        };
        format!("{}{sign}{number}|{}", row.gap(), row.text)
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// What the model is shown: the lines that are in the file now, and of a long addition its two ends.
pub(super) fn new_lines(rows: &[DiffRow<'_>]) -> String {
    let line = |row: &DiffRow<'_>| format!("\n{}{}:{}", row.gap(), row.new, row.text);
    let run = |run: &[DiffRow<'_>]| match (run[0].change, run) {
        (LineChange::Removed, _) => String::new(),
        (LineChange::Added, [a, b, _, _, .., y, z]) => {
            format!("{}{}\n…{}{}", line(a), line(b), line(y), line(z))
        }
        _ => run.iter().map(line).collect(),
    };
    rows.chunk_by(|a, b| a.change == b.change)
        .map(run)
        .collect()
}

impl DiffRow<'_> {
    fn gap(&self) -> &'static str {
        if self.follows_gap { "\n" } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

        #[test]
        fn the_changes_lead_from_the_old_lines_to_the_new(old in "[abc]{0,8}", new in "[abc]{0,8}") {
            let [old, new] = [&old, &new].map(|text| text.split_inclusive(|_| true).collect::<Vec<_>>());
            let path = shortest_path(&old, &new).unwrap();
            let kept = |lines: &[&str], absent: LineChange| {
                let steps: Vec<_> = path.iter().filter(|&&it| it != absent).collect();
                assert_eq!(steps.len(), lines.len());
                let kept = lines.iter().zip(steps).filter(|(_, step)| **step == LineChange::Kept);
                kept.map(|(line, _)| *line).collect::<String>()
            };
            prop_assert_eq!(kept(&old, LineChange::Added), kept(&new, LineChange::Removed));
        }
    }
}
