//! Lists of names, written as one string with spaces between them.

pub(crate) fn listed(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

/// The `s` that follows a noun for this count.
pub fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
