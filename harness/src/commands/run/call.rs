//! One call of the stand-in: it records another stand-in, or is the fake, or starts real omp.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use fake_omp::shared::ledger::{self, Event, Player};
use fake_omp::shared::omp_folder::running_program;
use fake_omp::shared::trace::{self, Stream};
use ompkit_protocol::process::go_on_as;
use ompkit_protocol::text::inert_line;

use super::recorded::record;
use super::{PRIVATE, SETTINGS, Settings, system};
use crate::commands::record::reenact;
use crate::host::target::Target;

/// As the fake exits when it is set up wrongly or has run out of replies.
pub const COULD_NOT_RUN: u8 = 2;

/// If this process is a stand-in, plays its call of omp. It takes over the streams and signals.
pub fn play_if_stand_in() -> Option<ExitCode> {
    let program = running_program()?;
    let settings = fs::read(program.with_file_name(PRIVATE).join(SETTINGS)).ok()?;
    Some(play(&program, &settings).unwrap_or_else(|error| {
        say(&error.to_string());
        ledger::note(Event::Unplayed(error.to_string()));
        ExitCode::from(COULD_NOT_RUN)
    }))
}

fn play(program: &Path, settings: &[u8]) -> io::Result<ExitCode> {
    ledger::fail_oversized_writes();
    let settings: Settings = serde_json::from_slice(settings)?;
    let args: Vec<_> = env::args_os().skip(1).collect();
    // A stand-in that is called within another run still keeps its own ledger.
    let is_missing = |(name, default): &(String, OsString)| match env::var_os(name) {
        Some(value) if name == ledger::RUN_VARIABLE => value != *default,
        value => value.is_none_or(|value| value.is_empty()),
    };
    let defaults = settings.defaults.iter().cloned();
    let missing: Vec<_> = defaults.filter(is_missing).collect();
    system::with_variables(missing, program, || {
        #[cfg(unix)]
        if let Some(asked) = &settings.asked {
            return if fake_omp::shared::notes::are_taken() {
                system::play_real(&settings, &asked.target(&settings.private)?, &args)
            } else {
                super::memo::play(&settings, asked, &args)
            }
            .map(reenact);
        }
        match (&settings.record, &settings.target) {
            (Some((folder, player)), _) => record(&settings, folder, player, args),
            (None, Some(target)) if !target.fake => {
                system::play_real(&settings, target, &args).map(reenact)
            }
            (None, fake) => play_fake(fake.as_ref(), args),
        }
    })
}

/// `fake` is another build of the fake, to play in place of the one that is built in.
fn play_fake(fake: Option<&Target>, args: Vec<OsString>) -> io::Result<ExitCode> {
    let replays = env::var_os("FAKE_OMP_REPLAY").is_some_and(|it| !it.is_empty());
    let player = if replays {
        Player::Replay
    } else {
        Player::Fake
    };
    ledger::note(Event::Call(player));
    match fake {
        Some(fake) => Err(go_on_as(Command::new(&fake.program).args(&args))),
        None => Ok(fake_omp::run(args)),
    }
}

pub(super) fn say(text: &str) {
    let line = format!("ompkit: {}\n", inert_line(text));
    trace::printed(Stream::Stderr, line.as_bytes());
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
