//! `grep`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Regex, RegexBuilder};

use super::search::{ResultRow, Scopes, SearchScope, grouped, heading};
use super::spec::{AcpKind, Tier, ToolSpec};
use super::target::{is_plain_text, unreadable};
use super::{Execution, NoResult, Outcome, Played};
use crate::shared::files;
use crate::shared::json::{Json, object};
use crate::shared::release::{COLUMN_UNITS, SHALLOW_GREP_PATTERNS};
use crate::shared::tools::PathForm;

pub(super) const GREP: ToolSpec = ToolSpec {
    play: |it| Box::pin(async move { it.settle(search(it)).await }),
    ..ToolSpec::new("grep", Tier::Read, AcpKind::Search)
};

const FILES_PER_PAGE: usize = 20;
const MATCHES_PER_FILE: usize = 20;
const MATCHES_IN_A_SOLE_FILE: usize = 200;
/// Where omp stops searching.
const MAX_MATCHES: usize = 2000;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_BYTES: usize = 512;
const LINES_BEFORE: usize = 1;
const LINES_AFTER: usize = 3;

/// A file that has matches.
struct Hit {
    name: String,
    tag: String,
    lines: Vec<ShownLine>,
    count: usize,
    has_more: bool,
}

struct ShownLine {
    number: usize,
    text: String,
    is_match: bool,
    is_cut: bool,
}

fn search(it: Execution<'_>) -> Played {
    let skip = it.call.args["skip"].as_f64().unwrap_or_default();
    if it.call.text("pattern").trim().is_empty() {
        return Err(NoResult::Thrown("Pattern must not be empty".into()));
    } else if skip < 0.0 {
        return Err(NoResult::Thrown(
            "Skip must be a non-negative number".into(),
        ));
    }
    let scopes = Scopes::of(it)?;
    let is_sole_file = matches!(&scopes.present[..], [only] if !only.base.path.is_dir());
    let (cap, skip) = if is_sole_file {
        (MATCHES_IN_A_SOLE_FILE, 0)
    } else {
        (MATCHES_PER_FILE, skip as usize)
    };
    let hits = hits(it, &scopes, cap)?;
    let page = &hits[skip.min(hits.len())..];
    let (page, has_next_page) = (
        &page[..page.len().min(FILES_PER_PAGE)],
        page.len() > FILES_PER_PAGE,
    );
    let names: Vec<_> = page.iter().map(|hit| hit.name.clone()).collect();
    let details = object! {
        "scopePath": scopes.shown(it),
        "searchPath": common_base(&scopes),
        "cwd": it.cwd().as_path(),
        "matchCount": page.iter().map(|hit| hit.count).sum::<usize>(),
        "fileCount": page.len(),
        "files": names.clone(),
    };
    if page.is_empty() {
        let text = match hits.len() {
            0 => "No matches found".into(),
            total => format!("No more results ({total} files total; skip={skip} is past the end)"),
        };
        let details = details.and(object! {"truncated": false, "missingPaths": scopes.missing()});
        return Ok(Outcome::useless(text + &scopes.note("\n"), details));
    }

    let is_tagged = it.agent.tags_files();
    let [mut text, display] = [false, true].map(|is_display| {
        let body = |hit: &Hit| hit.body(is_display, is_tagged);
        match page {
            [only] if is_sole_file && is_tagged && !is_display => {
                format!("[{}#{}]\n{}", only.name, only.tag, body(only))
            }
            [only] if is_sole_file => body(only),
            _ => by_folder(&names, |index| {
                let tag = is_tagged.then(|| format!("#{}", page[index].tag));
                format!("{}\n{}", tag.unwrap_or_default(), body(&page[index]))
            }),
        }
    });
    if has_next_page {
        let (first, next, total) = (skip + 1, skip + page.len(), hits.len());
        text += &format!(
            "\n\nShowing files {first}-{next} of {total}. Use skip={next} for the next page."
        );
    }
    text += &scopes.note("\n\n");
    let has_more = hits.iter().any(|hit| hit.has_more);
    let is_cut = page
        .iter()
        .flat_map(|hit| &hit.lines)
        .any(|it| it.is_match && it.is_cut);
    let unit = it.agent.world.release.has(COLUMN_UNITS).then_some("bytes");
    if is_cut {
        text += &format!(
            "\n\n[Some lines truncated to {MAX_LINE_BYTES} {}]",
            unit.unwrap_or("chars")
        );
    }
    let limits = object! {"columnTruncated": object! {"maxColumn": MAX_LINE_BYTES, "unit": unit}};
    let counts = page
        .iter()
        .map(|hit| object! {"path": &hit.name, "count": hit.count});
    let details = details.and(object! {
        "fileMatches": counts.collect::<Json>(),
        "truncated": has_next_page || has_more || is_cut,
        "fileLimitReached": has_next_page.then_some(FILES_PER_PAGE),
        "perFileLimitReached": has_more.then_some(cap),
        "displayContent": display,
        "missingPaths": scopes.missing(),
        "linesTruncated": is_cut.then_some(true),
        "meta": is_cut.then(|| object! {"limits": limits}),
    });
    Outcome::within_limit(it, text, details)
}

