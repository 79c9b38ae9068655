//! The thread: the part of a session that the model still sees, and where omp would cut it.

use std::collections::BTreeSet;

use crate::omp::engine::tools::{EDIT, READ, WRITE};
use crate::omp::message::Role;
use crate::omp::session::{Session, TranscriptEntry};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{KEEPS_WITHIN_BUDGET, Release};

const BYTES_PER_TOKEN: usize = 4;
const IMAGE_TOKENS: u64 = 1200;

pub(crate) struct Thread<'a> {
    /// The entry of the latest compaction.
    compaction: Option<&'a TranscriptEntry>,
    /// The messages that the compaction kept, and all since.
    pub(crate) entries: Vec<&'a TranscriptEntry>,
}

/// What a compaction would sum up.
pub(super) struct SummarisedPart {
    pub(super) first_kept_id: String,
    pub(super) kept_tokens: u64,
    /// The cut is inside a turn, whose beginning gets a summary of its own.
    pub(super) splits_turn: bool,
    /// Something comes before that turn.
    pub(super) has_history: bool,
    pub(super) read_files: Vec<String>,
    pub(super) modified_files: Vec<String>,
}

impl<'a> Thread<'a> {
    pub(crate) fn of(session: &'a Session) -> Self {
        let entries = session.entries();
        Self {
            compaction: entries.iter().rfind(|entry| entry.is_compaction()),
            entries: session.context().iter().collect(),
        }
    }

    /// How many messages it has, the summary among them.
    pub(crate) fn len(&self) -> usize {
        usize::from(self.compaction.is_some()) + self.entries.len()
    }

    /// The messages from the one at `offset`, as a client is shown them.
    pub(crate) fn messages(&self, offset: usize) -> impl Iterator<Item = Json> {
        let summary = self.compaction.filter(|_| offset == 0).map(summary);
        let passed = offset.saturating_sub(self.compaction.is_some().into());
        let kept = self.entries.iter().skip(passed);
        let kept = kept.map(|entry| entry.whole_message());
        summary.into_iter().chain(kept)
    }

    /// None if nothing is older than what is to be kept. `prompt_tokens` is the provider's latest count.
    pub(super) fn cut(
        &self,
        release: &Release,
        mut keep: u64,
        prompt_tokens: u64,
    ) -> Option<SummarisedPart> {
        let sizes = self.entries.iter().map(|it| tokens(&it.whole_message()));
        let sizes: Vec<_> = sizes.collect();
        // Where its estimate is below the provider's count, omp keeps that much less.
        let ratio = prompt_tokens as f64 / sizes.iter().sum::<u64>() as f64;
        if ratio.is_finite() && ratio > 1.0 {
            keep = ((keep as f64 / ratio) as u64).max(1);
        }
        let role = |at: usize| self.entries[at].role();
        let stays_with_previous = [Role::ToolResult, Role::Developer, Role::FileMention].map(Some);
        let places = (0..sizes.len()).filter(|&at| !stays_with_previous.contains(&role(at)));
        let places: Vec<_> = places.collect();
        let mut from_here_on = sizes;
        for at in (1..from_here_on.len()).rev() {
            from_here_on[at - 1] += from_here_on[at];
        }
        let cut = *if release.has(KEEPS_WITHIN_BUDGET) {
            let fitting = places.iter().find(|&&at| from_here_on[at] <= keep);
            fitting.or(places.last())?
        } else {
            let filled = from_here_on.iter().rposition(|&size| size >= keep)?;
            places.iter().find(|&&at| at >= filled)?
        };
        let starts_turn =
            |&at: &usize| matches!(role(at), Some(Role::User | Role::Custom | Role::Other));
        let turn = (0..=cut).rfind(starts_turn).unwrap_or(cut);
        let (read_files, modified_files) = self.files(cut);
        (cut > 0).then(|| SummarisedPart {
            first_kept_id: self.entries[cut].id().into(),
            kept_tokens: from_here_on[cut],
            splits_turn: turn < cut,
            has_history: turn > 0 || self.compaction.is_some(),
            read_files,
            modified_files,
        })
    }

    /// The files that were only read before `cut`, and those that were changed.
    fn files(&self, cut: usize) -> (Vec<String>, Vec<String>) {
        let earlier = self.compaction.and_then(|it| it.parse().ok());
        let earlier: Object = earlier.unwrap_or_default();
        let [mut read, mut modified]: [BTreeSet<_>; 2] =
            ["readFiles", "modifiedFiles"].map(|list| {
                let paths = earlier["details"][list].items().iter();
                paths.filter_map(Json::as_str).map(String::from).collect()
            });
        for entry in &self.entries[..cut] {
            for call in entry.message().blocks() {
                let path = call.arguments["path"].as_str();
                let path = path.filter(|it| !it.contains("://")).map(String::from);
                match call.name.as_deref() {
                    Some(name) if name == READ.name => read.extend(path),
                    Some(name) if name == WRITE.name || name == EDIT.name => modified.extend(path),
                    _ => {}
                }
            }
        }
        let only_read = read.difference(&modified).cloned().collect();
        (only_read, modified.into_iter().collect())
    }
}

/// The message that stands for all that a compaction cut.
fn summary(compaction: &TranscriptEntry) -> Json {
    let mut fields: Object = compaction.parse().unwrap_or_default();
    let shown = [
        "summary",
        "shortSummary",
        "tokensBefore",
        "tokensAfter",
        "method",
    ];
    fields.retain(|key, _| shown.contains(&key));
    fields.set("timestamp", compaction.time_ms());
    object! {"role": "compactionSummary"}.and(fields).into()
}

pub(super) fn tokens_of(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

fn tokens(message: &Json) -> u64 {
    let of_fields = |holder: &Json, keys: &[&str]| -> u64 {
        let texts = keys.iter().filter_map(|&key| holder[key].as_str());
        texts.map(tokens_of).sum()
    };
    let of_block = |block: &Json| match block["type"].as_str() {
        Some("image") => IMAGE_TOKENS,
        Some("toolCall") => {
            of_fields(block, &["name"]) + tokens_of(&block["arguments"].to_string())
        }
        _ => of_fields(block, &["text", "thinking", "thinkingSignature"]),
    };
    let blocks = message["content"].items().iter().map(of_block);
    of_fields(message, &["content", "command", "output", "summary"]) + blocks.sum::<u64>()
}
