//! `read` of a folder: two levels of it, the newest first.

use std::cmp::Reverse;

use super::super::target::Target;
use super::super::walk::{Found, children, modified_ms};
use super::super::{Execution, NoResult, Outcome, Played};
use crate::omp::engine::listing::{age, collation_key, size};
use crate::shared::json::object;
use crate::shared::words::listed;

/// How many entries of an inner folder are shown.
const MAX_INNER_ENTRIES: usize = 12;

/// Folders that omp never lists.
const UNLISTED: &str =
    "node_modules .next dist build target .venv .cache .turbo .parcel-cache coverage";

pub(super) fn list(it: Execution<'_>, folder: &Target<'_>) -> Played {
    let mut rows = vec![(".".to_owned(), None)];
    for entry in newest_first(children(&folder.path, "")?)? {
        let mut inner = Vec::new();
        if entry.meta.is_dir() {
            inner = newest_first(children(&entry.path, "")?)?;
        }
        rows.push(row(1, entry));
        let dropped = inner.len().saturating_sub(MAX_INNER_ENTRIES);
        let oldest = inner.pop_if(|_| dropped > 0);
        inner.truncate(inner.len() - dropped);
        rows.extend(inner.into_iter().map(|entry| row(2, entry)));
        if let Some(oldest) = oldest {
            rows.extend([(format!("    - … {dropped} more"), None), row(2, oldest)]);
        }
    }
    let width = rows
        .iter()
        .map(|(label, _)| label.chars().count())
        .max()
        .unwrap_or_default()
        + 2;
    let lines = rows.iter().map(|(label, columns)| match columns {
        Some(columns) => format!("{label:width$}{columns}"),
        None => label.clone(),
    });
    let text = match rows.len() {
        1 => "(empty directory)".into(),
        _ => lines.collect::<Vec<_>>().join("\n"),
    };
    let path = folder.path.as_path();
    let details = object! {"isDirectory": true, "resolvedPath": path, "meta": super::source(path)};
    Outcome::within_limit(it, text, details)
}

fn newest_first(mut entries: Vec<Found>) -> Result<Vec<Found>, NoResult> {
    entries.retain(|it| {
        !(it.meta.is_dir() && listed(UNLISTED, &it.relative) || it.relative == ".DS_Store")
    });
    if let Some(link) = entries.iter().find(|it| it.meta.is_symlink()) {
        return Err(NoResult::Unplayed(format!(
            "`read` of a folder that holds the link `{}`",
            link.relative
        )));
    }
    entries.sort_by_cached_key(|it| (Reverse(modified_ms(&it.meta)), collation_key(&it.relative)));
    Ok(entries)
}

/// Its label, and its size and age unless it is less than a second old.
fn row(depth: usize, entry: Found) -> (String, Option<String>) {
    let (slash, size) = if entry.meta.is_dir() {
        ("/", String::new())
    } else {
        ("", size(entry.meta.len()))
    };
    let label = format!("{}- {}{slash}", "  ".repeat(depth), entry.relative);
    (
        label,
        age(&entry.meta).map(|age| format!("{size:8}  {age}")),
    )
}
