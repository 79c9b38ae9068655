//! The lines of a text that `read` shows, and what it says of the rest.

use std::collections::BTreeSet;

use super::super::blocks;
use super::super::target::Target;
use super::super::{Execution, MAX_LINE_UNITS, NoResult, Outcome, Played};
use super::selector::{Range, Selector};
use crate::shared::files::{self, MAX_OUTPUT_BYTES, MAX_OUTPUT_LINES};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{COLUMN_UNITS, READ_BUDGET_IN_META, TRUNCATION_HAS_CONTENT};
use crate::shared::tools::PathForm;

const DEFAULT_LINES: usize = 300;
/// omp's budget for each line that is asked for.
const BYTES_PER_LINE: usize = 512;
/// What omp adds around a range.
const LINES_BEFORE: usize = 1;
const LINES_AFTER: usize = 3;
/// Stands for lines that are left out.
const GAP: &str = "…";

/// Indexes of lines.
type Span = std::ops::Range<usize>;

pub(super) struct Reading<'a> {
    pub(super) it: Execution<'a>,
    pub(super) file: &'a Target<'a>,
    pub(super) selector: &'a Selector,
    pub(super) text: &'a str,
}

/// Lines as the model and the client get them.
struct Excerpt {
    text: String,
    display: Object,
    has_cut_lines: bool,
}

