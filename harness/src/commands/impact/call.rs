//! One recorded call of a test, as the alarm would have observed it.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, io};

use fake_omp::shared::argv::{CommandLine, Mode};
use fake_omp::shared::calls::{command_name, prompt_of};
use fake_omp::shared::recording::{Event, Recording, Stream};
use ompkit_protocol::columns::clip;
use regex::Regex;
use serde_json::Value;

use crate::alarm::observation::{Normaliser, Observation, Read, read, read_stderr};
use crate::alarm::observe::{take_out_catalogues, take_out_of_acp};
use crate::client::print::texts;
use crate::host::process::Exit;

/// How much of a prompt a call's name has.
const PROMPT_COLUMNS: usize = 40;

/// A shorter input may stand in the output by chance.
const MIN_REPLACED_BYTES: usize = 4;

/// Each test, and each call of real omp, has temporary folders with random names.
static TEMPORARY_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let folder = env::temp_dir();
    let resolved = dunce::canonicalize(&folder).unwrap_or_else(|_| folder.clone());
    let roots = [resolved, folder, "/tmp".into()];
    let roots = roots.map(|it| regex::escape(it.to_string_lossy().trim_end_matches('/')));
    let pattern = format!(r#"(?:{})/[^\s"'`\\<>)\]]*"#, roots.join("|"));
    Regex::new(&pattern).expect("it is a pattern")
});

pub(super) struct ComparedCall {
    /// From 1, in the order in which the calls began.
    pub(super) number: usize,
    line: CommandLine,
    /// A digest of its scenario.
    scenario: Option<String>,
    /// Its stdin: frames, or one text.
    input: Vec<Value>,
    stdout: String,
    stderr: String,
    ending: Option<Exit>,
    /// How far omp gets after a signal depends on the load.
    was_signalled: bool,
}

impl ComparedCall {
    pub(super) fn load(path: &Path, number: usize) -> io::Result<Self> {
        let recording = Recording::load(path).map_err(io::Error::other)?;
        let text = |stream: Stream| settled(&String::from_utf8_lossy(&recording.bytes[stream]));
        let args: Vec<_> = recording.header.args.iter().map(|it| settled(it)).collect();
        let mut events = recording.entries.iter().map(|entry| &entry.event);
        Ok(Self {
            number,
            line: CommandLine::of_any_release(&args),
            scenario: recording
                .header
                .played
                .as_ref()
                .map(|it| it.outline.clone()),
            input: read(text(Stream::Stdin).as_bytes()).frames,
            stdout: text(Stream::Stdout),
            stderr: text(Stream::Stderr),
            ending: recording.ending(),
            was_signalled: recording.ending().is_none()
                || events.any(|it| matches!(it, Event::Signalled { .. })),
        })
    }

    /// Such as `call 3 ("Review this.")`.
    pub(super) fn name(&self) -> String {
        let prompt = self.prompts().next();
        let what = match prompt.filter(|_| self.line.runs_a_session()) {
            Some(prompt) => format!("{:?}", clip(prompt.trim(), PROMPT_COLUMNS)),
            None => clip(
                &format!("omp {}", self.line.without_keys().join(" ")),
                PROMPT_COLUMNS,
            ),
        };
        format!("call {} ({what})", self.number)
    }

