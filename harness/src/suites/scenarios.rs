//! Scenarios as checks: the built-in ones are the `fidelity` suite, and users bring their own.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fake_omp::shared::scenario::{Builtin, Mode, read_text};

use super::case::CaseFile;
use super::print::RUNS_A_TURN;
use crate::alarm::baseline::OWN_SCENARIOS;
use crate::alarm::check::{Check, Context};
use crate::host::sandbox::Calls;

/// The most scenario files in one folder.
const MAX_FILES: usize = 10_000;

/// Every built-in scenario that real omp can be made to play.
pub(super) fn fidelity() -> io::Result<Vec<Check>> {
    let mut checks = Vec::new();
    for builtin in Builtin::all().filter(|builtin| builtin.mode == Mode::Print) {
        let file = CaseFile::parse(builtin.name, builtin.text, Calls::Run)?;
        if !file.scenario.fake_only() {
            let check = file.whole(&format!("fidelity/{}", builtin.name));
            checks.push(check.needing(RUNS_A_TURN));
        }
    }
    Ok(checks)
}

/// The built-in `stream-rule`, with its rule in omp's own folder, where the judge puts it.
pub(super) fn users_stream_rule() -> io::Result<Vec<Check>> {
    let text = Builtin::named("stream-rule").map_or("", |builtin| builtin.text);
    let file = CaseFile::parse("stream-rule", text, Calls::Run)?;
    let shows = "a stream rule in the agent's folder applies as a project's does";
    Ok(vec![Check::new(
        "details/users-stream-rule",
        shows,
        async move |cx: &Context| {
            let sandbox = file.sandbox(cx).await?;
            fs::rename(
                sandbox.path("work/.omp/rules"),
                sandbox.path("home/.omp/agent/rules"),
            )?;
            file.play_in(cx, &sandbox).await
        },
    )])
}

/// A check for each file, and for each `.toml` and `.json` file in each folder. Each call loads `extensions`.
pub(crate) fn own(paths: &[PathBuf], extensions: &[String]) -> io::Result<Vec<(PathBuf, Check)>> {
    let mut checks = Vec::new();
    for path in paths {
        for path in files(path).map_err(|error| problem(path, error))? {
            let of_file = own_checks(&path, extensions)?.into_iter();
            checks.extend(of_file.map(|check| (path.clone(), check)));
        }
    }
    Ok(checks)
}

fn problem(path: &Path, what: impl Display) -> io::Error {
    io::Error::other(format!("scenario {}: {what}", path.display()))
}

fn own_checks(path: &Path, extensions: &[String]) -> io::Result<Vec<Check>> {
    let text = read_text(path).map_err(io::Error::other)?;
    let calls = Calls::Staged { workspace: "work" };
    let file = CaseFile::parse(&path.to_string_lossy(), &text, calls)?.written_by_a_user();
    let name = format!(
        "{OWN_SCENARIOS}{}",
        path.file_stem().unwrap_or_default().display()
    );
    let runs = &file.scenario.runs;
    let names: BTreeSet<_> = runs.iter().filter_map(|run| run.name.as_deref()).collect();
    if file.scenario.replies.is_empty() && runs.is_empty() {
        Err(problem(
            path,
            "it has no [[reply]] and no [[run]], so there is nothing to check",
        ))
    } else if let Some(why) = file.scenario.futile_run() {
        Err(problem(path, why))
    } else if names.is_empty() {
        Ok(vec![file.loading(extensions).whole(&name)])
    } else if names.len() < runs.len() {
        Err(problem(
            path,
            "give each [[run]] a `name` of its own, or give none a name",
        ))
    } else if file.scenario.sequence {
        Ok(vec![file.loading(extensions).each_run(&name)])
    } else {
        Ok(file.loading(extensions).each_run_apart(&name))
    }
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and archives leave hidden files, and a schema is often kept beside its files.
        let stray = name.starts_with('.') || name.ends_with(".schema.json");
        if !stray && (name.ends_with(".toml") || name.ends_with(".json")) {
            files.push(entry.path());
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "it holds over {MAX_FILES} files; split it"
            )));
        }
    }
    files.sort();
    if files.is_empty() {
        Err(io::Error::other("it holds no .toml or .json file"))
    } else {
        Ok(files)
    }
}
