//! One call of the stand-in: it records another stand-in, or is the fake, or starts real omp.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use fake_omp::trace::{self, Stream};
use ompkit_protocol::process::{go_on_as, program_name};
use ompkit_protocol::text::inert_line;

use super::recorded::record;
use super::{PRIVATE, PROGRAM, SETTINGS, Settings, system};

/// As the fake exits when it is set up wrongly or has run out of replies.
pub(super) const COULD_NOT_RUN: u8 = 2;

/// If this process is a stand-in, plays its call of omp. It takes over the streams and signals.
pub fn play_if_stand_in() -> Option<ExitCode> {
    let program = env::current_exe().ok()?;
    // macOS gives the path that was run, which may be a driver's link to the stand-in.
    let program = dunce::canonicalize(program).ok()?;
    program_name(&program).filter(|name| *name == PROGRAM)?;
    let settings = fs::read(program.with_file_name(PRIVATE).join(SETTINGS)).ok()?;
    Some(play(&program, &settings).unwrap_or_else(|error| {
        say(&error.to_string());
        ExitCode::from(COULD_NOT_RUN)
    }))
}

fn play(program: &Path, settings: &[u8]) -> io::Result<ExitCode> {
    let settings: Settings = serde_json::from_slice(settings)?;
    let args = Vec::from_iter(env::args_os().skip(1));
    let is_missing = |name: &str| env::var_os(name).is_none_or(|value| value.is_empty());
    let defaults = settings.defaults.iter().cloned();
    let missing = Vec::from_iter(defaults.filter(|(name, _)| is_missing(name)));
    system::with_variables(missing, program, || {
        match (&settings.record, &settings.target) {
            (Some((folder, player)), _) => record(&settings, folder, player, args),
            (None, None) => Ok(fake_omp::run(args)),
            (None, Some(fake)) if fake.fake => {
                Err(go_on_as(Command::new(&fake.program).args(&args)))
            }
            (None, Some(target)) => Ok(system::play_real(&settings, target, &args)?.reenact()),
        }
    })
}

impl Settings {
    /// Keeps a line for the end of the run.
    pub(super) fn note(&self, text: &str) {
        let line = format!("{}\n", inert_line(text));
        let _ = super::journal::append(&self.private.join(super::NOTES), &line);
    }
}

pub(super) fn say(text: &str) {
    let line = format!("ompkit: {}\n", inert_line(text));
    trace::printed(Stream::Stderr, line.as_bytes());
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
