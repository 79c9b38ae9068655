//! How the calls that a user's tests make differ between releases: the alarm's comparison, on the
//! recordings of `ompkit run`.

mod call;

use std::io;
use std::path::Path;

use fake_omp::shared::recording;

use crate::alarm::baseline::Baseline;
use crate::alarm::report::{Case, Run, some_of};
use crate::alarm::results::Results;
use crate::host::target::Target;
use call::ComparedCall;

/// How many of the calls that only one side made are named.
const UNPAIRED_SHOWN: usize = 3;

/// A target, and the folder in which its calls were recorded.
pub type Recorded<'a> = (&'a Target, &'a Path);

/// A page for the terminal.
pub fn report(old: Recorded, new: Recorded, colour: bool) -> io::Result<String> {
    let (pairs, unpaired) = paired(load(old.1)?, load(new.1)?);
    let names: Vec<_> = pairs.iter().map(|(old, _)| old.name()).collect();
    let observed = pairs
        .iter()
        .map(|(before, after)| before.observe_with(after, [&old.0.version, &new.0.version]));
    let (before, after): (Vec<_>, Vec<_>) = observed.unzip();
    let results = |target: &Target, seen: Vec<_>| {
        let cases = names.iter().map(|name| Case {
            name: name.clone(),
            ..Case::default()
        });
        Results {
            label: target.label.clone(),
            version: target.version.clone(),
            fake: target.fake,
            cases: cases.zip(seen).collect(),
            remarks: Vec::new(),
        }
    };
    let mut run = results(new.0, after).against(Some(&Baseline::of(&results(old.0, before))));
    for (calls, (target, _)) in unpaired.iter().zip([old, new]) {
        let names = some_of(calls.iter().map(ComparedCall::name), UNPAIRED_SHOWN);
        let note = format!(
            "Made only on {}, and so not compared: {names}",
            target.label
        );
        run.notes.extend((!calls.is_empty()).then_some(note));
    }
    Ok(run.render_changes(&heading(&run, [old.0, new.0]), colour))
}

/// Whether two recordings of one call differ in nothing but what the alarm masks.
#[cfg(unix)]
pub(crate) fn are_alike(old: &Path, new: &Path, release: &str) -> bool {
    let (Ok(old), Ok(new)) = (ComparedCall::load(old, 1), ComparedCall::load(new, 1)) else {
        return false;
    };
    let results = |seen| Results {
        label: String::new(),
        version: release.into(),
        fake: false,
        cases: vec![(
            Case {
                name: old.name(),
                ..Case::default()
            },
            seen,
        )],
        remarks: Vec::new(),
    };
    let (before, after) = old.observe_with(&new, [release; 2]);
    let run = results(after).against(Some(&Baseline::of(&results(before))));
    run.cases.iter().all(|case| case.differences.is_empty())
}

fn heading(run: &Run, [old, new]: [&Target; 2]) -> String {
    let differing = run.cases.iter().filter(|it| !it.differences.is_empty());
    let (count, all) = (differing.count(), run.cases.len());
    let releases = format!("between {} and {}", old.label, new.label);
    match (count, all) {
        (_, 0) => format!("No call could be compared {releases}."),
        (0, 1) => format!("The tests' one call does not differ {releases}."),
        (0, _) => format!("None of the tests' {all} calls differs {releases}."),
        (_, 1) => format!("The tests' one call differs {releases}:"),
        (1, _) => format!("1 of the tests' {all} calls differs {releases}:"),
        _ => format!("{count} of the tests' {all} calls differ {releases}:"),
    }
}

fn load(folder: &Path) -> io::Result<Vec<ComparedCall>> {
    let paths = recording::calls(folder).into_iter().zip(1..);
    paths
        .map(|(path, number)| ComparedCall::load(&path, number))
        .collect()
}

/// Tests may run in any order, and put random text in their prompts. So each call is paired with the
/// first of the other side that is the same, and only then with one that is alike. Also gives the rest.
fn paired(
    mut old: Vec<ComparedCall>,
    mut new: Vec<ComparedCall>,
) -> (Vec<(ComparedCall, ComparedCall)>, [Vec<ComparedCall>; 2]) {
    let mut pairs = Vec::new();
    for likeness in [ComparedCall::is_same_as, ComparedCall::is_like] {
        for call in std::mem::take(&mut old) {
            match new.iter().position(|other| likeness(&call, other)) {
                Some(at) => pairs.push((call, new.remove(at))),
                None => old.push(call),
            }
        }
    }
    pairs.sort_by_key(|(call, _)| call.number);
    (pairs, [old, new])
}
