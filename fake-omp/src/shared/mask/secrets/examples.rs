//! The examples of every rule, spelt out for the tests.

use super::{names, private_key, separators, shapes};

/// `%S` stands for 32 random letters and digits, and `%K` for a line of a key.
pub(super) struct Examples {
    /// What stands between `«` and `»` must be masked, and nothing else.
    pub(super) masked: &'static [&'static str],
    /// Nothing of these may be masked.
    pub(super) kept: &'static [&'static str],
}

pub(in crate::shared::mask) const RANDOM: &str = "q7Lm2ZxV9bKd4RtY8wNc3HfJ6sPg5AeU";
pub(in crate::shared::mask) const KEY_LINE: &str =
    "u3Xk9QzB/7hTn2Wd+Lp5RcVy8MfA0jGs4NeHo6KiYb1UwCx/Dt9ZqEr3Sm7FvJaP";

/// Each example, and what it must become.
pub(in crate::shared::mask) fn all() -> Vec<(String, String)> {
    let tables = names::RULES
        .iter()
        .map(|rule| &rule.examples)
        .chain(separators::SEPARATORS.iter().map(|rule| &rule.examples))
        .chain(shapes::SHAPES.iter().map(|rule| &rule.examples))
        .chain([&private_key::EXAMPLES]);
    let examples = tables.flat_map(|examples| {
        assert!(examples.masked.iter().all(|text| text.contains('«')));
        assert!(!examples.kept.is_empty() && !examples.kept.concat().contains('«'));
        examples.masked.iter().chain(examples.kept)
    });
    examples.map(|marked| spell_out(marked)).collect()
}

/// A marked text without its marks, and with stars for what they enclose.
pub(in crate::shared::mask) fn spell_out(marked: &str) -> (String, String) {
    let marked = marked.replace("%S", RANDOM).replace("%K", KEY_LINE);
    let parts = || marked.split(['«', '»']);
    let mask = |(at, part): (usize, &str)| match at % 2 {
        0 => part.to_owned(),
        _ => "*".repeat(part.len()),
    };
    (parts().collect(), parts().enumerate().map(mask).collect())
}
