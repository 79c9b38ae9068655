//! Secrets that are told by their shape alone.

use std::sync::LazyLock;

use regex::bytes::Regex;

#[cfg(test)]
use super::examples::Examples;
use super::{Find, Line, Pattern, begins_word, looks};

pub(super) struct Shape {
    what: &'static str,
    /// One of these stands right before `pattern`. It stays, and tells a reader what was there.
    prefixes: &'static [&'static str],
    /// Its first group is the secret, or all of it if it has none.
    pattern: &'static Pattern,
    /// The least length of the secret, unless the text breaks off in it.
    least: usize,
    #[cfg(test)]
    pub(super) examples: Examples,
}

static WORD: &Pattern = pattern!(r"^[\w\-]+");
static DOTTED: &Pattern = pattern!(r"^[\w\-]+(?:\.[\w\-]+)*");
static ALPHANUMERIC: &Pattern = pattern!(r"^[A-Za-z0-9]+");

/// Keys are put together by the tests, so that no scanner takes this file for a leak.
pub(super) static SHAPES: &[Shape] = &[
    Shape {
        what: "an API key",
        prefixes: &[
            "sk-",
            "sk_live_",
            "sk_test_",
            "rk_live_",
            "whsec_",
            "gsk_",
            "xai-",
            "pplx-",
            "csk-",
            "nvapi-",
            "tvly-",
            "dop_v1_",
            "shpat_",
            "lin_api_",
            "AGE-SECRET-KEY-",
        ],
        pattern: WORD,
        least: 16,
        #[cfg(test)]
        examples: Examples {
            masked: &["\x1b[32msk-«ant-api03-%S» is it", "sk_live_«%S»"],
            kept: &["task-abcdefghijklmnopqrstuvwxyz sk-short"],
        },
    },
    Shape {
        what: "a Google key",
        prefixes: &["AIza", "ya29.", "GOCSPX-"],
        pattern: DOTTED,
        least: 20,
        #[cfg(test)]
        examples: Examples {
            masked: &["Use AIza«%S»."],
            kept: &["Such keys begin with AIza."],
        },
    },
    Shape {
        what: "an AWS key id",
        prefixes: &["AKIA", "ASIA"],
        pattern: pattern!(r"^[A-Z0-9]+"),
        least: 16,
        #[cfg(test)]
        examples: Examples {
            masked: &["AKIA«ABCDEFGHIJKLMNOP»"],
            kept: &["ASIA_PACIFIC_SOUTHEAST_REGION"],
        },
    },
    Shape {
        what: "a GitHub token",
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        pattern: WORD,
        least: 20,
        #[cfg(test)]
        examples: Examples {
            masked: &["(ghp_«%S»)"],
            kept: &["ghp_short"],
        },
    },
    Shape {
        what: "a GitLab token",
        prefixes: &["glpat-", "gldt-", "glrt-"],
        pattern: DOTTED,
        least: 16,
        #[cfg(test)]
        examples: Examples {
            masked: &["glpat-«%S»"],
            kept: &["glpat-short"],
        },
    },
    Shape {
        what: "a Slack token",
        prefixes: &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"],
        pattern: WORD,
        least: 10,
        #[cfg(test)]
        examples: Examples {
            masked: &["xoxb-«1-%S»"],
            kept: &["xoxb-..."],
        },
    },
    Shape {
        what: "a webhook's address",
        prefixes: &["hooks.slack.com/services/", "discord.com/api/webhooks/"],
        pattern: pattern!(r"^[\w/\-]+"),
        least: 24,
        #[cfg(test)]
        examples: Examples {
            masked: &["https://hooks.slack.com/services/«T0/B0/%S»"],
            kept: &["https://hooks.slack.com/services/..."],
        },
    },
    Shape {
        what: "a registry token",
        prefixes: &["npm_", "hf_"],
        pattern: ALPHANUMERIC,
        least: 30,
        #[cfg(test)]
        examples: Examples {
            masked: &["npm_«%S»"],
            kept: &["npm_config_fetch_retry_maxtimeout_in_ms hf_hub_download"],
        },
    },
    Shape {
        what: "a registry token",
        prefixes: &["pypi-"],
        pattern: WORD,
        least: 50,
        #[cfg(test)]
        examples: Examples {
            masked: &["pypi-«%S%S»"],
            kept: &["gh-action-pypi-publish"],
        },
    },
    Shape {
        what: "a JSON web token",
        prefixes: &["eyJ"],
        pattern: DOTTED,
        least: 30,
        #[cfg(test)]
        examples: Examples {
            masked: &["eyJ«%S.%S.%S»"],
            kept: &["It begins with eyJ."],
        },
    },
    Shape {
        what: "an Authorization header",
        prefixes: &["Bearer ", "bearer ", "BEARER "],
        pattern: pattern!(r"^[\w\-+/=~]+(?:\.[\w\-+/=~]+)*"),
        least: 16,
        #[cfg(test)]
        examples: Examples {
            masked: &["Bearer «abc.def/ghi+jkl=mno»"],
            kept: &["Bearer authentication, or `Bearer ${token}`"],
        },
    },
    // The password may hold `@`, `/` and `#`, so it goes on to the last `@` that a host follows.
    Shape {
        what: "a password in a URL",
        prefixes: &["://", r":\/\/"],
        pattern: pattern!(
            r#"^[^\s:/"\\]*:("#,
            // It has a `/` after an `@`, and what stands between the two is not like a host.
            r#"[^\s"\\/@]+@[^\s"\\/.:]*/[^\s"\\?]*"#,
            // It has no `/`.
            r#"|[^\s"\\/?]+"#,
            // It has a `/`, and what stands before that is not like a port.
            r#"|(?:[^\s\d"\\]|\d+[^\s\d/?#"',;)\\])[^\s"\\@]*(?:@[^\s"\\/?]*)?"#,
            r")@[\w\[$]",
        ),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "postgres://app:«p@%S»@db/x",
                "redis://:«s3cret»@db:6379 http://localhost:8080",
                "https://x-access-token:«1234»@example.test/a@b",
                "amqp://me@example.test:«a/b#c@d»@host",
                "postgres://app:«p@ss/word»@db/x",
            ],
            kept: &[
                "http://localhost:8080/users/@me ssh://git@example.test:22/x",
                "postgres://app:${DB_PASSWORD}@db/x postgres://app:<password>@db",
            ],
        },
    },
    Shape {
        what: "a password in a URL",
        prefixes: &["://"],
        pattern: pattern!(r#"^[\w.\-]*:(\d*[^\s\d/"\\][^\s"\\]*)$"#),
        // Only where the text breaks off before the `@` or the host.
        least: usize::MAX,
        #[cfg(test)]
        examples: Examples {
            masked: &[],
            kept: &["http://localhost:port"],
        },
    },
    Shape {
        what: "a token in a URL",
        prefixes: &["://"],
        pattern: pattern!(r"^([\w\-]+)(?::|:x-oauth-basic)?@"),
        least: 24,
        #[cfg(test)]
        examples: Examples {
            masked: &["https://«%S»@example.test/1"],
            kept: &["ssh://deployment-user@example.test"],
        },
    },
    Shape {
        what: "a password in a connection string",
        prefixes: &[":"],
        pattern: pattern!(r#"^([^\s"\\]{1,128})@(?:tcp|unix)\("#),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &["root:«let:me@in»@tcp(db:3306)/app"],
            kept: &["root@tcp(db:3306)/app at 12:00"],
        },
    },
    Shape {
        what: "a signature in a URL",
        prefixes: &[
            "?sig=",
            "&sig=",
            "&signature=",
            "&Signature=",
            "-Signature=",
        ],
        pattern: pattern!(r"^[\w%+/=\-]+"),
        least: 16,
        #[cfg(test)]
        examples: Examples {
            masked: &["https://example.test/a?sv=1&sig=«%S%3D»&b=2"],
            kept: &["https://example.test/a?sig=short"],
        },
    },
    Shape {
        what: "a password in a command",
        prefixes: &["curl "],
        pattern: pattern!(r#"^(?:\S+ +){0,20}?(?:-u *|--user[ =])\\*["']?[^\s:"']*:([^\s"'\\]+)"#),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &["curl -s -u 'bob:«letmein»' https://example.test"],
            kept: &["curl -u bob:$PASSWORD host", "docker run -u 1000:1000 app"],
        },
    },
    Shape {
        what: "a password in a command",
        prefixes: &["mysql ", "mysqldump ", "mysqladmin ", "mariadb "],
        pattern: pattern!(r#"^(?:\S+ +){0,12}?-p\\*["']?([^\s"'\\]+)"#),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &["mysql -u root -p«letmein» app"],
            kept: &["mysql -u root -p app", "mkdir -pv app"],
        },
    },
    Shape {
        what: "a password in a command",
        prefixes: &["sshpass ", "docker login ", "redis-cli "],
        pattern: pattern!(r#"^(?:\S+ +){0,12}?-[pa] +\\*["']?(\d*[^\s\d"'\\][^\s"'\\]*)"#),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "sshpass -p «letmein» ssh host",
                "redis-cli -p 6379 -a «letmein» ping",
            ],
            kept: &["redis-cli -p 6379 ping"],
        },
    },
    Shape {
        what: "a password in a command",
        prefixes: &["IDENTIFIED BY ", "identified by "],
        pattern: pattern!(r"^'([^']+)"),
        least: 1,
        #[cfg(test)]
        examples: Examples {
            masked: &["CREATE USER app IDENTIFIED BY '«let me in»';"],
            kept: &["A row is identified by its id."],
        },
    },
];

