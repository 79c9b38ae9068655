//! A call as one side has seen it so far, boiled down to cues: a digest for the launch and for each
//! input, which is the same whenever omp would answer the same.

use std::collections::BTreeSet;
use std::env;
use std::ops::Range;
use std::path::PathBuf;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh64::xxh64;

use super::launch::{CallStart, sessions_of};
use super::renames::{Renames, ids};
use super::step::ClientAction;
use super::surroundings::DiskInputs;
use super::tape::Head;

/// A shorter id is a counter, and could stand in other text by chance.
const SHORTEST_MADE_UP_ID: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cue {
    /// Of the input alone.
    pub(super) input: String,
    /// Of what omp reads for it.
    pub(super) disk: String,
    /// The folders and ids that it brings in, which the digests leave out.
    pub(super) names: Vec<String>,
}

impl Cue {
    pub(super) fn fits(&self, other: &Self) -> bool {
        (&self.input, &self.disk) == (&other.input, &other.disk)
    }
}

pub(super) struct View<'a> {
    launch: &'a CallStart<'a>,
    places: Renames,
    temporary: Vec<String>,
    pub(super) cwds: BTreeSet<PathBuf>,
    pub(super) cues: Vec<Cue>,
    /// The earlier sessions that it may open.
    pub(super) transcripts: Vec<PathBuf>,
    /// All of stdout.
    pub(super) printed: Vec<u8>,
    /// Why no recording could stand for this call.
    pub(super) unfit: Option<String>,
}

impl<'a> View<'a> {
    pub(super) fn of(launch: &'a CallStart<'a>) -> Self {
        let temporary = [Ok(env::temp_dir()), dunce::canonicalize(env::temp_dir())];
        let temporary = temporary.into_iter().flatten();
        let mut view = Self {
            launch,
            places: Renames::default(),
            temporary: temporary
                .map(|it| it.join("").display().to_string())
                .collect(),
            cwds: [launch.cwd.clone()].into(),
            cues: Vec::new(),
            transcripts: Vec::new(),
            printed: Vec::new(),
            unfit: launch.unfit(),
        };
        for (name, place) in launch.places() {
            view.places.add(place, format!("<{name}>"));
        }
        let names = launch.places().map(|(_, place)| place).into();
        view.add(&launch.description(), names, |it| it.of_launch());
        view
    }

    pub(super) fn hear(&mut self, input: &ClientAction) -> &Cue {
        match input {
            ClientAction::Closed => self.add("closed", Vec::new(), |_| ()),
            ClientAction::Signal(signal) => {
                self.add(&format!("signal {signal}"), Vec::new(), |_| ())
            }
            ClientAction::Sent(sent) => {
                let text = String::from_utf8_lossy(&sent.0);
                if self.launch.line.mode.is_print() {
                    return self.add(&format!("sent {text}"), Vec::new(), |it| {
                        it.of_prompt(&text)
                    });
                }
                let command: Value = serde_json::from_str(&text).unwrap_or_default();
                let (mut text, mut names) = (format!("sent {text}"), Vec::new());
                let id = command["id"].as_str().unwrap_or_default();
                let is_made_up = id.len() >= SHORTEST_MADE_UP_ID && id.contains(char::is_numeric);
                if is_made_up && self.printed_at(id).is_none() {
                    text = text.replace(id, "<id>");
                    names.push(id.into());
                }
                if let Some(cwd) = command["params"]["cwd"].as_str()
                    && self.cwds.insert(cwd.into())
                {
                    let sessions = format!("/sessions/{}", sessions_of(cwd.as_ref()));
                    for place in [cwd.into(), sessions] {
                        let name = format!("<place {} {}>", self.cues.len(), names.len());
                        self.places.add(place.clone(), name);
                        names.push(place);
                    }
                }
                self.add(&text, names, |it| it.of_command(&command))
            }
        }
    }

    fn add(&mut self, text: &str, mut names: Vec<String>, look: impl Fn(&mut DiskInputs)) -> &Cue {
        let mut disk = DiskInputs::new(self.launch, &self.places, &self.cwds);
        look(&mut disk);
        let cue = Cue {
            input: self.digest(text, &mut names),
            disk: self.digest(&disk.text, &mut names),
            names,
        };
        self.unfit = self.unfit.take().or(disk.unfit);
        self.transcripts.extend(disk.transcripts);
        self.cues.push(cue);
        &self.cues[self.cues.len() - 1]
    }

    /// Each id and temporary folder counts only by where it first stood.
    fn digest(&self, text: &str, names: &mut Vec<String>) -> String {
        let text = self.places.text(text);
        let mut found: Vec<_> = self
            .temporary_folders(&text)
            .chain(ids(text.as_bytes()))
            .collect();
        found.sort_by_key(|it| (it.start, usize::MAX - it.end));
        let (mut blanked, mut copied) = (String::new(), 0);
        for range in found {
            if range.start < copied {
                continue;
            }
            let name = &text[range.clone()];
            let earlier = self.cues.iter().flat_map(|it| &it.names).chain(&*names);
            let number = earlier.clone().position(|it| it == name);
            let label = number
                .map(|it| it.to_string())
                .or_else(|| self.printed_at(name));
            let label = label.unwrap_or(earlier.count().to_string());
            names.extend(number.is_none().then(|| name.to_owned()));
            blanked += &format!("{}<{label}>", &text[copied..range.start]);
            copied = range.end;
        }
        format!("{:016x}", xxh64((blanked + &text[copied..]).as_bytes(), 0))
    }

    /// Of each path below the temporary folder, all but the name of its file.
    fn temporary_folders(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let starts = self
            .temporary
            .iter()
            .flat_map(move |it| text.match_indices(it));
        let begins_path = |&(start, _): &(usize, &str)| {
            !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '>')
        };
        starts.filter(begins_path).filter_map(|(start, root)| {
            let rest = &text[start + root.len()..];
            let ends = |c: char| c.is_whitespace() || "\"'`\\,;:#<>()[]".contains(c);
            let path = rest.split(ends).next().filter(|it| !it.is_empty())?;
            let folder = match path.rsplit_once('/') {
                Some((folder, name)) if name.contains('.') || name.is_empty() => folder,
                _ => path.trim_end_matches('.'),
            };
            Some(start..start + root.len() + folder.len())
        })
    }

    /// Which of omp's own ids this is: the client may choose among them.
    fn printed_at(&self, name: &str) -> Option<String> {
        let before = &self.printed[..memmem::find(&self.printed, name.as_bytes())?];
        let line = &before[memchr::memrchr(b'\n', before).unwrap_or(0)..];
        let lines = memchr::memchr_iter(b'\n', before).count();
        Some(format!("line {lines}, id {}", ids(line).count()))
    }

    /// Whether these cues are the tape's. If so, its names for things become this call's.
    pub(super) fn pair_names(
        &self,
        head: &Head,
        cues: Range<usize>,
        renames: &mut Renames,
    ) -> bool {
        cues.into_iter()
            .all(|at| match (head.cues.get(at), self.cues.get(at)) {
                (Some(recorded), Some(given)) if recorded.fits(given) => {
                    for (old, new) in recorded.names.iter().zip(&given.names) {
                        renames.add(old, new);
                    }
                    true
                }
                _ => false,
            })
    }
}
