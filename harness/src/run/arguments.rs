//! The little that must be known of omp's command line, which is passed on unchanged.

use std::ffi::OsString;

/// The flags that name a model, beside `--model`.
const ROLE_FLAGS: [&str; 6] = [
    "--smol",
    "--slow",
    "--plan",
    "--prewalk-into",
    "--plan-yolo-into",
    "--models",
];

const RESUME_FLAGS: [&str; 6] = ["--resume", "-r", "--session", "--continue", "-c", "--fork"];

/// What may follow a model's name and a colon. Anything else there is part of its id.
const THINKING_LEVELS: [&str; 8] = [
    "off", "minimal", "low", "medium", "high", "xhigh", "max", "auto",
];

/// What omp makes of its stdin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Prompt,
    /// A JSON command a line.
    Commands,
    Unread,
}

pub(super) struct Arguments(Vec<String>);

impl Arguments {
    pub(super) fn new(args: &[OsString]) -> Self {
        Self(args.iter().map(|it| it.to_string_lossy().into()).collect())
    }

    fn options(&self) -> &[String] {
        self.0.split(|word| word == "--").next().unwrap_or_default()
    }

    fn has(&self, flags: &[&str]) -> bool {
        let mut names = self.options().iter().flat_map(|it| it.split('=').next());
        names.any(|name| flags.contains(&name))
    }

    /// The last value that a flag is given.
    pub(super) fn value(&self, flag: &str) -> Option<&str> {
        let options = self.options();
        (options.iter().enumerate().rev()).find_map(|(at, word)| match word.strip_prefix(flag)? {
            "" => options.get(at + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }

    pub(super) fn resumes(&self) -> bool {
        self.has(&RESUME_FLAGS)
    }

    /// The model of the turn, as `provider/id` or a bare id.
    pub(super) fn model(&self) -> Option<String> {
        let model = self.value("--model").and_then(plain_name);
        match (self.value("--provider"), model) {
            (Some(provider), Some(model)) => {
                let id = model.strip_prefix(&format!("{provider}/")).unwrap_or(model);
                Some(format!("{provider}/{id}"))
            }
            (_, model) => model.map(String::from),
        }
    }

    /// The models for omp's other roles.
    pub(super) fn other_models(&self) -> impl Iterator<Item = &str> {
        let lists = ROLE_FLAGS.iter().filter_map(|flag| self.value(flag));
        lists
            .flat_map(|list| list.split(','))
            .filter_map(plain_name)
    }

    pub(super) fn input(&self) -> Input {
        let first = self.0.first().map_or("-", String::as_str);
        let is_subcommand = !first.starts_with('-') && !self.has(&["-p", "--print", "--mode"]);
        if self.has(&["--version", "-v", "--help", "-h"]) {
            Input::Unread
        } else if first == "acp" || matches!(self.value("--mode"), Some("rpc" | "rpc-ui" | "acp")) {
            Input::Commands
        } else if is_subcommand && !first.starts_with('@') && !first.contains(' ') {
            Input::Unread
        } else {
            Input::Prompt
        }
    }

    /// Each word, and each value after a `=`.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|word| match word.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') => value,
            _ => word.trim_start_matches('@'),
        })
    }

    pub(super) fn without_keys(&self) -> Vec<&str> {
        let shown = |at: usize| match &self.0[at] {
            _ if at > 0 && self.0[at - 1] == "--api-key" => "[redacted]",
            word if word.starts_with("--api-key=") => "--api-key=[redacted]",
            word => word,
        };
        (0..self.0.len()).map(shown).collect()
    }
}

/// A model's name without its thinking level, unless it is a role or a pattern.
fn plain_name(name: &str) -> Option<&str> {
    let name = match name.trim().rsplit_once(':') {
        Some((name, level)) if THINKING_LEVELS.contains(&level) => name,
        _ => name.trim(),
    };
    let is_role = name.starts_with('@') || name.starts_with("pi/");
    let is_whole = name.split('/').all(|part| !part.is_empty());
    (is_whole && !is_role && !name.contains('*')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn arguments(line: &str) -> Arguments {
        Arguments(shlex::split(line).unwrap())
    }

    #[rstest]
    #[case("--model opus", Some("opus"))]
    #[case("--model=a/b:high --models c", Some("a/b"))]
    #[case("--model a --model ollama/llama3:8b", Some("ollama/llama3:8b"))]
    #[case("--provider router --model vendor/m", Some("router/vendor/m"))]
    #[case("--provider a --model a/b", Some("a/b"))]
    #[case("--model @smol", None)]
    #[case("--model a/", None)]
    #[case("-p -- --model a", None)]
    #[case("--model", None)]
    fn the_model_is_read_as_omp_reads_it(#[case] line: &str, #[case] model: Option<&str>) {
        assert_eq!(arguments(line).model().as_deref(), model);
    }

    #[rstest]
    #[case("", Input::Prompt)]
    #[case("-p --mode=json", Input::Prompt)]
    #[case("Hello -p", Input::Prompt)]
    #[case("'Review this.'", Input::Prompt)]
    #[case("--mode rpc-ui", Input::Commands)]
    #[case("acp --model a", Input::Commands)]
    #[case("models --json", Input::Unread)]
    #[case("--version", Input::Unread)]
    fn only_a_turn_reads_stdin(#[case] line: &str, #[case] input: Input) {
        assert_eq!(arguments(line).input(), input);
    }
}
