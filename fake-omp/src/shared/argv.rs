//! The one reader of omp's command line, which it splits as omp does. It refuses nothing, so it also
//! serves for a release whose flags we do not know.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use serde::Deserialize;

use crate::shared::catalogue::{Entry, FLAGS, SUBCOMMANDS};
use crate::shared::release::Release;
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

impl Mode {
    /// Whether omp takes its prompts at the start. In any other mode a client sends it frames.
    pub fn is_print(self) -> bool {
        matches!(self, Self::Text | Self::Json)
    }
}

/// What the catalogue says of a flag.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlagFacts {
    /// A word follows it.
    pub takes_value: bool,
    /// `omp --help` lists it.
    pub is_listed: bool,
}

impl FlagFacts {
    /// Those of an entry of [`FLAGS`].
    pub fn of(entry: Entry) -> Self {
        serde_json::from_str(entry.facts).unwrap_or_default()
    }
}

/// The model that a command line asks for.
#[derive(Debug, Clone, Default)]
pub struct ModelFlags {
    /// `--model`, or else the first of `--models`, less any level of thinking.
    pub(crate) name: Option<String>,
    pub(crate) provider: Option<String>,
    /// The level that `--thinking` names, or else the one after the model's name.
    pub(crate) thinking: Option<&'static str>,
}

/// The words of one call, sorted.
#[derive(Debug, Clone, Default)]
pub struct CommandLine {
    /// Every word, as text.
    pub words: Vec<String>,
    /// Each known flag by its long name, with its value or `""`.
    pub(crate) flags: Vec<(&'static str, String)>,
    /// By the place of a known flag or of its value: that flag as it was spelt.
    spellings: BTreeMap<usize, String>,
    pub(crate) unknown_flags: Vec<String>,
    /// The place of the word that names a subcommand other than `acp` and `launch`.
    pub(crate) subcommand: Option<usize>,
    /// The place at which one more flag can be put.
    pub end_of_flags: usize,
    /// The mode, if it runs a session.
    pub mode: Mode,
    /// The prompts.
    pub messages: Vec<String>,
    /// The prompts that follow no unknown flag, of which they might be the value.
    certain_messages: Vec<String>,
    /// `@path` arguments.
    pub(crate) files: Vec<String>,
}

impl CommandLine {
    /// Reads the arguments of real omp in this version, which may be later than any that we know.
    pub fn of_version(argv: &[impl AsRef<OsStr>], version: &str) -> Self {
        let mut line = Self::read(
            argv,
            &Release::named(version).unwrap_or_else(|_| Release::default()),
        );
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

    /// Each known flag by its long name, with its value or `""`.
    pub fn flags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.flags
            .iter()
            .map(|(flag, value)| (*flag, value.as_str()))
    }

    /// Reads arguments that name no release, as in a journal or a scenario's run.
    pub fn of_any_release(argv: &[String]) -> Self {
        Self::read(argv, &Release::default())
    }

    /// Reads the arguments of a recorded program, which may be a launcher such as `bunx` or
    /// `npm exec --`. Its own words come first, so no word is taken for a subcommand but `acp`.
    pub(crate) fn of_recording(argv: &[String]) -> Self {
        let mut line = Self::split(argv, &Release::default(), true);
        if !line.has(&["print", "mode"]) && line.messages.iter().any(|word| word == "acp") {
            line.mode = Mode::Acp;
        }
        line
    }

    pub(crate) fn read(argv: &[impl AsRef<OsStr>], release: &Release) -> Self {
        Self::split(argv, release, false)
    }

    fn split(argv: &[impl AsRef<OsStr>], release: &Release, may_have_launcher: bool) -> Self {
        let text = argv.iter().map(|word| word.as_ref().to_string_lossy());
        let words: Vec<String> = text.map(String::from).collect();
        let mut line = Self {
            end_of_flags: words.len(),
            ..Self::default()
        };
        let mut rest = words.iter().cloned().enumerate().peekable();
        // The first word that is no flag names a subcommand if it can, even after `-p`.
        let mut is_first = !may_have_launcher;
        while let Some((at, word)) = rest.next() {
            let may_be_launchers = may_have_launcher && at > 0 && line.flags.is_empty();
            if word == "--" && !may_be_launchers {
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
                        if SUBCOMMANDS.entry(release, &word).is_some()
                            || (at, &*word) == (0, "help") =>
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
                let (spelling, attached) = split_attached(&word);
                let Some((name, takes_value)) = lookup(release, spelling) else {
                    line.unknown_flags.push(spelling.into());
                    continue;
                };
                let is_optional = matches!(name, "resume" | "session");
                let following = rest.next_if(|(_, next)| {
                    takes_value && attached.is_none() && !(is_optional && next.starts_with('-'))
                });
                let last = following.as_ref().map_or(at, |(place, _)| *place);
                let spelt = (at..=last).map(|place| (place, spelling.into()));
                line.spellings.extend(spelt);
                let value = following.map(|(_, value)| value);
                match value.or(attached.map(String::from)) {
                    Some(value) if takes_value => line.add(name, value),
                    None if takes_value && !is_optional => line.end_of_flags = at,
                    _ => line.add(name, String::new()),
                }
            }
        }
        line.words = words;
        line.take_id_after_continue();
        line
    }

