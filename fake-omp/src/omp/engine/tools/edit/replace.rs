//! An `edit` that replaces `old_string` by `new_string`.

use super::super::blocks::unpaired;
use super::super::target::Target;
use super::super::{Execution, NoResult, Outcome, Played, write};
use super::diff::{self, LineChange};
use crate::omp::event::Event;
use crate::omp::message::ToolOutput;
use crate::shared::files::normalised;
use crate::shared::json::{Object, object};
use crate::shared::release::NATIVE_EDIT;
use crate::shared::tools::PathForm;

/// Of an ambiguous `old_string` omp shows so many matches, lines on either side, and characters of each.
const SHOWN_MATCHES: usize = 5;
const SHOWN_LINES: usize = 5;
const SHOWN_CHARS: usize = 80;

/// With more text than this, before and after together, the result has neither.
const MAX_SNAPSHOT_UNITS: usize = 32_768;

/// omp takes lines that are 95% alike for a match, by a measure of its own. This is safely below.
const NEAR_MATCH: f64 = 0.7;

pub(super) async fn play(it: Execution<'_>) -> Played {
    let is_native = it.agent.world.release.has(NATIVE_EDIT);
    match replace(it, is_native).await {
        Err(NoResult::Thrown(error)) if is_native => {
            preview(it, object! {"error": &error});
            Ok(Outcome::new(ToolOutput::new(error, object! {}), true))
        }
        played => played,
    }
}

async fn replace(it: Execution<'_>, is_native: bool) -> Played {
    let file = it.target(it.call.text("path"))?;
    if file.has_extension("ipynb") {
        return Err(it.unplayed(PathForm::DOCUMENT));
    }
    let [old, new] =
        ["old_string", "new_string"].map(|key| it.call.text(key).replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(NoResult::Thrown("old_string must not be empty.".into()));
    }
    let Some(stored) = file.text()? else {
        file.require_no_guess()?;
        return Err(NoResult::Thrown(format!("File not found: {}", file.name)));
    };
    file.require_not_generated(&stored)?;
    let before = normalised(&stored);
    let after = replaced(it, &file, &before, &old, &new)?;
    let rows = diff::rows(&file, &before, &after)?;
    if is_native && file.may_be_code() && !file.has_extension("md") && unbalances(&old, &new) {
        let name = file.name;
        return Err(NoResult::Unplayed(format!(
            "omp's check of the syntax of `{name}` after an `edit` that unbalances its brackets or quotes"
        )));
    }
    let first = rows.iter().find(|row| row.change != LineChange::Kept);
    let change = object! {"diff": diff::text(&rows), "firstChangedLine": first.map(|row| row.new)};
    if is_native {
        preview(it, change.clone());
    }
    let edited = as_stored(&after, &stored);
    let on_disk = write::save(it, &file, &edited).await?;
    let saved = if is_native { on_disk } else { edited };

    let path = file.path.as_path();
    let mut details = if is_native {
        change.and(object! {"op": "update", "path": path})
    } else {
        object! {"diff": &change["diff"], "path": path}.and(change)
    };
    if stored.encode_utf16().chain(saved.encode_utf16()).count() > MAX_SNAPSHOT_UNITS {
        details.set("snapshotsPruned", true);
    } else {
        details = details.and(object! {"oldText": stored, "newText": saved});
    }
    let text = match before.matches(&old).count() {
        _ if is_native => format!("[{}]{}", file.name, diff::new_lines(&rows)),
        1 => format!("Successfully replaced text in {}.", file.name),
        count => format!(
            "Successfully replaced {count} occurrences in {}.",
            file.name
        ),
    };
    Outcome::within_limit(it, text, details)
}

fn replaced(
    it: Execution<'_>,
    file: &Target<'_>,
    text: &str,
    old: &str,
    new: &str,
) -> Result<String, NoResult> {
    let name = file.name;
    let error = match text.matches(old).count() {
        0 if has_near_match(text, old) => {
            return Err(NoResult::Unplayed(format!(
                "omp's fuzzy match for an `old_string` that is nearly in `{name}`"
            )));
        }
        0 => format!("Could not find a close enough match in {name}."),
        count @ 2.. if !it.call.args["replace_all"].is_true() => {
            let place = it
                .agent
                .world
                .release
                .has(NATIVE_EDIT)
                .then(|| format!(" in {name}"));
            let cut = (count > SHOWN_MATCHES)
                .then(|| format!(" (showing first {SHOWN_MATCHES} of {count})"));
            let (place, cut) = (place.unwrap_or_default(), cut.unwrap_or_default());
            let shown = surroundings(text, old).join("\n\n");
            format!("Found {count} occurrences{place}{cut}:\n\n{shown}\n\nAdd more context.")
        }
        _ if old == new => format!("Edits to {name} resulted in no changes being made."),
        _ => return Ok(text.replace(old, new)),
    };
    Err(NoResult::Thrown(error))
}

/// The numbered lines around each of the first matches.
fn surroundings(text: &str, old: &str) -> Vec<String> {
    let numbered = |(line, number): (&str, usize)| match line.char_indices().nth(SHOWN_CHARS - 1) {
        Some((end, _)) if line.chars().count() > SHOWN_CHARS => {
            format!("  {number} | {}…", &line[..end])
        }
        _ => format!("  {number} | {line}"),
    };
    let around = |(start, _): (usize, &str)| {
        let middle = text[..start].matches('\n').count();
        let lines = text.split('\n').zip(1..).take(middle + SHOWN_LINES + 1);
        let lines = lines.skip(middle.saturating_sub(SHOWN_LINES));
        lines.map(numbered).collect::<Vec<_>>().join("\n")
    };
    text.match_indices(old)
        .take(SHOWN_MATCHES)
        .map(around)
        .collect()
}

fn has_near_match(text: &str, old: &str) -> bool {
    let squeezed = |line: &str| line.split_whitespace().collect::<String>();
    let [lines, wanted] = [text, old].map(|it| it.split('\n').map(squeezed).collect::<Vec<_>>());
    lines.windows(wanted.len()).any(|window| {
        let alike = window
            .iter()
            .zip(&wanted)
            .map(|(a, b)| strsim::normalized_levenshtein(a, b));
        alike.sum::<f64>() >= NEAR_MATCH * wanted.len() as f64
    })
}

/// `text` with the byte order mark and the first kind of line break that `stored` has.
fn as_stored(text: &str, stored: &str) -> String {
    let mark = if stored.starts_with('\u{feff}') {
        "\u{feff}"
    } else {
        ""
    };
    let has_crlf = stored
        .split_once('\n')
        .is_some_and(|(first, _)| first.ends_with('\r'));
    format!(
        "{mark}{}",
        text.replace('\n', if has_crlf { "\r\n" } else { "\n" })
    )
}

fn unbalances(old: &str, new: &str) -> bool {
    let open_quotes = |text: &str| ['"', '`'].map(|quote| text.matches(quote).count() % 2);
    !unpaired(old).eq(unpaired(new)) || open_quotes(old) != open_quotes(new)
}

/// omp works out previews while the arguments stream, and drops those that come too late.
fn preview(it: Execution<'_>, fields: Object) {
    let file = object! {"path": it.call.text("path")}
        .and(fields)
        .and(object! {"op": "update"});
    it.agent.out.emit(Event::ToolStreamUpdate {
        call: it.call.named(),
        update: &object! {"generation": 2, "streaming": false, "files": vec![file]},
    });
}
