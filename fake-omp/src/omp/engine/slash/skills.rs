//! A project's skills, and the message that `/skill:NAME` makes of one.

use std::path::{Path, PathBuf};

use super::document::{Document, tidied};
use super::folders::{name_of, of_any_agent, unplayed_skills, upwards, visible};
use crate::omp::message::{Message, SKILL_PROMPT};
use crate::omp::world::World;
use crate::shared::catalogue::moment::Moment;
use crate::shared::files;
use crate::shared::json::{Object, object};
use crate::shared::release::SKILL_KEEPS_PROMPT;

const PREFIX: &str = "/skill:";

pub(super) struct Skill {
    name: String,
    description: Option<String>,
    path: PathBuf,
}

/// By name. Of two with one name, the one that omp prefers comes first.
pub(super) fn find(world: &World, cwd: &Path) -> Vec<Skill> {
    if world.args.no_skills {
        return Vec::new();
    }
    let above = upwards(cwd);
    // Each folder, and whether a skill in it must have a description.
    let mut folders: Vec<_> = above
        .iter()
        .map(|it| (it.join(".omp/skills"), true))
        .collect();
    folders.extend(above.iter().map(|it| (it.join(".claude/skills"), false)));
    folders.extend(
        of_any_agent(&above, "skills")
            .into_iter()
            .map(|it| (it, false)),
    );
    folders.extend([".codex/skills", ".opencode/skills"].map(|it| (cwd.join(it), false)));
    folders.push((cwd.join(".github/skills"), true));
    let mut skills = Vec::new();
    for (folder, needs_description) in folders {
        let found = visible(&folder).filter_map(|folder| Skill::read(&folder));
        skills.extend(found.filter(|skill| skill.description.is_some() || !needs_description));
    }
    if let Some(patterns) = &world.args.skills {
        skills.retain(|skill| patterns.iter().any(|it| fits(it, &skill.name)));
    }
    skills.sort_by_cached_key(|skill| (skill.name.to_lowercase(), skill.name.clone()));
    skills
}

/// Whether a name fits a pattern, in which `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    name.strip_prefix(start).is_some_and(|name| {
        (0..=name.len()).any(|at| name.get(at..).is_some_and(|end| fits(rest, end)))
    })
}

impl Skill {
    fn read(folder: &Path) -> Option<Self> {
        let path = folder.join("SKILL.md");
        let document = Document::read(&path)?;
        (document.front["enabled"].as_bool() != Some(false)).then(|| Self {
            name: document
                .text("name")
                .map_or(name_of(folder), |it| it.trim().into()),
            description: document.text("description").map(String::from),
            path,
        })
    }

    pub(super) fn described(&self) -> Object {
        let (name, description) = (&self.name, self.description.clone());
        object! {
            "name": format!("skill:{name}"),
            "description": description.unwrap_or_else(|| format!("Run {name} skill")),
            "input": object! {"hint": "arguments"},
            "source": "skill",
        }
    }
}

/// A skill with what the user has written beside its name.
pub(crate) struct InvokedSkill {
    /// What the model is told. Around the skill's own text, only the opening words are omp's.
    pub(crate) text: String,
    pub(crate) arguments: String,
    details: Object,
}

/// The skill that a prompt invokes in RPC or ACP mode. Print mode knows none.
pub(crate) async fn invoked_skill(world: &World, cwd: &Path, prompt: &str) -> Option<InvokedSkill> {
    let prompt = prompt.trim();
    let (name, arguments) = invocation(prompt)?;
    world.refuse_at(Moment::SlashCommand).await;
    if let Some(source) = unplayed_skills(world, cwd) {
        return world.refuse(source).await;
    }
    let skill = find(world, cwd).into_iter().find(|it| it.name == name)?;
    let file = files::read(&skill.path)?;
    // omp looks for line feeds alone here, so a file from Windows keeps its front matter.
    let after_front = file
        .strip_prefix("---\n")
        .and_then(|it| it.split_once("\n---\n"));
    let body = after_front.map_or(&*file, |(_, body)| body).trim();
    let folder = skill.path.parent()?.display();
    let given = Some(&arguments).filter(|it| !it.is_empty());
    let request = given.map(|it| format!("\nUser: {it}")).unwrap_or_default();
    Some(InvokedSkill {
        text: tidied(&format!(
            "[IMPORTANT: User invoked the \"{name}\" skill.]\n\n{body}\n\n---\n\n\
             [Skill directory: {folder}]{request}"
        )),
        details: object! {
            "name": name,
            "path": skill.path.as_path(),
            "args": given,
            "prompt": world.release.has(SKILL_KEEPS_PROMPT).then_some(prompt),
            "lineCount": body.lines().count(),
        },
        arguments,
    })
}

/// The name in the first `/skill:NAME` that stands as a word, and the rest of the prompt.
fn invocation(prompt: &str) -> Option<(&str, String)> {
    // Another command, or one for a shell or for Python, keeps its arguments.
    let is_other = prompt.starts_with(['/', '!']) || prompt.starts_with("$ ");
    if is_other && !prompt.starts_with(PREFIX) {
        return None;
    }
    prompt.match_indices(PREFIX).find_map(|(at, _)| {
        let (before, rest) = (&prompt[..at], &prompt[at + PREFIX.len()..]);
        let (name, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let is_a_word = at == 0 || before.ends_with(char::is_whitespace) && !name.contains('/');
        let arguments = || format!("{} {}", before.trim_end(), after.trim_start());
        (is_a_word && !name.is_empty()).then(|| (name, arguments().trim().into()))
    })
}

impl InvokedSkill {
    pub(crate) fn message(&self, world: &World) -> Message {
        let message = object! {
            "role": "custom",
            "customType": SKILL_PROMPT,
            "content": &self.text,
            "display": true,
            "details": self.details.clone(),
            "attribution": "user",
            "timestamp": world.clock.now_ms(),
        };
        Message::Other(message.into())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::alone("/skill:a", Some(("a", "")))]
    #[case::with_arguments("/skill:a\n b  c", Some(("a", "b  c")))]
    #[case::in_a_sentence("Use /skill:a on it", Some(("a", "Use on it")))]
    #[case::in_a_path("See x/skill:a and /skill:b/c", None)]
    #[case::argument_of_a_command("/compact /skill:a", None)]
    #[case::no_name("/skill: a", None)]
    fn a_skill_is_invoked_by_a_word(#[case] prompt: &str, #[case] expected: Option<(&str, &str)>) {
        assert_eq!(
            invocation(prompt),
            expected.map(|(name, rest)| (name, rest.into()))
        );
    }
}
