//! The manual's page of what is played, of no effect and refused.

use std::fmt::Write;

use fake_omp::shared::catalogue::{ALL, Catalogue, Class};

const OPENING: &str = "# What the fake plays

<!-- Written by `ompkit catalogue --table`, from fake-omp/catalogue. -->

These are omp's own lists, taken from each release that [the fake](fake.md#what-is-refused) has a profile of.

| Class | Means |
|---|---|
| Played | The named checks of [the alarm](check.md) show it equal on the fake and on real omp |
| No effect | The fake takes it and does nothing, and a driver cannot tell |
| Refused | The fake names it and exits 2, at the moment when it would matter |
";

/// The whole page, in Markdown.
pub fn page() -> String {
    let classed = ALL.iter().filter(|it| it.classed().next().is_some());
    classed.fold(OPENING.into(), |page, &it| page + &section(it))
}

fn section(catalogue: Catalogue) -> String {
    let mut groups: Vec<(Class, Vec<&str>)> = Vec::new();
    let unclassed = catalogue
        .rows()
        .map(|entry| (entry.name, catalogue.class(entry.name)));
    let unclassed = unclassed.filter(|(_, class)| *class == Class::Unclassed);
    for (name, class) in catalogue.classed().chain(unclassed) {
        match groups.iter_mut().find(|(known, _)| *known == class) {
            Some((_, names)) if names.contains(&name) => {}
            Some((_, names)) => names.push(name),
            None => groups.push((class, vec![name])),
        }
    }
    let mut text = format!("\n## {}\n\n", catalogue.title);
    let notes: Vec<_> = catalogue.notes().collect();
    if !notes.is_empty() {
        text += &(notes.join("\n") + "\n\n");
    }
    text += "| Class | Checks, reason or moment | Names |\n|---|---|---|\n";
    for (class, names) in groups {
        let (class, detail) = match class {
            Class::Played(cases) => ("Played", code(cases.split(' '))),
            Class::NoEffect(reason) => ("No effect", reason.trim_end_matches('.').into()),
            Class::Refused(moment) => ("Refused", moment.into()),
            Class::Unclassed => ("Refused", "As soon as it is met: it has no class".into()),
        };
        let _ = writeln!(text, "| {class} | {detail} | {} |", code(names));
    }
    text
}

fn code<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let spans: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    spans.join(" ")
}
