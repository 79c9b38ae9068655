//! A project's commands: Markdown files, each the template of a prompt.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::document::{Document, tidied};
use super::folders::{markdown_below, markdown_in, of_any_agent, upwards};
use crate::shared::json::{Object, object};
use crate::shared::release::{COMMAND_HINTS, Release};

/// How much of its first line describes a command that has no description.
const DESCRIPTION_CHARS: usize = 60;

pub(super) struct FileCommand {
    pub(super) name: String,
    path: PathBuf,
    document: Document,
}

/// In omp's order of precedence.
pub(super) fn find(cwd: &Path) -> Vec<FileCommand> {
    let claude = cwd.join(".claude/commands");
    let nested = markdown_below(&claude);
    let with_its_folders = |path: &PathBuf| {
        let name = path.strip_prefix(&claude).ok()?.with_extension("");
        let name = name.to_string_lossy().replace(std::path::is_separator, ":");
        Some(FileCommand {
            name,
            ..FileCommand::read(path.clone())?
        })
    };
    let by_front_matter = |command: FileCommand| {
        let name = command
            .document
            .text("name")
            .unwrap_or(&command.name)
            .into();
        FileCommand { name, ..command }
    };
    let in_folder = |folder: &PathBuf| markdown_in(folder).filter_map(FileCommand::read);
    let mut commands: Vec<_> = in_folder(&cwd.join(".omp/commands")).collect();
    commands.extend(in_folder(&claude));
    commands.extend(nested.iter().cloned().filter_map(FileCommand::read));
    commands.extend(nested.iter().filter_map(with_its_folders));
    commands.extend(
        of_any_agent(&upwards(cwd), "commands")
            .iter()
            .flat_map(in_folder),
    );
    let others = [".codex/commands", ".opencode/commands"].map(|name| cwd.join(name));
    commands.extend(others.iter().flat_map(in_folder).map(by_front_matter));
    commands
}

impl FileCommand {
    fn read(path: PathBuf) -> Option<Self> {
        Some(Self {
            name: path.file_stem()?.to_string_lossy().into(),
            document: Document::read(&path)?,
            path,
        })
    }

    pub(super) fn described(&self, release: &Release) -> Object {
        let document = &self.document;
        let first_line = document.body.lines().find(|line| !line.trim().is_empty());
        let first_line = first_line.unwrap_or_default();
        let opening = match first_line.char_indices().nth(DESCRIPTION_CHARS) {
            Some((end, _)) => format!("{}...", &first_line[..end]),
            None => first_line.into(),
        };
        let hint = document
            .text("argument-hint")
            .or(document.text("argumentHint"));
        let hint = hint.map(str::trim).filter(|_| release.has(COMMAND_HINTS));
        object! {
            "name": &self.name,
            "description": document.text("description").map_or(&*opening, str::trim),
            "input": hint.map(|hint| object! {"hint": hint}),
            "source": "file",
        }
    }

    /// The prompt, or else what in it is not modelled.
    pub(super) fn expand(&self, arguments: &str) -> Result<String, String> {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"\$@\[([0-9]+)(?::([0-9]*))?\]|\$ARGUMENTS|\$@|\$([0-9]+)";
            Regex::new(pattern).expect("it is a pattern")
        });
        let (words, template) = (words(arguments), &self.document.body);
        let chosen = |found: &Captures<'_>| {
            let number = |group| found.get(group)?.as_str().parse::<usize>().ok();
            let (first, count) = match number(3) {
                Some(place) => (place, 1),
                None => (number(1).unwrap_or(1), number(2).unwrap_or(usize::MAX)),
            };
            let rest = first
                .checked_sub(1)
                .and_then(|skipped| words.get(skipped..));
            let rest = rest.unwrap_or_default();
            rest[..count.min(rest.len())].join(" ")
        };
        let prompt = tidied(&PLACEHOLDER.replace_all(template, chosen));
        if prompt.contains("{{") {
            return Err(format!("Handlebars in the command {}", self.path.display()));
        } else if words.is_empty() || PLACEHOLDER.is_match(template) {
            return Ok(prompt);
        }
        let gap = if prompt.is_empty() { "" } else { "\n\n" };
        Ok(format!("{prompt}{gap}{}", words.join(" ")))
    }
}

/// Splits at spaces and tabs outside quotes.
fn words(arguments: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for c in arguments.chars() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, ' ' | '\t') => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
