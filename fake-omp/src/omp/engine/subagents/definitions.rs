//! omp's `discoverAgents`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use ompkit_protocol::link::HostDefinition;
use ompkit_protocol::text::decode;

use crate::omp::folder::list;
use crate::omp::world::World;
use crate::shared::os::variable;
use crate::shared::release::AGENTS;

/// The definition that a task gets if it names none.
pub(crate) const DEFAULT_AGENT: &str = "task";

const PROJECT_FOLDER: &str = ".omp/agents";

/// One definition for each name. The scenario's come first, then the project's, the user's and omp's own.
pub(crate) fn definitions(world: &World) -> Vec<HostDefinition> {
    let scripted = world.host.borrow().definition.clone().into_iter();
    // `ompkit run` keeps either player out of the user's own folder.
    let own = std::env::home_dir().filter(|_| variable("OMPKIT_PLAYER").is_none());
    let own = own.map(|home| home.join(".omp/agent"));
    let folders = [world.agent_folder.clone()].into_iter().chain(own);
    let user = folders.map(|folder| read_folder(&folder.join("agents"), "user"));
    let bundled = world.release.list(AGENTS);
    let mut names = HashSet::new();
    scripted
        .map(|one| definition(&one.name, &one.description, &one.source))
        .chain(read_folder(&project_folder(world), "project"))
        .chain(user.flatten())
        .chain(bundled.map(|name| definition(name, describe_bundled(name), "bundled")))
        .filter(|one| names.insert(one.name.clone()))
        .collect()
}

/// The nearest one, from the working directory upwards. A run hides the one in the user's home.
pub(crate) fn project_folder(world: &World) -> PathBuf {
    let home = std::env::home_dir();
    let projects = world
        .cwd
        .ancestors()
        .filter(|it| Some(*it) != home.as_deref());
    let mut folders = projects.map(|project| project.join(PROJECT_FOLDER));
    let nearest = folders.find(|folder| folder.is_dir());
    nearest.unwrap_or_else(|| world.cwd.join(PROJECT_FOLDER))
}

/// Names a key, such as `model` or `tools`, by which a file changes how this agent runs.
pub(crate) fn unplayed_key(world: &World, agent: &str) -> Option<String> {
    let folders = [project_folder(world), world.agent_folder.join("agents")];
    let defines = |file: PathBuf| {
        let text = decode(&fs::read(&file).ok()?).into_owned();
        (parse(&text, "")?.name == agent).then_some((file, text))
    };
    let (file, text) = folders.iter().flat_map(|it| list(it)).find_map(defines)?;
    let key = front_matter(&text)?
        .filter_map(|line| Some(line.split_once(':')?.0))
        .find(|key| {
            key.starts_with(char::is_alphabetic) && !["name", "description"].contains(key)
        })?;
    Some(format!("`{key}` in the definition {}", file.display()))
}

/// The words are ours, not omp's.
fn describe_bundled(name: &str) -> &'static str {
    match name {
        "scout" => "Reads the code and reports what it finds",
        "reviewer" => "Reviews a change",
        "security-reviewer" => "Reviews a change for security",
        DEFAULT_AGENT => "Does any delegated work",
        "sonic" => "Does mechanical work",
        _ => "Comes with this release",
    }
}

fn definition(name: &str, description: &str, source: &str) -> HostDefinition {
    HostDefinition {
        name: name.into(),
        description: description.into(),
        source: source.into(),
    }
}

/// As omp does, this passes over a file that it cannot read or that lacks either field.
fn read_folder(folder: &Path, source: &str) -> Vec<HostDefinition> {
    let is_markdown = |file: &PathBuf| file.is_file() && file.extension() == Some("md".as_ref());
    let read = |file| parse(&decode(&fs::read(file).ok()?), source);
    list(folder)
        .into_iter()
        .filter(is_markdown)
        .filter_map(read)
        .collect()
}

fn front_matter(text: &str) -> Option<impl Iterator<Item = &str>> {
    let lines = text.trim_start().strip_prefix("---")?.lines();
    Some(lines.take_while(|line| line.trim_end() != "---"))
}

/// Reads one-line `name` and `description` from front matter.
fn parse(text: &str, source: &str) -> Option<HostDefinition> {
    let field = |key: &str| {
        let value =
            front_matter(text)?.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().trim_matches(['"', '\'']))
    };
    Some(definition(field("name")?, field("description")?, source))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::plain("---\nname: mine\ndescription: Does: it\n---\n", true)]
    #[case::from_windows(
        "\u{feff}---\r\nname: \"mine\"\r\ndescription: Does: it \r\n---\r\n",
        true
    )]
    #[case::field_in_the_body("---\nname: mine\n---\ndescription: Does: it\n", false)]
    #[case::no_front_matter("name: mine\ndescription: Does: it\n", false)]
    fn front_matter_is_read(#[case] text: &str, #[case] valid: bool) {
        let expected = valid.then(|| definition("mine", "Does: it", "user"));
        assert_eq!(parse(&decode(text.as_bytes()), "user"), expected);
    }
}