impl Reading<'_> {
    pub(super) fn of_disk(&self) -> Played {
        let lines = self.lines(self.text);
        let (total, ranges) = (lines.len(), self.selector.ranges(lines.len()));
        if ranges.len() > 1 {
            return self.of_ranges(&ranges);
        }
        let range = ranges.first().copied().unwrap_or(Range {
            first: 1,
            last: None,
        });
        if range.first > total {
            let details = object! {"resolvedPath": self.file.path.as_path()};
            return Ok(Outcome::ok(beyond_end(range.first, total), details));
        }
        let wanted = self.with_context(range, DEFAULT_LINES);
        let count = wanted.len().min(MAX_OUTPUT_LINES);
        let span = wanted.start..total.min(wanted.start + count);
        let bytes_of = |span: Span| lines[span].join("\n").len();
        let (bytes, budget) = (
            bytes_of(span.clone()),
            MAX_OUTPUT_BYTES.max(count * BYTES_PER_LINE),
        );
        if bytes > budget {
            return Err(NoResult::too_long(self.it));
        }
        let Excerpt {
            mut text,
            display,
            has_cut_lines,
        } = self.excerpt(&lines, std::slice::from_ref(&span), true)?;
        let (release, mut notices) = (&self.it.agent.world.release, Vec::new());
        let (mut details, mut meta) = (object! {}, super::source(&self.file.path));
        if span.end < total {
            let (first, last, next) = (span.start + 1, span.end, span.end + 1);
            let sizes = |lines: usize| {
                object! {
                    "truncatedBy": "lines",
                    "totalLines": lines,
                    "totalBytes": bytes_of(span.start..total.min(wanted.end)),
                    "outputLines": span.len(),
                    "outputBytes": bytes,
                }
            };
            let head = object! {"content": release.has(TRUNCATION_HAS_CONTENT).then(|| lines[span.clone()].join("\n")), "truncated": true};
            let flags = object! {"lastLinePartial": false, "firstLineExceedsLimit": false};
            details.set("truncation", head.and(sizes(total - span.start)).and(flags));
            let place = object! {
                "maxBytes": release.has(READ_BUDGET_IN_META).then_some(budget),
                "shownRange": object! {"start": first, "end": last},
                "nextOffset": next,
            };
            meta.set(
                "truncation",
                object! {"direction": "head"}.and(sizes(total)).and(place),
            );
            notices.push(format!(
                "Showing lines {first}-{last} of {total}. Use :{next} to continue"
            ));
        }
        notices.extend(has_cut_lines.then(|| self.note_cut_lines(&mut meta)));
        if !notices.is_empty() {
            text += &format!("\n\n[{}]", notices.join(". "));
        }
        let size = self.text.len();
        let rest = object! {"totalLines": total, "displayContent": display, "fileSize": size, "meta": meta};
        Outcome::within_limit(self.it, text, details.and(rest))
    }

    /// Several ranges get no lines around them.
    fn of_ranges(&self, ranges: &[Range]) -> Played {
        let normal = files::normalised(self.text);
        let lines = self.lines(&normal);
        let end = |it: &Range| {
            it.last
                .unwrap_or(it.first - 1 + DEFAULT_LINES)
                .min(it.first - 1 + MAX_OUTPUT_LINES)
        };
        let (inside, beyond): (Vec<&Range>, Vec<_>) =
            ranges.iter().partition(|it| it.first <= lines.len());
        if self.selector.is_raw || inside.is_empty() {
            return Err(self.it.unplayed(PathForm::SPELLING));
        }
        let spans: Vec<_> = inside
            .iter()
            .map(|it| it.first - 1..end(it).min(lines.len()))
            .collect();
        let Excerpt {
            mut text,
            display,
            has_cut_lines,
            ..
        } = self.excerpt(&lines, &spans, true)?;
        for Range { first, last } in beyond {
            let (last, total) = (
                last.map(|it| format!("-{it}")).unwrap_or_default(),
                lines.len(),
            );
            text += if text.is_empty() { "" } else { "\n" };
            text += &format!(
                "[Range {first}{last} is beyond end of file ({total} lines total); skipped]"
            );
        }
        let mut meta = super::source(&self.file.path);
        if has_cut_lines {
            text += &format!("\n\n[{}]", self.note_cut_lines(&mut meta));
        }
        let details =
            object! {"displayContent": display, "fileSize": self.text.len(), "meta": meta};
        Outcome::within_limit(self.it, text, details)
    }

    /// Text that an ACP client gave has no default limit, and its long lines stay whole.
    pub(super) fn of_client(&self) -> Played {
        let lines = self.lines(self.text);
        let (total, ranges) = (lines.len(), self.selector.ranges(lines.len()));
        let range = ranges.first().copied().unwrap_or(Range {
            first: 1,
            last: None,
        });
        let wanted = self.with_context(range, total);
        let span = wanted.start..wanted.end.min(total);
        if ranges.len() > 1
            || range.first > total
            || self.text.is_empty()
            || span.len() > MAX_OUTPUT_LINES
        {
            let path = self.it.call.text("path");
            return Err(NoResult::Unplayed(format!(
                "these lines of the client's file: `{path}`"
            )));
        }
        let Excerpt {
            mut text, display, ..
        } = self.excerpt(&lines, std::slice::from_ref(&span), false)?;
        if span.end < total {
            let (more, next) = (total - span.end, span.end + 1);
            text += &format!("\n\n[{more} more lines in file. Use :{next} to continue]");
        }
        let path = self.file.path.as_path();
        let details = object! {"resolvedPath": path, "totalLines": total, "displayContent": display, "meta": super::source(path)};
        Outcome::within_limit(self.it, text, details)
    }

    /// Only raw text has a line after its last line break.
    fn lines<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let ended = text.strip_suffix('\n').filter(|_| !self.selector.is_raw);
        ended.unwrap_or(text).split('\n').collect()
    }

    fn with_context(&self, range: Range, default_lines: usize) -> Span {
        let (before, after) = if self.selector.is_raw {
            (0, 0)
        } else {
            (LINES_BEFORE, LINES_AFTER)
        };
        let start = range.first - 1;
        start.saturating_sub(before)
            ..range
                .last
                .map_or(start + default_lines, |last| last + after)
    }

    fn excerpt(
        &self,
        lines: &[&str],
        spans: &[Span],
        cuts_lines: bool,
    ) -> Result<Excerpt, NoResult> {
        let is_raw = self.selector.is_raw;
        if lines.iter().any(|line| line.starts_with("<<<<<<<")) {
            return Err(self.it.unplayed(PathForm::CONFLICTS));
        }
        let asked: BTreeSet<_> = spans.iter().cloned().flatten().collect();
        let added = if is_raw {
            BTreeSet::new()
        } else {
            blocks::added(self.file, lines, &asked)?
        };
        let (mut rows, mut has_cut_lines) = (Vec::<(Option<usize>, String)>::new(), false);
        for &at in asked.union(&added) {
            if rows.last().is_some_and(|(before, _)| *before != Some(at)) {
                rows.push((None, GAP.into()));
            }
            let line = if added.contains(&at) {
                lines[at].trim_end_matches('\r')
            } else {
                lines[at]
            };
            let units: Vec<_> = line.encode_utf16().collect();
            let is_cut = cuts_lines && !is_raw && units.len() > MAX_LINE_UNITS;
            let cut = || String::from_utf16_lossy(&units[..MAX_LINE_UNITS]) + GAP;
            rows.push((Some(at + 1), if is_cut { cut() } else { line.into() }));
            has_cut_lines |= is_cut;
        }
        let plain = rows
            .iter()
            .map(|(_, text)| text.as_str())
            .collect::<Vec<_>>()
            .join("\n");
        let numbers = rows.iter().filter(|_| !(is_raw && plain.is_empty()));
        let numbers = numbers.map(|(number, _)| number.map_or(Json::Null, Json::from));
        let display = object! {"text": &plain, "startLine": rows[0].0, "lineNumbers": numbers.collect::<Json>()};
        let mut text = plain;
        if !is_raw && self.it.agent.tags_files() {
            text = files::heading(&self.file.shown(), self.text);
            for (number, line) in &rows {
                text += &number.map_or(format!("\n{GAP}"), |number| format!("\n{number}:{line}"));
            }
        }
        Ok(Excerpt {
            text: text.replace('\r', ""),
            display,
            has_cut_lines,
        })
    }

    fn note_cut_lines(&self, meta: &mut Object) -> String {
        let unit = self
            .it
            .agent
            .world
            .release
            .has(COLUMN_UNITS)
            .then_some("chars");
        let limit = object! {"maxColumn": MAX_LINE_UNITS, "unit": unit};
        meta.set("limits", object! {"columnTruncated": limit});
        format!("Some lines truncated to {MAX_LINE_UNITS} chars")
    }
}

fn beyond_end(line: usize, total: usize) -> String {
    format!("Line {line} is beyond end of file ({total} lines total).")
}