    fn stream(&self) -> &'static str {
        match self.line.mode {
            Mode::Text | Mode::Json => "stdout",
            Mode::Rpc | Mode::RpcUi => "rpc",
            Mode::Acp => "acp",
        }
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.is_like(other)
            && self.line.words == other.line.words
            && self.prompts().eq(other.prompts())
    }

    fn prompts(&self) -> impl Iterator<Item = String> {
        let sent = self.input.iter();
        let sent = sent.filter_map(|it| it.as_str().map(String::from).or_else(|| prompt_of(it)));
        self.line.prompts().iter().cloned().chain(sent)
    }

    /// Whether the two play one scenario with the same flags.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let flags = |call: &Self| {
            let words = call.line.words.iter();
            let flags = words.filter(|it| it.starts_with('-') || !call.line.runs_a_session());
            flags
                .filter_map(|it| it.split('=').next().map(String::from))
                .collect::<Vec<_>>()
        };
        (&self.scenario, self.line.mode) == (&other.scenario, other.line.mode)
            && flags(self) == flags(other)
    }

    /// This call and its counterpart on a later target, less what differs by the tests' own doing.
    pub(super) fn observe_with(
        &self,
        other: &Self,
        releases: [&str; 2],
    ) -> (Observation, Observation) {
        let mut stdout = [
            self.read(&self.stdout),
            other.read(&other.as_if_given(self, &other.stdout)),
        ];
        if self.was_signalled || other.was_signalled {
            let shared = stdout[0].frames.len().min(stdout[1].frames.len());
            stdout.iter_mut().for_each(|it| it.frames.truncate(shared));
        }
        let given = Value::from([
            self.line.words.clone().into(),
            self.input.clone().into(),
            self.answers(&stdout[0].frames),
        ]);
        let observe = |call: &Self, stdout: Read, stderr: &str, release: &str| {
            let (mut normaliser, mut seen) = (Normaliser::default(), Observation::default());
            normaliser.learn_version(release);
            normaliser.learn_given(&given);
            seen.add(call.stream(), stdout);
            seen.add("stderr", read_stderr(stderr));
            seen.facts
                .extend(call.ending.map(|it| ("ends with".into(), it.to_string())));
            normaliser.normalise(seen)
        };
        let [before, after] = stdout;
        (
            observe(self, before, &self.stderr, releases[0]),
            observe(
                other,
                after,
                &other.as_if_given(self, &other.stderr),
                releases[1],
            ),
        )
    }

    fn read(&self, stdout: &str) -> Read {
        // A subcommand prints one document, on many lines.
        if let Some(document) = serde_json::from_str::<Value>(stdout)
            .ok()
            .filter(|_| !self.line.runs_a_session())
        {
            return vec![document].into();
        }
        let mut printed = read(stdout.as_bytes());
        // omp's lists ride in frames whether a client reads them or not.
        let asked_for_list = |frame: &Value| frame["command"] == "get_available_commands";
        for frame in printed.frames.iter_mut().filter(|it| !asked_for_list(it)) {
            match self.line.mode {
                Mode::Acp => take_out_of_acp(frame),
                _ => take_out_catalogues(frame),
            }
        }
        printed
    }

    /// What the model has said, which the scenario put in and which is so no wording of omp's.
    fn answers(&self, frames: &[Value]) -> Value {
        if self.line.mode == Mode::Text && self.line.runs_a_session() {
            return frames.into();
        }
        let said = frames.iter().flat_map(|frame| {
            let message = Some(&frame["message"]).filter(|it| it["role"] == "assistant");
            let update = &frame["params"]["update"];
            let chunk = update["content"]["text"].as_str();
            message.into_iter().flat_map(texts).chain(chunk)
        });
        said.collect()
    }

    /// `output` with the ids and texts that `other` was given, in the place of this call's.
    fn as_if_given(&self, other: &Self, output: &str) -> String {
        let escaped = |text: &str| {
            let json = Value::from(text.trim()).to_string();
            json[1..json.len() - 1].to_owned()
        };
        let mut pairs: Vec<_> = self
            .line
            .words
            .iter()
            .zip(&other.line.words)
            .map(|(a, b)| (&**a, &**b))
            .collect();
        let inputs = self.input.iter().zip(&other.input);
        for (own, theirs) in inputs.take_while(|(a, b)| command_name(a) == command_name(b)) {
            pair_texts(own, theirs, &mut pairs);
        }
        pairs.retain(|(own, theirs)| own != theirs && own.trim().len() >= MIN_REPLACED_BYTES);
        let replace = |text: String, (own, theirs)| text.replace(&escaped(own), &escaped(theirs));
        pairs.into_iter().fold(output.into(), replace)
    }
}

/// The strings that stand in one place of the two values.
fn pair_texts<'a>(one: &'a Value, other: &'a Value, pairs: &mut Vec<(&'a str, &'a str)>) {
    match (one, other) {
        (Value::String(one), Value::String(other)) => pairs.push((one, other)),
        (Value::Array(one), Value::Array(other)) => {
            one.iter()
                .zip(other)
                .for_each(|(a, b)| pair_texts(a, b, pairs));
        }
        (Value::Object(fields), _) => {
            fields
                .iter()
                .for_each(|(name, it)| pair_texts(it, &other[name], pairs));
        }
        _ => {}
    }
}

fn settled(text: &str) -> String {
    TEMPORARY_PATH
        .replace_all(text, "«temporary path»")
        .into_owned()
}
