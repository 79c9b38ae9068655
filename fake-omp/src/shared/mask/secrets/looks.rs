//! What a string looks like: words, a password, something random, or a stand-in for a value.

use super::random;

/// The words of a name, however it is spelt: `apiKey2` and `API_KEY_2` both have three.
pub(super) fn words(name: &[u8]) -> Vec<&[u8]> {
    let mut words = Vec::new();
    for run in name.split(|byte| !byte.is_ascii_alphanumeric()) {
        let mut start = 0;
        for at in 1..=run.len() {
            if at == run.len() || begins_next_word(run, at) {
                words.push(&run[start..at]);
                start = at;
            }
        }
    }
    words
}

fn begins_next_word(run: &[u8], at: usize) -> bool {
    let (previous, this) = (run[at - 1], run[at]);
    // In `APIKey`, the `K` is told by the lower case after it.
    let ends_capitals = run.get(at + 1).is_some_and(u8::is_ascii_lowercase);
    previous.is_ascii_digit() != this.is_ascii_digit()
        || this.is_ascii_uppercase() && (previous.is_ascii_lowercase() || ends_capitals)
}

/// Whether some run of letters and digits in it cannot be read as words.
pub(super) fn is_random(value: &[u8]) -> bool {
    let mut runs = value.split(|byte| !byte.is_ascii_alphanumeric());
    runs.any(|run| {
        let words = words(run);
        let is_number = |word: &&&[u8]| word[0].is_ascii_digit();
        let numbers = words.iter().filter(is_number).count();
        let longest_number = words.iter().filter(is_number).map(|word| word.len()).max();
        // Random text changes case, or between letters and digits, about every second character.
        let is_choppy = run.len() < 3 * words.len();
        words.iter().any(|word| word.len() >= 18)
            || is_choppy && run.len() >= if numbers > 0 { 6 } else { 14 }
            || numbers >= 2 && run.len() >= 20
            || words.len() >= 2 && longest_number >= Some(6)
    })
}

/// Whether it mixes letters with digits or symbols as `hunter2` does, and is no term like `sha256`.
pub(super) fn is_like_password(value: &[u8]) -> bool {
    let term =
        pattern!(r"(?i)^(?:sha|md|base|argon|pbkdf|oauth|utf|aes|[hre]s|u?int|v)-?\d+\w{0,3}$");
    let has_mark = pattern!(r"[0-9]|[!@#$%^&*][A-Za-z]");
    value.len() >= 6
        && value.iter().any(u8::is_ascii_alphabetic)
        && !value.contains(&b' ')
        && has_mark.is_match(value)
        && !term.is_match(value)
}

/// Whether it stands for a value that is kept elsewhere, or for none.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let placeholder = pattern!(
        r"^(?:",
        // Nothing, or what has been masked.
        r"[\s*._\-?:=,;()\[\]{}]*|[xX]{3,}|(?:\xe2\x80[\xa6\xa2])+",
        // A variable or a command of a shell.
        r"|\\*\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d|env:\w+|\(.*|\{.*)|%\w+%",
        // A field of a template or a format string.
        r"|\{\{.*|<%.*|#?\{[\w.\[\]()!:]*\}|%(?:\(\w+\))?[sv]|<[\w .\-]+>?",
        r"|(?i:\[?(?:redacted|hidden|masked|filtered)\]?|your[-_ ][a-z_ \-]+)",
        r"|(?i:true|false|null|none|nil|undefined|string|required|optional)",
        // The name of another variable.
        r"|[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET|PASSWORD)",
        r")$",
    );
    let location = pattern!(r"^(?:~/|\.\.?/|/[\w.\-]+/|[a-z]+://)[\w./:\-]*$");
    placeholder.is_match(value) && !random::is_in(value)
        || location.is_match(value) && !is_random(value)
}

/// Whether it is one of the small words that sentences have and passphrases mostly lack.
pub(super) fn is_small_word(word: &[u8]) -> bool {
    let small_word = pattern!(
        r"(?i)^(?:an?|the|is|are|was|were|be|been|must|should|can|cannot|will|may|not?|to|of|in|on",
        r"|at|by|for|from|with|and|or|if|it|its|this|that|you|your|we|use|see|has|have|too",
        r"|when|which|never|always|only|please|try|flag|option|argument|instead",
        r"|missing|invalid|incorrect|expired|denied|failed)[.,:;!]?$",
    );
    small_word.is_match(word)
}

/// Whether some words read as a sentence. The last is left out, for phrases such as `let me in`.
pub(super) fn is_sentence(text: &[u8]) -> bool {
    let words = text.trim_ascii().split(u8::is_ascii_whitespace);
    words.rev().skip(1).any(is_small_word)
}
