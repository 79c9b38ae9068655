//! `ompkit run`: a program named `omp` that is the fake, or real omp on the scripted model.
//!
//! That program, the stand-in, is this executable with a file of settings beside it. It needs no
//! server and no parent: each call reads the settings and its own environment, and plays the
//! scenario by itself. So a test fixture can write one and hand out its path, and [`StandIn::run`]
//! only adds PATH, the signals and the cleaning up.

mod call;
mod defaults;
#[cfg(unix)]
mod dotenv;
mod environment;
#[cfg(unix)]
mod input;
mod leftovers;
#[cfg(unix)]
mod memo;
#[cfg(unix)]
mod models;
#[cfg(unix)]
mod outcome;
mod project_omp;
#[cfg(unix)]
mod real;
mod recorded;
mod release;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod users_home;
#[cfg(windows)]
mod windows;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use fake_omp::shared::ledger::{self, Ledger, Player};
use fake_omp::shared::omp_folder::OmpFolder;
use fake_omp::shared::origin::{KEEP_VARIABLE, Start};
use fake_omp::shared::stand_in::{self, PRIVATE};
use fake_omp::shared::summary::Summary;
use ompkit_protocol::process::{cannot_start, needs_unix};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::commands::record::Exit;
use crate::host::sandbox::scratch;
use crate::host::target::Target;
use environment::{OWN_CONFIGURATION, SETTING_VARIABLES};
use release::WantedRelease;
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub use call::{COULD_NOT_RUN, play_if_stand_in};
pub use system::unless_stopped;

/// The exit code of a call that only the fake could play. Automake and Meson take it for a skip.
pub const FAKE_ONLY: u8 = 77;

const SETTINGS: &str = "settings.json";

/// What a stand-in plays.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The built-in fake if there is none.
    pub target: Option<Target>,
    /// A built-in name or a file, for the calls that name no scenario.
    pub scenario: Option<OsString>,
    /// A new or empty folder in which each call is recorded.
    pub record: Option<PathBuf>,
    /// A folder of recorded calls to give back.
    pub replay: Option<PathBuf>,
    /// The release that plays and records what `replay` lacks. Without a target, it is installed when
    /// a call needs it.
    pub release: Option<String>,
    /// Folders in which `write` and `edit` calls change files, for the calls that name none.
    pub workspaces: Vec<PathBuf>,
    /// The stand-in outlives this process, so its calls must not end when this process does.
    pub outlives: bool,
    /// The fake's variables, in place of those of this process.
    pub variables: Option<Vec<(&'static str, OsString)>>,
}

/// What a call learns from the file beside its program.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Settings {
    /// The private folder of the outermost stand-in.
    private: PathBuf,
    target: Option<Target>,
    /// For a call that lacks these variables, as under a driver that clears omp's environment.
    defaults: Vec<(String, OsString)>,
    /// The folder for recordings, and the stand-in that plays what is recorded.
    record: Option<(PathBuf, PathBuf)>,
    asked: Option<WantedRelease>,
    /// The user's own home.
    home: Option<PathBuf>,
}

/// A folder that holds a program named `omp`.
pub struct StandIn {
    folder: PathBuf,
    settings: Settings,
    /// A variable that every process below the command inherits, and is found by at the end.
    mark: String,
    player: Player,
    _temporary: Option<TempDir>,
}

impl StandIn {
    /// One in a temporary folder, which goes when it is dropped.
    pub fn temporary(ompkit: &Path, options: Options) -> io::Result<Self> {
        let folder = scratch()?;
        let stand_in = Self::write(folder.path(), ompkit, options)?;
        Ok(Self {
            _temporary: Some(folder),
            ..stand_in
        })
    }

    /// One in a new or empty folder, which stays.
    pub fn write(folder: &Path, ompkit: &Path, options: Options) -> io::Result<Self> {
        if cfg!(windows) && (options.record.is_some() || options.release.is_some()) {
            return Err(needs_unix("recording"));
        }
        let folder = empty_folder(folder, "write an omp")?;
        let private = folder.join(PRIVATE);
        fs::create_dir(&private)?;
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let mark = format!("OMPKIT_RUN_{random:016X}");
        let (mut defaults, player) = defaults::settle(&private, &options)?;
        defaults.push((mark.clone(), "1".into()));
        defaults.push((ledger::RUN_VARIABLE.into(), private.clone().into()));
        begin_ledger(&private, options.outlives)?;
        let mut settings = Settings {
            target: options
                .target
                .map(|target| target.outliving(private.join("cache"))),
            home: env::home_dir(),
            record: None,
            asked: None,
            defaults,
            private,
        };
        if let Some((release, recordings)) = options.release.zip(options.replay) {
            settings.asked = Some(WantedRelease::new(&release, &recordings, ompkit)?);
            if let Some(target) = settings.target.take() {
                WantedRelease::keep(&target, &settings.private)?;
            }
        }
        if let Some(recordings) = &options.record {
            let recordings = empty_folder(recordings, "record")?;
            let player = install(&settings.private.join("player"), ompkit, &settings)?;
            settings.record = Some((recordings, player));
        }
        install(&folder, ompkit, &settings)?;
        Ok(Self {
            folder,
            settings,
            mark,
            player,
            _temporary: None,
        })
    }

