//! Where omp looks for skills and commands. The user's own folders are never read.

use std::path::{Path, PathBuf};

use ompkit_protocol::file::repositories;

use crate::omp::folder::list;
use crate::omp::world::World;

/// The folders whose `commands` may hold a command as a program, in `NAME/index.ts` or the like.
const WITH_PROGRAMS: [&str; 4] = [".omp", ".claude", ".codex", ".gemini"];
const PROGRAMS: [&str; 4] = ["index.ts", "index.js", "index.mjs", "index.cjs"];

/// What brings skills into a project from elsewhere.
const SKILL_SUPPLIERS: [&str; 2] = [".omp/skills.lock.json", ".omp/plugins"];

/// How deep a folder of commands is searched.
const MAX_DEPTH: usize = 16;

/// The working directory, and those above it up to the repository's root or to below the home.
pub(super) fn upwards(cwd: &Path) -> Vec<&Path> {
    let (home, root) = (std::env::home_dir(), repositories(cwd).next());
    let is_within = |folder: &&Path| {
        Some(*folder) != home.as_deref() && root.is_none_or(|root| folder.starts_with(root))
    };
    cwd.ancestors().take_while(is_within).collect()
}

/// `.agent/KIND` and `.agents/KIND` in each of these folders.
pub(super) fn of_any_agent(folders: &[&Path], kind: &str) -> Vec<PathBuf> {
    let both = |folder: &&Path| [".agent", ".agents"].map(|name| folder.join(name).join(kind));
    folders.iter().flat_map(both).collect()
}

/// What a folder holds, less what is hidden.
pub(super) fn visible(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_visible = |path: &PathBuf| !name_of(path).starts_with('.');
    list(folder).into_iter().filter(is_visible)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

pub(super) fn markdown_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    visible(folder).filter(|path| path.extension().is_some_and(|it| it == "md") && path.is_file())
}

/// The Markdown files in the folders within a folder, at any depth.
pub(super) fn markdown_below(folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut level) = (Vec::new(), vec![folder.to_owned()]);
    for _ in 0..MAX_DEPTH {
        let inner = level.iter().flat_map(|folder| visible(folder));
        level = inner
            .filter(|path| path.is_dir() && !path.is_symlink())
            .collect();
        files.extend(level.iter().flat_map(|folder| markdown_in(folder)));
    }
    files.sort();
    files
}

/// Names a source of skills that is there and is not played.
pub(super) fn unplayed_skills(world: &World, cwd: &Path) -> Option<String> {
    let own = ["skills", "managed-skills"].map(|name| world.agent_folder.join(name));
    let mut sources = SKILL_SUPPLIERS
        .map(|name| cwd.join(name))
        .into_iter()
        .chain(own);
    let source = sources.find(|source| source.exists())?;
    Some(format!("taking skills from {}", source.display()))
}

/// Names a command that is there and is not played: the one of this name, or else any.
pub(super) fn unplayed_commands(world: &World, cwd: &Path, name: Option<&str>) -> Option<String> {
    let own = world.agent_folder.join("commands");
    let folders = WITH_PROGRAMS.map(|folder| cwd.join(folder).join("commands"));
    let inside = folders.iter().chain([&own]).flat_map(|it| visible(it));
    let programs = inside.filter(|it| PROGRAMS.iter().any(|program| it.join(program).is_file()));
    let is_named = |path: &PathBuf| name.is_none_or(|it| path.file_stem() == Some(it.as_ref()));
    let command = programs.chain(markdown_in(&own)).find(is_named)?;
    Some(format!("the command {}", command.display()))
}

/// Names the prompt template that `/name` would bring, if there is one. omp does not list these.
pub(super) fn template(world: &World, cwd: &Path, name: &str) -> Option<String> {
    let folders = [cwd.join(".omp/prompts"), world.agent_folder.join("prompts")];
    let mut files = folders
        .iter()
        .flat_map(|it| markdown_in(it).chain(markdown_below(it)));
    let file = files.find(|file| file.file_stem() == Some(name.as_ref()))?;
    Some(format!("the prompt template {}", file.display()))
}
