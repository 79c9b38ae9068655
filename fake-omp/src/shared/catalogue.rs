//! What real omp has, and what the fake does about each thing.
//!
//! `catalogue/KIND.tsv` is written by `ompkit catalogue`. A row is a name, the profiles that have it,
//! and its facts as JSON; a name whose facts differ between profiles has several rows.
//!
//! `catalogue/classes/KIND.txt` is written by hand. A heading gives a class, and the names below it,
//! with white space between them, have that class:
//!
//! ```text
//! [played] suite/case suite/another
//! [no effect] Why a driver cannot tell.
//! [refused] When it would matter.
//! ```
//!
//! Both are read in place, since the fake looks up only a few names in a call.

use crate::shared::release::Release;
use crate::shared::words::listed;

/// One of omp's catalogues.
#[derive(Clone, Copy)]
pub struct Catalogue {
    /// The name of its two files.
    pub kind: &'static str,
    rows: &'static str,
    classes: &'static str,
}

macro_rules! catalogue {
    ($kind:literal) => {
        Catalogue {
            kind: $kind,
            rows: include_str!(concat!("../../catalogue/", $kind, ".tsv")),
            classes: include_str!(concat!("../../catalogue/classes/", $kind, ".txt")),
        }
    };
}

/// The keys of `omp config list`.
pub const SETTINGS: Catalogue = catalogue!("settings");

/// Every catalogue, in the order of the manual.
pub const ALL: &[Catalogue] = &[SETTINGS];

/// One row of a catalogue.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// It has no white space.
    pub name: &'static str,
    /// With spaces between them.
    pub profiles: &'static str,
    /// JSON, or empty.
    pub facts: &'static str,
}

/// What the fake does about an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// These checks, with spaces between them, show it equal on both players.
    Played(&'static str),
    /// A driver cannot tell, for this reason.
    NoEffect(&'static str),
    /// The fake refuses it at this moment.
    Refused(&'static str),
    /// Nobody has classed it, so the fake refuses it as soon as it meets it.
    Unclassed,
}

impl Class {
    /// Whether a call may go on with it.
    pub fn is_allowed(self) -> bool {
        matches!(self, Self::Played(_) | Self::NoEffect(_))
    }
}

impl Catalogue {
    /// The rows of every profile.
    pub fn rows(self) -> impl Iterator<Item = Entry> {
        self.rows.lines().map(|row| {
            let mut cells = row.splitn(3, '\t');
            let [name, profiles, facts] = std::array::from_fn(|_| cells.next().unwrap_or_default());
            Entry {
                name,
                profiles,
                facts,
            }
        })
    }

    /// The entries of one release, in omp's order.
    pub fn entries(self, release: &Release) -> impl Iterator<Item = Entry> + use<> {
        let profile = release.profile();
        self.rows()
            .filter(move |entry| listed(entry.profiles, &profile))
    }

    /// The entry of this name, if the release has one.
    pub fn entry(self, release: &Release, name: &str) -> Option<Entry> {
        let mut rows = self.rows().filter(|entry| entry.name == name);
        rows.find(|entry| listed(entry.profiles, &release.profile()))
    }

    /// Each name that has been given a class.
    pub fn classed(self) -> impl Iterator<Item = (&'static str, Class)> {
        let mut class = Class::Unclassed;
        let lines = self.classes.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(move |line| {
            let heading = line.strip_prefix('[').and_then(|it| it.split_once("] "));
            class = match heading {
                Some(("played", cases)) => Class::Played(cases),
                Some(("no effect", reason)) => Class::NoEffect(reason),
                Some(("refused", moment)) => Class::Refused(moment),
                Some(_) => Class::Unclassed,
                None => class,
            };
            let names = if heading.is_some() { "" } else { line };
            names.split_whitespace().map(move |name| (name, class))
        })
    }

    /// The class of a name.
    pub fn class(self, name: &str) -> Class {
        let found = self.classed().find(|(classed, _)| *classed == name);
        found.map_or(Class::Unclassed, |(_, class)| class)
    }
}
