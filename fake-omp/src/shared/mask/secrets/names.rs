//! The names that secrets are given, in any case and with any punctuation.

use std::ops::Range;

#[cfg(test)]
use super::examples::Examples;
use super::looks;

/// A longer run of letters is data, such as base64.
const MAX_NAME_BYTES: usize = 80;

/// How much a name says of its value. The less it says, the more the value must look like a secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Secrecy {
    /// Only a random value is secret.
    Possible,
    /// A value that looks like a password is secret.
    Likely,
    /// Any value is secret.
    Credential,
    /// Any value is secret, and it may be several plain words.
    Password,
}

pub(super) struct NameRule {
    /// How the name ends, in lower case and without punctuation.
    endings: &'static str,
    /// If there are any, one of them must stand right before the ending.
    after: &'static str,
    /// `None` for a name that only resembles a secret's.
    secrecy: Option<Secrecy>,
    #[cfg(test)]
    pub(super) examples: Examples,
}

/// The first rule that fits a name counts.
pub(super) const RULES: &[NameRule] = &[
    NameRule {
        endings: "id",
        after: "secret",
        secrecy: Some(Secrecy::Possible),
        #[cfg(test)]
        examples: Examples {
            masked: &["secret_id = «%S»"],
            kept: &["SecretId: 'prod/db'"],
        },
    },
    NameRule {
        endings: "file path dir sock url uri endpoint id name type kind count length len size \
                  limit usage budget index header field label prefix env var hash ttl at",
        after: "",
        secrecy: None,
        #[cfg(test)]
        examples: Examples {
            masked: &[],
            kept: &[
                "PASSWORD_FILE=db1.txt token_type: Bearer key_id = 'a1B2c3D4e5F6'",
                "tokenCount = 12345678; secretName: db-pass-2024",
            ],
        },
    },
    NameRule {
        endings: "key keys",
        after: "public pub primary foreign sort partition cache idempotency row hot mon tur",
        secrecy: None,
        #[cfg(test)]
        examples: Examples {
            masked: &[],
            kept: &["PUBLIC_KEY=a1B2c3D4e5F6g7H8 cacheKey: 'a1B2c3D4e5F6' MONKEY=capuchins"],
        },
    },
    NameRule {
        endings: "password passwd passphrase passcode secret pwd",
        after: "",
        secrecy: Some(Secrecy::Password),
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "DB_PASSWORD=«Tr0ub!%S»",
                "PGPASSWORD=«postgres» psql",
                "clientSecret: «letmein»",
                "spring.datasource.password=«root»",
                "DB_PASSWORD_PROD=«letmein» PASSWORD2=«letmein» DB_PASSWORD_READER=«letmeinnow»",
            ],
            kept: &[
                "PWD=/tmp/a1B2c3D4/work OLDPWD=/tmp",
                "cat: /etc/passwd: unreadable",
            ],
        },
    },
    NameRule {
        endings: "pass pw",
        after: "db database mysql pg redis smtp mail ftp ssh admin root user become sudo proxy require key store",
        secrecy: Some(Secrecy::Password),
        #[cfg(test)]
        examples: Examples {
            masked: &["DB_PASS=«root»", "smtpPass: '«let me in»'"],
            kept: &["second_pass = 'layout'", "bypass: checks"],
        },
    },
    NameRule {
        endings: "key token",
        after: "api access secret private auth refresh bearer session signing encryption master \
                app client license subscription account bot oauth admin service deploy shared",
        secrecy: Some(Secrecy::Credential),
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "export MISTRAL_API_KEY='«%S»'",
                "aws_secret_access_key = «%S»",
                "apiKey: «%S»",
                "x-api-key: «%S»",
                "APIKEY=«abcdef»",
                "API key: «abcdef»",
                "SECRET_KEY_BASE=«abcdef»",
                "//registry.example.test/:_authToken=«%S»",
            ],
            kept: &["apiKey: process.env.OPENAI_API_KEY,"],
        },
    },
    NameRule {
        endings: "token credential credentials creds auth authorization cookie jwt bearer pat pass \
                  pw psk passwords secrets",
        after: "",
        secrecy: Some(Secrecy::Likely),
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "token: «%S»",
                "GITHUB_TOKEN=«abcdefgh»",
                "auth: { user: 'bob', pass: '«hunter2»' }",
            ],
            kept: &[
                "let token = lexer.next_token();",
                "token = \"identifier\"",
                "credentials: 'include'",
                "Unexpected token: '}'",
                "\"jsonwebtoken\": \"^9.0.2\"",
                "--- PASS: TestBase64Url (0.00s)",
                "author: Somebody1",
            ],
        },
    },
    NameRule {
        endings: "key keys tokens salt",
        after: "",
        secrecy: Some(Secrecy::Possible),
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "key: «%S»",
                "mistralKey = \"«%S»\"",
                "STRIPE_KEY=«abcdefgh»",
            ],
            kept: &[
                "max_tokens: 8192",
                "MAX_TOKENS=100000000",
                "key: 'settings-v2'",
                "rows.sort(key=lambda row: row.id)",
            ],
        },
    },
];

