//! A limit on how deep TOML nests. Its parser limits brackets and dotted keys to 80 each, but not their
//! product, and drops what it has built by recursion, so the text is checked before it is parsed.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// The deepest that a value may lie.
pub const MAX_DEPTH: usize = 64;

/// A value lies deeper than that.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("this is nested deeper than the limit of {MAX_DEPTH}")]
pub struct TooDeep {
    /// The byte at which it begins.
    pub offset: usize,
}

/// An array or an inline table that has not been closed, or the document itself.
struct Level {
    closer: TokenKind,
    depth: usize,
    /// The most dots in any of its keys so far. The parser reads on after a mistake, and may then
    /// give a value to an earlier key.
    most_dots: usize,
}

/// Refuses a text whose brackets, with the dotted keys that lead to them, nest past the limit.
pub fn check_toml(text: &str) -> Result<(), TooDeep> {
    let mut level = Level {
        closer: TokenKind::Eof,
        depth: 0,
        most_dots: 0,
    };
    let (mut outer, mut dots) = (Vec::new(), 0);
    for token in Source::new(text).lex() {
        let closer = match token.kind() {
            TokenKind::LeftCurlyBracket => TokenKind::RightCurlyBracket,
            TokenKind::LeftSquareBracket => TokenKind::RightSquareBracket,
            TokenKind::Dot => {
                dots += 1;
                level.most_dots = level.most_dots.max(dots);
                continue;
            }
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => {
                dots = 0;
                continue;
            }
            kind => {
                if kind == level.closer
                    && let Some(parent) = outer.pop()
                {
                    level = parent;
                }
                continue;
            }
        };
        let depth = level.depth + level.most_dots + 1;
        if depth > MAX_DEPTH {
            let offset = token.span().start();
            return Err(TooDeep { offset });
        }
        let inner = Level {
            closer,
            depth,
            most_dots: 0,
        };
        outer.push(std::mem::replace(&mut level, inner));
        dots = 0;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn dotted_keys_count_whatever_stands_before_their_value(
        #[values("= ", "=\n", "\n= ", "", "= = ", "= ,", "= ]", "= {} ")] between: &str,
    ) {
        let table = format!("{{{}a {between}", "a.".repeat(40));
        assert!(check_toml(&format!("a = {}1", table.repeat(3))).is_err());
    }

    #[rstest]
    #[case::at_the_limit(format!("a = {}{}", "[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH)))]
    #[case::in_a_string_or_a_comment(format!("a = '{0}' # {0}", "[{.".repeat(100)))]
    #[case::side_by_side("[[a.b]]\nc.d = { e.f = [1.5, 2.5] }\n".repeat(100))]
    #[case::after_an_unclosed_bracket(format!("a = {{\n{}", "b.c = [1]\n".repeat(100)))]
    fn shallow_text_passes(#[case] text: String) {
        check_toml(&text).unwrap();
    }
}
