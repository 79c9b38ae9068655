//! One file of rows, which holds every release.

use std::fs;
use std::io;
use std::path::Path;

use fake_omp::shared::release::profiles;
use ompkit_protocol::file::{self, Mode};
use serde_json::Value;

struct CatalogueRow {
    name: String,
    releases: Vec<String>,
    facts: String,
}

/// Puts `entries` in the place of all that the file has of this release.
pub(super) fn replace(path: &Path, release: &str, entries: &[(String, Value)]) -> io::Result<()> {
    let before = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let after = merged(&before, release, entries);
    file::replace(path, after.as_bytes(), Mode::Readable)
}

/// Each release's rows stay in omp's order, so an entry that has moved gets a row of its own.
fn merged(before: &str, release: &str, entries: &[(String, Value)]) -> String {
    let mut rows: Vec<CatalogueRow> = before.lines().map(|line| row(line, release)).collect();
    let mut next = 0;
    for (name, facts) in entries {
        let facts = if facts.is_null() {
            String::new()
        } else {
            facts.to_string()
        };
        let mut later = rows[next..].iter();
        match later.position(|row| row.name == *name && row.facts == facts) {
            Some(offset) => next += offset,
            None => {
                let (name, releases) = (name.clone(), Vec::new());
                let new = CatalogueRow {
                    name,
                    releases,
                    facts,
                };
                rows.insert(next, new);
            }
        }
        rows[next].releases.push(release.into());
        next += 1;
    }
    rows.retain(|row| !row.releases.is_empty());
    rows.into_iter().map(line).collect()
}

fn row(line: &str, without: &str) -> CatalogueRow {
    let mut cells = line.splitn(3, '\t');
    let [name, releases, facts] = std::array::from_fn(|_| cells.next().unwrap_or_default());
    let others = releases.split(' ').filter(|release| *release != without);
    CatalogueRow {
        name: name.into(),
        releases: others.map(String::from).collect(),
        facts: facts.into(),
    }
}

fn line(mut row: CatalogueRow) -> String {
    row.releases
        .sort_by_key(|release| profiles().position(|profile| profile == *release));
    let cells = [row.name, row.releases.join(" "), row.facts];
    format!("{}\n", cells.join("\t").trim_end())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::shared_row("a\t18.2.3\t1\n", "a\t18.3.4 18.2.3\t1\nb\t18.3.4\n")]
    #[case::other_facts("a\t18.2.3\t2\n", "a\t18.3.4\t1\nb\t18.3.4\na\t18.2.3\t2\n")]
    #[case::gone_since_last_time("b\t18.3.4\nc\t18.3.4\n", "a\t18.3.4\t1\nb\t18.3.4\n")]
    #[case::other_order(
        "b\t18.2.3\na\t18.2.3\t1\n",
        "b\t18.2.3\na\t18.3.4 18.2.3\t1\nb\t18.3.4\n"
    )]
    fn a_release_replaces_its_own_rows_and_keeps_its_order(
        #[case] before: &str,
        #[case] after: &str,
    ) {
        let entries = [("a".into(), json!(1)), ("b".into(), Value::Null)];
        assert_eq!(merged(before, "18.3.4", &entries), after);
        assert_eq!(merged(after, "18.3.4", &entries), after);
    }
}
