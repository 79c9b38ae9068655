//! What it means to fail "the same way".
//!
//! An exit status alone is too little: most drivers also exit 1 on an empty stream, and everything
//! would shrink to nothing. So the lines that tell of the failure must come again too.

use std::fmt;
use std::sync::LazyLock;

use fake_omp::shared::mask::Masker;
use regex::Regex;

use crate::host::process::{Exit, Output};

/// How many lines of the message count, and how much of each.
const MAX_LINES: usize = 5;
const MAX_LINE_CHARS: usize = 160;

static TELLING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)error|panic|assert|fail|exception|expected|fatal").expect("it is valid")
});

/// How the user wants failures compared.
#[derive(Clone)]
pub enum Sameness {
    /// By exit status and the lines that tell of the failure.
    Message,
    Status,
    /// By exit status, and this in stdout or stderr.
    Matching(Regex),
}

impl Sameness {
    pub fn matching(pattern: &str) -> Result<Self, regex::Error> {
        Regex::new(pattern).map(Self::Matching)
    }
}

pub struct Symptom {
    /// `None` if it ran out of time.
    exit: Option<Exit>,
    lines: Vec<String>,
    pattern: Option<Regex>,
}

impl Symptom {
    /// Lines that differ between the two runs of the whole recording are left out.
    pub(super) fn new(first: &Output, second: &Output, sameness: Sameness) -> Self {
        let mut failure = Self {
            exit: first.exit.ok(),
            lines: Vec::new(),
            pattern: None,
        };
        match sameness {
            Sameness::Status => {}
            Sameness::Matching(pattern) => failure.pattern = Some(pattern),
            Sameness::Message => {
                let again = text(second);
                let again: std::collections::HashSet<_> = again.lines().map(steady).collect();
                failure.lines = telling(first);
                failure.lines.retain(|line| again.contains(&steady(line)));
                failure
                    .lines
                    .drain(..failure.lines.len().saturating_sub(MAX_LINES));
            }
        }
        failure
    }

    pub(super) fn is_timeout(&self) -> bool {
        self.exit.is_none()
    }

    pub(super) fn is_in(&self, output: &Output) -> bool {
        let text = text(output);
        let has = |wanted: &String| {
            let wanted = steady(wanted);
            text.lines().any(|line| steady(line) == wanted)
        };
        output.exit.ok() == self.exit
            && self.lines.iter().all(has)
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(&text))
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exit {
            Some(exit) => write!(f, "{exit}")?,
            None => write!(f, "no exit in time")?,
        }
        if let Some(pattern) = &self.pattern {
            write!(f, ", with output that matches {pattern}")?;
        }
        let lines = Masker::default().text(&self.lines.join("\n"));
        lines.lines().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

fn text(output: &Output) -> String {
    format!(
        "{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        output.stderr
    )
}

/// The lines that sound like a failure, or else the last of stderr.
fn telling(output: &Output) -> Vec<String> {
    let (text, mut lines) = (text(output), Vec::new());
    let mut follows_panic = false;
    // A line of JSON is the stream passed through, which is what is to be shrunk.
    for line in text.lines().filter(|line| !line.starts_with('{')) {
        if follows_panic || TELLING.is_match(line) {
            lines.push(line);
        }
        follows_panic = line.contains(" panicked at ");
    }
    if lines.is_empty() {
        lines.extend(output.stderr.trim_end().lines().next_back());
    }
    let clip = |line: &&str| line.trim().chars().take(MAX_LINE_CHARS).collect();
    lines.iter().map(clip).collect()
}

/// A line without its numbers, since counts, times and line numbers change as lines are removed.
fn steady(line: &str) -> String {
    let clipped = line.trim().chars().take(MAX_LINE_CHARS);
    let words = clipped.filter(|c| !c.is_ascii_digit());
    words
        .take(MAX_LINE_CHARS - 40)
        .collect::<String>()
        .trim()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn output(code: i32, stderr: &str) -> Output {
        Output {
            exit: Ok(Exit::Code(code)),
            stdout: Vec::new(),
            stderr: stderr.into(),
        }
    }

    #[rstest]
    #[case::numbers("KeyError at line 812", 1, "KeyError at line 3", true)]
    #[case::chatter("reading\nKeyError\nbye", 1, "KeyError", true)]
    #[case::other_status("KeyError", 2, "KeyError", false)]
    #[case::other_error("KeyError", 1, "ValueError", false)]
    #[case::other_panic("x panicked at a.rs:\nno text", 1, "x panicked at a.rs:\nno id", false)]
    #[case::last_line("reading\nwrong verdict", 1, "reading\nno answer", false)]
    fn failures_are_told_apart(
        #[case] was: &str,
        #[case] code: i32,
        #[case] is: &str,
        #[case] same: bool,
    ) {
        let failure = Symptom::new(&output(1, was), &output(1, was), Sameness::Message);
        assert_eq!(failure.is_in(&output(code, is)), same);
    }

    #[test]
    fn a_line_that_changes_from_run_to_run_does_not_count() {
        let run = |name| output(1, &format!("error in /tmp/{name}\nKeyError"));
        let failure = Symptom::new(&run("abc"), &run("def"), Sameness::Message);
        assert_eq!(failure.to_string(), "exit 1\n  | KeyError");
    }
}
