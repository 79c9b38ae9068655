//! The table of cases by run, which shows where releases part.

use std::collections::BTreeSet;

use super::{Case, Grade, Report};

pub(super) struct Row {
    /// A case's name, or the name of one of its facts.
    pub(super) label: String,
    pub(super) is_fact: bool,
    pub(super) cells: Vec<(String, Option<Grade>)>,
}

/// A row for each case, and under it one for each fact that is not the same in every run.
pub(super) fn rows(report: &Report) -> Vec<Row> {
    let mut seen = BTreeSet::new();
    let all = report.runs.iter().flat_map(|run| &run.cases);
    let mut rows = Vec::new();
    for name in all.map(|case| &case.name).filter(|name| seen.insert(*name)) {
        let cases: Vec<Option<&Case>> = report
            .runs
            .iter()
            .map(|run| run.cases.iter().find(|case| case.name == *name))
            .collect();
        let grades = cases.iter().map(|case| case.map(Case::grade));
        let start = rows.len();
        rows.push(Row {
            label: name.clone(),
            is_fact: false,
            cells: grades
                .map(|grade| (grade.map_or("-", |grade| grade.words().0).into(), grade))
                .collect(),
        });
        let facts = cases.iter().flatten().flat_map(|case| case.facts.keys());
        for fact in facts.collect::<BTreeSet<_>>() {
            let values = cases.iter().map(|case| (*case)?.facts.get(fact));
            if values.clone().flatten().collect::<BTreeSet<_>>().len() > 1 {
                rows.push(Row {
                    label: fact.clone(),
                    is_fact: true,
                    cells: values
                        .map(|value| (value.map_or("-", String::as_str).into(), None))
                        .collect(),
                });
            }
        }
        let alike = |row: &Row| row.cells.iter().all(|cell| *cell == row.cells[0]);
        if !report.lists_all() && rows[start..].iter().all(alike) {
            rows.truncate(start);
        }
    }
    rows
}
