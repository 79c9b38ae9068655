//! omp's last resort when a thread has nothing to sum up: it moves every tool result to a file.

use std::fs;

use super::thread::tokens_of;
use crate::omp::engine::Agent;
use crate::omp::message::{Role, StopReason};
use crate::omp::session::Entry;
use crate::shared::json::{Json, Object, object};

impl Agent {
    /// Tells whether there was anything to move.
    pub(super) fn shake(&self) -> bool {
        let (results, anchor) = self.shakable();
        if results.is_empty() {
            return false;
        }
        let folder = self.session.borrow().artifacts();
        let file = |number: u32| Some(folder.as_ref()?.join(format!("{number}.shake.log")));
        let is_free = |&number: &u32| file(number).is_none_or(|file| !file.exists());
        let artifact = (0..).find(is_free).unwrap_or_default();

        let (mut regions, mut freed) = (Vec::new(), 0);
        for (region, (result, is_counted)) in (1..).zip(results) {
            let (text, fields) = (result.message().text(), result.whole_message::<Object>());
            let (size, tool) = (tokens_of(&text), fields["toolName"].as_str());
            let left = format!(
                "[shaken ~{size} tokens — recover: artifact://{artifact} (region {region})]"
            );
            if is_counted {
                freed += size.saturating_sub(tokens_of(&left));
            }
            let tool = tool.unwrap_or_default();
            regions.push(format!(
                "### region {region} ({tool}, ~{size} tok)\n\n{text}\n"
            ));
            self.blank(
                result.id(),
                fields["toolCallId"].as_str().unwrap_or_default(),
                &left,
            );
        }
        if let Some((folder, file)) = folder.as_ref().zip(file(artifact)) {
            // omp too goes on without it.
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(file, regions.join("\n")));
        }
        if let Some(anchor) = anchor.filter(|_| freed > 0) {
            self.session.borrow_mut().amend(&anchor, |answer| {
                let removed = object! {"historyRewriteTokensRemoved": freed};
                if let Some(Json::Object(snapshot)) = answer.get_mut("contextSnapshot") {
                    *snapshot = snapshot.clone().and(removed);
                }
            });
        }
        self.adopt_blanks();
        true
    }

    /// The results that still have their text, each with whether the last good answer has counted
    /// its tokens; and that answer's entry.
    fn shakable(&self) -> (Vec<(Entry, bool)>, Option<String>) {
        let session = self.session.borrow();
        let branch = session.since_compaction();
        let anchor = branch.iter().rposition(|entry| {
            let failed = matches!(
                entry.message().stop_reason,
                Some(StopReason::Error | StopReason::Aborted)
            );
            entry.role() == Some(Role::Assistant) && !failed
        });
        let has_text = |(_, entry): &(usize, &&Entry)| {
            entry.role() == Some(Role::ToolResult)
                && !entry.whole_message::<Object>().contains_key("prunedAt")
                && !entry.message().text().is_empty()
        };
        let results = branch.iter().enumerate().filter(has_text);
        let results = results.map(|(place, &entry)| (entry.clone(), Some(place) < anchor));
        (
            results.collect(),
            anchor.map(|place| branch[place].id().into()),
        )
    }
}
