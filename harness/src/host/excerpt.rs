//! What a report or an error shows of a program's output.

use fake_omp::shared::mask::Masker;

/// How much of one piece of evidence a report shows.
const EXCERPT_CHARS: usize = 4000;

/// Both ends of a long text, without its secrets: a cause tends to stand at one of them.
pub fn excerpt(text: &str) -> String {
    let masker = Masker::default();
    let half = EXCERPT_CHARS / 2;
    let head = text.char_indices().nth(half).map(|(at, _)| at);
    let tail = text.char_indices().nth_back(half).map(|(at, _)| at);
    match head.zip(tail) {
        Some((head, tail)) if head + 100 < tail => {
            let left_out = tail - head;
            let [head, tail] = [0..head, tail..text.len()].map(|part| masker.part(text, part));
            format!("{head}[… {left_out} bytes …]{tail}")
        }
        _ => masker.text(text),
    }
}
