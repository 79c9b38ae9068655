//! A timeline as lines of text: one or a few for each row, masked and safe for a terminal.

use std::fmt::Write;

use ompkit_protocol::text::inert_line;

use super::{Item, Mark, Role, Row, Text, Timeline};
use crate::shared::mask::Masker;
use crate::shared::words::plural;

/// What follows a shown part is masked with it, since no rule knows half a secret.
const CONTEXT_BYTES: usize = 512;

const LABEL_WIDTH: usize = 9;

/// Below this, times would be a column of zeros.
const SHOWN_SPAN_MS: u64 = 1000;

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const YELLOW: &str = "1;33";

#[derive(Debug, Clone, Copy, Default)]
pub struct Style {
    pub has_colour: bool,
    /// No text is cut.
    pub is_full: bool,
    /// Only so many rows are shown, from the end. Rows with a mark always are.
    pub last_rows: Option<usize>,
}

struct View<'a> {
    style: Style,
    masker: &'a Masker,
    text: String,
    number_width: usize,
    /// The time of the first row, if times are shown.
    origin_ms: Option<u64>,
}

impl Timeline {
    pub fn view(&self, style: Style) -> String {
        let times = || self.rows.iter().filter_map(|row| row.at_ms);
        let span = times().min().zip(times().max());
        let last_line = self.rows.iter().map(|row| row.line).max().unwrap_or(0);
        let mut view = View {
            style,
            masker: &Masker::of_command(self.args.as_deref().unwrap_or_default()),
            text: String::new(),
            number_width: last_line.to_string().len() + 2,
            origin_ms: span
                .filter(|(first, last)| last - first >= SHOWN_SPAN_MS)
                .map(|(first, _)| first),
        };
        let name = view.masker.command_line(&self.name);
        let description = view.masker.text(&self.description());
        let _ = writeln!(
            view.text,
            "{}: {}",
            view.paint(BOLD, &name),
            inert_line(&description)
        );
        if let Some(args) = &self.args {
            view.own_words("command", &command_line(args));
        }
        let first = style
            .last_rows
            .map_or(0, |count| self.rows.len().saturating_sub(count));
        if first > 0 {
            view.own_words("…", &format!("{first} earlier row{}", plural(first)));
        }
        for (place, row) in self.rows.iter().enumerate() {
            if place >= first || !row.marks.is_empty() {
                view.row(row);
            }
        }
        for total in self.totals() {
            view.own_words("tokens", &total);
        }
        self.marks.iter().for_each(|mark| view.mark(mark));
        view.text
    }
}

fn command_line(args: &[String]) -> String {
    let words = args.iter().map(|word| {
        if word.is_empty() || word.contains(char::is_whitespace) {
            format!(" {word:?}")
        } else {
            format!(" {word}")
        }
    });
    format!("omp{}", words.collect::<String>())
}

