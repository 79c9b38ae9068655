//! omp's last resort when a thread has nothing to sum up: it moves every tool result to a file.

use std::fs;

use super::Compactor;
use super::thread::tokens_of;
use crate::omp::message::Role;
use crate::shared::json::{Json, Object, object};

/// omp also moves a fenced block of this size out of any message.
const LONG_BLOCK_TOKENS: u64 = 400;

/// A tool result that still has its text.
struct Shakable {
    entry_id: String,
    message: Object,
    text: String,
    /// The result precedes the last good answer, whose usage has counted its tokens.
    is_counted: bool,
}

impl Compactor {
    pub(super) fn has_long_code_block(&self) -> bool {
        let session = self.out.session.borrow();
        let mut messages = session
            .context()
            .iter()
            .filter(|it| it.role() != Some(Role::ToolResult));
        messages.any(|entry| {
            let text = entry.message().text();
            // Every other piece is code, and the last piece is in no closed block.
            let pieces: Vec<_> = text.split("```").collect();
            let mut blocks = pieces[..pieces.len() - 1].iter().skip(1).step_by(2);
            blocks.any(|block| tokens_of(block) >= LONG_BLOCK_TOKENS)
        })
    }

    /// Tells whether there was anything to move.
    pub(super) fn shake(&self) -> bool {
        let (results, anchor) = self.shakable();
        if results.is_empty() {
            return false;
        }
        let folder = self.out.session.borrow().artifacts();
        let file = |number: u32| Some(folder.as_ref()?.join(format!("{number}.shake.log")));
        let is_free = |&number: &u32| file(number).is_none_or(|file| !file.exists());
        let artifact = (0..).find(is_free).unwrap_or_default();

        let (mut regions, mut freed) = (Vec::new(), 0);
        for (region, result) in (1..).zip(results) {
            let (text, fields) = (&result.text, &result.message);
            let (size, tool) = (tokens_of(text), fields["toolName"].as_str());
            let left = format!(
                "[shaken ~{size} tokens — recover: artifact://{artifact} (region {region})]"
            );
            if result.is_counted {
                freed += size.saturating_sub(tokens_of(&left));
            }
            let tool = tool.unwrap_or_default();
            regions.push(format!(
                "### region {region} ({tool}, ~{size} tok)\n\n{text}\n"
            ));
            let call_id = fields["toolCallId"].as_str().unwrap_or_default();
            self.blank(&result.entry_id, call_id, &left);
        }
        if let Some((folder, file)) = folder.as_ref().zip(file(artifact)) {
            // omp too goes on without it.
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(file, regions.join("\n")));
        }
        if let Some(anchor) = anchor.filter(|_| freed > 0) {
            self.out.session.borrow_mut().amend(&anchor, |answer| {
                let removed = object! {"historyRewriteTokensRemoved": freed};
                if let Some(Json::Object(snapshot)) = answer.get_mut("contextSnapshot") {
                    *snapshot = snapshot.clone().and(removed);
                }
            });
        }
        self.adopt_blanks();
        true
    }

    /// The results to move, and the id of the last good answer.
    fn shakable(&self) -> (Vec<Shakable>, Option<String>) {
        let session = self.out.session.borrow();
        let branch = session.since_compaction();
        let anchor = branch.iter().rposition(|entry| entry.is_good_answer());
        let entries = branch.iter().enumerate();
        let results = entries.filter(|(_, entry)| entry.role() == Some(Role::ToolResult));
        let results = results.filter_map(|(place, entry)| {
            let message: Object = entry.whole_message();
            let blocks = message["content"].items().iter();
            let text: String = blocks.filter_map(|block| block["text"].as_str()).collect();
            (!text.is_empty() && !message.contains_key("prunedAt")).then(|| Shakable {
                entry_id: entry.id().into(),
                message,
                text,
                is_counted: Some(place) < anchor,
            })
        });
        let anchor_id = anchor.map(|place| branch[place].id().into());
        (results.collect(), anchor_id)
    }
}
