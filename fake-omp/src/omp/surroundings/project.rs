//! Finding the files of omp's catalogue in a project or a home.

use std::fs;
use std::path::{Path, PathBuf};

use super::Unplayed;
use crate::omp::{config, folder};
use crate::shared::catalogue::moment::{DOTENV, FOREIGN_SETTINGS, Moment};
use crate::shared::catalogue::{Class, FILES, VARIABLES};
use crate::shared::dotenv;
use crate::shared::release::Release;
use crate::shared::words::listed;

/// How deep a folder of rules is searched, so that a loop of links ends.
const MAX_DEPTH: usize = 8;

/// What `folder` has of the entries that begin with `prefix`, less all that is played or of no effect.
pub(super) fn unplayed(folder: &Path, prefix: &str, release: &Release) -> Vec<Unplayed> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut present: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    present.sort_unstable();
    let mut unplayed = Vec::new();
    let (rows, profile) = (FILES.rows_with(prefix), release.profile());
    for entry in rows.take_while(|_| !present.is_empty()) {
        let Some(name) = entry.name.strip_prefix(prefix) else {
            continue;
        };
        let first = name.split('/').next().unwrap_or(name);
        if present
            .binary_search_by(|it| it.as_os_str().cmp(first.as_ref()))
            .is_err()
            || !listed(entry.profiles, &profile)
        {
            continue;
        }
        let (class, path) = (FILES.class(entry.name), folder.join(name));
        if class.is_allowed() || !has_content(&path, class) {
            continue;
        }
        match class {
            Class::Refused(DOTENV) => unplayed.extend(variables_in(&path, release)),
            Class::Refused(FOREIGN_SETTINGS) => unplayed.extend(config::foreign(&path, release)),
            _ => {}
        }
        let what = format!("what omp takes from {}", path.display());
        let path = Some(path);
        unplayed.push(Unplayed { what, class, path });
    }
    unplayed
}

/// In a folder of extensions or hooks, omp loads only modules.
fn has_content(path: &Path, class: Class) -> bool {
    if !path.is_dir() {
        return path.exists();
    }
    let loads = matches!(class, Class::Refused(heading) if Moment::Extension.is(heading));
    let is_loaded = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // Codex keeps scripts of its own there, which omp tells from hooks by their names.
        let is_omps = !path.ends_with(".codex/hooks")
            || name.starts_with("pre-")
            || name.starts_with("post-");
        is_omps && (file.is_dir() || name.ends_with(".ts") || name.ends_with(".js"))
    };
    folder::list(path).iter().any(|it| !loads || is_loaded(it))
}

/// The fake takes no variable from such a file, so one that it plays otherwise is refused too.
fn variables_in(file: &Path, release: &Release) -> Vec<Unplayed> {
    let variable = |name: String| {
        // omp reads `OMP_X` in such a file as `PI_X` as well.
        let alias = name.replacen("OMP_", "PI_", usize::from(name.starts_with("OMP_")));
        let entry = VARIABLES
            .entry(release, &name)
            .or(VARIABLES.entry(release, &alias))?;
        let what = format!("the variable {name} in {}", file.display());
        // A run gives omp its agent folder, which wins over the file's.
        (entry.name != "PI_CODING_AGENT_DIR")
            .then(|| Unplayed::new(what, VARIABLES.class(entry.name)))
    };
    dotenv::names_in(file)
        .into_iter()
        .filter_map(variable)
        .collect()
}

/// Where omp looks above `cwd` for what matters at this moment, up to the top of the repository.
pub(super) fn above(cwd: &Path, moment: Moment<'_>, release: &Release) -> Vec<PathBuf> {
    let profile = release.profile();
    let climbs = FILES
        .rows_with(r#""above":true"#)
        .filter(|entry| listed(entry.profiles, &profile));
    let matters =
        |name: &&str| matches!(FILES.class(name), Class::Refused(when) if moment.is(when));
    let names: Vec<_> = climbs.map(|entry| entry.name).filter(matters).collect();
    let below_the_top = cwd.ancestors().take_while(|it| !it.join(".git").exists());
    let parents = below_the_top.filter_map(Path::parent);
    parents
        .flat_map(|parent| names.iter().map(|name| parent.join(name)))
        .collect()
}

/// A file, or every file below a folder.
pub(super) fn files_below(path: PathBuf) -> Vec<PathBuf> {
    let (mut files, mut level) = (Vec::new(), vec![path]);
    for _ in 0..MAX_DEPTH {
        level.retain(|path| path.exists());
        files.extend(level.extract_if(.., |path| !path.is_dir()));
        level = level.iter().flat_map(|it| folder::list(it)).collect();
    }
    files
}
