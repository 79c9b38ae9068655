//! A script named `omp` that records each call, for programs that look omp up on PATH.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fake_omp::shared::omp_folder::OmpFolder;
use ompkit_protocol::process::needs_unix;

/// How a stand-in begins, and how it is told from the real program.
const OPENING: &str = "#!/bin/sh\n# Written by `ompkit record --stand-in`.\n";

/// A shim that runs `omp` from PATH leads back to the stand-in, and would go round for ever. omp's
/// own tools may call it too, so a few levels are allowed.
const GUARD: &str = r#"export OMPKIT_RECORD_DEPTH=$((${OMPKIT_RECORD_DEPTH:-0} + 1))
if [ "$OMPKIT_RECORD_DEPTH" -gt 8 ]; then
  echo "ompkit: $0 keeps calling itself; write it again with -- /path/to/the/real/omp" >&2
  exit 2
fi
"#;

/// Writes `folder/omp`, which runs `recorder` with the caller's arguments added.
pub fn write_stand_in(folder: &Path, recorder: &[&OsStr]) -> io::Result<PathBuf> {
    if cfg!(windows) {
        return Err(needs_unix("recording"));
    }
    let folder = std::path::absolute(folder)?;
    let path = OmpFolder(&folder).program();
    if fs::symlink_metadata(&path).is_ok() && !is_stand_in(&path) {
        return Err(io::Error::new(
            io::ErrorKind::AlreadyExists,
            "it has an omp that is not a stand-in; name an empty folder",
        ));
    }
    let words = shlex::bytes::try_join(recorder.iter().map(|word| word.as_encoded_bytes()));
    let words = words.map_err(io::Error::other)?;
    let script = [
        OPENING.as_bytes(),
        GUARD.as_bytes(),
        b"exec ",
        &words,
        b" \"$@\"\n",
    ];
    OmpFolder(&folder).write_script(&script.concat())
}

/// The program that `name` means, stand-ins left out.
pub fn find_real(name: &OsStr) -> io::Result<PathBuf> {
    let mut found = which::which_all(name).into_iter().flatten();
    found.find(|path| !is_stand_in(path)).ok_or_else(|| {
        let why = format!(
            "cannot find {}, other than a stand-in for it; put the real one on PATH or give its path",
            name.display()
        );
        io::Error::new(io::ErrorKind::NotFound, why)
    })
}

fn is_stand_in(path: &Path) -> bool {
    let mut opening = [0; OPENING.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut opening));
    read.is_ok() && opening == OPENING.as_bytes()
}

/// Makes the next numbered folder in `parent`. Calls at the same moment get one each.
pub(super) fn next_folder(parent: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let names = fs::read_dir(parent)?.flatten();
    let numbers = names.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut number = numbers.max().map_or(0, u64::from);
    loop {
        number += 1;
        let folder = parent.join(format!("{number:04}"));
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
}
