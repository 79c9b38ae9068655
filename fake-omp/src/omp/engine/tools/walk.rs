//! Listing what is below a folder as omp's searches do, and the patterns that choose from it.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use regex::Regex;

use super::NoResult;
use super::target::unreadable;
use crate::shared::files;

/// omp's searches end after some seconds, which the fake cannot foretell.
const MAX_ENTRIES: usize = 50_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Filter {
    pub(super) skips_hidden: bool,
    pub(super) keeps_ignored: bool,
    pub(super) keeps_node_modules: bool,
}

pub(super) struct Found {
    pub(super) path: PathBuf,
    /// From the folder that was searched, with `/` in it.
    pub(super) relative: String,
    pub(super) meta: Metadata,
}

pub(super) fn modified_ms(meta: &Metadata) -> u128 {
    let since = meta
        .modified()
        .ok()
        .and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    since.unwrap_or_default().as_millis()
}

/// One line of a `.gitignore`.
struct IgnoreRule {
    folder: PathBuf,
    pattern: Regex,
    folders_only: bool,
    ignores: bool,
}

/// The files and folders below `root`, in the order of their paths. Links are not followed.
pub(super) fn below(root: &Path, filter: Filter) -> Result<Vec<Found>, NoResult> {
    let mut rules = Vec::new();
    if !filter.keeps_ignored {
        let top = ompkit_protocol::file::repositories(root).next();
        let is_inside = |folder: &&Path| top.is_some_and(|top| folder.starts_with(top));
        let parents: Vec<_> = root.ancestors().skip(1).take_while(is_inside).collect();
        parents
            .iter()
            .rev()
            .for_each(|it| add_rules(it, &mut rules));
    }
    let mut found = Vec::new();
    descend(root, "", filter, &mut rules, &mut found)?;
    found.sort_by(|a, b| a.relative.cmp(&b.relative));
    Ok(found)
}

/// What is directly in a folder, without git's own.
pub(super) fn children(folder: &Path, prefix: &str) -> Result<Vec<Found>, NoResult> {
    let read = || {
        let entries = fs::read_dir(folder)?.map(|entry| {
            let entry = entry?;
            let relative = format!("{prefix}{}", entry.file_name().to_string_lossy());
            Ok(Found {
                path: entry.path(),
                relative,
                meta: entry.metadata()?,
            })
        });
        entries.collect::<std::io::Result<Vec<_>>>()
    };
    let mut found = read().map_err(|error| unreadable(folder, &error))?;
    found.retain(|it| !it.path.ends_with(".git"));
    Ok(found)
}

fn descend(
    folder: &Path,
    prefix: &str,
    filter: Filter,
    rules: &mut Vec<IgnoreRule>,
    found: &mut Vec<Found>,
) -> Result<(), NoResult> {
    let inherited = rules.len();
    if !filter.keeps_ignored {
        add_rules(folder, rules);
    }
    for entry in children(folder, prefix)? {
        let name = &entry.relative[prefix.len()..];
        let rule = rules.iter().rfind(|rule| rule.covers(&entry));
        if filter.skips_hidden && name.starts_with('.')
            || name == "node_modules" && !filter.keeps_node_modules
            || rule.is_some_and(|rule| rule.ignores)
        {
            continue;
        } else if found.len() >= MAX_ENTRIES {
            return Err(NoResult::Unplayed(format!(
                "a search of over {MAX_ENTRIES} files"
            )));
        } else if entry.meta.is_dir() {
            descend(
                &entry.path,
                &format!("{}/", entry.relative),
                filter,
                rules,
                found,
            )?;
        }
        found.push(entry);
    }
    rules.truncate(inherited);
    Ok(())
}

fn add_rules(folder: &Path, rules: &mut Vec<IgnoreRule>) {
    let names = [".git/info/exclude", ".gitignore", ".ignore"];
    for text in names
        .iter()
        .filter_map(|name| files::read(&folder.join(name)))
    {
        rules.extend(
            text.lines()
                .filter_map(|line| IgnoreRule::parse(folder, line)),
        );
    }
}

impl IgnoreRule {
    fn parse(folder: &Path, line: &str) -> Option<Self> {
        let line = Some(line.trim_end()).filter(|it| !it.is_empty() && !it.starts_with('#'))?;
        let glob = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let anywhere = if glob.contains('/') { "" } else { "**/" };
        Some(Self {
            folder: folder.into(),
            pattern: compile(&format!("{anywhere}{}", glob.trim_start_matches('/')))?,
            folders_only: line.ends_with('/'),
            ignores: !line.starts_with('!'),
        })
    }

    fn covers(&self, entry: &Found) -> bool {
        let path = entry.path.strip_prefix(&self.folder).unwrap_or(&entry.path);
        (entry.meta.is_dir() || !self.folders_only)
            && self
                .pattern
                .is_match(&path.to_string_lossy().replace('\\', "/"))
    }
}

/// A glob as a pattern for a whole relative path. `None` if it is malformed.
pub(super) fn compile(glob: &str) -> Option<Regex> {
    let (mut pattern, mut rest, mut braces) = (String::from("^"), glob, 0);
    while let Some(first) = rest.chars().next() {
        let done = &glob[..glob.len() - rest.len()];
        let begins_a_name = done.is_empty() || done.ends_with(['/', '{', ',']);
        let mut length = first.len_utf8();
        pattern += &match first {
            '*' if begins_a_name && rest.starts_with("**/") => {
                length = 3;
                "(?:.*/)?".into()
            }
            '*' if begins_a_name && rest == "**" => {
                length = 2;
                ".*".into()
            }
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            '[' => {
                length = rest.find(']')? + 1;
                let class = rest[1..length].replace('[', r"\[");
                format!(
                    "[{}",
                    class
                        .strip_prefix('!')
                        .map_or(class.clone(), |it| format!("^{it}"))
                )
            }
            '{' => {
                braces += 1;
                "(?:".into()
            }
            ',' if braces > 0 => "|".into(),
            '}' if braces > 0 => {
                braces -= 1;
                ")".into()
            }
            '\\' => {
                length += rest[1..].chars().next()?.len_utf8();
                regex::escape(&rest[1..length])
            }
            _ => regex::escape(&rest[..length]),
        };
        rest = &rest[length..];
    }
    Regex::new(&(pattern + "$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("*.rs", "a.rs", "src/a.rs")]
    #[case("**/*.rs", "src/deep/a.rs", "a.rsx")]
    #[case("src/**", "src/deep/a", "src")]
    #[case("?.{rs,py}", "語.py", "ab.rs")]
    #[case("[!a-c].txt", "d.txt", "b.txt")]
    #[case(r"a\*", "a*", "ab")]
    fn a_glob_takes_one_path_and_not_another(
        #[case] glob: &str,
        #[case] taken: &str,
        #[case] left: &str,
    ) {
        let pattern = compile(glob).unwrap();
        assert!(
            pattern.is_match(taken) && !pattern.is_match(left),
            "{pattern}"
        );
    }
}
