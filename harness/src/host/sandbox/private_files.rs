//! The files in the user's own home that agents read. omp looks for a project's in each folder above its
//! own, up to the repository or else its home. With a home of ours, it would go on into the user's.

use std::fs;
use std::path::{Path, PathBuf};

/// Agents' folders and files, by their names in a home.
const OF_AGENTS: &str = ".agent .agents .claude .claude.json .cline .clinerules .codeium .codex \
    .copilot .cursor .cursorrules .gemini .mcp.json .omp .opencode .pi .windsurf .windsurfrules \
    AGENTS.md CLAUDE.md GEMINI.md";

/// What an agent's folder holds. Any other hidden folder with one of these is taken for an agent's too.
const CONTENTS: &str =
    "AGENTS.md CLAUDE.md RULES.md SYSTEM.md agents commands prompts rules skills";

/// Each of them that is there, by where it really is.
pub(crate) fn in_home(home: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let mut found = Vec::new();
    for path in entries(home) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let contents = CONTENTS.split(' ').map(|name| path.join(name));
        let contents: Vec<PathBuf> = contents
            .filter(|it| name.starts_with('.') && it.exists())
            .collect();
        if OF_AGENTS.split(' ').any(|known| known == name) || !contents.is_empty() {
            // Managers of dotfiles link each of these, or each skill, to some other place.
            let inner = contents.iter().flat_map(|folder| entries(folder));
            let linked = inner.chain(contents.clone()).filter(|it| it.is_symlink());
            found.extend(linked.chain([path]).flat_map(fs::canonicalize));
        }
    }
    found
}

/// Whether omp's search from `cwd` gets as far as `home`. Both have been resolved.
pub(crate) fn search_reaches(cwd: &Path, home: &Path) -> bool {
    let is_below_home = |top: &Path| top != home && top.starts_with(home);
    cwd.starts_with(home) && !ompkit_protocol::file::repositories(cwd).any(is_below_home)
}
