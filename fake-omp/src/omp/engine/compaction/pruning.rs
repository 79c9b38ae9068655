//! When the model has stopped, omp blanks each result of `read` that a later one has superseded,
//! and each result that told the model nothing.

use std::collections::{HashMap, HashSet};

use super::Compactor;
use crate::omp::engine::tools::{READ, split_selector};
use crate::omp::message::{Message, Role};
use crate::shared::json::{Json, Object, object};

const NOTICE: &str = "[Superseded by a newer read of this file]";
const USELESS_NOTICE: &str = "[Uneventful result elided]";

/// A result stays if much follows it, since changing it would spoil the provider's cache. omp allows
/// 8,000 tokens.
const MAX_FOLLOWING_BYTES: usize = 32_000;

impl Compactor {
    /// Tells whether there were any.
    pub(in crate::omp::engine) fn supersede_reads(&self) -> bool {
        let superseded = self.superseded_reads();
        if superseded.is_empty() {
            return false;
        }
        for (entry_id, call_id, notice) in superseded {
            self.blank(&entry_id, &call_id, notice);
        }
        self.adopt_blanks();
        true
    }

    /// Puts `text` in the place of a call's result.
    pub(super) fn blank(&self, entry_id: &str, call_id: &str, text: &str) {
        let blank = object! {
            "content": vec![object! {"type": "text", "text": text}],
            "prunedAt": self.out.world.clock.peek_ms(),
        };
        let change = |result: &mut Object| *result = result.clone().and(blank.clone());
        self.out.session.borrow_mut().amend(entry_id, change);
        self.blanked.borrow_mut().insert(call_id.into(), blank);
    }

    /// Saves the blanked results, and builds the context again.
    pub(super) fn adopt_blanks(&self) {
        let mut session = self.out.session.borrow_mut();
        session.rewrite();
        session.rebuild_context();
        session.recall_eval(&self.out.world);
    }

    /// The ids of the entry and of the call, and the notice, for each result that is to be blanked.
    fn superseded_reads(&self) -> Vec<(String, String, &'static str)> {
        let session = self.out.session.borrow();
        let (mut recent, mut bytes) = (Vec::new(), 0);
        for entry in session.context().iter().rev() {
            let message = entry.message();
            let is_answer = entry.role() == Some(Role::Assistant);
            let blocks = message.blocks().iter();
            let sizes = blocks.map(|it| it.arguments.to_string().len());
            bytes += message.text().len() + sizes.sum::<usize>();
            recent.push((entry, message));
            if bytes > MAX_FOLLOWING_BYTES && is_answer {
                break;
            }
        }
        let blocks = recent.iter().flat_map(|(_, message)| message.blocks());
        let reads = blocks.filter(|block| block.name.as_deref() == Some(READ.name));
        let paths: HashMap<&str, &str> = reads
            .filter_map(|call| call.id.as_deref().zip(call.arguments["path"].as_str()))
            .filter(|(_, path)| !path.contains("://"))
            .collect();
        let (mut read_later, mut superseded) = (HashSet::new(), Vec::new());
        let results = recent
            .iter()
            .filter(|(entry, _)| entry.role() == Some(Role::ToolResult));
        for (entry, message) in results {
            let result: Object = entry.whole_message();
            let call_id = result["toolCallId"].as_str().unwrap_or_default();
            // A read of the whole file also supersedes one of a part.
            let mut is_read_later =
                |path| read_later.contains(split_selector(path).0) | !read_later.insert(path);
            let saves_tokens = message.text().len().div_ceil(4) > USELESS_NOTICE.len().div_ceil(4);
            let notice = match paths.get(call_id) {
                _ if result.contains_key("prunedAt") => continue,
                Some(&path) if is_read_later(path) => NOTICE,
                _ if result["useless"].is_true() && saves_tokens => USELESS_NOTICE,
                _ => continue,
            };
            superseded.push((entry.id().into(), call_id.into(), notice));
        }
        superseded
    }

    /// The messages of an attempt, as they are once omp has blanked some of them.
    pub(in crate::omp::engine) fn as_blanked(&self, mut messages: Vec<Message>) -> Vec<Message> {
        let mut blanked = self.blanked.take();
        for message in &mut messages {
            if let Message::ToolResult(result) = &*message
                && let Some(blank) = blanked.remove(&result.tool_call_id)
                && let Json::Object(fields) = Json::of(&**result)
            {
                *message = Message::Other(fields.and(blank).into());
            }
        }
        messages
    }
}
