//! The texts that a test's own scenario supplied. The test asserts on them, so they are not masked.

use std::collections::HashSet;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Supplied {
    lines: HashSet<Vec<u8>>,
    /// The same lines, each between two line feeds.
    joined: Vec<u8>,
}

impl Supplied {
    pub(super) fn new(texts: &[String]) -> Self {
        let mut lines = HashSet::new();
        for text in texts {
            lines.extend(text.lines().map(|line| line.trim_ascii().into()));
            // A call's arguments also come as JSON text.
            let json = crate::shared::json::to_string(text);
            lines.insert(json[1..json.len() - 1].into());
        }
        lines.remove(&b""[..]);
        let each = lines
            .iter()
            .flat_map(|line: &Vec<u8>| line.iter().chain(b"\n"));
        Self {
            joined: b"\n".iter().chain(each).copied().collect(),
            lines,
        }
    }

    pub(super) fn has_line(&self, line: &[u8]) -> bool {
        self.lines.contains(line.trim_ascii())
    }

    /// Whether a place in a line is a supplied line's. The text around it must agree for as far as
    /// both go, so a real password is not spared because the scenario has the same word somewhere.
    pub(super) fn covers(&self, line: &[u8], place: Range<usize>) -> bool {
        fn agrees<'a>(
            supplied: impl Iterator<Item = &'a u8>,
            given: impl Iterator<Item = &'a u8>,
        ) -> bool {
            let supplied = supplied.take_while(|&&byte| byte != b'\n');
            supplied.zip(given).all(|(a, b)| a == b)
        }
        let (before, after) = (&line[..place.start], &line[place.end..]);
        memchr::memmem::find_iter(&self.joined, &line[place.clone()]).any(|at| {
            agrees(self.joined[..at].iter().rev(), before.iter().rev())
                && agrees(self.joined[at + place.len()..].iter(), after.iter())
        })
    }
}
