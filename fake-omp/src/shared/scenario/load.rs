//! Reading a scenario from text or a file, and saying where a mistake is.

use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::Path;

use ompkit_protocol::file;
use serde::Deserialize;

use super::syntax::{self, Mistake};
use super::{Builtin, EditMode, FORMAT, Scenario, Tool};

/// The largest scenario file that is read.
const MAX_SCENARIO_BYTES: u64 = 64 << 20;

/// Parsing TOML takes up to fifty times its size in memory. JSON has no such cost.
const MAX_TOML_BYTES: usize = 4 << 20;

/// Why a scenario could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{origin}{cause}")]
pub struct Error {
    origin: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(":{0}")]
    Mistake(#[from] Mistake),
    #[error(
        ": scenario format {0} is not known to this release, which reads format {FORMAT}; update ompkit"
    )]
    Format(u32),
    #[error(": larger than the limit of {} MiB for a scenario", MAX_SCENARIO_BYTES >> 20)]
    TooLarge,
    #[error(
        ": larger than the limit of {} MiB for TOML; write it as JSON, which may be {} MiB",
        MAX_TOML_BYTES >> 20,
        MAX_SCENARIO_BYTES >> 20
    )]
    TomlTooLarge,
    #[error(": {0}")]
    Inconsistent(&'static str),
    #[error(": no such file or built-in scenario; `ompkit scenarios` lists the built-in ones")]
    Unknown,
    #[error(": cannot read the scenario: {0}")]
    Io(io::Error),
}

impl Scenario {
    /// The built-in scenario of this name, or else the file at this path.
    pub fn find(name_or_path: impl AsRef<OsStr>) -> Result<Self, Error> {
        let wanted = name_or_path.as_ref();
        if let Some(builtin) = wanted.to_str().and_then(Builtin::named) {
            return builtin.parse();
        }
        Self::read(Path::new(wanted)).map_err(|error| match &error.cause {
            Cause::Io(io) if io.kind() == io::ErrorKind::NotFound => Error {
                cause: Cause::Unknown,
                ..error
            },
            _ => error,
        })
    }

    /// Reads a TOML or JSON file.
    fn read(path: &Path) -> Result<Self, Error> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let place = std::path::absolute(path).unwrap_or_default();
        parse(&name, &place, &read_text(path)?).map_err(|cause| Error {
            origin: path.display().to_string(),
            cause,
        })
    }

    /// Parses TOML, or JSON if the text begins with `{`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        parse(name, name.as_ref(), text).map_err(|cause| Error {
            origin: name.into(),
            cause,
        })
    }
}

/// The text of a scenario file. It is read once, so it may be a pipe.
pub fn read_text(path: &Path) -> Result<String, Error> {
    decode_limited(path).map_err(|cause| Error {
        origin: path.display().to_string(),
        cause,
    })
}

fn decode_limited(path: &Path) -> Result<String, Cause> {
    let bytes = file::read(path, MAX_SCENARIO_BYTES).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => Cause::TooLarge,
        _ => Cause::Io(error),
    })?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find('\u{fffd}').filter(|_| malformed) {
        Some(at) => Err(Mistake::at(&text, at, "this is not UTF-8; save the file as UTF-8").into()),
        None => Ok(text.into_owned()),
    }
}

