//! `--help` and `--version`.

use std::fmt::Write;

use super::{FLAGS, SHORT};

#[derive(Debug, Clone, Copy)]
pub(crate) enum About {
    Help,
    Version,
    /// `--version` after another argument, for which omp leaves out its name.
    BareVersion,
}

impl About {
    pub(crate) fn text(self, version: &str) -> String {
        match self {
            Self::Help => help(version),
            Self::Version => format!("omp/{version}\n"),
            Self::BareVersion => format!("{version}\n"),
        }
    }
}

/// The flags are laid out as omp lays them out, since programs read them from there.
fn help(version: &str) -> String {
    let mut text = format!("omp v{version}\n\nUSAGE\n  $ omp [COMMAND]\n\nFLAGS\n");
    for flag in FLAGS.split(' ') {
        let name = flag.trim_end_matches('=');
        let short = SHORT.iter().find(|(_, long)| *long == name);
        let short = short.map_or(String::new(), |(short, _)| format!("{short},"));
        let value = if flag.ends_with('=') { "<value>" } else { "" };
        let _ = writeln!(text, "  {short:3} --{flag}{value}");
    }
    text + include_str!("help.txt")
}
