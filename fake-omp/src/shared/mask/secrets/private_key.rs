//! Finds the body of a private key, whatever stands around its lines: their numbers, the marks of
//! a diff or a comment, a log's prefix, or the quotes of source code. Only its base64 is masked.

use std::ops::Range;

#[cfg(test)]
use super::examples::Examples;
use super::{Find, Line, looks};

const WHAT: &str = "a private key";

/// The markers of PEM, OpenSSH, PGP and SSH2, and the fields around a key of PuTTY's.
const MARKER: &str =
    r"(?:BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-*|Private-(?:Lines|MAC):";

/// After so many lines in a row without base64, the key was cut or only spoken of. Headers such as
/// `Proc-Type:` and the gaps of a diff are fewer.
const MAX_OTHER_LINES: usize = 8;

/// Keys are wrapped at 64 to 76 characters. Outside the markers, only such a line may be a key's.
const FULL_LINE_BYTES: Range<usize> = 60..80;

/// More lines than a key of 16,384 bits has.
const MAX_UNMARKED_LINES: usize = 256;

/// An unfinished line waits once it ends in this much base64.
const TELLING_BYTES: usize = 16;

#[cfg(test)]
pub(super) const EXAMPLES: Examples = Examples {
    masked: &[
        "-----BEGIN PRIVATE KEY-----\n«%K»\n«%K»\n«AbCd»\n-----END PRIVATE KEY-----\nThat is all",
        "1:-----BEGIN RSA PRIVATE KEY-----\n2:«%K»\n3:«Qw==»\n4:-----END RSA PRIVATE KEY-----",
        "+-----BEGIN EC PRIVATE KEY-----\n+«%K»\n+«Qw==»\n+-----END EC PRIVATE KEY-----",
        " -----BEGIN PRIVATE KEY-----\r\n-«%K»\r\n «%K»\r\n -----END PRIVATE KEY-----\r\n",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\
         DEK-Info: AES-128-CBC,«0A1B2C3D4E5F60718293A4B5C6D7E8F9»\n\n«%K»\n«Qw==»\n",
        "web-1 | 12:00:01 -----BEGIN OPENSSH PRIVATE KEY-----\nweb-1 | 12:00:01 «%K»\n\
         web-1 | 12:00:02 «abcd»\nweb-1 | 12:00:02 -----END OPENSSH PRIVATE KEY-----",
        "deploy/certs/server.pem:1:-----BEGIN PRIVATE KEY-----\ndeploy/certs/server.pem-2-«%K»",
        "pem = \"-----BEGIN PRIVATE KEY-----\\n\" +\n  \"«%K»\\n\" +\n  \"«abcd»\\n\" +\n  \
         \"-----END PRIVATE KEY-----\";",
        r"pem=-----BEGIN PRIVATE KEY-----\n«%K»\n«abcd»\n-----END PRIVATE KEY-----\n",
        "-----BEGIN PRIVATE KEY----- «%K» «BKcw» -----END PRIVATE KEY----- and so on",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: mine\n\n«%K»\n«=AbCd»\n\
         -----END PGP PRIVATE KEY BLOCK-----",
        "Private-Lines: 2\n«%K»\n«abcd»\nPrivate-MAC: 00",
        "-----BEGIN PRIVATE KEY-----\n«%K»\n\n[Showing lines 1-2 of 28]\nThe file goes on.",
    ],
    kept: &[
        "-----END PRIVATE KEY-----\nThe rest of this text is ordinary prose\nover several lines",
        "It starts with -----BEGIN PRIVATE KEY----- and\nends with -----END PRIVATE KEY----- too",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") {\n    parsePkcs8PrivateKeyInfo(pem)\n}",
        "-----BEGIN CERTIFICATE-----\n%K\n%K\n-----END CERTIFICATE-----",
    ],
};

#[derive(Clone, Default)]
pub(super) struct KeySearch {
    inside: Option<Key>,
    /// Base64 that is a key's only if the closing marker follows: a short last line, or the lines
    /// of a key whose start was cut off.
    undecided: Vec<Range<usize>>,
}

#[derive(Clone)]
struct Key {
    has_body: bool,
    other_lines: usize,
    /// A diff adds it, so the `+` before each line is not base64.
    is_added: bool,
}

impl KeySearch {
    pub(super) fn is_inside(&self) -> bool {
        self.inside.is_some() || !self.undecided.is_empty()
    }

    pub(super) fn undecided_from(&self) -> Option<usize> {
        self.undecided.first().map(|place| place.start)
    }