/// A word of a name holds one of these, or no rule can fit it.
const KEYWORDS: &str = "(?i)pass|pw|secret|key|token|cred|auth|cookie|jwt|bearer|pat|psk|salt";

/// These tell one of several secrets from the others, and are left off the end of a name.
const SUFFIXES: &str = "prod production dev staging test live local old new value base data b \
                        confirm confirmation str string plain raw default";

/// These are too short to be told at the end of a longer word, such as `bypass` or `compat`.
const WHOLE_WORDS: &str = "pass pw pat at id auth var env len dir salt";

/// A secret-like name in a line.
pub(super) struct SecretName {
    pub(super) place: Range<usize>,
    pub(super) secrecy: Secrecy,
}

/// The first secret-like name that has its keyword at `from` or later.
pub(super) fn find(line: &[u8], mut from: usize) -> Option<SecretName> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    loop {
        let keyword = pattern!(KEYWORDS).find_at(line, from)?.start();
        let before = line[..keyword].iter().rev().take(MAX_NAME_BYTES);
        let after = line[keyword..].iter().take(MAX_NAME_BYTES);
        let start = keyword - before.take_while(in_name).count();
        let end = keyword + after.take_while(in_name).count();
        from = end;
        let name = &line[start..end];
        if name.len() >= MAX_NAME_BYTES || is_look_alike(&line[..start], name, &line[end..]) {
            continue;
        }
        // `API key` and `api.key` are names too.
        let with_previous_word = || match &line[..start] {
            [before @ .., b' ' | b'.'] => {
                let previous = before.iter().rev().take(MAX_NAME_BYTES).take_while(in_name);
                secrecy(&line[before.len() - previous.count()..end])
            }
            _ => None,
        };
        if let Some(own) = secrecy(name) {
            let secrecy = own.max(with_previous_word().unwrap_or(own));
            let place = start..end;
            return Some(SecretName { place, secrecy });
        }
    }
}

/// The shell's folder, the file of accounts, a test's verdict, the user's name in a URL, and the
/// first branch of `a ? "api_key" : "oauth"`.
fn is_look_alike(before: &[u8], name: &[u8], after: &[u8]) -> bool {
    match name {
        b"PWD" | b"OLDPWD" | b"pwd" => after.starts_with(b"=/") || after.starts_with(b": /"),
        b"passwd" => before.ends_with(b"/"),
        b"PASS" => after.starts_with(b":") || after.starts_with(b" "),
        _ => before.ends_with(b"://") || before.ends_with(b"? \"") || before.ends_with(b"? \\\""),
    }
}

pub(super) fn secrecy(name: &[u8]) -> Option<Secrecy> {
    if !pattern!(KEYWORDS).is_match(name) {
        return None;
    }
    let mut words = lower_case_words(name);
    while words
        .last()
        .is_some_and(|last| listed(SUFFIXES, last) || last.parse::<u32>().is_ok())
    {
        words.pop();
    }
    match rule_for(&words) {
        // `STRIPE_KEY` is a variable of the environment, where `key` may be any map's.
        Some(rule) if name.ends_with(b"_KEY") => Some(rule.secrecy?.max(Secrecy::Likely)),
        Some(rule) => rule.secrecy,
        // The secret word stands in the middle, as in `DB_PASSWORD_READER` or `passwordPolicy`.
        None => {
            let in_middle = (1..words.len()).filter_map(|end| rule_for(&words[..end])?.secrecy);
            let is_variable = !name.iter().any(u8::is_ascii_lowercase);
            Some(match in_middle.max()? {
                Secrecy::Password | Secrecy::Credential if is_variable => Secrecy::Likely,
                _ => Secrecy::Possible,
            })
        }
    }
}

fn rule_for(words: &[String]) -> Option<&'static NameRule> {
    let (last, joined) = (words.last()?, words.concat());
    RULES.iter().find(|rule| {
        rule.endings.split_whitespace().any(|ending| {
            let Some(before) = joined.strip_suffix(ending) else {
                return false;
            };
            match rule.after {
                "" => last == ending || !listed(WHOLE_WORDS, ending),
                after => after.split_whitespace().any(|word| before.ends_with(word)),
            }
        })
    })
}

/// Whether the value of a variable of the environment is secret, whatever it looks like.
pub(super) fn is_secret_variable(name: &str) -> bool {
    const ENDINGS: &str = "key keys token secret secrets password passwd passphrase credential \
                           credentials cookie auth authorization";
    const WORDS: &str = "pass pwd pat dsn jwt bearer webhook";
    /// Such a variable says where a secret is.
    const LOCATIONS: &str = "file path dir sock";
    let words = lower_case_words(name.as_bytes());
    let is_secret = |word: &String| {
        listed(WORDS, word) || ENDINGS.split_whitespace().any(|end| word.ends_with(end))
    };
    name != "PWD"
        && words.iter().any(is_secret)
        && !words.last().is_some_and(|last| listed(LOCATIONS, last))
}

fn lower_case_words(name: &[u8]) -> Vec<String> {
    let lower = |word| String::from_utf8_lossy(word).to_ascii_lowercase();
    looks::words(name).into_iter().map(lower).collect()
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
