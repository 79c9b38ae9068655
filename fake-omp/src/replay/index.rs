//! Which calls of a large folder are worth loading. The first call of a run reads them all, and leaves
//! a line for each in the run's own folder.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use ompkit_protocol::file::{self, Mode};
use xxhash_rust::xxh32::xxh32;

use super::likeness::MASK;
use super::volatile::outline;
use super::{Error, Setup, waited_for_stdin};
use crate::shared::ledger::RUN_VARIABLE;
use crate::shared::os::variable;
use crate::shared::recording::{self, Masked, Played, Recording, Stream};

/// In place of a key: a recording with masked text, or none, may fit any call.
const ANY: &str = "********";

/// Lines of four words: the keys of the arguments, the scenario and the prompt, and the folder's name.
pub(super) struct Index(String);

impl Index {
    /// `None` outside a run.
    pub(super) fn of(folder: &Path) -> Result<Option<Self>, Error> {
        let Some(private) = variable(RUN_VARIABLE).map(PathBuf::from) else {
            return Ok(None);
        };
        let changed = fs::metadata(folder)?.modified()?;
        let path = private.join(format!(
            "replay-{}",
            xxh32(format!("{folder:?} {changed:?}").as_bytes(), 0)
        ));
        if let Ok(lines) = fs::read_to_string(&path) {
            return Ok(Some(Self(lines)));
        }
        let mut lines = String::new();
        for call in recording::expected_calls(folder) {
            let name = call.file_name().unwrap_or_default().display();
            let _ = writeln!(
                lines,
                "{} {name}",
                keys(&Recording::load_intact(&call)?).join(" ")
            );
        }
        // Without the file, the next call is only slower.
        let _ = file::replace(&path, lines.as_bytes(), Mode::Private);
        Ok(Some(Self(lines)))
    }

    /// The names of those that may be this call, in their order. `prompt` reads stdin, and is asked
    /// only where omp would have.
    pub(super) fn candidates(
        &self,
        args: &[String],
        prompt: impl FnOnce() -> Result<String, Error>,
    ) -> Result<Vec<&str>, Error> {
        let wanted = key(&args.join(" "));
        let mut lines: Vec<_> = self.lines_with(&wanted).collect();
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        lines.extend(self.lines_with(ANY));
        let setup = Setup::of_process().ok().flatten();
        let scenario = setup.map(|it| scenario_key(&it.played(&[], |_| false)));
        narrow(&mut lines, 1, scenario.as_deref());
        if lines
            .iter()
            .all(|it| word(it, 2) != ANY || word(it, 0) == ANY)
        {
            narrow(&mut lines, 2, Some(&key(&prompt()?)));
        }
        lines.sort_unstable_by_key(|it| it.as_ptr());
        Ok(lines.iter().map(|it| &it[3 * (ANY.len() + 1)..]).collect())
    }

    fn lines_with<'a>(&'a self, arguments: &str) -> impl Iterator<Item = &'a str> {
        let found = memmem::find_iter(self.0.as_bytes(), arguments);
        let starts = found.filter(|&at| at == 0 || self.0.as_bytes()[at - 1] == b'\n');
        starts.filter_map(|at| {
            Some(&self.0[at..at + memchr::memchr(b'\n', &self.0.as_bytes()[at..])?])
        })
    }
}

/// Leaves all if none has the key, since a call may be near enough without it.
fn narrow(lines: &mut Vec<&str>, place: usize, wanted: Option<&str>) {
    if lines.iter().any(|it| Some(word(it, place)) == wanted) {
        lines.retain(|it| [wanted, Some(ANY)].contains(&Some(word(it, place))));
    }
}

fn word(line: &str, place: usize) -> &str {
    &line[place * (ANY.len() + 1)..][..ANY.len()]
}

fn keys(recording: &Recording) -> [String; 3] {
    let header = &recording.header;
    let (args, prompt) = (
        header.args.join(" "),
        String::from_utf8_lossy(&recording.bytes[Stream::Stdin]),
    );
    let scenario = header.played.as_ref().map_or(ANY.into(), scenario_key);
    let takes_prompt = !recording.is_conversation() && waited_for_stdin(recording);
    let has_masks = args.contains(MASK) || takes_prompt && prompt.contains(MASK);
    if has_masks || header.masked == Masked::Prose || header.args.is_empty() {
        return [ANY.into(), scenario, ANY.into()];
    }
    [
        key(&args),
        scenario,
        if takes_prompt {
            key(&prompt)
        } else {
            ANY.into()
        },
    ]
}

fn scenario_key(played: &Played) -> String {
    key(&played.outline)
}

fn key(text: &str) -> String {
    let words: String = outline(text).split_whitespace().collect();
    format!("{:08x}", xxh32(words.as_bytes(), 0))
}
