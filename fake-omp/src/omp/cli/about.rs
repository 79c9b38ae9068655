//! `--help` and `--version`.

use std::fmt::Write;

use crate::shared::argv::SHORT;
use crate::shared::release::{FLAGS, Release};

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
    for flag in release.list(FLAGS) {
        let name = flag.trim_end_matches('=');
        let short = SHORT.iter().find(|(_, long)| *long == name);
        let short = short.map_or(String::new(), |(short, _)| format!("{short},"));
        let value = if flag.ends_with('=') { "<value>" } else { "" };
        let _ = writeln!(text, "  {short:3} --{flag}{value}");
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