/// omp escapes parts of a pattern that does not compile, and has a second engine for look-around.
fn pattern(it: Execution<'_>) -> Result<Regex, NoResult> {
    let pattern = it.call.text("pattern");
    let spans_lines = pattern.contains('\n') || pattern.contains(r"\n");
    let mut builder = RegexBuilder::new(pattern);
    builder.case_insensitive(it.call.args["case"] == Json::Bool(false));
    builder
        .build()
        .ok()
        .filter(|_| !spans_lines)
        .ok_or_else(|| {
            NoResult::Unplayed(format!(
                "`grep` for `{pattern}`, which is no plain regular expression for one line"
            ))
        })
}

fn hits(it: Execution<'_>, scopes: &Scopes<'_>, cap: usize) -> Result<Vec<Hit>, NoResult> {
    let (pattern, mut hits) = (pattern(it)?, Vec::<Hit>::new());
    let bases = || scopes.present.iter().map(|scope| &scope.base.path);
    // omp then makes one search of them all, in another order.
    if bases().count() > 1 && bases().any(|base| base == common_base(scopes)) {
        return Err(it.unplayed(PathForm::LIST));
    }
    for scope in &scopes.present {
        for (path, is_certain) in files_in(it, scope)? {
            let Some(hit) = search_file(it, &path, &pattern, cap)? else {
                continue;
            };
            if !is_certain {
                let (given, name) = (scope.given, hit.name);
                return Err(NoResult::Unplayed(format!(
                    "whether `grep` in `{given}` reaches down to `{name}`"
                )));
            } else if hits.iter().all(|earlier| earlier.name != hit.name) {
                hits.push(hit);
            }
        }
    }
    if hits.iter().map(|hit| hit.count + 1).sum::<usize>() >= MAX_MATCHES {
        return Err(NoResult::Unplayed(format!(
            "a `grep` with about {MAX_MATCHES} matches or more"
        )));
    }
    Ok(hits)
}

/// Each file, and whether it is certain that omp searches it.
fn files_in(it: Execution<'_>, scope: &SearchScope<'_>) -> Result<Vec<(PathBuf, bool)>, NoResult> {
    if !scope.base.path.is_dir() {
        scope.base.require_text_name()?;
        scope.base.text()?;
        return Ok(vec![(scope.base.path.clone(), true)]);
    }
    let glob = scope.glob.unwrap_or("*");
    let anywhere = if glob.contains('/') { "" } else { "**/" };
    let may_be_shallow = scope.glob.is_some()
        && scope.base.path != it.cwd()
        && it.agent.world.release.has(SHALLOW_GREP_PATTERNS);
    let (shallow, found) = (
        scope.compile(glob)?,
        scope.find(it, &format!("{anywhere}{glob}"))?,
    );
    let files = found.into_iter().filter(|entry| entry.meta.is_file());
    Ok(files
        .map(|it| (it.path, !may_be_shallow || shallow.is_match(&it.relative)))
        .collect())
}

