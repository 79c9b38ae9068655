//! A tool call as ACP shows it, live or in a history.

use std::path::{Path, PathBuf};

use super::client::AcpClient;
use super::frame::{AcpStatus, Location, PendingCall, PlanEntry, ToolContent, Update};
use crate::omp::engine::tools::{READ, TODO, ToolSpec, split_selector};
use crate::shared::json::{Json, Object};
use crate::shared::release::ACP_CHECKED_LOCATIONS;
use crate::shared::workspace::without_dots;

/// The longest text in a call's `title` and `content`, in UTF-16 units. `rawOutput` has the whole.
const TEXT_LIMIT: usize = 4000;

pub(super) struct ShownCall<'a> {
    client: &'a AcpClient,
    id: &'a str,
    name: &'a str,
    args: &'a Object,
}

impl<'a> ShownCall<'a> {
    pub(super) fn new(client: &'a AcpClient, id: &'a str, name: &'a str, args: &'a Object) -> Self {
        Self {
            client,
            id,
            name,
            args,
        }
    }

    pub(super) fn started(&self, intent: &Json) {
        let source = self.source();
        self.client.update(Update::ToolCall(PendingCall {
            tool_call_id: self.id,
            title: source.clone().unwrap_or_else(|| self.title(intent)),
            kind: ToolSpec::of(self.name).acp_kind,
            status: AcpStatus::Pending,
            raw_input: self.args,
            content: source.map(|source| [ToolContent::text(source)]),
            locations: Location::of(&self.named_files()),
        }));
    }

    pub(super) fn progressed(&self, output: Json) {
        self.update(AcpStatus::InProgress, &output, &self.named_files());
    }

    pub(super) fn ended(&self, output: Json, failed: bool) {
        let details = &output["details"];
        let mut files = self.resolved(["path", "oldPath", "newPath"].map(|key| &details[key]));
        if self.client.world.release.has(ACP_CHECKED_LOCATIONS) {
            let touched = self.resolved([&details["resolvedPath"]]).pop();
            files.extend(touched.filter(|file| file.is_file() && !files.contains(file)));
        }
        if failed {
            return self.update(AcpStatus::Failed, &output, &files);
        }
        self.update(AcpStatus::Completed, &output, &files);
        if self.name == TODO.name {
            let phases = details["phases"].items().iter();
            let todos = phases.flat_map(|phase| phase["tasks"].items());
            plan(self.client, todos.map(|it| [&it["content"], &it["status"]]));
        }
    }

    fn update(&self, status: AcpStatus, output: &Json, files: &[PathBuf]) {
        self.client.update(Update::ToolProgress {
            tool_call_id: self.id,
            status,
            raw_output: output,
            content: self.content(output, status),
            locations: Location::of(files),
        });
    }

    /// The command, any diff, and the output. Output with white space around it comes twice: as it
    /// is, and trimmed.
    fn content<'o>(&self, output: &'o Json, status: AcpStatus) -> Vec<ToolContent<'o>> {
        let details = &output["details"];
        let blocks = output["content"].items().iter();
        let texts: Vec<_> = blocks
            .filter_map(|block| block["text"].as_text().map(limited))
            .collect();
        let mut content: Vec<_> = self.source().into_iter().map(ToolContent::text).collect();
        let files = match &details["perFileResults"] {
            _ if status == AcpStatus::InProgress => &[],
            Json::Array(files) => files.as_slice(),
            _ => std::slice::from_ref(details),
        };
        content.extend(files.iter().filter_map(diff));
        let terminal = details["terminalId"].as_text();
        let terminal = terminal.map(|terminal_id| ToolContent::Terminal { terminal_id });
        // JavaScript counts a byte order mark as white space.
        let is_space = |it: char| it.is_whitespace() || it == '\u{feff}';
        let trimmed = Some(limited(texts.join("\n").trim_matches(is_space)));
        let trimmed = trimmed.filter(|text| !text.is_empty());
        let parts = texts.into_iter().map(ToolContent::text).chain(terminal);
        for part in parts.chain(trimmed.map(ToolContent::text)) {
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
            let name = split_selector(self.args["path"].as_str().unwrap_or_default()).0;
            files.extend(self.resolved([&name.into()]));
            files.retain(|file| file.is_file());
            files.truncate(1);
        }
        files
    }

    fn resolved<const N: usize>(&self, paths: [&Json; N]) -> Vec<PathBuf> {
        let paths = paths.into_iter().filter_map(Json::as_text);
        let paths = paths.filter(|path| !is_url(path));
        let mut files: Vec<_> = paths.map(|path| resolve(&self.client.cwd, path)).collect();
        files.dedup();
        files
    }
}

/// Each todo is its content and its status.
pub(super) fn plan<'a>(client: &AcpClient, todos: impl Iterator<Item = [&'a Json; 2]>) {
    let entries = todos.map(|[content, status]| PlanEntry {
        content,
        priority: "medium",
        status: match status.as_str() {
            Some("completed" | "abandoned") => AcpStatus::Completed,
            Some("in_progress") => AcpStatus::InProgress,
            _ => AcpStatus::Pending,
        },
    });
    let entries = entries.collect();
    client.update(Update::Plan { entries });
}

fn diff(file: &Json) -> Option<ToolContent<'_>> {
    let (old_text, new_text) = (file["oldText"].as_str(), file["newText"].as_str());
    if file["isError"].is_true() || old_text.or(new_text).is_none() {
        return None;
    }
    Some(ToolContent::Diff {
        path: file["path"].as_text()?,
        old_text,
        new_text: new_text.unwrap_or_default(),
    })
}

fn is_url(path: &str) -> bool {
    path.split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains('/'))
}

fn limited(text: &str) -> String {
    let units: Vec<_> = text.encode_utf16().take(TEXT_LIMIT + 1).collect();
    if units.len() <= TEXT_LIMIT {
        return text.into();
    }
    String::from_utf16_lossy(&units[..TEXT_LIMIT - 1]) + "…"
}

/// Node's `path.resolve`, which looks at no file: `..` takes away the name before it.
pub(super) fn resolve(folder: &Path, path: &str) -> PathBuf {
    without_dots(&folder.join(path))
}
