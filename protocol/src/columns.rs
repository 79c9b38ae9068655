//! Columns that line up on a terminal, whatever text they hold.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::text::inert_line;

const GAP: usize = 2;

/// One line a row, none wider than `max_width`.
pub fn lines<R: AsRef<[String]>>(rows: &[R], max_width: Option<usize>) -> Vec<String> {
    let line = |cells: Vec<Cell>| {
        let padded = |cell: &Cell| format!("{}{}", cell.text, " ".repeat(cell.padding));
        let line: String = cells.iter().map(padded).collect();
        clip(line.trim_end(), max_width.unwrap_or(usize::MAX))
    };
    let rows = rows
        .iter()
        .map(|row| row.as_ref().iter().map(String::as_str));
    lay_out(rows).into_iter().map(line).collect()
}

/// A cell's text, made inert, and the number of spaces from it to the next column.
#[derive(Debug)]
pub struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub padding: usize,
}

/// The cells of each row, for a caller that styles them itself. Rows may differ in length.
pub fn lay_out<'a>(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>,
) -> Vec<Vec<Cell<'a>>> {
    let rows: Vec<Vec<Cow<str>>> = rows
        .into_iter()
        .map(|row| row.into_iter().map(inert_line).collect())
        .collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, text) in widths.iter_mut().zip(row) {
            *width = text.width().max(*width);
        }
    }
    let cell = |(text, width): (Cow<'a, str>, &usize)| Cell {
        padding: width - text.width() + GAP,
        text,
    };
    rows.into_iter()
        .map(|row| row.into_iter().zip(&widths).map(cell).collect())
        .collect()
}

/// The line, cut to `width` columns with an ellipsis if it is wider.
pub fn clip(line: &str, width: usize) -> String {
    if line.width() <= width {
        return line.to_owned();
    }
    // By prefix, because an emoji sequence is not as wide as the sum of its characters.
    let ends = line.char_indices().map(|(at, _)| at);
    let end = ends.take_while(|&at| line[..at].width() < width).last();
    format!("{}…", &line[..end.unwrap_or(0)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[test]
    fn wide_and_escaped_text_lines_up() {
        let rows = [["調査", "a"], ["e\u{301}", "b"], ["\x1b\n", "c"]];
        let rows = rows.map(|row| row.map(String::from));
        assert_eq!(
            lines(&rows, None),
            ["調査      a", "e\u{301}         b", r"\u{1b}\n  c"]
        );
    }

    #[rstest]
    #[case::fits("結論です", 8, "結論です")]
    #[case::between_characters("結論です", 7, "結論で…")]
    #[case::inside_a_character("結論です", 6, "結論…")]
    #[case::one_column("結論", 1, "…")]
    fn a_long_line_is_clipped(#[case] line: &str, #[case] width: usize, #[case] shown: &str) {
        assert_eq!(clip(line, width), shown);
    }
}
