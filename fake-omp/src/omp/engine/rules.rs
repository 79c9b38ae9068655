//! Stream rules: a `rules/*.md`, in a project's `.omp` or the agent's folder, with a `condition`. When the model's text matches
//! one, omp drops the reply and asks again. Each rule does that once in a session.

use std::cell::{Cell, RefCell};

use std::path::PathBuf;
use std::rc::Rc;
use std::slice::from_ref;

use regex::Regex;
use yaml_rust2::Yaml;

use super::Outlet;
use super::failure::Failure;
use crate::omp::config::parse_yaml;
use crate::omp::event::Event;
use crate::omp::folder;
use crate::omp::message::{Assistant, Block};
use crate::omp::session::Record;
use crate::shared::catalogue::moment::Moment;
use crate::shared::files;
use crate::shared::json::{self, Object, object};
use crate::shared::words::listed;

/// Where the rules are that the fake plays: in the project, and in the agent's folder. One from any other
/// folder is refused when it matches.
const OWN_FOLDER: &str = ".omp/rules";
const USERS_FOLDER: &str = "rules";

/// The keys of a rule that the fake plays. Any other may change when or how it applies.
const PLAYED_KEYS: &str = "description condition scope";

struct StreamRule {
    path: PathBuf,
    front: Yaml,
    body: String,
    /// None for a pattern that only JavaScript can read.
    patterns: Option<Vec<Regex>>,
}

pub(super) struct Rules {
    out: Rc<Outlet>,
    /// The rules that have not applied yet.
    waiting: RefCell<Vec<StreamRule>>,
    /// The rule that has just stopped a reply.
    triggered: Cell<Option<StreamRule>>,
}

impl StreamRule {
    /// As omp does, this passes over a file that it cannot read.
    fn read(path: PathBuf) -> Option<Self> {
        path.extension()
            .filter(|&kind| kind == "md" || kind == "mdc")?;
        let text = files::read(&path)?.replace("\r\n", "\n");
        let (front, body) = text.trim_start().strip_prefix("---")?.split_once("\n---")?;
        let front = parse_yaml(front).ok()?;
        let conditions = strings(&front["condition"]);
        let patterns = conditions.iter().map(|it| Regex::new(it).ok()).collect();
        (!conditions.is_empty()).then_some(Self {
            path,
            front,
            body: body.trim().into(),
            patterns,
        })
    }

    fn name(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default();
        stem.to_string_lossy().into()
    }

    fn matches(&self, block: &Block) -> bool {
        let scope = strings(&self.front["scope"]).join(",");
        let watches = |stream: &str| scope.split(',').any(|one| one.trim().starts_with(stream));
        let (watched, content) = match block {
            Block::Text { text, .. } => (scope.is_empty() || watches("text"), text.clone()),
            Block::Thinking { thinking, .. } => (watches("thinking"), thinking.clone()),
            Block::ToolCall(call) => (
                scope.is_empty() || watches("tool"),
                json::to_string(&call.arguments),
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

    fn describe(&self, level: &str) -> Object {
        let path = self.path.as_path();
        object! {
            "name": self.name(),
            "path": path,
            "content": &self.body,
            "alwaysApply": false,
            "description": self.front["description"].as_str(),
            "condition": strings(&self.front["condition"]),
            "scope": Some(strings(&self.front["scope"])).filter(|scope| !scope.is_empty()),
            "_source": object! {"provider": "native", "providerName": "OMP", "path": path, "level": level},
        }
    }
}

/// A string, or a list of them.
fn strings(value: &Yaml) -> Vec<String> {
    let items = value.as_vec().map_or(from_ref(value), Vec::as_slice);
    let texts = items.iter().filter_map(Yaml::as_str);
    texts.map(String::from).collect()
}

impl Rules {
    pub(super) fn read(out: &Rc<Outlet>) -> Self {
        let (world, cwd) = (&out.world, &out.session.borrow().cwd);
        let mut paths = Vec::new();
        if !world.args.no_rules {
            paths = folder::list(&cwd.join(OWN_FOLDER));
            paths.extend(folder::list(&world.agent_folder.join(USERS_FOLDER)));
            paths.extend(world.surroundings.files(Moment::Rule, cwd, &world.release));
        }
        let rules = paths.into_iter().filter_map(StreamRule::read);
        Self {
            out: Rc::clone(out),
            waiting: RefCell::new(rules.collect()),
            triggered: Cell::new(None),
        }
    }

    /// Fails a reply whose last block has come to match a rule.
    pub(super) async fn enforce(&self, so_far: &Assistant) -> Result<(), Failure> {
        let Some(block) = so_far.content.last() else {
            return Ok(());
        };
        let world = &self.out.world;
        let matches = |rule: &mut StreamRule| rule.matches(block);
        let mut matched: Vec<_> = self.waiting.borrow_mut().extract_if(.., matches).collect();
        let Some(rule) = matched.pop() else {
            return Ok(());
        };
        let own = self.out.session.borrow().cwd.join(OWN_FOLDER);
        let is_users = rule.path.starts_with(world.agent_folder.join(USERS_FOLDER));
        if !matched.is_empty() {
            let what = "a reply that matches several stream rules";
            return world.refuse(what).await;
        } else if !rule.is_played(block) || !(is_users || rule.path.starts_with(own)) {
            let what = format!("the stream rule {}", rule.path.display());
            return world.refuse(what).await;
        }
        world.refuse_at(Moment::Rule).await;
        self.out.emit(Event::TtsrTriggered {
            rules: &[rule.describe(if is_users { "user" } else { "project" })],
        });
        let failure = Failure::rule(&rule.name());
        self.triggered.set(Some(rule));
        Err(failure)
    }

    /// Drops the reply that a rule has stopped, and tells the model the rule.
    pub(super) fn inject(&self) {
        let Some(rule) = self.triggered.take() else {
            return;
        };
        let (name, path, body) = (rule.name(), rule.path.display(), &rule.body);
        let text = format!(
            "<system-interrupt reason=\"rule_violation\" rule=\"{name}\" path=\"{path}\">\n{body}\n</system-interrupt>"
        );
        self.out.session.borrow_mut().forget_answer();
        let details = Some(object! {"rules": vec![&name]});
        let notice = self.out.notice("ttsr-injection", text, details);
        self.out.record(&notice);
        let record = Record::Fields("ttsr_injection", object! {"injectedRules": vec![name]});
        self.out.append(&record);
    }
}