impl View<'_> {
    fn row(&mut self, row: &Row) {
        let wording = row.wording();
        let mut lines = Vec::new();
        for part in &wording.parts {
            let (lead, colour, most_lines, most_chars) = match part.role {
                Role::Prose => ("", "", 8, 600),
                Role::Thinking => ("(thinking) ", DIM, 1, 160),
                Role::Action => ("", "", 3, 240),
                Role::Result => ("→ ", DIM, 3, 160),
                Role::Error => ("✗ ", RED, 4, 240),
            };
            let excerpt = self.excerpt(&part.text, most_lines, most_chars);
            for (place, line) in excerpt.iter().enumerate() {
                let indent = " ".repeat(lead.chars().count());
                let lead = if place == 0 { lead } else { &indent };
                lines.push(self.paint(colour, &format!("{lead}{line}")));
            }
        }
        // A reply that only calls tools shows in the rows of its calls.
        if lines.is_empty() && matches!(row.item, Item::Reply(_)) && row.marks.is_empty() {
            return;
        }
        if lines.is_empty() {
            lines.push(String::new());
        }
        if !wording.note.is_empty() {
            let note = self.masked_note(&wording.note);
            lines[0] += &self.paint(DIM, &format!("  [{note}]"));
        }
        let agent = row
            .agent
            .as_ref()
            .map(|id| format!("{} │ ", self.masker.text(id)));
        let branch = if row.is_abandoned { "(abandoned) " } else { "" };
        let owner = self.paint(DIM, &format!("{branch}{}", agent.unwrap_or_default()));
        for (place, line) in lines.iter().enumerate() {
            let (row, label) = if place == 0 {
                (Some(row), wording.label)
            } else {
                (None, "")
            };
            self.line(row, BOLD, label, &format!("{owner}{line}"));
        }
        row.marks.iter().for_each(|mark| self.mark(mark));
    }

    /// A note is our own words and numbers, unless it begins with the input's stop reason.
    fn masked_note(&self, note: &str) -> String {
        if note.starts_with(|c: char| c.is_ascii_digit()) {
            note.into()
        } else {
            self.masker.text(note)
        }
    }

    fn mark(&mut self, mark: &Mark) {
        let text = Text::from(format!("{}: {}", mark.name, mark.text));
        for line in self.excerpt(&text, 1, 400) {
            self.line(None, YELLOW, "!", &self.paint(YELLOW, &line));
        }
    }

    fn own_words(&mut self, label: &str, text: &str) {
        for line in self.excerpt(&text.into(), 1, 600) {
            self.line(None, DIM, label, &self.paint(DIM, &line));
        }
    }

    /// `text` has been painted.
    fn line(&mut self, row: Option<&Row>, colour: &str, label: &str, text: &str) {
        let number = row.map(|row| row.line).filter(|&line| line > 0);
        let number = number.map(|line| line.to_string()).unwrap_or_default();
        let mut gutter = format!("{number:>0$}", self.number_width);
        if let Some(origin) = self.origin_ms {
            let since = row
                .and_then(|row| row.at_ms)
                .map(|at| (at - origin) as f64 / 1000.0);
            let time = since
                .map(|seconds| format!("{seconds:.1}s"))
                .unwrap_or_default();
            gutter += &format!(" {time:>7}");
        }
        let label = self.paint(colour, &format!("{label:LABEL_WIDTH$}"));
        let line = format!("{}  {label} {text}", self.paint(DIM, &gutter));
        let _ = writeln!(self.text, "{}", line.trim_end());
    }

    fn paint(&self, colour: &str, text: &str) -> String {
        let text = inert_line(text);
        if self.style.has_colour && !colour.is_empty() && !text.trim().is_empty() {
            format!("\x1b[{colour}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// The first lines of a text that are not blank, masked, and then how many are left.
    fn excerpt(&self, text: &Text, most_lines: usize, most_chars: usize) -> Vec<String> {
        let untabbed = |line: &str| line.replace('\t', "    ");
        let whole = text.kept.trim_end();
        if self.style.is_full {
            return self.masker.text(whole).lines().map(untabbed).collect();
        }
        // Where each shown line begins and ends, and whether it is cut there.
        let (mut places, mut start) = (Vec::new(), 0);
        let safe_bytes = match text.left_out {
            Some(_) => whole.floor_char_boundary(whole.len().saturating_sub(CONTEXT_BYTES)),
            None => whole.len(),
        };
        for line in whole[..safe_bytes].split_inclusive('\n') {
            let shown = line.trim_end();
            if places.len() == most_lines {
                break;
            }
            let cut = shown.char_indices().nth(most_chars).map(|(at, _)| at);
            let is_cut = cut.is_some() || !line.ends_with('\n') && text.left_out.is_some();
            if !shown.is_empty() {
                places.push((start..start + cut.unwrap_or(shown.len()), is_cut));
            }
            start += line.len();
        }
        let end = places.last().map_or(0, |(place, _)| place.end);
        let masked = self
            .masker
            .text(&whole[..whole.floor_char_boundary(end + CONTEXT_BYTES)]);
        let line = |(place, is_cut): (std::ops::Range<usize>, bool)| {
            untabbed(masked.get(place).unwrap_or_default()) + if is_cut { "…" } else { "" }
        };
        let mut lines: Vec<_> = places.into_iter().map(line).collect();
        let more = whole[end..].matches('\n').count() + text.left_out.unwrap_or(0);
        if let Some(last) = lines.last_mut().filter(|_| more > 0) {
            let _ = write!(last, "  (+{more} line{})", plural(more));
        }
        lines
    }
}
