//! Columns that line up on a terminal, whatever text they hold.

use ompkit_protocol::text::inert_line;
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;

/// One line a row, none wider than `width`.
pub(super) fn lines<const N: usize>(rows: &[[String; N]], width: Option<usize>) -> Vec<String> {
    let rows: Vec<_> = rows
        .iter()
        .map(|row| row.each_ref().map(|cell| inert_line(cell)))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    rows.iter()
        .map(|row| {
            let mut line = String::new();
            for (cell, column) in row.iter().zip(widths) {
                line += cell;
                line.extend(std::iter::repeat_n(' ', column - cell.width() + GAP));
            }
            clip(line.trim_end(), width.unwrap_or(usize::MAX))
        })
        .collect()
}

pub(super) fn clip(line: &str, width: usize) -> String {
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
