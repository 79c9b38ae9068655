//! The names in a project's `.env` files. omp takes from them each variable that it does not have.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Each word of a file that stands before a `=` or a `:`. A word too many does no harm, where a parser
/// that differed from omp's would.
pub fn names_in(file: &Path) -> BTreeSet<String> {
    // A pipe, as a password manager makes, would block.
    let bytes = file.is_file().then(|| fs::read(file).ok()).flatten();
    let bytes = bytes.unwrap_or_default();
    let text = ompkit_protocol::text::decode(&bytes);
    let lines = text.split(['\n', '\r']).map(str::trim);
    let assignments = lines.filter(|line| !line.starts_with('#'));
    let heads = assignments.filter_map(|line| Some(line.split_once(['=', ':'])?.0));
    let words = heads.filter_map(|head| head.split_whitespace().next_back());
    let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    words.filter(is_name).map(String::from).collect()
}
