//! Where sessions are kept.

use std::path::{Path, PathBuf};
use std::{env, io};

use crate::omp::world::World;
use crate::shared::files;
use crate::shared::origin::omp_variable;

/// The longest folder name made from a working directory. File systems allow 255 bytes.
const MAX_FOLDER_BYTES: usize = 200;

/// The folder that `--session-dir` or its variable names.
pub(super) fn named(world: &World) -> Option<PathBuf> {
    let folder = world.args.session_dir.clone().or_else(named_by_variable)?;
    // omp reports a relative one as it is. That leads there only while the process is in its folder.
    let is_at_home = env::current_dir().is_ok_and(|own| own == world.cwd);
    Some(match folder.strip_prefix(".").unwrap_or(&folder) {
        relative if is_at_home && relative.components().next().is_some() => relative.into(),
        _ => world.cwd.join(folder),
    })
}

fn named_by_variable() -> Option<PathBuf> {
    omp_variable("PI_CODING_AGENT_SESSION_DIR").map(PathBuf::from)
}

/// The folders that hold a folder of sessions for each working directory. New ones go to the first.
pub(super) fn roots(world: &World) -> Vec<PathBuf> {
    // ompkit 0.1.0 used the second whatever omp's flags and variables said.
    let mut roots = vec![
        world.agent_folder.join("sessions"),
        world.home.join("agent/sessions"),
    ];
    roots.dedup();
    roots
}

/// Where the new sessions of a working directory go.
pub(super) fn of(world: &World, cwd: &Path) -> PathBuf {
    named(world).unwrap_or_else(|| inside(&roots(world)[0], &name(cwd)))
}

/// Where ompkit 0.1.0 kept them, in a folder named after the whole path.
pub(super) fn earlier(world: &World) -> PathBuf {
    let name = world.cwd.to_string_lossy().replace('/', "-");
    inside(&world.home.join("agent/sessions"), &name)
}

fn name(cwd: &Path) -> String {
    let flat = |path: &Path| path.to_string_lossy().replace(['/', '\\', ':'], "-");
    let below = |root: PathBuf| {
        Some(flat(
            cwd.strip_prefix(dunce::canonicalize(root).ok()?).ok()?,
        ))
    };
    match (
        std::env::home_dir().and_then(below),
        below(std::env::temp_dir()),
    ) {
        (Some(path), _) => format!("-{path}"),
        (None, Some(path)) if path.is_empty() => "-tmp".into(),
        (None, Some(path)) => format!("-tmp-{path}"),
        (None, None) => {
            let path = flat(cwd);
            format!("--{}--", path.strip_prefix('-').unwrap_or(&path))
        }
    }
}

fn inside(root: &Path, name: &str) -> PathBuf {
    root.join(&name[name.ceil_char_boundary(name.len().saturating_sub(MAX_FOLDER_BYTES))..])
}

/// The fake writes to what it resumes, and must not do that to a user's real sessions unless one of
/// the user's variables names their folder.
pub(super) fn refuse_omps_own(world: &World, path: &Path) -> io::Result<()> {
    let real = env::home_dir().map(|home| home.join(".omp"));
    let path = &world.cwd.join(path);
    let holds = |folder: &Path| files::inside(folder, path).is_ok();
    let by_variable = named_by_variable().map(|folder| world.cwd.join(folder));
    let mut named = [&world.home, &world.agent_folder]
        .into_iter()
        .chain(&by_variable);
    if real.is_some_and(|real| holds(&real)) && !named.any(|folder| holds(folder)) {
        return Err(io::Error::other(
            "the fake does not write in ~/.omp unless FAKE_OMP_HOME names it; use a copy elsewhere",
        ));
    }
    Ok(())
}
