//! Holding the disk against `files` and `no_files`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fake_omp::shared::scenario::{Expect, FileTexts, InnerPath};
use tokio::time::{Instant, sleep};

use crate::client::frame::text_fits;
use crate::client::{NoPass, Outcome};

/// omp tells no client that it has written a file.
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Where paths start.
pub(crate) struct Folders {
    pub(crate) cwd: PathBuf,
    /// omp's home, where the steps may look into it.
    pub(crate) home: Option<PathBuf>,
}

pub(crate) fn meet(folders: &Folders, expect: &Expect) -> Outcome {
    are_there(folders, &expect.files)?;
    for (pattern, text) in &expect.no_files {
        let found = named(folders, pattern)?;
        if let Some(file) = found.iter().find(|file| contains(file, text)) {
            let expected = format!("no {}", described(pattern, text));
            return Err(NoPass::failed(expected, file.display()));
        }
    }
    Ok(())
}

pub(super) async fn appear(folders: &Folders, files: &FileTexts, deadline: Instant) -> Outcome {
    loop {
        match are_there(folders, files) {
            Err(stop) if stop.is_failure() && Instant::now() < deadline => {
                sleep(BETWEEN_LOOKS).await;
            }
            outcome => return outcome,
        }
    }
}

fn are_there(folders: &Folders, files: &FileTexts) -> Outcome {
    for (pattern, text) in files {
        let found = named(folders, pattern)?;
        if !found
            .iter()
            .any(|file| file.is_file() && contains(file, text))
        {
            let got = found
                .iter()
                .find(|it| it.is_file())
                .map_or("no such file".into(), |file| {
                    format!("{} without that text", file.display())
                });
            let expected = format!("a {}", described(pattern, text));
            return Err(NoPass::failed(expected, got));
        }
    }
    Ok(())
}

fn described(pattern: &InnerPath, text: &str) -> String {
    let pattern = pattern.as_ref().display();
    match text {
        "" => format!("file {pattern}"),
        _ => format!("file {pattern} with {text:?}"),
    }
}

fn contains(file: &Path, text: &str) -> bool {
    let has_text = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    text.is_empty() || fs::read(file).is_ok_and(has_text)
}

/// The files that a path of `files` names.
fn named(folders: &Folders, pattern: &InnerPath) -> Outcome<Vec<PathBuf>> {
    let (root, pattern) = match pattern.as_ref().strip_prefix("~") {
        Ok(in_home) => (folders.home.clone(), in_home),
        Err(_) => (Some(folders.cwd.clone()), pattern.as_ref()),
    };
    let mut start = root.ok_or_else(|| {
        NoPass::could_not_run("a fixture's steps cannot look into `~/`; use `ompkit check`")
    })?;
    let is_literal = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains('*');
    start.extend(pattern.iter().take_while(is_literal));
    let below: PathBuf = pattern.iter().skip_while(is_literal).collect();
    let fits = |file: &PathBuf| {
        let rest = file.strip_prefix(&start).unwrap_or(file);
        text_fits(&rest.to_string_lossy(), &below.to_string_lossy())
    };
    let entries = walkdir::WalkDir::new(&start).into_iter().flatten();
    let files = entries.map(walkdir::DirEntry::into_path);
    // A path with no `*` may name a folder.
    let is_named = |it: &PathBuf| it.is_file() || below.as_os_str().is_empty();
    Ok(files.filter(|it| is_named(it) && fits(it)).collect())
}
