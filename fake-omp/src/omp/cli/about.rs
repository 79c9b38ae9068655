//! `--help` and `--version`.

use std::fmt::Write;

use crate::shared::argv::{FlagFacts, SHORT};
use crate::shared::catalogue::FLAGS;
use crate::shared::release::Release;

#[derive(Debug, Clone, Copy)]
pub(crate) enum About {
    Help,
    Version,
    /// `--version` after another argument, for which omp leaves out its name.
    BareVersion,
}

impl About {
    pub(crate) fn text(self, release: &Release) -> String {
        let version = &release.version;
        match self {
            Self::Help => help(release),
            Self::Version => format!("omp/{version}\n"),
            Self::BareVersion => format!("{version}\n"),
        }
    }
}

/// The flags are laid out as omp lays them out, since programs read them from there.
fn help(release: &Release) -> String {
    let version = &release.version;
    let mut text = format!("omp v{version}\n\nUSAGE\n  $ omp [COMMAND]\n\nFLAGS\n");
    let flags = FLAGS
        .entries(release)
        .map(|it| (it.name, FlagFacts::of(it)));
    for (name, facts) in flags.filter(|(_, facts)| facts.is_listed) {
        let short = SHORT.iter().find(|(_, long)| *long == name);
        let short = short.map_or(String::new(), |(short, _)| format!("{short},"));
        let value = if facts.takes_value { "=<value>" } else { "" };
        let _ = writeln!(text, "  {short:3} --{name}{value}");
    }
    text += include_str!("help.txt");
    if let Some(profile) = release.stand_in() {
        let _ = writeln!(
            text,
            "\nfake-omp has no profile of {version}, and behaves as {profile}."
        );
    }
    text
}