fn parse(name: &str, place: &Path, text: &str) -> Result<Scenario, Cause> {
    #[derive(Deserialize)]
    struct Header {
        format: Option<u32>,
    }

    if !syntax::is_json(text) && text.len() > MAX_TOML_BYTES {
        return Err(Cause::TomlTooLarge);
    }
    // TOML keeps CRLF inside a multi-line string, and a checkout on Windows would change replies.
    let text = text.replace("\r\n", "\n");
    let parsed = syntax::parse::<Scenario>(&text);
    // A later format will have keys that this one refuses, so its number is the better message.
    let format = match &parsed {
        Ok(scenario) => scenario.format,
        Err(_) => syntax::parse::<Header>(&text)
            .ok()
            .and_then(|header| header.format),
    };
    if let Some(other) = format.filter(|&format| format != FORMAT) {
        return Err(Cause::Format(other));
    }
    let mut scenario = parsed?;
    let replaces = |call: &Tool| call.name == "edit" && call.args.contains_key("old_string");
    if scenario.every_call().any(replaces) {
        scenario.settings.edit_mode.get_or_insert(EditMode::Replace);
    }
    if let Some(mistake) = scenario.mistake() {
        return Err(Cause::Inconsistent(mistake));
    }
    Ok(Scenario {
        name: name.into(),
        identity: BuildHasherDefault::<DefaultHasher>::default().hash_one((place, text)),
        ..scenario
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::unknown_key("[[reply]]\ntext = 'a'\n\n[[reply]]\ntxet = 'b'", 5, "txet")]
    #[case::wrong_type("\n[[reply]]\ntext = 3", 3, "a string or a list")]
    #[case::in_a_tool("[[reply]]\n\ntool = { nmae = 'bash' }", 3, "nmae")]
    #[case::syntax("[[reply]]\ntext = 'a", 2, "string")]
    #[case::two_ends(
        "[[reply]]\n[[reply]]\ncut = 'eof'\nfinish = 'stop'",
        2,
        "never finishes"
    )]
    #[case::status("[[reply]]\nerror = { status = 200, message = '' }", 1, "400 to 599")]
    #[case::repeat("[[reply]]\nrepeat = 0", 2, "from 1 up")]
    #[case::gate("[[reply]]\nhold = '../x'", 1, "letters")]
    #[case::path("[files]\n'../x' = ''", 2, "inside the working directory")]
    #[case::mark("[fault]\nstop_after = 'a b'", 2, "names no event")]
    #[case::event("\n[fault]\nomit = ['agent_edn']", 3, "did you mean `agent_end`?")]
    #[case::event_of_real_omp("\n[fault]\nomit = ['+agent_pause']", 2, "never prints")]
    #[case::events("[[run]]\nexpect.events = ['agent_edn']", 2, "`agent_edn`")]
    #[case::no_events("[[run]]\nexpect.no_events = ['agent_edn']", 2, "`agent_edn`")]
    #[case::signal_at(
        "[[run]]\nsignal = { name = 'INT', at = 'agent_edn' }",
        2,
        "`agent_edn`"
    )]
    #[case::condition("[[reply]]\nwhen = { modle = 'a' }", 2, "modle")]
    #[case::launch("[[reply]]\nwhen.launch = 0", 2, "nonzero")]
    #[case::api("\napi = 'anthropic'", 2, "anthropic-messages")]
    #[case::price("\ncost = { input = -1 }", 2, "from 0 up")]
    #[case::price_not_a_number("\ncost = { input = nan }", 2, "JSON can hold")]
    #[case::model_name("[settings]\nfallback = ['m2']", 2, "`provider/id`")]
    #[case::block(
        "[[reply]]\nblocks = [{ text = 'a', thinking = 'b' }]",
        2,
        "exactly one"
    )]
    #[case::phase("[[reply]]\nphase = 'commentary'", 1, "beside the `text`")]
    #[case::signature("[[reply]]\nblocks = [{ text = 'a', signature = 'b' }]", 2, "it signs")]
    #[case::role("[fault]\nstop_after = 'message_end:model'", 2, "its roles are")]
    #[case::endings("\n[fault]\nexit = 1\nhang = true", 2, "one way")]
    #[case::one_pair_of_brackets("[reply]\ntext = 'a'", 1, "two pairs of brackets")]
    #[case::date(
        "[[reply]]\ntool = { name = 'a', args.day = 2024-01-01 }",
        2,
        "in quotes"
    )]
    #[case::yaml("# mine\nreply:\n  - text: a", 2, "not valid TOML")]
    #[case::json_with_a_comment("// mine\n{}", 1, "JSON must begin with `{`")]
    #[case::trailing_comma("{\"reply\": [],\n}", 2, "not valid JSON: trailing comma")]
    #[case::json("{\"reply\": [\n{\"txet\": 1}]}", 2, "txet")]
    fn a_mistake_is_reported_with_its_line(
        #[case] text: &str,
        #[case] line: usize,
        #[case] cause: &str,
    ) {
        let error = Scenario::parse("s", text).unwrap_err();
        let error = error.to_string();
        assert!(error.starts_with(&format!("s:{line}:")), "{error}");
        assert!(error.contains(cause), "{error}");
    }

    #[rstest]
    fn a_later_format_is_refused(#[values("format = 2", "new = 1\nformat = 2")] text: &str) {
        let error = Scenario::parse("s", text).unwrap_err().to_string();
        assert!(error.contains("format 2"), "{error}");
    }

    #[rstest]
    // The parser's own limits let this one through, at a depth of 70 times 70.
    #[case::dotted_in_tables(format!("a = {}1{}", format!("{{{}a = ", "a.".repeat(70)).repeat(70), "}".repeat(70)))]
    #[case::dotted_headers(format!("[{0}a]\n{0}a = 1", "a.".repeat(40)))]
    #[case::toml_lists(format!("a = {}{}", "[".repeat(70), "]".repeat(70)))]
    #[case::toml_endless(format!("a = {}", "[".repeat(100_000)))]
    #[case::json_endless(format!(r#"{{"reply": [{{"tool": {{"args": {{"a": {}"#, "[".repeat(100_000)))]
    fn deep_nesting_is_refused(#[case] text: String) {
        let error = Scenario::parse("s", &text).unwrap_err().to_string();
        assert!(
            error.contains("nested deeper") || error.contains("recursion"),
            "{error}"
        );
    }

    #[test]
    fn another_encoding_is_refused_at_its_first_byte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"[[reply]]\ntext = 'caf\xe9'").unwrap();
        let error = Scenario::find(file.path()).unwrap_err().to_string();
        assert!(error.contains(":2:12: this is not UTF-8"), "{error}");
    }

    #[rstest]
    #[case(
        "text = 'a'\nphase = 'commentary'",
        "anthropic-messages",
        "openai-responses"
    )]
    #[case(
        "thinking = 'a'\nsignature = 'b'",
        "openai-completions",
        "anthropic-messages"
    )]
    fn a_key_needs_an_api_that_has_it(#[case] reply: &str, #[case] lacks: &str, #[case] has: &str) {
        let parse = |api| Scenario::parse("s", &format!("api = '{api}'\n[[reply]]\n{reply}"));
        assert!(parse(lacks).unwrap_err().to_string().contains(has));
        parse(has).unwrap();
    }

    #[test]
    fn a_large_scenario_must_be_json() {
        let long = "a".repeat(MAX_TOML_BYTES);
        let error = Scenario::parse("s", &format!("shows = '{long}'")).unwrap_err();
        assert!(error.to_string().contains("4 MiB for TOML"), "{error}");
        let json = Scenario::parse("s", &format!(r#"{{"shows": "{long}"}}"#));
        assert_eq!(json.unwrap().shows, long);
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_file_is_refused() {
        let error = Scenario::find("/dev/zero").unwrap_err().to_string();
        assert!(error.contains("64 MiB"), "{error}");
    }
}
