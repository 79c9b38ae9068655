//! `glob`.

use std::cmp::Reverse;

use super::search::{ResultRow, Scopes, SearchScope, grouped, heading};
use super::spec::{AcpKind, Tier, ToolSpec};
use super::target::unreadable;
use super::walk::modified_ms;
use super::{Execution, NoResult, Outcome, Played};
use crate::shared::json::{Json, object};

pub(super) const GLOB: ToolSpec = ToolSpec {
    play: |it| Box::pin(async move { it.settle(list(it)).await }),
    ..ToolSpec::new("glob", Tier::Read, AcpKind::Search)
};

const MAX_RESULTS: usize = 200;

fn list(it: Execution<'_>) -> Played {
    let limit = it.call.args["limit"].as_f64().unwrap_or(MAX_RESULTS as f64);
    if limit <= 0.0 {
        return Err(NoResult::Thrown("Limit must be a positive number".into()));
    }
    let scopes = Scopes::of(it)?;
    let (limit, scope) = ((limit as usize).clamp(1, MAX_RESULTS), scopes.shown(it));
    let summary = |files: &[String], is_cut: bool| {
        let names: Json = files.iter().collect();
        object! {"scopePath": &scope, "fileCount": files.len(), "files": names, "truncated": is_cut}
    };
    let (mut found, mut first) = (Vec::new(), None);
    for scope in &scopes.present {
        let mut matches = newest_first(it, scope)?;
        matches.truncate(limit);
        if scope.base.path.is_dir() {
            first = first.or(matches.first().map(|(_, name)| name.clone()));
        }
        matches.retain(|it| !found.contains(it));
        found.extend(matches);
    }
    // omp reports the first match at once, and later ones only after 200 ms.
    if let Some(first) = first {
        it.update(&first, summary(std::slice::from_ref(&first), false));
    }
    found.sort_by_key(|(time, _)| *time);
    let files: Vec<_> = found
        .into_iter()
        .map(|(_, name)| name)
        .take(limit)
        .collect();
    let is_cut = files.len() == limit;
    let reached = object! {"resultLimit": object! {"reached": limit, "suggestion": limit * 2}};
    let details = summary(&files, is_cut).and(object! {
        "resultLimitReached": is_cut.then_some(limit),
        "cwd": it.cwd().as_path(),
        "missingPaths": scopes.missing(),
        "meta": is_cut.then(|| object! {"limits": reached}),
    });
    if files.is_empty() {
        let text = format!("No files found matching pattern{}", scopes.note("\n"));
        return Ok(Outcome::useless(text, details));
    }
    let lines = grouped(&files).into_iter().map(|row| match row {
        ResultRow::Folder { depth, name } => heading(depth, &name),
        ResultRow::File { name, .. } => name.into(),
    });
    let mut text = lines.collect::<Vec<_>>().join("\n") + &scopes.note("\n\n");
    if is_cut {
        text += &format!(
            "\n\n[{limit} results limit reached. Use limit={} for more]",
            limit * 2
        );
    }
    Outcome::within_limit(it, text, details)
}

fn newest_first(
    it: Execution<'_>,
    scope: &SearchScope<'_>,
) -> Result<Vec<(Reverse<u128>, String)>, NoResult> {
    let base = &scope.base;
    if !base.path.is_dir() {
        let meta = base
            .path
            .metadata()
            .map_err(|error| unreadable(&base.path, &error))?;
        return Ok(vec![(Reverse(modified_ms(&meta)), base.shown())]);
    }
    // Only a pattern that begins the path is looked for at every depth.
    let glob = match scope.glob {
        Some(glob) if glob == scope.given => format!("**/{glob}"),
        Some(glob) => glob.into(),
        None => "**/*".into(),
    };
    let found = scope.find(it, &glob)?.into_iter().map(|entry| {
        let slash = if entry.meta.is_dir() { "/" } else { "" };
        (
            Reverse(modified_ms(&entry.meta)),
            it.shown(&entry.path) + slash,
        )
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|(time, _)| *time);
    Ok(found)
}
