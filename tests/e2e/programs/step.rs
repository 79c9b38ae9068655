//! What a broken omp does beside running the fake.

#[cfg(unix)]
mod unix;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};

use super::Program;
use super::edit::Edit;
#[cfg(unix)]
pub(crate) use unix::UnixStep;

/// Longer than any test lasts.
pub(crate) const FOR_EVER: Duration = Duration::from_secs(600);

/// A relative path is below the home.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Step {
    Print(String),
    Complain(String),
    Append(String, String),
    Rename(String, String),
    /// Each file whose name ends so.
    Remove(String),
    Rewrite(String, Edit),
    Sleep(Duration),
    /// Starts a process that has omp's stdout, and stays.
    HoldStdout,
    /// Writes each variable to this file.
    NoteVariables(String),
    /// Writes where a link leads to a file.
    NoteLink {
        link: String,
        file: String,
    },
    #[cfg(unix)]
    Unix(UnixStep),
}

impl Step {
    pub(super) fn take(&self) {
        let home = env::home_dir().unwrap();
        match self {
            Self::Print(line) => println!("{line}"),
            Self::Complain(line) => eprintln!("{line}"),
            Self::Append(path, text) => append(path, text),
            Self::Rename(from, to) => fs::rename(home.join(from), home.join(to)).unwrap(),
            Self::Remove(end) => files(&home, end)
                .iter()
                .try_for_each(fs::remove_file)
                .unwrap(),
            Self::Rewrite(end, edit) => {
                for file in files(&home, end) {
                    fs::write(&file, edit.apply(&fs::read(&file).unwrap())).unwrap();
                }
            }
            Self::Sleep(time) => thread::sleep(*time),
            Self::HoldStdout => drop(Program::Sleeper.command().stdin(Stdio::null()).spawn()),
            Self::NoteVariables(file) => {
                let lines = env::vars().map(|(name, value)| format!("{name}={value}\n"));
                append(file, &lines.collect::<String>());
            }
            Self::NoteLink { link, file } => {
                append(
                    file,
                    &format!("{}\n", fs::read_link(link).unwrap().display()),
                );
            }
            #[cfg(unix)]
            Self::Unix(step) => step.take(),
        }
    }
}

fn append(path: &str, text: &str) {
    let path = env::home_dir().unwrap().join(path);
    let file = fs::OpenOptions::new().create(true).append(true).open(path);
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

/// The files below `folder` whose names have this end.
fn files(folder: &Path, end: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        let fits = folder.to_string_lossy().ends_with(end);
        return fits.then(|| folder.into()).into_iter().collect();
    };
    entries
        .flat_map(|entry| files(&entry.unwrap().path(), end))
        .collect()
}
