//! Which session a call works in. Folders are read only when one is to be resumed.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::load::is_vacant;
use super::{Session, TranscriptEntry, folders};
use crate::omp::folder::list;
use crate::omp::thinking::Thinking;
use crate::omp::world::World;
use crate::shared::exit::{EarlyExit, not_modelled, say};
use crate::shared::release::{FORK_NEEDS_A_SOURCE, RESUME_NEEDS_A_FILE, SPARES_OTHER_FILES};
use crate::shared::scenario::ResumeFault;

impl Session {
    /// The transcript in a folder that was written last, of those with anything in them.
    /// An error if the fake may not write there.
    pub(crate) fn newest_in(world: &World, folder: &Path) -> io::Result<Option<PathBuf>> {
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
    pub(crate) fn at_launch(world: &World) -> Result<Self, EarlyExit> {
        if world.args.session_dir.is_some() {
            folders::refuse_omps_own(world, &folders::of(world, &world.cwd))
                .map_err(|error| EarlyExit::fake(format_args!("--session-dir: {error}")))?;
        }
        let Some(mut session) = saved_at_launch(world)? else {
            return Ok(Self::create(world));
        };
        if let Some(warning) = session.pending_calls_warning() {
            say(&warning);
        }
        session.add_folders(world);
        session.end_interrupted_turn(world);
        if session.entries.is_empty() {
            session = session.with_model(world);
        } else if let Some(level) = world.args.model_flags.thinking {
            session.thinking = Thinking::named(level);
        }
        Ok(session)
    }
}

fn saved_at_launch(world: &World) -> Result<Option<Session>, EarlyExit> {
    let args = &world.args;
    let unsaved = |flag| {
        Err(EarlyExit::omp(format!(
            "Error: --{flag} requires session persistence"
        )))
    };
    let latest = args.resume_latest || world.scenario.settings.auto_resume == Some(true);
    let is_strict = args.no_session && world.release.has(RESUME_NEEDS_A_FILE);
    match (&args.fork, &args.resume) {
        (Some(_), _) if args.no_session => unsaved("fork"),
        (_, Some(_)) if is_strict => unsaved("resume"),
        _ if is_strict && args.resume_latest => unsaved("continue"),
        _ if args.no_session => Ok(None),
        (Some(source), _) => fork(world, source),
        (_, Some(wanted)) => {
            let session = resume(world, wanted)?;
            let moved = session.as_ref().and_then(|it| it.other_folder(world));
            match moved.and_then(|folder| world.move_to(&folder)) {
                Some(what) => Err(EarlyExit::fake(not_modelled(what))),
                None => Ok(session),
            }
        }
        _ if latest => latest_here(world)
            .map(|path| open(world, &path))
            .transpose(),
        _ => Ok(None),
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

/// Whether omp takes this for the name of a file, and not for the start of an id.
fn is_path(wanted: &str) -> bool {
    wanted.contains(['/', '\\']) || wanted.ends_with(".jsonl")
}

/// The transcript whose id begins so, among those of this working directory first.
fn by_id(world: &World, wanted: &str) -> Result<PathBuf, EarlyExit> {
    let prefix = wanted.to_lowercase();
    let found = newest(&folders::of(world, &world.cwd), &prefix).or_else(|| {
        every_folder(world)
            .filter_map(|folder| newest(&folder, &prefix))
            .max_by(|a, b| a.file_name().cmp(&b.file_name()))
    });
    found.ok_or_else(|| not_found(wanted))
}

fn not_found(wanted: &str) -> EarlyExit {
    EarlyExit::omp(format!(
        "Error: Session \"{wanted}\" not found.\nRun `omp --resume` without an argument to \
         pick from recent sessions, or `omp` to start a new one."
    ))
}

fn resume(world: &World, wanted: &str) -> Result<Option<Session>, EarlyExit> {
    let session = match world.fault.resume {
        Some(ResumeFault::Fresh) => {
            world.clock.resume_after(wanted, 0);
            return Ok(None);
        }
        Some(ResumeFault::Refused) => return Err(not_found(wanted)),
        None if is_path(wanted) => return open(world, &world.cwd.join(wanted)).map(Some),
        None => open(world, &by_id(world, wanted)?)?,
    };
    match session.recorded_cwd().filter(|cwd| !cwd.is_dir()) {
        Some(gone) => Err(EarlyExit::omp(format!(
            "Error: Session \"{wanted}\" belongs to a directory that no longer exists ({})",
            gone.display()
        ))),
        None => Ok(Some(session)),
    }
}

/// A copy in the present working directory. None if the source holds no session: omp then begins one.
fn fork(world: &World, wanted: &str) -> Result<Option<Session>, EarlyExit> {
    let path = if is_path(wanted) {
        world.cwd.join(wanted)
    } else {
        by_id(world, wanted)?
    };
    let failed = |error| EarlyExit::fake(format_args!("--fork {}: {error}", path.display()));
    let source = match Session::open(world, &path) {
        Ok(source) => source,
        Err(_) if !path.exists() && world.release.has(FORK_NEEDS_A_SOURCE) => {
            return Err(not_found(wanted));
        }
        Err(error) if is_vacant(&error) || error.kind() == ErrorKind::InvalidData => {
            return Ok(None);
        }
        Err(error) => return Err(failed(error)),
    };
    let mut copy = source.fork_to(world, &world.cwd, Some(&folders::of(world, &world.cwd)));
    // Here omp sets the title last, and `header` puts it back there.
    copy.header.retain(|key, _| !key.starts_with("title"));
    copy.header = copy.header();
    copy.saved_as_copy_of(&source).map(Some).map_err(failed)
}

/// Where there is no file, or an empty one, omp saves a new session at once.
fn open(world: &World, path: &Path) -> Result<Session, EarlyExit> {
    let shown = path.display();
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::InvalidData if !world.release.has(SPARES_OTHER_FILES) => {
            EarlyExit::fake(not_modelled(format_args!(
                "writing a new session over {shown}, which holds none,"
            )))
        }
        // The fake's own refusal of a folder.
        ErrorKind::Other => EarlyExit::fake(format_args!("--resume: {error}")),
        _ => EarlyExit::omp(format!(
            "error: Cannot resume session \"{shown}\": {error}."
        )),
    };
    let mut session = Session::open_or_begin(world, path).map_err(failed)?;
    if session.written.entries.is_none() {
        session = session.with_model(world);
        session.save();
    }
    Ok(session)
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