    /// The program named `omp`.
    pub fn program(&self) -> PathBuf {
        OmpFolder(&self.folder).program()
    }

    /// The variables that a call gets if it does not set them itself.
    pub fn defaults(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let defaults = self.settings.defaults.iter();
        defaults.map(|(name, value)| (name.as_str(), value.as_os_str()))
    }

    /// The value of one of those variables.
    pub fn default(&self, variable: &str) -> Option<&OsStr> {
        self.defaults()
            .find_map(|(name, value)| (name == variable).then_some(value))
    }

    /// A command with the user's folder and environment, and this `omp` first on its PATH.
    pub fn command(&self, program: &OsStr, args: &[OsString]) -> io::Result<Command> {
        project_omp::refuse_if_it_wins(program, args)?;
        let rest = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let search_path = OmpFolder(&self.folder).search_path(Some(&rest))?;
        let mut command = Command::new(system::find(program, &search_path));
        for name in SETTING_VARIABLES.iter().chain(OWN_CONFIGURATION) {
            command.env_remove(name);
        }
        command
            .args(args)
            .envs(self.defaults())
            .envs(project_omp::displace(&self.folder)?)
            .env("PATH", search_path)
            .env(stand_in::VARIABLE, self.program());
        Ok(command)
    }

    /// Runs a command in this process's place, with its streams and signals, and then ends whatever
    /// it has left running. It belongs in a program's `main`.
    pub fn run(&self, program: &OsStr, args: &[OsString]) -> io::Result<Finished> {
        let command = self.command(program, args)?;
        system::run_and_clean_up(command, &self.mark).map_err(|error| cannot_start(program, error))
    }

    /// Kills whatever a command of this stand-in has left running.
    pub(crate) fn end_all(&self) {
        system::kill_marked(&self.mark);
    }

    /// What became of its calls.
    pub fn summary(&self) -> Summary {
        Summary::of(&Ledger::at(&self.settings.private), self.player)
    }
}

/// Whether a folder has recordings that stand for this release, so that it may never be needed.
pub fn holds_release(folder: &Path, release: &str) -> bool {
    #[cfg(unix)]
    return memo::holds_release(folder, release);
    #[cfg(windows)]
    return (folder, release, false).2;
}

/// Saves what this stand-in has played on real omp in the folder that it replays. Gives what there is
/// to say of that folder.
pub fn settle(program: &Path) -> io::Result<Vec<String>> {
    let settings = fs::read(program.with_file_name(PRIVATE).join(SETTINGS))?;
    let settings: Settings = serde_json::from_slice(&settings)?;
    match &settings.asked {
        #[cfg(unix)]
        Some(asked) => memo::settle(&settings.private, asked).map_err(|error| {
            io::Error::other(format!(
                "cannot record in {}: {error}",
                asked.folder.display()
            ))
        }),
        _ => Ok(Vec::new()),
    }
}

/// Makes the ledger, and saves how this process was started, which tells the calls what is the user's.
fn begin_ledger(private: &Path, outlives: bool) -> io::Result<()> {
    let (ledger, mut start) = (Ledger::at(private), Start::now());
    ledger.begin()?;
    start.pid.take_if(|_| outlives);
    let keep = env::var_os(KEEP_VARIABLE).unwrap_or_default();
    if let Some(remark) = start.save(private, &keep)? {
        ledger.add(None, remark);
    }
    Ok(())
}

/// How a command ended.
#[derive(Debug, Clone, Copy)]
pub struct Finished {
    pub ending: Exit,
    /// A signal that asked the run to stop, whatever the command made of it.
    pub interruption: Option<i32>,
}

fn empty_folder(folder: &Path, purpose: &str) -> io::Result<PathBuf> {
    let made = fs::create_dir_all(folder).and_then(|()| match fs::read_dir(folder)?.next() {
        Some(_) => Err(io::Error::other("it is not empty; name a new folder")),
        None => dunce::canonicalize(folder),
    });
    made.map_err(|error| {
        let why = format!("cannot {purpose} in {}: {error}", folder.display());
        io::Error::new(error.kind(), why)
    })
}

/// Makes an `omp` that is `ompkit`, with these settings beside it.
fn install(folder: &Path, ompkit: &Path, settings: &Settings) -> io::Result<PathBuf> {
    fs::create_dir_all(folder.join(PRIVATE))?;
    fs::write(
        folder.join(PRIVATE).join(SETTINGS),
        serde_json::to_vec(settings)?,
    )?;
    OmpFolder(folder).link_or_copy(ompkit)
}
