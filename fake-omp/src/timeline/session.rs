//! A session that omp saved. Its entries form a tree, and the active branch is the one that leads to
//! the last of them.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::reader::{Reader, take};
use super::{Form, string};
use crate::shared::clock::epoch_ms;

#[derive(Default)]
pub(super) struct Tree {
    entries: Vec<TreeNode>,
    places: HashMap<String, usize>,
    /// The last entry that moved the branch.
    leaf: Option<usize>,
}

struct TreeNode {
    /// Always an earlier one, so no file can make a circle.
    parent: Option<usize>,
    line: u64,
    rows: Range<usize>,
    /// It hangs from the entry at which it began, and does not move the branch.
    is_side_call: bool,
}

impl Tree {
    pub(super) fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }
}

impl Reader<'_> {
    pub(super) fn is_entry(&self, frame: &Value) -> bool {
        let is_first_line = frame["type"] == "title" && self.timeline.frame_count == 1;
        let has_entries = self.timeline.form == Form::Session && frame["type"] != "session";
        let is_linked = frame.get("parentId").is_some() && frame["timestamp"].is_string();
        let is_message = frame["type"] == "message" && frame["message"].is_object();
        let may_be = self.timeline.args.is_none() && !self.agent.has_message_events;
        has_entries || may_be && (is_first_line || is_linked || is_message)
    }

    pub(super) fn entry(&mut self, entry: Value) {
        self.timeline.form = Form::Session;
        let time = humantime::parse_rfc3339(string(&entry["timestamp"]));
        self.stated_ms = time.ok().map(epoch_ms);
        if entry["type"] == "title" {
            return;
        }
        let is_side_call = entry["type"] == "model_usage";
        let (leaf, first_row) = (self.tree.leaf, self.timeline.rows.len());
        let parent = match entry.get("parentId") {
            Some(Value::Null) => None,
            Some(Value::String(id)) if let Some(&place) = self.tree.places.get(id) => Some(place),
            Some(_) if leaf.is_some() => {
                let says = format!(
                    "the parent of line {} is not in the file",
                    self.line_number()
                );
                self.mark_whole("broken-branch", says);
                leaf
            }
            // The oldest files are a plain list.
            _ => leaf,
        };
        let follows_side_call = parent.is_some_and(|it| {
            self.tree.entries[it].is_side_call && self.tree.entries[it].parent == leaf
        });
        if parent != leaf && !is_side_call && !follows_side_call {
            let from = parent.map(|parent| format!("line {}", self.tree.entries[parent].line));
            let text = format!("goes back to {}", from.as_deref().unwrap_or("the start"));
            let own_frames = std::mem::take(&mut self.unplaced);
            self.note("branch", "branch", text, Value::Null);
            self.unplaced = own_frames;
        }
        let place = self.tree.entries.len();
        if let Some(id) = entry["id"].as_str() {
            self.tree.places.insert(id.into(), place);
        }
        // A line that hangs from nothing is no reason to leave the branch.
        if !is_side_call && (entry.get("id").is_some() || entry["type"] == "message") {
            self.tree.leaf = Some(place);
        }
        self.tree.entries.push(TreeNode {
            parent,
            line: self.line_number(),
            rows: 0..0,
            is_side_call: self.tree.leaf != Some(place),
        });
        self.read_entry(entry);
        self.tree.entries[place].rows = first_row..self.timeline.rows.len();
    }

    fn read_entry(&mut self, mut entry: Value) {
        let kind = match string(&entry["type"]) {
            "message" if entry["message"].is_object() => {
                return self.message(take(&mut entry, "message"));
            }
            "custom_message" => {
                entry["role"] = "custom".into();
                return self.message(entry);
            }
            "custom" if entry["customType"] == "tool_execution_start" => {
                return self.start_call(take(&mut entry, "data"));
            }
            "custom" => string(&entry["customType"]).to_owned(),
            kind => kind.to_owned(),
        };
        let text = |key: &str| string(&entry[key]);
        let (label, words) = match kind.as_str() {
            "model_change" => ("model", text("model").to_owned()),
            "thinking_level_change" if entry["thinkingLevel"].is_null() => {
                return self.touch_last();
            }
            "thinking_level_change" => ("model", format!("thinking: {}", text("thinkingLevel"))),
            "model_usage" => {
                let model = format!("{}/{}", text("provider"), text("model"));
                ("side call", format!("{} on {model}", text("purpose")))
            }
            "compaction" => ("compact", text("summary").into()),
            "branch_summary" => ("branch", text("summary").into()),
            "session_init" => ("agent", text("agent").into()),
            "title_change" => ("title", text("title").into()),
            "session_exit" => {
                let [reason, how] = ["reason", "kind"].map(|key| string(&entry["data"][key]));
                ("exit", format!("{how} ({reason})"))
            }
            _ => return self.unknown(&kind, &entry),
        };
        self.note(&kind, label, words, entry);
    }

    pub(super) fn mark_abandoned(&mut self) {
        let entries = &self.tree.entries;
        let mut is_active = vec![false; entries.len()];
        for place in std::iter::successors(self.tree.leaf, |&child| entries[child].parent) {
            is_active[place] = true;
        }
        for (place, entry) in entries.iter().enumerate() {
            is_active[place] |= entry.is_side_call && entry.parent.is_none_or(|it| is_active[it]);
            for row in &mut self.timeline.rows[entry.rows.clone()] {
                row.is_abandoned = !is_active[place];
            }
        }
    }
}