fn search_file(
    it: Execution<'_>,
    path: &Path,
    pattern: &Regex,
    cap: usize,
) -> Result<Option<Hit>, NoResult> {
    let name = it.shown(path);
    if path
        .metadata()
        .is_ok_and(|meta| meta.len() > MAX_FILE_BYTES)
    {
        return Err(NoResult::Unplayed(format!(
            "`grep` in `{name}`, which has over 4 MiB"
        )));
    }
    let bytes = fs::read(path).map_err(|error| unreadable(path, &error))?;
    let whole = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = whole
        .trim_start_matches('\u{feff}')
        .split_terminator('\n')
        .collect();
    let matches: Vec<_> = (0..lines.len())
        .filter(|&at| pattern.is_match(lines[at]))
        .collect();
    if matches.is_empty() || bytes.contains(&0) {
        return Ok(None);
    } else if std::str::from_utf8(&bytes).is_err() || !is_plain_text(&whole) {
        return Err(it.unplayed(PathForm::BINARY));
    }
    let (kept, more) = matches.split_at(matches.len().min(cap));
    let end = more.first().copied().unwrap_or(lines.len());
    let is_near = |at: &usize| {
        kept.iter()
            .any(|hit| at + LINES_BEFORE >= *hit && *at <= hit + LINES_AFTER)
    };
    let line = |at: usize| {
        let text = lines[at].trim_end();
        let is_cut = text.len() > MAX_LINE_BYTES;
        let cut = || {
            format!(
                "{}...",
                &text[..text.floor_char_boundary(MAX_LINE_BYTES - 3)]
            )
        };
        ShownLine {
            number: at + 1,
            text: if is_cut { cut() } else { text.into() },
            is_match: kept.contains(&at),
            is_cut,
        }
    };
    Ok(Some(Hit {
        name,
        tag: files::tag(&whole),
        lines: (0..end).filter(is_near).map(line).collect(),
        count: kept.len(),
        has_more: !more.is_empty(),
    }))
}

impl Hit {
    /// Its lines for the model, or for the client's display.
    fn body(&self, is_display: bool, is_tagged: bool) -> String {
        let width = self
            .lines
            .last()
            .map_or(0, |it| it.number.to_string().len())
            + 1;
        let (mut rows, mut previous) = (Vec::new(), None);
        for ShownLine {
            number,
            text,
            is_match,
            ..
        } in &self.lines
        {
            if previous
                .replace(number)
                .is_some_and(|before| before + 1 < *number)
            {
                rows.push(if is_display {
                    format!("{:width$}│...", "")
                } else {
                    "...".into()
                });
            }
            let gutter = format!("{}{number}", if *is_match { '*' } else { ' ' });
            rows.push(match (is_display, is_tagged) {
                (true, _) => format!("{gutter:>width$}│{text}"),
                (false, true) => format!("{gutter}:{text}"),
                (false, false) => format!("{gutter}|{text}"),
            });
        }
        rows.join("\n")
    }
}

/// `section` gives what follows the name of a file.
fn by_folder(names: &[String], section: impl Fn(usize) -> String) -> String {
    let blocks = grouped(names).into_iter().map(|row| match row {
        ResultRow::Folder { depth, name } => format!("\n\n{}", heading(depth, &name)),
        ResultRow::File { depth, name, index } => {
            let gap = if depth == 0 { "\n\n" } else { "\n" };
            format!("{gap}{}{}", heading(depth, name), section(index))
        }
    });
    blocks.collect::<String>().trim_start().into()
}

fn common_base<'a>(scopes: &'a Scopes<'_>) -> &'a Path {
    let first = &scopes.present[0].base.path;
    let holds_all = |folder: &&Path| {
        scopes
            .present
            .iter()
            .all(|it| it.base.path.starts_with(folder))
    };
    first.ancestors().find(holds_all).unwrap_or(first)
}
