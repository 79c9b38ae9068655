//! Which session a call works in. Folders are read only when one is to be resumed.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Session, TranscriptEntry, folders};
use crate::omp::folder::list;
use crate::omp::message::StopReason;
use crate::omp::world::World;
use crate::shared::exit::{Exit, say};
use crate::shared::scenario::ResumeFault;
use crate::shared::words::plural;

impl Session {
    /// The transcript in a folder that was written last, of those with anything in them.
    /// An error if the fake may not write there.
    pub(crate) fn newest_in(world: &World, folder: &Path) -> std::io::Result<Option<PathBuf>> {
        folders::refuse_omps_own(world, folder)?;
        Ok(newest_used(folder))
    }

    /// The transcripts of one working directory or of all, the one written last first.
    pub(crate) fn stored(world: &World, cwd: Option<&Path>) -> Vec<PathBuf> {
        let all = match cwd {
            Some(cwd) => vec![folders::of(world, cwd)],
            None => every_folder(world).collect(),
        };
        newest_first(all.iter().flat_map(|folder| transcripts(folder, "")))
    }

    /// The session that the flags and settings ask for.
    pub(crate) fn at_launch(world: &World) -> Result<Self, Exit> {
        if world.args.session_dir.is_some() {
            folders::refuse_omps_own(world, &folders::of(world, &world.cwd))
                .map_err(|error| Exit::fake(format_args!("--session-dir: {error}")))?;
        }
        let latest = world.args.resume_latest || world.scenario.settings.auto_resume == Some(true);
        let session = match &world.args.resume {
            Some(_) if world.args.no_session => {
                return Err(Exit::omp("Error: --resume requires session persistence"));
            }
            None if world.args.no_session => None,
            Some(wanted) => resume(world, wanted)?,
            None if latest => latest_here(world)
                .map(|path| open(world, &path))
                .transpose()?,
            None => None,
        };
        world.has_thinking_level.set(session.is_some());
        session.iter().for_each(warn_of_pending_calls);
        Ok(session.unwrap_or_else(|| Session::create(world)))
    }
}

/// The session that `--continue` goes on with.
fn latest_here(world: &World) -> Option<PathBuf> {
    let earlier =
        || newest(&folders::earlier(world), "").filter(|_| world.args.session_dir.is_none());
    newest_used(&folders::of(world, &world.cwd)).or_else(earlier)
}

/// The folder of each working directory.
fn every_folder(world: &World) -> impl Iterator<Item = PathBuf> {
    let roots = folders::roots(world);
    roots.into_iter().flat_map(|root| list(&root))
}

fn resume(world: &World, wanted: &str) -> Result<Option<Session>, Exit> {
    let path = match world.fault.resume {
        Some(ResumeFault::Fresh) => {
            world.clock.resume_after(wanted, 0);
            return Ok(None);
        }
        Some(ResumeFault::Refused) => None,
        None if wanted.contains('/') || wanted.ends_with(".jsonl") => {
            let path = world.cwd.join(wanted);
            if !path.exists() {
                return begin_at(world, path).map(Some);
            }
            Some(path).filter(|path| path.is_file())
        }
        None => {
            let prefix = wanted.to_lowercase();
            newest(&folders::of(world, &world.cwd), &prefix).or_else(|| {
                every_folder(world)
                    .filter_map(|folder| newest(&folder, &prefix))
                    .max_by(|a, b| a.file_name().cmp(&b.file_name()))
            })
        }
    };
    let path = path.ok_or_else(|| {
        Exit::omp(format!(
            "Error: Session \"{wanted}\" not found.\nRun `omp --resume` without an argument to \
             pick from recent sessions, or `omp` to start a new one."
        ))
    })?;
    let session = open(world, &path)?;
    if !session.cwd.is_dir() {
        return Err(Exit::omp(format!(
            "Error: Session \"{wanted}\" belongs to a directory that no longer exists ({})",
            session.cwd.display()
        )));
    }
    Ok(Some(session))
}

/// A path with no file is not an error to omp: it starts a session there.
fn begin_at(world: &World, path: PathBuf) -> Result<Session, Exit> {
    Session::create_at(world, path).map_err(|error| Exit::fake(format_args!("--resume: {error}")))
}

fn open(world: &World, path: &Path) -> Result<Session, Exit> {
    Session::open(world, path)
        .map_err(|error| Exit::omp(format!("Error: cannot resume {}: {error}", path.display())))
}

/// The transcripts whose id begins with `prefix`.
fn transcripts<'a>(folder: &Path, prefix: &'a str) -> impl Iterator<Item = PathBuf> + use<'a> {
    list(folder).into_iter().filter(move |path| {
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.and_then(|name| name.strip_suffix(".jsonl"));
        name.and_then(|name| name.split_once('_'))
            .is_some_and(|(_, id)| id.starts_with(prefix))
    })
}

/// Of the transcripts whose id begins with `prefix`, the one that was written last.
fn newest(folder: &Path, prefix: &str) -> Option<PathBuf> {
    transcripts(folder, prefix).max_by_key(|path| age(path))
}

/// The transcript that was written last, of those with a message or a title.
fn newest_used(folder: &Path) -> Option<PathBuf> {
    let is_used = |path: &PathBuf| {
        let bytes = fs::read(path).unwrap_or_default();
        TranscriptEntry::read_all(&bytes)
            .any(|it| it.role().is_some() || it.fields().kind == "title_change")
    };
    let paths = newest_first(transcripts(folder, ""));
    paths.into_iter().find(is_used)
}

fn newest_first(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.collect();
    paths.sort_by_cached_key(|path| Reverse(age(path)));
    paths
}

/// What sorts transcripts from the oldest to the newest.
fn age(path: &Path) -> (Option<SystemTime>, PathBuf) {
    let written = path.metadata().and_then(|meta| meta.modified());
    (written.ok(), path.into())
}

fn warn_of_pending_calls(session: &Session) {
    let last = session.messages().next_back().map(TranscriptEntry::message);
    let last = last.filter(|message| message.stop_reason == Some(StopReason::ToolUse));
    let blocks = last.iter().flat_map(|message| message.blocks());
    let calls: Vec<String> = blocks
        .filter_map(|block| {
            let call = format!("{} {}", block.name.as_ref()?, block.id.as_ref()?);
            Some(match block.arguments["command"].as_str() {
                Some(command) => format!("{call} command `{command}`"),
                None => call,
            })
        })
        .collect();
    if !calls.is_empty() {
        let (count, plural, calls) = (calls.len(), plural(calls.len()), calls.join(", "));
        say(&format!(
            "Previous session ended while {count} tool call{plural} remained pending: {calls}."
        ));
    }
}
