//! A folder with a program named `omp`, to be put first on `PATH`. A fixture, `ompkit run` and
//! `ompkit record --stand-in` each make one.
//!
//! The search of `PATH` passes over a program that cannot run, as on a `noexec` mount, and would go on
//! to the user's own omp. So each way of making the program ends with a check that it can.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ompkit_protocol::file::{self, Mode};
use ompkit_protocol::process::{program_name, require_executable};

const NAME: &str = "omp";

/// The folder need not exist yet.
#[derive(Debug, Clone, Copy)]
pub struct OmpFolder<'a>(pub &'a Path);

impl OmpFolder<'_> {
    /// The path of its `omp`.
    pub fn program(self) -> PathBuf {
        self.0.join(NAME).with_extension(env::consts::EXE_EXTENSION)
    }

    /// Makes `omp` a hard link to an executable. A driver may resolve a symbolic link, which would
    /// lead the call away from the settings beside it.
    pub fn link(self, executable: &Path) -> io::Result<PathBuf> {
        self.make(|program| fs::hard_link(dunce::canonicalize(executable)?, program))
    }

    /// The same, or a copy where the executable is on another file system.
    pub fn link_or_copy(self, executable: &Path) -> io::Result<PathBuf> {
        let executable = dunce::canonicalize(executable)?;
        self.make(|program| {
            fs::hard_link(&executable, program)
                .or_else(|_| fs::copy(&executable, program).map(drop))
        })
    }

    /// Makes `omp` a script, in place of any that is there.
    pub fn write_script(self, script: &[u8]) -> io::Result<PathBuf> {
        self.make(|program| file::replace(program, script, Mode::Executable))
    }

    fn make(self, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
        let program = self.program();
        fs::create_dir_all(self.0)?;
        write(&program)?;
        require_executable(&program).map_err(|error| {
            let folder = self.0.display();
            let why = format!("cannot run a program in {folder}: {error}; see TMPDIR");
            io::Error::new(error.kind(), why)
        })?;
        Ok(program)
    }

    /// A value for `PATH` with this folder before the `rest`.
    pub fn search_path(self, rest: Option<&OsStr>) -> io::Result<OsString> {
        let rest = rest.into_iter().flat_map(env::split_paths);
        env::join_paths([self.0.to_owned()].into_iter().chain(rest)).map_err(io::Error::other)
    }

    /// A folder with a colon in its name cannot be on `PATH`.
    pub fn fits_in_path(self) -> bool {
        self.search_path(None).is_ok()
    }
}

/// The path of this process's program, if that is named `omp`.
pub fn running_program() -> Option<PathBuf> {
    // macOS gives the path that was run, which may be a driver's link to the program.
    let program = dunce::canonicalize(env::current_exe().ok()?).ok()?;
    (program_name(&program)? == NAME).then_some(program)
}
