//! Stream rules: a project's `.omp/rules/*.md` with a `condition`. When the model's text matches
//! one, omp drops the reply and asks again. Each rule does that once in a session.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use yaml_rust2::Yaml;

use super::Agent;
use super::failure::Failure;
use crate::omp::config::parse_yaml;
use crate::omp::event::Event;
use crate::omp::message::{Assistant, Block};
use crate::omp::session::Record;
use crate::shared::files;
use crate::shared::json::{Object, object};
use crate::shared::words::listed;

/// The keys of a rule that the fake plays. Any other may change when or how it applies.
const PLAYED_KEYS: &str = "description condition scope";

struct Rule {
    path: PathBuf,
    front: Yaml,
    body: String,
    /// None for a pattern that only JavaScript can read.
    patterns: Option<Vec<Regex>>,
}

/// The rules that have not applied yet, and the one that has just stopped a reply.
#[derive(Default)]
pub(super) struct Rules(RefCell<Vec<Rule>>, Cell<Option<Rule>>);

impl Rules {
    pub(super) fn read(cwd: &Path) -> Self {
        let found = fs::read_dir(cwd.join(".omp/rules")).into_iter().flatten();
        let mut paths = Vec::from_iter(found.flatten().map(|entry| entry.path()));
        paths.sort();
        let rules = paths.into_iter().filter_map(Rule::read).collect();
        Self(RefCell::new(rules), Cell::new(None))
    }
}

impl Rule {
    /// As omp does, this passes over a file that it cannot read.
    fn read(path: PathBuf) -> Option<Self> {
        path.extension()
            .filter(|&kind| kind == "md" || kind == "mdc")?;
        let text = files::read(&path)?.replace("\r\n", "\n");
        let (front, body) = text.trim_start().strip_prefix("---")?.split_once("\n---")?;
        let front = parse_yaml(front).ok()?;
        let conditions = strings(&front["condition"]);
        let patterns = conditions
            .iter()
            .map(|condition| Regex::new(condition).ok())
            .collect();
        (!conditions.is_empty()).then_some(Self {
            path,
            front,
            body: body.trim().into(),
            patterns,
        })
    }

    fn name(&self) -> String {
        self.path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    fn matches(&self, block: &Block) -> bool {
        let scope = strings(&self.front["scope"]).join(",");
        let watches = |stream: &str| scope.split(',').any(|one| one.trim().starts_with(stream));
        let (watched, content) = match block {
            Block::Text { text, .. } => (scope.is_empty() || watches("text"), text.clone()),
            Block::Thinking { thinking, .. } => (watches("thinking"), thinking.clone()),
            Block::ToolCall(call) => (
                scope.is_empty() || watches("tool"),
                crate::shared::json::to_string(&call.arguments),
            ),
        };
        let any = |patterns: &Vec<Regex>| patterns.iter().any(|pattern| pattern.is_match(&content));
        watched && self.patterns.as_ref().is_none_or(any)
    }

    fn is_played(&self, block: &Block) -> bool {
        let mut keys = self.front.as_hash().into_iter().flatten();
        matches!(block, Block::Text { .. })
            && self.patterns.is_some()
            && keys.all(|(key, _)| listed(PLAYED_KEYS, key.as_str().unwrap_or_default()))
    }

    fn describe(&self) -> Object {
        let path = self.path.as_path();
        object! {
            "name": self.name(),
            "path": path,
            "content": &self.body,
            "alwaysApply": false,
            "description": self.front["description"].as_str(),
            "condition": strings(&self.front["condition"]),
            "scope": Some(strings(&self.front["scope"])).filter(|scope| !scope.is_empty()),
            "_source": object! {"provider": "native", "providerName": "OMP", "path": path, "level": "project"},
        }
    }
}

/// A string, or a list of them.
fn strings(value: &Yaml) -> Vec<String> {
    let items = value
        .as_vec()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    items
        .iter()
        .filter_map(Yaml::as_str)
        .map(String::from)
        .collect()
}

impl Agent {
    /// Fails a reply whose last block has come to match a rule.
    pub(super) async fn enforce_rules(&self, so_far: &Assistant) -> Result<(), Failure> {
        let Some(block) = so_far.content.last() else {
            return Ok(());
        };
        let mut matched =
            Vec::from_iter((self.rules.0.borrow_mut()).extract_if(.., |rule| rule.matches(block)));
        let [rule] = &matched[..] else {
            return match matched.is_empty() {
                true => Ok(()),
                false => {
                    self.world
                        .refuse("a reply that matches several stream rules")
                        .await
                }
            };
        };
        if !rule.is_played(block) {
            return self
                .world
                .refuse(format!("the stream rule {}", rule.path.display()))
                .await;
        }
        self.world.refuse_settings(&["ttsr."]).await;
        self.emit(Event::TtsrTriggered {
            rules: &[rule.describe()],
        });
        let failure = Failure::rule(&rule.name());
        self.rules.1.set(matched.pop());
        Err(failure)
    }

    /// Drops the reply that a rule has stopped, and tells the model the rule.
    pub(super) fn inject_rule(&self) {
        let Some(rule) = self.rules.1.take() else {
            return;
        };
        let (name, path, body) = (rule.name(), rule.path.display(), &rule.body);
        let text = format!(
            "<system-interrupt reason=\"rule_violation\" rule=\"{name}\" path=\"{path}\">\n{body}\n</system-interrupt>"
        );
        self.session.borrow_mut().forget_answer();
        self.record(&self.notice("ttsr-injection", text, Some(object! {"rules": vec![&name]})));
        let record = Record::Fields("ttsr_injection", object! {"injectedRules": vec![name]});
        self.session.borrow_mut().append(&self.world, &record);
    }
}
