//! Ending before any turn has run, and writing to a stderr that may be gone.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use ompkit_protocol::text::inert;

use crate::shared::language::Language;
use crate::shared::ledger::{self, Event};
use crate::shared::trace::{self, Stream};

/// The exit code when the fake itself cannot go on. omp uses it for a wrong command line.
pub(crate) const COULD_NOT_RUN: u8 = 2;

/// An early end, with its words for stderr.
#[derive(Debug)]
pub(crate) struct EarlyExit {
    pub(crate) code: u8,
    pub(crate) message: String,
    /// Why the call could not be played, if the failure is the fake's and not one that omp has too.
    unplayed: Option<String>,
}

impl EarlyExit {
    /// A failure that real omp has too, in its words.
    pub(crate) fn omp(message: impl Into<String>) -> Self {
        Self {
            code: 1,
            message: message.into(),
            unplayed: None,
        }
    }

    /// A wrong command line, in omp's words.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self {
            code: COULD_NOT_RUN,
            message: format!("Error: {message}\nRun `omp --help` for available flags."),
            unplayed: None,
        }
    }

    /// A mistake in how the fake is set up, or something that it does not model.
    pub(crate) fn fake(message: impl Display) -> Self {
        Self {
            code: COULD_NOT_RUN,
            message: format!("fake-omp: {message}"),
            unplayed: Some(message.to_string()),
        }
    }

    /// Says it on stderr, and to the run and the fixture if they are to fail for it.
    pub(crate) fn tell(&self) {
        if let Some(why) = &self.unplayed {
            ledger::note(Event::Unplayed(why.clone()));
        }
        say(&self.message);
    }

    pub(crate) fn report(self) -> ExitCode {
        self.tell();
        ExitCode::from(self.code)
    }
}

/// The words of a refusal.
pub(crate) fn not_modelled(what: impl Display) -> String {
    format!("{what} is not modelled; {}", use_real_omp())
}

/// How to move onto real omp, in the language of the test that made this call.
pub(crate) fn use_real_omp() -> String {
    match Language::of_call() {
        Some(language) => format!("run this test on real omp with {}", language.real_only()),
        None => "run this on real omp with `ompkit run --omp-version latest`".into(),
    }
}

/// Writes a line to stderr.
pub(crate) fn say(message: &str) {
    let line = format!("{}\n", inert(message));
    trace::printed(Stream::Stderr, line.as_bytes());
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
