//! omp's command line, split the way omp splits it. It refuses nothing, so it also serves for a
//! release whose flags we do not know.

use std::ffi::OsString;

use crate::shared::release::{FLAGS, Release, SUBCOMMANDS, UNLISTED_FLAGS};
use crate::shared::words::listed;

pub(crate) const SHORT: [(&str, &str); 6] = [
    ("-p", "print"),
    ("-c", "continue"),
    ("-r", "resume"),
    ("-e", "extension"),
    ("-h", "help"),
    ("-v", "version"),
];

/// What may follow a model's name and a colon. Anything else there is part of its id.
const THINKING_LEVELS: &str = "off minimal low medium high xhigh max auto";

/// How omp speaks on its standard streams.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Print mode, with the answer as text.
    #[default]
    Text,
    /// Print mode, with events.
    Json,
    /// RPC.
    Rpc,
    /// RPC, with dialogs for tools.
    RpcUi,
    /// The Agent Client Protocol.
    Acp,
}

/// The words of one call, sorted.
#[derive(Debug, Clone, Default)]
pub struct CommandLine {
    /// Every word, as text.
    pub words: Vec<String>,
    /// Each known flag by its long name, with its value or `""`.
    pub(crate) flags: Vec<(&'static str, String)>,
    pub(crate) unknown_flags: Vec<String>,
    /// The place of the word that names a subcommand other than `acp` and `launch`.
    pub(crate) subcommand: Option<usize>,
    /// The place at which one more flag can be put.
    pub end_of_flags: usize,
    /// The mode, if it runs a session.
    pub mode: Mode,
    /// The prompts.
    pub messages: Vec<String>,
    /// Those of them that follow no unknown flag, of which they might be the value.
    pub certain_messages: Vec<String>,
    /// `@path` arguments.
    pub(crate) files: Vec<String>,
}

impl CommandLine {
    /// Reads the arguments of real omp in this version, which may be later than any that we know.
    pub fn of_version(argv: &[OsString], version: &str) -> Self {
        let release = Release::named(version).or_else(|_| Release::named("latest"));
        let mut line = Self::read(argv, &release.unwrap_or_default());
        let first = line.words.first().map_or("-", String::as_str);
        let may_be_new_subcommand = !crate::shared::release::is_known(version)
            && line.messages.first().is_some_and(|it| it == first)
            && !first.contains(' ')
            && !line.has(&["print", "mode"]);
        if may_be_new_subcommand {
            line.subcommand = Some(0);
        }
        line
    }

    pub(crate) fn read(argv: &[OsString], release: &Release) -> Self {
        let words: Vec<String> = argv.iter().map(|it| it.to_string_lossy().into()).collect();
        let mut line = Self {
            end_of_flags: words.len(),
            ..Self::default()
        };
        let mut rest = words.iter().cloned().enumerate().peekable();
        // The first word that is no flag names a subcommand if it can, even after `-p`.
        let mut is_first = true;
        while let Some((at, word)) = rest.next() {
            if word == "--" {
                line.end_of_flags = at;
                line.messages.extend_from_slice(&words[at + 1..]);
                line.certain_messages.extend_from_slice(&words[at + 1..]);
                break;
            } else if word == "-" || !word.starts_with('-') {
                match (std::mem::take(&mut is_first), word.strip_prefix('@')) {
                    (_, Some(path)) => line.files.push(path.into()),
                    (true, _) if word == "launch" => {}
                    (true, _) if word == "acp" => line.mode = Mode::Acp,
                    (true, _)
                        if release.knows(SUBCOMMANDS, &word) || (at, &*word) == (0, "help") =>
                    {
                        line.subcommand = Some(at);
                        break;
                    }
                    _ => {
                        if at == 0 || !line.unknown_flags.contains(&words[at - 1]) {
                            line.certain_messages.push(word.clone());
                        }
                        line.messages.push(word);
                    }
                }
            } else {
                let (spelling, attached) = match word.split_once('=') {
                    Some((flag, value)) if flag.starts_with("--") => (flag, Some(value.to_owned())),
                    _ => (word.as_str(), None),
                };
                match lookup(release, spelling) {
                    None => line.unknown_flags.push(spelling.into()),
                    Some((name, false)) => line.add(name, String::new()),
                    Some((name @ ("resume" | "session"), true)) => {
                        let next = || Some(rest.next_if(|(_, next)| !next.starts_with('-'))?.1);
                        line.add(name, attached.or_else(next).unwrap_or_default());
                    }
                    Some((name, true)) => match attached.or_else(|| Some(rest.next()?.1)) {
                        Some(value) => line.add(name, value),
                        None => line.end_of_flags = at,
                    },
                }
            }
        }
        Self { words, ..line }
    }

