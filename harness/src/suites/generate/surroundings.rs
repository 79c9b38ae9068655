//! Flags, settings, variables and files, drawn from omp's own catalogues and not from what the fake
//! models. A conversation that comes out alike with one of them is the proof of its class.

use std::collections::BTreeMap;
use std::{fs, io};

use fake_omp::shared::argv::FlagFacts;
use fake_omp::shared::catalogue::{Catalogue, Class, Entry, FILES, FLAGS, SETTINGS, VARIABLES};
use fake_omp::shared::release::Release;
use serde::Serialize;
use serde_json::{Value, json};

use super::dice::Dice;
use crate::host::sandbox::Sandbox;

/// How the reason begins for an entry that `ompkit run` keeps from omp. A sandbox would let it through.
const KEPT_BY_A_RUN: &str = "A run ";

const AGENT_FOLDER: &str = "~/.omp/agent/";

/// Values for flags. One that is played is drawn only if it is here, since the rest would change what
/// the conversation is.
const VALUES: [(&str, &[&str]); 18] = [
    ("add-dir", &["in", "./out/"]),
    ("allow-home", &[]),
    ("append-system-prompt", &["Mind the tapir."]),
    ("cwd", &["."]),
    ("max-time", &["600", "1h"]),
    ("models", &["mock/m1,spare/m2"]),
    ("no-extensions", &[]),
    ("no-lsp", &[]),
    ("no-rules", &[]),
    ("no-session", &[]),
    ("no-skills", &[]),
    ("print-thoughts", &[]),
    ("service-tier", &["flex", "priority"]),
    ("session-dir", &["seats"]),
    ("skills", &["quokka", "tapir"]),
    ("system-prompt", &["Mind the tapir."]),
    ("thinking", &["off", "low", "high", "xhigh"]),
    ("yolo", &[]),
];

#[derive(Serialize)]
pub(super) struct DrawnSurroundings {
    #[serde(skip)]
    pub(super) flags: Vec<String>,
    /// By their paths in the project.
    #[serde(skip)]
    pub(super) files: BTreeMap<String, String>,
    /// By their paths in the agent's folder. A scenario can name neither these nor variables.
    agent_files: BTreeMap<String, String>,
    variables: BTreeMap<&'static str, &'static str>,
}

impl DrawnSurroundings {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let is_usable = |name: &str| VALUES.iter().any(|(known, _)| *known == name);
        let flags = some(dice, FLAGS, 3, is_usable);
        let mut drawn = Self {
            flags: flags.into_iter().flat_map(|it| flag(dice, it)).collect(),
            files: BTreeMap::new(),
            agent_files: BTreeMap::new(),
            variables: BTreeMap::new(),
        };
        for entry in some(dice, VARIABLES, 10, |_| false) {
            drawn
                .variables
                .insert(entry.name, dice.pick(&["1", "0", "quokka"]));
        }
        for entry in some(dice, FILES, 10, |name| name.ends_with("/skills")) {
            let (path, content) = file(entry.name);
            match path.strip_prefix(AGENT_FOLDER) {
                Some(path) => drawn.agent_files.insert(path.into(), content.into()),
                None => drawn.files.insert(path, content.into()),
            };
        }
        let mut settings = json!({});
        for entry in some(dice, SETTINGS, 12, |_| false) {
            let place = entry
                .name
                .split('.')
                .fold(&mut settings, |table, name| &mut table[name]);
            *place = setting(dice, entry);
        }
        let place = dice.pick(&[".omp/config.yml", ".omp/settings.json", "overlay.yml"]);
        if !place.starts_with(".omp") {
            drawn.flags.extend(["--config".into(), place.into()]);
        }
        drawn.files.insert(place.into(), settings.to_string());
        drawn
    }

    /// Adds to a sandbox what its scenario could not.
    pub(super) fn furnish(&self, sandbox: &mut Sandbox) -> io::Result<()> {
        for (path, content) in &self.agent_files {
            let path = sandbox.path("home/.omp/agent").join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content)?;
        }
        for (name, value) in &self.variables {
            sandbox.set_default(name, value);
        }
        Ok(())
    }
}

/// Up to `most` entries. Of those that are played only the `usable` come, since the rest of the
/// generator draws the others with care for what races.
fn some(
    dice: &mut Dice,
    catalogue: Catalogue,
    most: usize,
    is_usable: impl Fn(&str) -> bool,
) -> Vec<Entry> {
    let entries: Vec<_> = catalogue.entries(&Release::default()).collect();
    let count = dice.within(0..=most);
    let comes = |_| {
        let entry = dice.pick(&entries);
        let is_kept = match catalogue.class(entry.name) {
            Class::Played(_) => is_usable(entry.name),
            Class::NoEffect(reason) => !reason.starts_with(KEPT_BY_A_RUN),
            // With each of these as likely as any other, few conversations would be played.
            Class::Refused(_) | Class::Unclassed => dice.one_in(4),
        };
        is_kept.then_some(entry)
    };
    (0..count).filter_map(comes).collect()
}

fn flag(dice: &mut Dice, entry: Entry) -> Vec<String> {
    let known = VALUES.iter().find(|(name, _)| *name == entry.name);
    let values = known.map_or(&["spare/m2"][..], |(_, values)| values);
    let value = FlagFacts::of(entry)
        .takes_value
        .then(|| dice.pick(values).into());
    [format!("--{}", entry.name)]
        .into_iter()
        .chain(value)
        .collect()
}

/// A value of the setting's form, other than its default.
fn setting(dice: &mut Dice, entry: Entry) -> Value {
    let facts: Value = entry.facts.parse().unwrap_or_default();
    let default = &facts["default"];
    match facts["form"].as_str().unwrap_or_default() {
        "boolean" => (*default != true).into(),
        "number" => dice.pick(&[1, 7, 500]).into(),
        "string" => "quokka".into(),
        "array" => json!(["quokka"]),
        "record" => json!({"quokka": "spare/m2"}),
        choices => {
            let others: Vec<_> = choices.split('|').filter(|it| default != it).collect();
            dice.pick(&others).into()
        }
    }
}

/// A file for an entry, or one inside it if it is a folder, as omp would read it.
fn file(name: &str) -> (String, &'static str) {
    const NOTE: &str = "---\nname: quokka\ndescription: Minds the quokka\n---\nMind the quokka.\n";
    const RULE: &str = "---\ndescription: No wombats\ncondition: wombat\n---\nNo wombats.\n";
    let (folder, last) = name.rsplit_once('/').unwrap_or(("", name));
    let (inside, content) = match (last, last.rsplit_once('.')) {
        (_, Some((_, "json" | "jsonc" | "yml" | "yaml"))) => ("", "{}\n"),
        (_, Some((_, "md"))) => ("", "Mind the quokka.\n"),
        (_, None) if last.ends_with("skills") => ("/quokka/SKILL.md", NOTE),
        ("rules", _) => ("/quokka.md", RULE),
        (_, None) if !folder.is_empty() => ("/quokka.md", NOTE),
        _ => ("", "# quokka\n"),
    };
    (format!("{name}{inside}"), content)
}