    /// omp reads `--continue ID` as `--resume ID`. If the id is the only prompt, it may stand anywhere.
    fn take_id_after_continue(&mut self) {
        let Some(flag) = self.flags.iter().position(|(name, _)| *name == "continue") else {
            return;
        };
        let mut words = self
            .words
            .iter()
            .skip_while(|it| *it != "--continue" && *it != "-c");
        let word = match &self.messages[..] {
            [only] if self.unknown_flags.is_empty() => Some(only),
            _ => words.nth(1),
        };
        let is_id = |it: &&String| it.parse::<uuid::fmt::Hyphenated>().is_ok();
        let is_named = self.has(&["resume", "session", "fork"]);
        let Some(id) = word.filter(is_id).filter(|_| !is_named).cloned() else {
            return;
        };
        for prompts in [&mut self.messages, &mut self.certain_messages] {
            if let Some(at) = prompts.iter().position(|it| *it == id) {
                prompts.remove(at);
            }
        }
        self.flags[flag] = ("resume", id);
    }

    /// omp looks for this before it reads `--` or a flag's value.
    pub(crate) fn asks_for_help(&self) -> bool {
        self.words
            .iter()
            .any(|word| word == "--help" || word == "-h")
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

    /// Whether the conversation of a saved session goes on, there or in a copy.
    pub fn resumes(&self) -> bool {
        self.has(&["resume", "session", "continue", "fork"])
    }

    /// The last value that a flag is given.
    pub fn value(&self, wanted: &str) -> Option<&str> {
        let flag = self.flags.iter().rfind(|(name, _)| *name == wanted)?;
        Some(&flag.1)
    }

    /// The known flag, as it was spelt, that the word at this place is or is the value of.
    pub(crate) fn flag_at(&self, place: usize) -> Option<&str> {
        self.spellings.get(&place).map(String::as_str)
    }

    /// The arguments that are certain to be prompts.
    pub fn prompts(&self) -> &[String] {
        if self.runs_a_session() {
            &self.certain_messages
        } else {
            &[]
        }
    }

    /// The model that it asks for.
    pub fn model_flags(&self) -> ModelFlags {
        let first_scoped = self.value("models").and_then(|all| all.split(',').next());
        // A pattern would need the list of the user's own models.
        let first_scoped = first_scoped.filter(|name| !name.contains('*'));
        let name = self.value("model").or(first_scoped);
        let suffix = name.and_then(|name| name.trim().strip_prefix(without_thinking_level(name)));
        let levels = [
            self.value("thinking"),
            suffix.and_then(|it| it.strip_prefix(':')),
        ];
        ModelFlags {
            thinking: levels.into_iter().flatten().find_map(thinking_level),
            name: name.map(|name| without_thinking_level(name).into()),
            provider: self.value("provider").map(String::from),
        }
    }

    /// Whether omp starts a session, and does not just print something or run a subcommand.
    pub fn runs_a_session(&self) -> bool {
        self.subcommand.is_none() && !self.asks_for_help() && !self.has(&["help", "version"])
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

/// `--flag=value` as its two parts. Any other word has no second one.
pub(crate) fn split_attached(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => (flag, Some(value)),
        _ => (word, None),
    }
}

/// A flag's long name, and whether it takes a value.
fn lookup(release: &Release, spelling: &str) -> Option<(&'static str, bool)> {
    let short = SHORT.iter().find(|(short, _)| *short == spelling);
    let wanted = short
        .map(|(_, long)| *long)
        .or(spelling.strip_prefix("--"))?;
    let entry = FLAGS.entry(release, wanted)?;
    Some((entry.name, FlagFacts::of(entry).takes_value))
}

/// A model's name as `--model` takes it, less any level of thinking.
pub fn without_thinking_level(name: &str) -> &str {
    let name = name.trim();
    match name.rsplit_once(':') {
        Some((name, level)) if listed(THINKING_LEVELS, level) => name,
        _ => name,
    }
}

/// The level of thinking that a word names. Any but `auto` may be cut down to two letters.
pub(crate) fn thinking_level(word: &str) -> Option<&'static str> {
    let is_cut = |level: &str| level != "auto" && word.len() > 1 && level.starts_with(word);
    THINKING_LEVELS
        .split(' ')
        .find(|&level| level == word || is_cut(level))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn read(line: &str, version: &str) -> CommandLine {
        let words = line.split(' ').filter(|word| !word.is_empty());
        let argv: Vec<String> = words.map(|word| word.replace('_', " ")).collect();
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
    #[case("-p -- --help", [None; 2])]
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
    #[case("-c ID", true, &[])]
    #[case("ID -p --continue", true, &[])]
    #[case("--continue ID Again", true, &["Again"])]
    #[case("--continue Again ID", false, &["Again", "ID"])]
    #[case("--continue ID --fork a", false, &["ID"])]
    fn an_id_after_continue_names_the_session(
        #[case] line: &str,
        #[case] resumes: bool,
        #[case] prompts: &[&str],
    ) {
        let id = "01900000-0000-7000-8000-000000000001";
        let line = read(&line.replace("ID", id), "18.3.4");
        assert_eq!(line.value("resume"), resumes.then_some(id));
        let found: Vec<_> = line
            .prompts()
            .iter()
            .map(|it| it.replace(id, "ID"))
            .collect();
        assert_eq!(found, prompts);
    }

    #[rstest]
    #[case("@oh-my-pi/pi-coding-agent acp", Mode::Acp)]
    #[case("exec -- omp --mode rpc", Mode::Rpc)]
    #[case("--model acp", Mode::Text)]
    #[case("-p -- --mode=rpc", Mode::Text)]
    fn a_recorded_program_may_be_a_launcher(#[case] line: &str, #[case] mode: Mode) {
        let argv: Vec<String> = line.split(' ').map(String::from).collect();
        assert_eq!(CommandLine::of_recording(&argv).mode, mode);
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
