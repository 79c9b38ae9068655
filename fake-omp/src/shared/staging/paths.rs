//! The paths and URLs in a call's arguments.

use std::sync::LazyLock;

use regex::Regex;

use super::Attempt;
use crate::shared::json::{Json, Object};
use crate::shared::words::listed;

/// The schemes under which omp keeps a session's own state, and reaches its devices.
const SESSION_SCHEMES: &str = "agent local proc xd";

/// The schemes that `read` can also follow without leaving the machine.
const READABLE_SCHEMES: &str =
    "artifact attachment cfg conflict file history mcp memory omp rule skill";

/// The rest of omp's own, up to 18.3.4. They lead to other machines or start programs.
const REMOTE_SCHEMES: &str = "http https issue pr security ssh vault";

fn texts(value: &Json) -> impl Iterator<Item = &str> {
    value.items().iter().chain([value]).filter_map(Json::as_str)
}

/// The scheme of each URL in a list of paths. omp also takes one slash, and `www.` for the web.
fn schemes(paths: &str) -> impl Iterator<Item = String> {
    let named = paths.match_indices(":/").filter_map(|(at, _)| {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "+.-".contains(c);
        let scheme = paths[..at].rsplit(|c| !is_part(c)).next()?;
        // One letter is a drive.
        (scheme.len() > 1).then(|| scheme.to_ascii_lowercase())
    });
    let mut parts = paths.split([';', ',', ' ']);
    let is_web = parts.any(|part| part.to_ascii_lowercase().starts_with("www."));
    named.chain(is_web.then(|| "https".into()))
}

/// The scheme of the first URL in a list of paths.
pub(crate) fn scheme_of(paths: &str) -> Option<String> {
    schemes(paths).next()
}

/// Whether a call's `path` is a URL, and so has no file that omp could report on.
pub fn has_url(args: &Object) -> bool {
    texts(&args["path"]).flat_map(schemes).next().is_some()
}

/// One text may be a path or a list of them, and a pattern reaches all below its last plain folder.
pub(super) fn read(args: &Object) -> Vec<std::path::PathBuf> {
    let given: Vec<_> = texts(&args["path"]).chain(texts(&args["paths"])).collect();
    let given = if given.is_empty() { vec![""] } else { given };
    let listed = given.iter().flat_map(|text| text.split([',', ';', ' ']));
    let paths = listed
        .filter(|it| !it.is_empty())
        .chain(given.iter().copied());
    let start = |path: &str| match path.split_once(['*', '?', '[', '{']) {
        Some((start, _)) => start.rsplit_once('/').unwrap_or_default().0.into(),
        None => path.into(),
    };
    let local = paths.map(|it| it.strip_prefix("file://").unwrap_or(it));
    let paths: std::collections::BTreeSet<_> =
        local.filter(|it| !it.contains("://")).map(start).collect();
    paths.into_iter().collect()
}

/// A release that we know fails on a scheme that we do not know, and a later one may follow it.
pub(super) fn stay_on_machine(attempt: &Attempt<'_>) -> bool {
    let paths = texts(&attempt.args["path"]).chain(texts(&attempt.args["paths"]));
    paths.flat_map(schemes).all(|scheme| {
        listed(SESSION_SCHEMES, &scheme)
            || listed(READABLE_SCHEMES, &scheme)
            || attempt.host_schemes.contains(&scheme)
            || (attempt.is_known_release && !listed(REMOTE_SCHEMES, &scheme))
    })
}

pub(super) fn is_in_session(target: &str, host_schemes: &[String]) -> bool {
    target.split_once("://").is_some_and(|(scheme, _)| {
        let scheme = scheme.to_ascii_lowercase();
        listed(SESSION_SCHEMES, &scheme) || host_schemes.contains(&scheme)
    })
}

/// Whether omp takes it for the very file that it spells. It gives a meaning to `~`, `@`, brackets,
/// quotes and colons, and changes unusual spaces.
pub(crate) fn is_plain(path: &str) -> bool {
    let after_drive = path.get(2..).filter(|_| cfg!(windows)).unwrap_or(path);
    !path.is_empty()
        && path.trim() == path
        && !path.starts_with(['~', '@', '[', '"', '\''])
        && !after_drive.contains(':')
        && !path.contains(|c: char| c.is_whitespace() && c != ' ')
        && (cfg!(windows) || !path.contains('\\'))
}

/// Every file that a `write` or an `edit` names, in any of omp's modes of editing.
pub(super) fn changed(args: &Object) -> Vec<&str> {
    static IN_PATCH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?mR)^[ \t]*(?:\[(.+?)(?:#[0-9A-Za-z]+)?\]",
            r"|MV[ \t]+(.+?)",
            r"|\*\*\* (?:\w+ File|Move to):[ \t]*(.+?))[ \t]*$",
        ))
        .expect("it is a pattern")
    });
    let entries = args["edits"].items().iter();
    let nested = entries.flat_map(|entry| [&entry["path"], &entry["rename"]]);
    let named = [&args["path"], &args["rename"]].into_iter().chain(nested);
    let patches = texts(&args["input"]).flat_map(|patch| IN_PATCH.captures_iter(patch));
    let in_patches = patches.map(|found| found.extract::<1>().1[0]);
    named.flat_map(texts).chain(in_patches).collect()
}