/// Any prefix of any shape.
static PREFIXES: Pattern = LazyLock::new(|| {
    let prefixes = SHAPES.iter().flat_map(|shape| shape.prefixes);
    let escaped: Vec<String> = prefixes.map(|prefix| regex::escape(prefix)).collect();
    Regex::new(&escaped.join("|")).expect("they are escaped")
});

pub(super) fn find(line: Line, finds: &mut Vec<Find>) {
    let mut from = 0;
    while let Some(prefix) = next_prefix(line.text, from) {
        from = prefix.end();
        let has_prefix = |shape: &&Shape| {
            let mut prefixes = shape.prefixes.iter();
            prefixes.any(|each| each.as_bytes() == prefix.as_bytes())
        };
        for shape in SHAPES.iter().filter(has_prefix) {
            let Some(found) = shape.pattern.captures(&line.text[prefix.end()..]) else {
                continue;
            };
            let secret = found.get(1).unwrap_or(found.get_match());
            let place = prefix.end() + secret.start()..prefix.end() + secret.end();
            if (place.len() >= shape.least || line.breaks_off_at(place.end))
                && !looks::is_placeholder(secret.as_bytes())
            {
                // A command may have other secrets before this one.
                if secret.start() == 0 {
                    from = place.end;
                }
                finds.push(line.find(shape.what, place));
            }
        }
    }
}

/// The end of the first prefix at `from` or later.
pub(super) fn keyword_end(line: &[u8], from: usize) -> Option<usize> {
    next_prefix(line, from).map(|prefix| prefix.end())
}

fn next_prefix(line: &[u8], mut from: usize) -> Option<regex::bytes::Match<'_>> {
    loop {
        let prefix = PREFIXES.find_at(line, from)?;
        let before = &line[..prefix.start()];
        let counts = match prefix.as_bytes() {
            // Only as in `user:password`, or most lines would have to wait for their end.
            b":" => {
                before.last().is_some_and(u8::is_ascii_alphanumeric)
                    && line
                        .get(prefix.end())
                        .is_some_and(|next| next.is_ascii_graphic() && *next != b':')
            }
            [first, ..] if first.is_ascii_alphanumeric() => begins_word(before),
            _ => true,
        };
        if counts {
            return Some(prefix);
        }
        from = prefix.start() + 1;
    }
}
