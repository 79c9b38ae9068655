//! What `grep` and `glob` share: the places that `path` names, and results grouped by folder.

use regex::Regex;

use super::target::Target;
use super::walk::{self, Filter, Found};
use super::{Execution, NoResult};
use crate::shared::json::Json;
use crate::shared::tools::PathForm;

/// One entry of `path`: a file or a folder, and a pattern for what is below it.
pub(super) struct SearchScope<'a> {
    /// As the model wrote it.
    pub(super) given: &'a str,
    pub(super) base: Target<'a>,
    pub(super) glob: Option<&'a str>,
}

/// The entries of `path` that exist, and the names of the others.
pub(super) struct Scopes<'a> {
    pub(super) present: Vec<SearchScope<'a>>,
    missing: Vec<&'a str>,
}

impl<'a> Scopes<'a> {
    pub(super) fn of(it: Execution<'a>) -> Result<Self, NoResult> {
        let path = Some(it.call.text("path").trim()).filter(|it| !it.is_empty());
        let path = path.unwrap_or(".");
        let is_literal = it.cwd().join(path).exists();
        let mut entries: Vec<_> = path.split(';').map(str::trim).collect();
        // omp also tries commas and spaces, by what it finds on disk.
        let is_ambiguous = |entry: &&str| {
            let mut outside_braces = entry.split(['{', '}']).step_by(2);
            entry.is_empty() || outside_braces.any(|part| part.contains([',', ' ']))
        };
        if is_literal {
            entries = vec![path];
        } else if entries.iter().any(is_ambiguous) {
            return Err(it.unplayed(PathForm::LIST));
        } else if entries.len() > 1 {
            it.require(PathForm::LIST)?;
        }
        let scopes = entries
            .into_iter()
            .map(|entry| SearchScope::parse(it, entry, is_literal));
        let scopes = scopes.collect::<Result<Vec<_>, _>>()?;
        let (present, missing): (Vec<_>, Vec<_>) =
            scopes.into_iter().partition(|it| it.base.path.exists());
        let names: Vec<_> = missing.iter().map(|scope| scope.given).collect();
        match &missing[..] {
            _ if !present.is_empty() => Ok(Self {
                present,
                missing: names,
            }),
            [only] => Err(NoResult::Thrown(format!(
                "Path not found: {}",
                only.base.shown()
            ))),
            _ => Err(NoResult::Thrown(format!(
                "Path not found: {}",
                names.join(", ")
            ))),
        }
    }

    /// The result's `scopePath`.
    pub(super) fn shown(&self, it: Execution<'_>) -> String {
        let whole = |scope: &SearchScope<'_>| {
            let slash = if scope.given.ends_with('/') { "/" } else { "" };
            it.shown(&crate::shared::workspace::without_dots(
                &it.cwd().join(scope.given),
            )) + slash
        };
        match &self.present[..] {
            [only] => only.base.shown(),
            several => several.iter().map(whole).collect::<Vec<_>>().join(", "),
        }
    }

    /// The result's `missingPaths`.
    pub(super) fn missing(&self) -> Option<Json> {
        (!self.missing.is_empty()).then(|| self.missing.iter().copied().collect())
    }

    /// The end of the result's text, which begins with `gap`.
    pub(super) fn note(&self, gap: &str) -> String {
        if self.missing.is_empty() {
            return String::new();
        }
        format!("{gap}Skipped missing paths: {}", self.missing.join(", "))
    }
}

impl<'a> SearchScope<'a> {
    fn parse(it: Execution<'a>, given: &'a str, is_literal: bool) -> Result<Self, NoResult> {
        let (base, glob) = match given.find(['*', '?', '[', '{']) {
            None => (given, None),
            Some(_)
                if is_literal || given.starts_with("[\"") || given.contains(['\\', ':', '"']) =>
            {
                return Err(it.unplayed(PathForm::SPELLING));
            }
            Some(at) => {
                it.require(PathForm::PATTERN)?;
                let slash = given[..at].rfind('/');
                slash.map_or((".", Some(given)), |at| {
                    (&given[..at], Some(&given[at + 1..]))
                })
            }
        };
        let base = it.target(base)?;
        if base.path.is_dir() {
            it.require(PathForm::FOLDER)?;
        } else if glob.is_some() && base.path.exists() {
            return Err(it.unplayed(PathForm::SPELLING));
        }
        Ok(Self { given, base, glob })
    }

    pub(super) fn compile(&self, glob: &str) -> Result<Regex, NoResult> {
        let malformed = || NoResult::Unplayed(format!("the malformed pattern `{}`", self.given));
        walk::compile(glob).ok_or_else(malformed)
    }

    /// What is below its folder and matches `glob`.
    pub(super) fn find(&self, it: Execution<'_>, glob: &str) -> Result<Vec<Found>, NoResult> {
        let is_off = |key: &str| it.call.args[key] == Json::Bool(false);
        let filter = Filter {
            skips_hidden: it.call.name == "glob" && is_off("hidden"),
            keeps_ignored: is_off("gitignore"),
            keeps_node_modules: glob.contains("node_modules"),
        };
        let (pattern, mut found) = (self.compile(glob)?, walk::below(&self.base.path, filter)?);
        found.retain(|entry| pattern.is_match(&entry.relative));
        Ok(found)
    }
}

/// One line of a grouped result.
pub(super) enum ResultRow<'a> {
    Folder {
        depth: usize,
        name: String,
    },
    /// `index` is its place among the paths.
    File {
        depth: usize,
        name: &'a str,
        index: usize,
    },
}

/// Each folder's files come before its folders. A path that ends in `/` is a folder.
pub(super) fn grouped(paths: &[String]) -> Vec<ResultRow<'_>> {
    let mut rows = Vec::new();
    add_rows(
        &paths
            .iter()
            .map(String::as_str)
            .zip(0..)
            .collect::<Vec<_>>(),
        0,
        &mut rows,
    );
    rows
}

type Paths<'a> = Vec<(&'a str, usize)>;

/// The files, and each folder with what is in it.
fn split<'a>(paths: &[(&'a str, usize)]) -> (Paths<'a>, Vec<(&'a str, Paths<'a>)>) {
    let (mut files, mut folders) = (Vec::new(), Vec::<(&str, Paths<'_>)>::new());
    for &(path, index) in paths.iter().filter(|(path, _)| !path.is_empty()) {
        let Some((folder, rest)) = path.split_once('/') else {
            files.push((path, index));
            continue;
        };
        match folders.iter_mut().find(|(name, _)| *name == folder) {
            Some((_, inside)) => inside.push((rest, index)),
            None => folders.push((folder, vec![(rest, index)])),
        }
    }
    (files, folders)
}

fn add_rows<'a>(paths: &[(&'a str, usize)], depth: usize, rows: &mut Vec<ResultRow<'a>>) {
    let (files, folders) = split(paths);
    rows.extend(
        files
            .into_iter()
            .map(|(name, index)| ResultRow::File { depth, name, index }),
    );
    for (name, mut inside) in folders {
        let mut name = format!("{name}/");
        // A folder that holds only one folder shares its line with it.
        while let (files, mut folders) = split(&inside)
            && files.is_empty()
            && folders.len() == 1
        {
            let (only, below) = folders.remove(0);
            (name, inside) = (format!("{name}{only}/"), below);
        }
        rows.push(ResultRow::Folder { depth, name });
        add_rows(&inside, depth + 1, rows);
    }
}

pub(super) fn heading(depth: usize, name: &str) -> String {
    format!("{} {name}", "#".repeat(depth + 1))
}
