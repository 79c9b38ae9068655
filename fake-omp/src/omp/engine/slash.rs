//! Slash commands: omp's own, and the skills and commands that it finds in a project.

mod document;
mod files;
mod folders;
mod skills;

use std::collections::HashSet;
use std::path::Path;

pub(crate) use skills::{InvokedSkill, invoked_skill};

use crate::omp::world::World;
use crate::shared::catalogue::moment::Moment;
use crate::shared::catalogue::{COMMANDS, Entry};
use crate::shared::json::{Json, Object, object};

/// omp's sources of commands, in the order in which it lists them. The first of a name wins.
const SOURCES: [&str; 5] = ["builtin", "skill", "extension", "custom", "file"];

/// The commands of a session in `cwd`, with those of the scenario, as RPC mode lists them.
pub(crate) fn list(world: &World, cwd: &Path) -> Vec<Object> {
    let scripted = world.host.borrow().command.clone().into_iter();
    let scripted = scripted.map(|command| {
        let source = command.output.map_or("extension", |_| "builtin");
        object! {"name": command.name, "description": "From the scenario", "source": source}
    });
    let mut commands: Vec<_> = scripted
        .chain(
            skills::find(world, cwd)
                .iter()
                .map(skills::Skill::described),
        )
        .chain(
            files::find(cwd)
                .iter()
                .map(|it| it.described(&world.release)),
        )
        .chain(COMMANDS.entries(&world.release).map(described))
        .collect();
    commands.sort_by_key(|command| SOURCES.iter().position(|it| command["source"] == *it));
    let mut taken = HashSet::new();
    commands.retain(|command| {
        let is_new = taken.insert(command["name"].to_string());
        taken.extend(command["aliases"].items().iter().map(Json::to_string));
        is_new
    });
    commands
}

/// The descriptions are not omp's.
fn described(entry: Entry) -> Object {
    let facts = facts(entry);
    let about = |name: &str| format!("omp's own /{name}");
    let subcommand = |it: &Json| {
        let description = about(&format!("{} {}", entry.name, it["name"].as_str()?));
        Some(object! {"name": &it["name"], "description": description, "usage": &it["usage"]})
    };
    let subcommands: Vec<_> = facts["subcommands"]
        .items()
        .iter()
        .filter_map(subcommand)
        .collect();
    object! {
        "name": entry.name,
        "aliases": &facts["aliases"],
        "description": about(entry.name),
        "input": &facts["input"],
        "subcommands": (!subcommands.is_empty()).then_some(subcommands),
        "source": &facts["source"],
    }
}

fn facts(entry: Entry) -> Json {
    serde_json::from_str(entry.facts).unwrap_or_default()
}

/// Names something that would add to the list or change it, and that the fake does not play.
pub(crate) async fn unplayed_in_list(world: &World, cwd: &Path) -> Option<String> {
    world.refuse_at(Moment::SlashCommand).await;
    folders::unplayed_skills(world, cwd).or_else(|| folders::unplayed_commands(world, cwd, None))
}

/// One of the commands that RPC and ACP mode carry out themselves. Print mode sends it to the model.
pub(crate) struct BuiltinCommand<'a> {
    /// Its own name, where the prompt may have an alias.
    pub(crate) name: &'static str,
    pub(crate) arguments: &'a str,
}

impl<'a> BuiltinCommand<'a> {
    pub(crate) fn in_prompt(world: &World, text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('/')?;
        let is_separator = |c: char| c.is_whitespace() || c == ':';
        let (name, arguments) = text.split_once(is_separator).unwrap_or((text, ""));
        let answers_to_name = |entry: &Entry| {
            let facts = facts(*entry);
            let has_alias = facts["aliases"].items().iter().any(|alias| alias == name);
            facts["source"] == "builtin" && (entry.name == name || has_alias)
        };
        let entry = COMMANDS.entries(&world.release).find(answers_to_name)?;
        Some(Self {
            name: entry.name,
            arguments: arguments.trim(),
        })
    }

    /// Whether it is `/model`, and the catalogue says that it is played.
    pub(crate) fn is_model(&self) -> bool {
        self.name == "model" && COMMANDS.class(self.name).is_allowed()
    }

    pub(crate) fn refusal(&self) -> String {
        own_command(self.name)
    }
}

fn own_command(name: &str) -> String {
    format!("omp's own command /{name}")
}

/// The prompt that `/name arguments` stands for, or else the text itself.
pub(super) async fn expand(world: &World, cwd: &Path, text: &str) -> String {
    let Some(call) = text.strip_prefix('/') else {
        return text.into();
    };
    world.refuse_at(Moment::SlashCommand).await;
    let (name, arguments) = call.split_once(' ').unwrap_or((call, ""));
    let found = files::find(cwd).into_iter().find(|it| it.name == name);
    // A project's file takes the place of one that comes with omp, and of no other command.
    let is_omps = COMMANDS.entry(&world.release, name).is_some_and(|entry| {
        let source = &facts(entry)["source"];
        source != "builtin" && (source != "file" || found.is_none())
    });
    let unplayed = is_omps.then(|| own_command(name));
    let unplayed = unplayed.or_else(|| folders::unplayed_commands(world, cwd, Some(name)));
    let expanded = match (unplayed, found) {
        (Some(what), _) => Err(what),
        (None, Some(command)) => command.expand(arguments),
        (None, None) => folders::template(world, cwd, name).map_or(Ok(text.into()), Err),
    };
    match expanded {
        Ok(prompt) => prompt,
        Err(what) => world.refuse(what).await,
    }
}

/// Names what `steer` or `follow_up` would not take as it is. They expand only prompt templates, and
/// fail for an extension's command.
pub(crate) fn unplayed_in_queue(world: &World, cwd: &Path, text: &str) -> Option<String> {
    let name = text.strip_prefix('/')?.split(' ').next()?;
    let own = COMMANDS.entry(&world.release, name);
    let own = own.filter(|&entry| facts(entry)["source"] == "extension");
    own.map(|_| own_command(name))
        .or_else(|| folders::template(world, cwd, name))
}