    fn add(&mut self, name: &'static str, value: String) {
        self.mode = match (name, value.as_str()) {
            ("mode", "text") => Mode::Text,
            ("mode", "json") => Mode::Json,
            ("mode", "rpc") => Mode::Rpc,
            ("mode", "rpc-ui") => Mode::RpcUi,
            ("mode", "acp") => Mode::Acp,
            // omp says nothing of a mode that it does not know.
            _ => self.mode,
        };
        self.flags.push((name, value));
    }

    /// Whether it has one of these flags, by their long names.
    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|(name, _)| names.contains(name))
    }

    /// The last value that a flag is given.
    pub fn value(&self, wanted: &str) -> Option<&str> {
        let flag = self.flags.iter().rfind(|(name, _)| *name == wanted)?;
        Some(&flag.1)
    }

    /// Whether omp starts a session, and does not just print something or run a subcommand.
    pub fn runs_a_session(&self) -> bool {
        self.subcommand.is_none() && !self.has(&["help", "version"])
    }

    /// The words, with the value of `--api-key` left out.
    pub fn without_keys(&self) -> Vec<&str> {
        let shown = |at: usize| match &self.words[at] {
            _ if at > 0 && self.words[at - 1] == "--api-key" => "[redacted]",
            word if word.starts_with("--api-key=") => "--api-key=[redacted]",
            word => word,
        };
        (0..self.words.len()).map(shown).collect()
    }
}

/// A flag's long name, and whether it takes a value.
fn lookup(release: &Release, spelling: &str) -> Option<(&'static str, bool)> {
    let short = SHORT.iter().find(|(short, _)| *short == spelling);
    let wanted = short
        .map(|(_, long)| *long)
        .or(spelling.strip_prefix("--"))?;
    (release.list(FLAGS).chain(release.list(UNLISTED_FLAGS)))
        .map(|flag| (flag.trim_end_matches('='), flag.ends_with('=')))
        .find(|(name, _)| *name == wanted)
}

/// A model's name as `--model` takes it, less any level of thinking.
pub fn without_thinking_level(name: &str) -> &str {
    match name.rsplit_once(':') {
        Some((name, level)) if listed(THINKING_LEVELS, level) => name,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn read(line: &str, version: &str) -> CommandLine {
        let words = line.split(' ').filter(|word| !word.is_empty());
        let argv: Vec<OsString> = words.map(|word| word.replace('_', " ").into()).collect();
        CommandLine::of_version(&argv, version)
    }

    #[rstest]
    #[case("", [Some(Mode::Text); 2])]
    #[case("Hello -p --mode=json", [Some(Mode::Json); 2])]
    #[case("Review_this.", [Some(Mode::Text); 2])]
    #[case("--mode rpc-ui", [Some(Mode::RpcUi); 2])]
    #[case("--model mock/m1 acp", [Some(Mode::Acp); 2])]
    #[case("--model acp -p", [Some(Mode::Text); 2])]
    #[case("--model a models --json", [None; 2])]
    #[case("--version", [None; 2])]
    #[case("daemon status", [Some(Mode::Text), None])]
    fn the_mode_is_read_on_a_known_and_on_a_later_release(
        #[case] line: &str,
        #[case] modes: [Option<Mode>; 2],
    ) {
        let lines = ["18.3.4", "19.2.1"].map(|version| read(line, version));
        assert_eq!(
            lines.map(|it| it.runs_a_session().then_some(it.mode)),
            modes
        );
    }

    #[rstest]
    #[case("-p Hi", 2)]
    #[case("-p -- --model", 1)]
    #[case("-p --system-prompt -- Hi", 4)]
    #[case("-p --model", 1)]
    fn another_flag_goes_where_omp_takes_it_for_one(#[case] line: &str, #[case] place: usize) {
        assert_eq!(read(line, "18.3.4").end_of_flags, place);
    }
}
