//! What gives a secret away: the name of a variable, or the shape of a key.

/// A shorter value would be found in ordinary text.
const MIN_VALUE_BYTES: usize = 6;

/// A variable is secret if a word of its name ends with one of these.
const SECRET_ENDINGS: &[&str] = &[
    "KEY",
    "KEYS",
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "COOKIE",
    "AUTH",
    "AUTHORIZATION",
];
const SECRET_WORDS: &[&str] = &["PASS", "PWD", "PAT", "DSN", "JWT", "BEARER", "WEBHOOK"];
/// Such a variable says where a secret is.
const LOCATION_WORDS: &[&str] = &["FILE", "PATH", "DIR", "SOCK"];

pub(super) type Class = fn(u8) -> bool;

/// A name, the prefixes, the characters that follow, and the least number of them.
pub(super) const SHAPES: &[(&str, &[&str], Class, usize)] = &[
    (
        "an API key",
        &[
            "sk-", "sk_live_", "sk_test_", "rk_live_", "gsk_", "xai-", "pplx-",
        ],
        word,
        16,
    ),
    ("a Google key", &["AIza", "ya29.", "GOCSPX-"], dotted, 20),
    ("an AWS key id", &["AKIA", "ASIA"], word, 16),
    (
        "a GitHub token",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        word,
        20,
    ),
    ("a GitLab token", &["glpat-"], dotted, 16),
    (
        "a Slack token",
        &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"],
        word,
        10,
    ),
    ("a registry token", &["npm_", "hf_"], alphanumeric, 30),
    ("a registry token", &["pypi-"], word, 50),
    ("a JSON web token", &["eyJ"], dotted, 30),
    (
        "an Authorization header",
        &["Bearer ", "bearer ", "ation: Basic "],
        opaque,
        16,
    ),
    (
        "a private key",
        &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"],
        armour,
        32,
    ),
    (
        "an assigned secret",
        &[
            "_KEY=",
            "TOKEN=",
            "SECRET=",
            "PASSWORD=",
            "_KEY=\"",
            "TOKEN=\"",
            "SECRET=\"",
            "PASSWORD=\"",
        ],
        opaque,
        8,
    ),
];

pub(super) fn alphanumeric(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
}

fn word(byte: u8) -> bool {
    alphanumeric(byte) || b"_-".contains(&byte)
}

fn dotted(byte: u8) -> bool {
    word(byte) || byte == b'.'
}

fn opaque(byte: u8) -> bool {
    dotted(byte) || b"+/=~".contains(&byte)
}

/// A backslash is allowed because a tool call's deltas are JSON inside a JSON string.
fn armour(byte: u8) -> bool {
    alphanumeric(byte) || byte.is_ascii_whitespace() || b"+/=\\".contains(&byte)
}

pub(super) fn is_secret(name: &str, value: &[u8]) -> bool {
    if name == "NOLI_BRIDGE_TOKEN" {
        return !value.is_empty();
    }
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(['_', '-', '.']).collect();
    let is_secret = |word: &&str| {
        SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    value.len() >= MIN_VALUE_BYTES
        && name != "PWD"
        && words.iter().any(is_secret)
        && !words
            .last()
            .is_some_and(|last| LOCATION_WORDS.contains(last))
}
