//! The changes and failures that a team has listed as not mattering, each with its reason.

use std::io;
use std::path::Path;

use ompkit_protocol::text::decode_exactly;
use ompkit_protocol::{file, nesting};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::alarm::report::{Case, Difference, Run, Status};
use crate::client::frame::text_fits;

/// The newest format that this release reads.
const FORMAT: u32 = 1;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownChanges {
    #[serde(rename = "format")]
    _format: u32,
    #[serde(default, rename = "change")]
    changes: Vec<KnownChange>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownChange {
    /// Text of the change's line. Without it, all that the check shows is known, its failure too.
    what: Option<String>,
    /// The name of a check, in which `*` stands for any text.
    check: Option<String>,
    why: String,
}

impl KnownChanges {
    pub fn open(path: &Path) -> io::Result<Self> {
        let read = || {
            let list: Self = read_list(path, FORMAT)?;
            let mut mistakes = list.changes.iter().zip(1..).filter_map(|(known, number)| {
                Some(format!("[[change]] number {number} {}", known.mistake()?))
            });
            match mistakes.next() {
                Some(mistake) => Err(io::Error::other(mistake)),
                None => Ok(list),
            }
        };
        read().map_err(|error| {
            let why = format!(
                "cannot read the known changes in {}: {error}",
                path.display()
            );
            io::Error::new(error.kind(), why.trim_end())
        })
    }

    /// Takes what is known out of the news, and gives the run a note for each entry.
    pub fn apply(&self, run: &mut Run) {
        for known in &self.changes {
            let cases = run.cases.iter_mut().filter(|case| known.is_about(case));
            let shows: Vec<_> = cases.map(|case| known.take_out_of(case)).collect();
            let name = known.what.iter().chain(&known.check).next();
            let name = name.map_or("", String::as_str);
            run.notes
                .push(match shows.iter().filter(|shows| **shows).count() {
                    0 => format!("Listed as known, and not seen in this run: {name}"),
                    _ => format!("Known: {name} ({})", known.why.trim()),
                });
        }
    }
}

impl KnownChange {
    fn mistake(&self) -> Option<&'static str> {
        let is_blank = |text: &String| text.trim().is_empty();
        let mut names = self.what.iter().chain(&self.check);
        if names.clone().next().is_none() || names.any(is_blank) {
            Some("names nothing; give it a `what` or a `check`")
        } else {
            is_blank(&self.why).then_some("has an empty `why`")
        }
    }

    fn is_about(&self, case: &Case) -> bool {
        self.check.iter().all(|name| text_fits(&case.name, name))
    }

    /// Says whether the case showed it.
    fn take_out_of(&self, case: &mut Case) -> bool {
        let what = self.what.as_deref().map(str::trim);
        let is_named = |it: &Difference| what.is_none_or(|what| it.is_named_by(what));
        let taken = case.differences.extract_if(.., |it| is_named(it));
        case.known_differences.extend(taken);
        if case.differences.is_empty() {
            case.diff.clear();
        }
        let fails = what.is_none() && matches!(case.status, Status::Failed { .. });
        case.known_failure |= fails;
        fails || case.known_differences.iter().any(is_named)
    }
}

/// Reads a list that people keep by hand, as TOML with this `format`.
pub(crate) fn read_list<T: DeserializeOwned>(path: &Path, newest_format: u32) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    let bytes = file::read(path, MAX_BYTES)?;
    let text = decode_exactly(&bytes).map_err(io::Error::other)?;
    nesting::check_toml(&text).map_err(|error| {
        let line = text[..error.offset].split('\n').count();
        io::Error::other(format!("line {line}: {error}"))
    })?;
    // Read first, since a later format may have keys that this one refuses.
    let Header { format } = toml::from_str(&text).map_err(io::Error::other)?;
    if format != newest_format {
        return Err(io::Error::other(format!(
            "it has format {format}, and this ompkit reads format {newest_format}; upgrade ompkit"
        )));
    }
    toml::from_str(&text).map_err(io::Error::other)
}