    pub(super) fn line(&mut self, line: Line, finds: &mut Vec<Find>) {
        let mut from = 0;
        while let Some(marker) = pattern!(MARKER).find_at(line.text, from) {
            let opens = pattern!("^BEGIN|Lines").is_match(marker.as_bytes());
            if self.inside.is_some() {
                self.body(line, from..marker.start(), finds);
            }
            let undecided = std::mem::take(&mut self.undecided).into_iter();
            finds.extend(
                undecided
                    .filter(|_| !opens)
                    .map(|place| Find::new(WHAT, place)),
            );
            self.inside = opens.then(|| Key {
                has_body: false,
                other_lines: 0,
                is_added: line.text[..marker.start()].ends_with(b"+-----"),
            });
            from = marker.end();
        }
        match self.inside {
            Some(_) => self.body(line, from..line.text.len(), finds),
            None => self.unmarked(line),
        }
    }

    /// Reads the part of a line that lies between the markers.
    fn body(&mut self, line: Line, part: Range<usize>, finds: &mut Vec<Find>) {
        let Some(key) = &mut self.inside else {
            return;
        };
        let is_whole_line = part.len() == line.text.len();
        // Before the closing marker stands the line's prefix, unless the key is all on one line.
        let is_prefix = part.start == 0 && !is_whole_line;
        let (mut has_base64, mut last_short) = (false, None);
        for mut run in base64_runs(line.text, part) {
            run.start += usize::from(key.is_added && run.start == 0 && line.text[0] == b'+');
            let text = &line.text[run.clone()];
            let is_padded = key.has_body && text.len().is_multiple_of(4) && text.ends_with(b"=");
            if is_key_data(text) || is_padded || line.breaks_off_at(run.end) {
                (has_base64, last_short) = (true, None);
                finds.push(line.find(WHAT, run));
            } else if text.iter().any(u8::is_ascii_alphanumeric) {
                last_short = Some(line.in_text(run));
            }
        }
        if has_base64 {
            (key.has_body, key.other_lines) = (true, 0);
            self.undecided.clear();
        } else {
            key.other_lines += 1;
        }
        // Only the line right after the body can be its last, or the one after that for PGP's sum.
        if key.has_body && key.other_lines <= 2 && (has_base64 || !is_prefix) {
            let is_suffix = has_base64 && is_whole_line;
            self.undecided.extend(last_short.filter(|_| !is_suffix));
        }
        if key.other_lines > MAX_OTHER_LINES {
            *self = Self::default();
        }
    }

    /// Notes what may be the end of a key, as `tail` or a read from the middle of a file gives it.
    fn unmarked(&mut self, line: Line) {
        if line.text.len() < FULL_LINE_BYTES.start && self.undecided.is_empty() {
            return;
        }
        let last_run = base64_runs(line.text, 0..line.text.len()).last();
        let follows_full_line = self
            .undecided
            .last()
            .is_some_and(|run| is_full_line(run.len()));
        let is_body = |run: &Range<usize>| {
            if is_full_line(run.len()) {
                is_key_data(&line.text[run.clone()])
            } else {
                follows_full_line
            }
        };
        match last_run.filter(is_body) {
            Some(run) if self.undecided.len() < MAX_UNMARKED_LINES => {
                self.undecided.push(line.in_text(run));
            }
            _ => self.undecided.clear(),
        }
    }
}

fn is_full_line(length: usize) -> bool {
    FULL_LINE_BYTES.contains(&length)
}

/// Tells base64 from a path or a long name, which are made of the same characters.
fn is_key_data(run: &[u8]) -> bool {
    let is_path = run.contains(&b'/') && !run.iter().any(u8::is_ascii_uppercase);
    run.len() >= 48 && !is_path || run.len() >= 12 && looks::is_random(run)
}

/// The runs of base64 in a part of a line. JSON may escape its slashes.
fn base64_runs(line: &[u8], part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let escape_or_run = pattern!(r"\\+[nrt]|(?:[A-Za-z0-9+/=]|\\+/)+");
    let found = escape_or_run.find_iter(&line[part.clone()]);
    let runs =
        found.filter(|run| !run.as_bytes().starts_with(b"\\") || run.as_bytes().contains(&b'/'));
    runs.map(move |run| part.start + run.start()..part.start + run.end())
}

pub(super) fn marker_end(line: &[u8], from: usize) -> Option<usize> {
    Some(pattern!(MARKER).find_at(line, from)?.end())
}

/// Where the base64 begins in which an unfinished line ends, if it may become a key's line.
pub(super) fn unfinished_body(line: &[u8]) -> Option<usize> {
    let line = line.trim_ascii_end();
    let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let tail = line.iter().rev().take(FULL_LINE_BYTES.end);
    let length = tail.take_while(is_base64).count();
    let start = line.len() - length;
    ((TELLING_BYTES..FULL_LINE_BYTES.end).contains(&length) && looks::is_random(&line[start..]))
        .then_some(start)
}
