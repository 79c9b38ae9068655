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

pub mod moment;

use memchr::memmem;

use crate::shared::release::Release;
use crate::shared::words::listed;

/// One of omp's catalogues.
#[derive(Clone, Copy)]
pub struct Catalogue {
    /// The name of its two files.
    pub kind: &'static str,
    /// Its heading in the manual.
    pub title: &'static str,
    rows: &'static str,
    classes: &'static str,
}

macro_rules! catalogue {
    ($kind:literal, $title:literal) => {
        Catalogue {
            kind: $kind,
            title: $title,
            rows: include_str!(concat!("../../catalogue/", $kind, ".tsv")),
            classes: include_str!(concat!("../../catalogue/classes/", $kind, ".txt")),
        }
    };
}

/// By their long names, without the dashes.
pub const FLAGS: Catalogue = catalogue!("flags", "Flags");
/// With their other names.
pub const SUBCOMMANDS: Catalogue = catalogue!("subcommands", "Subcommands");
/// The commands of RPC mode.
pub const RPC_COMMANDS: Catalogue = catalogue!("rpc", "RPC commands");
/// The methods that an ACP client may call.
pub const ACP_METHODS: Catalogue = catalogue!("acp", "ACP methods");
/// The keys of `omp config list`.
pub const SETTINGS: Catalogue = catalogue!("settings", "Settings");
/// The variables that omp reads.
pub const VARIABLES: Catalogue = catalogue!("variables", "Variables");
/// What omp looks for in a project, and after `~/` in a home.
pub const FILES: Catalogue = catalogue!("files", "Files and folders");
/// The tools that come with omp, with the modes that offer each and its schema.
pub const TOOLS: Catalogue = catalogue!("tools", "Tools");
/// Each `tool.parameter`, and each `tool.path:form`.
pub const PARAMETERS: Catalogue = catalogue!("parameters", "Parameters and forms of paths");
/// The slash commands that come with omp.
pub const COMMANDS: Catalogue = catalogue!("commands", "Slash commands");
/// The abilities of the models of the best-known providers, by `provider/id`.
pub const MODELS: Catalogue = catalogue!("models", "Well-known models");

/// Every catalogue, in the order of the manual.
pub const ALL: &[Catalogue] = &[
    FLAGS,
    SUBCOMMANDS,
    RPC_COMMANDS,
    ACP_METHODS,
    COMMANDS,
    MODELS,
    TOOLS,
    PARAMETERS,
    SETTINGS,
    VARIABLES,
    FILES,
];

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

impl Entry {
    fn parse(row: &'static str) -> Self {
        let cut = |text: &'static str| match memchr::memchr(b'\t', text.as_bytes()) {
            Some(at) => (&text[..at], &text[at + 1..]),
            None => (text, ""),
        };
        let (name, rest) = cut(row);
        let (profiles, facts) = cut(rest);
        Self {
            name,
            profiles,
            facts,
        }
    }
}

impl Class {
    /// None for a line that is no heading.
    fn parse(line: &'static str) -> Option<Self> {
        Some(match line.strip_prefix('[')?.split_once("] ") {
            Some(("played", cases)) => Self::Played(cases),
            Some(("no effect", reason)) => Self::NoEffect(reason),
            Some(("refused", moment)) => Self::Refused(moment),
            _ => Self::Unclassed,
        })
    }

    /// Whether a call may go on with it.
    pub fn is_allowed(self) -> bool {
        matches!(self, Self::Played(_) | Self::NoEffect(_))
    }
}

impl Catalogue {
    /// The rows of every profile.
    pub fn rows(self) -> impl Iterator<Item = Entry> {
        self.rows.lines().map(Entry::parse)
    }

    /// The rows that hold this text. Every launch asks, and this is far quicker than reading each.
    pub(crate) fn rows_with(self, text: &str) -> impl Iterator<Item = Entry> {
        let (finder, mut rest) = (memmem::Finder::new(text), self.rows);
        std::iter::from_fn(move || {
            let at = finder.find(rest.as_bytes()).filter(|_| !rest.is_empty())?;
            let start = memchr::memrchr(b'\n', &rest.as_bytes()[..at]).map_or(0, |it| it + 1);
            let end =
                memchr::memchr(b'\n', &rest.as_bytes()[at..]).map_or(rest.len(), |it| at + it);
            let row = &rest[start..end];
            rest = rest.get(end + 1..).unwrap_or_default();
            Some(Entry::parse(row))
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
        let starts =
            words(self.rows, name).filter(|&at| at == 0 || self.rows[..at].ends_with('\n'));
        let mut rows = starts.filter_map(|at| self.rows[at..].lines().next().map(Entry::parse));
        rows.find(|entry| listed(entry.profiles, &release.profile()))
    }

    /// Each name that has been given a class.
    pub fn classed(self) -> impl Iterator<Item = (&'static str, Class)> {
        let mut class = Class::Unclassed;
        let lines = self.classes.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(move |line| {
            class = Class::parse(line).unwrap_or(class);
            let names = if line.starts_with('[') { "" } else { line };
            names.split_whitespace().map(move |name| (name, class))
        })
    }

    /// The lines of its classes that begin with `# `, which the manual prints.
    pub fn notes(self) -> impl Iterator<Item = &'static str> {
        self.classes
            .lines()
            .filter_map(|line| line.strip_prefix("# "))
    }

    /// The class of a name.
    pub fn class(self, name: &str) -> Class {
        let class_at = |at: usize| {
            let mut lines = self.classes[..at + name.len()].lines().rev();
            lines.next().filter(|own| !own.starts_with(['#', '[']))?;
            lines.find_map(Class::parse)
        };
        let found = words(self.classes, name).find_map(class_at);
        found.unwrap_or(Class::Unclassed)
    }
}

/// Each place at which `word` stands between white space.
fn words(text: &'static str, word: &str) -> impl Iterator<Item = usize> {
    let is_gap = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_whitespace);
    let (bytes, length) = (text.as_bytes(), word.len());
    memmem::find_iter(bytes, word).filter(move |&at| {
        length > 0 && is_gap(bytes[..at].last()) && is_gap(bytes.get(at + length))
    })
}
