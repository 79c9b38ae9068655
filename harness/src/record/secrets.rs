//! A search for secrets that also reports one that the text ends inside of.

mod signs;

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use signs::{Class, SHAPES, alphanumeric, is_secret};

/// A line or quoted part of a longer value is a secret by itself from this length on.
const MIN_PART_BYTES: usize = 16;

/// The longest key that is masked whole.
const MAX_KEY_BYTES: usize = 16 << 10;

/// How much of the text before a secret decides whether it begins a word.
pub(super) const LOOK_BEHIND: usize = 3;

enum Kind {
    /// The prefix is the whole secret.
    Value,
    /// The same, where a name ends. So much at its start may be seen.
    Home {
        visible: usize,
    },
    Shape {
        class: Class,
        least: usize,
    },
    /// `://user:password@`.
    Url,
}

struct Rule {
    what: String,
    prefix: Vec<u8>,
    kind: Kind,
}

/// How a find stands to the end of the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// A secret as it is, though more of it may follow.
    Enough,
    /// So many bytes of the start of a known value.
    StartOfValue {
        bytes: usize,
        begins_word: bool,
    },
    /// What may be the start of a key.
    StartOfShape,
}

pub(super) struct Find<'a> {
    pub(super) what: &'a str,
    pub(super) start: usize,
    /// The part to mask.
    pub(super) hide: Range<usize>,
    pub(super) extent: Extent,
}

/// It has no `Debug`, so that it cannot be printed.
pub(super) struct Secrets {
    /// By the first byte of the prefix.
    rules: Vec<Vec<Rule>>,
}

impl Secrets {
    /// The secret values of an environment, its home, and the common shapes of keys.
    pub(super) fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut secrets = Self {
            rules: (0..256).map(|_| Vec::new()).collect(),
        };
        for (name, value) in environment {
            let (name, value) = (name.to_string_lossy(), value.as_bytes().trim_ascii());
            if name == "HOME" {
                secrets.add_home(value);
            } else if is_secret(&name, value) {
                secrets.add_value(&format!("the value of {name}"), value);
            }
        }
        for &(what, prefixes, class, least) in SHAPES {
            for prefix in prefixes {
                secrets.add(what, prefix.as_bytes(), Kind::Shape { class, least });
            }
        }
        secrets.add("a password in a URL", b"://", Kind::Url);
        secrets
    }

    fn add(&mut self, what: &str, prefix: &[u8], kind: Kind) {
        let (what, prefix) = (what.to_owned(), prefix.to_vec());
        self.rules[usize::from(prefix[0])].push(Rule { what, prefix, kind });
    }

    fn add_value(&mut self, what: &str, value: &[u8]) {
        let parts = value.split(|byte| b"\r\n\"".contains(byte));
        let mut forms: Vec<_> = parts.filter(|part| part.len() >= MIN_PART_BYTES).collect();
        let quoted = serde_json::Value::from(String::from_utf8_lossy(value)).to_string();
        forms.extend([value, &quoted.as_bytes()[1..quoted.len() - 1]]);
        forms.dedup();
        for form in forms {
            self.add(what, form, Kind::Value);
        }
    }

    fn add_home(&mut self, home: &[u8]) {
        let home = home.strip_suffix(b"/").unwrap_or(home);
        let real = std::fs::canonicalize(std::ffi::OsStr::from_bytes(home)).unwrap_or_default();
        for path in [home, real.as_os_str().as_bytes()] {
            let Some(slash) = memchr::memrchr(b'/', path).filter(|slash| slash + 1 < path.len())
            else {
                continue;
            };
            let common = [&b"/home/"[..], b"/Users/"]
                .into_iter()
                .find(|top| path.starts_with(top));
            let visible = common.map_or(1, <[u8]>::len);
            self.add("the home path", path, Kind::Home { visible });
            if slash > 0 {
                // omp names a folder of sessions after a path, with dashes for slashes.
                let dashed = path
                    .iter()
                    .map(|&byte| if byte == b'/' { b'-' } else { byte });
                self.add(
                    "the home path",
                    &dashed.collect::<Vec<_>>(),
                    Kind::Home { visible },
                );
            }
        }
    }

    /// Every secret that starts at `from` or later.
    pub(super) fn find(&self, text: &[u8], from: usize) -> Vec<Find<'_>> {
        let (mut finds, mut key_end) = (Vec::new(), 0);
        for start in from..text.len() {
            for rule in &self.rules[usize::from(text[start])] {
                let is_shape = matches!(rule.kind, Kind::Shape { .. });
                if !(is_shape && start < key_end)
                    && let Some((hide, extent)) = rule.try_at(text, start)
                {
                    if is_shape && matches!(extent, Extent::Whole | Extent::Enough) {
                        key_end = hide.end;
                    }
                    let what = &rule.what;
                    finds.push(Find {
                        what,
                        start,
                        hide,
                        extent,
                    });
                }
            }
        }
        finds
    }
}

impl Rule {
    fn try_at(&self, text: &[u8], start: usize) -> Option<(Range<usize>, Extent)> {
        let (rest, end) = (&text[start..], text.len());
        let shared = rest.len().min(self.prefix.len());
        if rest[..shared] != self.prefix[..shared] {
            return None;
        }
        let (after, is_cut) = (start + shared, shared < self.prefix.len());
        let start_of_value = |bytes| Extent::StartOfValue {
            bytes,
            begins_word: begins_word(&text[..start]),
        };
        let run = |class: &dyn Fn(u8) -> bool| {
            let body = text[after..].iter().take(MAX_KEY_BYTES);
            after + body.take_while(|&&byte| class(byte)).count()
        };
        match self.kind {
            Kind::Value if is_cut => Some((start..end, start_of_value(shared))),
            Kind::Value => Some((start..after, Extent::Whole)),
            Kind::Home { visible } => {
                let extent = match text.get(after) {
                    _ if is_cut => start_of_value(shared.saturating_sub(visible)),
                    None => Extent::Enough,
                    Some(&next) if alphanumeric(next) => return None,
                    Some(_) => Extent::Whole,
                };
                // `/root` is also the end of many paths that are not the home.
                let is_short = !self.prefix[1..].contains(&self.prefix[0]);
                (!is_short || begins_word(&text[..start]))
                    .then_some((after.min(start + visible)..after, extent))
            }
            Kind::Shape { class, least } => {
                // Otherwise `task-` would begin an `sk-` key.
                let is_label = self.prefix.iter().any(|byte| b"= ".contains(byte));
                if !is_label && !begins_word(&text[..start]) {
                    return None;
                }
                let body = after..run(&class);
                match (body.end == end, body.len() >= least) {
                    (true, true) => Some((body, Extent::Enough)),
                    (true, false) => Some((body, Extent::StartOfShape)),
                    (false, true) => Some((body, Extent::Whole)),
                    (false, false) => None,
                }
            }
            Kind::Url => {
                let stop = run(&|byte| byte.is_ascii_graphic() && !b"/@\"\\".contains(&byte));
                match text.get(stop) {
                    None => Some((end..end, Extent::StartOfShape)),
                    Some(b'@') => {
                        let colon = memchr::memchr(b':', &text[after..stop])?;
                        Some((after + colon + 1..stop, Extent::Whole))
                    }
                    Some(_) => None,
                }
            }
        }
    }
}

fn begins_word(before: &[u8]) -> bool {
    match before {
        // The end of a nested escape, of a colour code, or of a URL's escape.
        [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'] | [.., b'%', _, _] | [] => true,
        [.., last] => !alphanumeric(*last),
    }
}
