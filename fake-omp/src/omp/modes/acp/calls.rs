//! A tool call as ACP shows it, live or in a history.

use std::path::{Path, PathBuf};

use super::client::Client;
use super::updates::text_block;
use crate::omp::engine::tools::{READ, TODO, ToolSpec};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::ACP_CHECKED_LOCATIONS;
use crate::shared::workspace::without_dots;

/// The longest text in a call's `title` and `content`, in UTF-16 units. `rawOutput` has the whole.
const TEXT_LIMIT: usize = 4000;

pub(super) struct Shown<'a> {
    pub(super) client: &'a Client,
    pub(super) id: &'a str,
    pub(super) name: &'a str,
    pub(super) args: &'a Object,
}

impl Shown<'_> {
    pub(super) fn started(&self, intent: &Json) {
        let source = self.source();
        let call = object! {
            "toolCallId": self.id,
            "title": source.clone().unwrap_or_else(|| self.title(intent)),
            "kind": Json::of(&ToolSpec::of(self.name).acp_kind),
            "status": "pending",
            "rawInput": self.args.clone(),
            "content": source.map(|source| vec![text_content(&source)]),
            "locations": locations(self.named_files()),
        };
        self.client.update("tool_call", call);
    }

    pub(super) fn progressed(&self, output: Json) {
        self.update("in_progress", output, self.named_files());
    }

    pub(super) fn ended(&self, output: Json, failed: bool) {
        let details = &output["details"];
        let mut files = self.resolved(["path", "oldPath", "newPath"].map(|key| &details[key]));
        if self.client.world.release.has(ACP_CHECKED_LOCATIONS) {
            let touched = self.resolved([&details["resolvedPath"]]).pop();
            files.extend(touched.filter(|file| file.is_file() && !files.contains(file)));
        }
        let todos = (self.name == TODO.name && !failed).then(|| {
            let phases = details["phases"].items().iter();
            Vec::from_iter(phases.flat_map(|phase| phase["tasks"].items()).cloned())
        });
        self.update(if failed { "failed" } else { "completed" }, output, files);
        if let Some(todos) = todos {
            plan(self.client, &todos);
        }
    }

    fn update(&self, status: &str, output: Json, files: Vec<PathBuf>) {
        let content = Some(self.content(&output, status)).filter(|content| !content.is_empty());
        let update = object! {
            "toolCallId": self.id,
            "status": status,
            "rawOutput": output,
            "content": content,
            "locations": locations(files),
        };
        self.client.update("tool_call_update", update);
    }

    /// The command, any diff, and the output. Output with white space around it comes twice: as it
    /// is, and trimmed.
    fn content(&self, output: &Json, status: &str) -> Vec<Object> {
        let details = &output["details"];
        let blocks = output["content"].items().iter();
        let texts = Vec::from_iter(blocks.filter_map(|block| block["text"].as_text().map(limited)));
        let mut content = Vec::from_iter(self.source().map(|source| text_content(&source)));
        let files = match &details["perFileResults"] {
            _ if status == "in_progress" => &[],
            Json::Array(files) => files.as_slice(),
            _ => std::slice::from_ref(details),
        };
        content.extend(files.iter().filter_map(diff));
        let terminal = details["terminalId"].as_text();
        let terminal = terminal.map(|id| object! {"type": "terminal", "terminalId": id});
        let trimmed = Some(limited(texts.join("\n").trim())).filter(|text| !text.is_empty());
        let parts = texts.iter().map(|text| text_content(text)).chain(terminal);
        for part in parts.chain(trimmed.map(|text| text_content(&text))) {
            if !content.contains(&part) {
                content.push(part);
            }
        }
        content
    }

    /// The command or the code that it runs.
    fn source(&self) -> Option<String> {
        (ToolSpec::of(self.name).acp_source)(self.args).map(|source| limited(&source))
    }

    fn title(&self, intent: &Json) -> String {
        let keys = ["path", "command", "pattern", "query"];
        let subject = keys.iter().find_map(|key| self.args[*key].as_text());
        match (intent.as_str().unwrap_or_default().trim(), subject) {
            ("", None) => self.name.into(),
            ("", Some(url)) if is_url(url) => url.into(),
            ("", Some(subject)) => format!("{}: {subject}", self.name),
            (intent, _) => intent.into(),
        }
    }

    fn named_files(&self) -> Vec<PathBuf> {
        let mut files = self.resolved(["path", "oldPath", "newPath"].map(|key| &self.args[key]));
        if self.name == READ.name && self.client.world.release.has(ACP_CHECKED_LOCATIONS) {
            files.retain(|file| file.is_file());
        }
        files
    }

    fn resolved<const N: usize>(&self, paths: [&Json; N]) -> Vec<PathBuf> {
        let paths = paths.into_iter().filter_map(Json::as_text);
        let paths = paths.filter(|path| !is_url(path));
        let mut files = Vec::from_iter(paths.map(|path| resolve(&self.client.cwd, path)));
        files.dedup();
        files
    }
}

pub(super) fn plan(client: &Client, todos: &[Json]) {
    let entry = |todo: &Json| {
        let status = match todo["status"].as_str() {
            Some("completed" | "abandoned") => "completed",
            Some("in_progress") => "in_progress",
            _ => "pending",
        };
        object! {"content": &todo["content"], "priority": "medium", "status": status}
    };
    let entries = Json::from_iter(todos.iter().map(entry));
    client.update("plan", object! {"entries": entries});
}

fn diff(file: &Json) -> Option<Object> {
    let (old, new) = (file["oldText"].as_str(), file["newText"].as_str());
    old.or(new).filter(|_| !file["isError"].is_true())?;
    Some(object! {
        "type": "diff",
        "path": file["path"].as_text()?,
        "oldText": old.map_or(Json::Null, Json::from),
        "newText": new.unwrap_or_default(),
    })
}

fn locations(files: Vec<PathBuf>) -> Option<Json> {
    let location = |file: &PathBuf| object! {"path": file.as_path()};
    (!files.is_empty()).then(|| files.iter().map(location).collect())
}

pub(super) fn text_content(text: &str) -> Object {
    object! {"type": "content", "content": text_block(text)}
}

fn is_url(path: &str) -> bool {
    path.split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains('/'))
}

fn limited(text: &str) -> String {
    let units = Vec::from_iter(text.encode_utf16().take(TEXT_LIMIT + 1));
    match units.len() > TEXT_LIMIT {
        true => String::from_utf16_lossy(&units[..TEXT_LIMIT - 1]) + "…",
        false => text.into(),
    }
}

/// Node's `path.resolve`, which looks at no file: `..` takes away the name before it.
pub(super) fn resolve(folder: &Path, path: &str) -> PathBuf {
    without_dots(&folder.join(path))
}
