//! Compaction: summing up the older part of a thread that no longer fits.

mod shake;
mod thread;

pub(crate) use thread::Thread;
use thread::{Cut, is_compaction};

use super::Agent;
use super::recovery::{DONE, Next};
use crate::omp::event::{
    Compaction, CompactionAction as Action, CompactionReason as Reason, Event,
};
use crate::omp::message::{Assistant, Usage};
use crate::omp::provider::CONTEXT_WINDOW;
use crate::omp::session::Record;
use crate::omp::world::Thrown;
use crate::shared::json::object;
use crate::shared::release::COMPACTION_METHODS;
use crate::shared::scenario::SUMMARY;

/// omp's defaults.
const KEEP_RECENT_TOKENS: u64 = 20_000;
const THRESHOLD_PERCENT: u64 = 85;

const NO_VISION: &str = "snapcompact needs a vision-capable model.";

impl Agent {
    pub(super) fn is_nearly_full(&self, usage: Usage) -> bool {
        self.world.toggles.get().compaction
            && usage.total_tokens > CONTEXT_WINDOW * THRESHOLD_PERCENT / 100
    }

    pub(super) async fn refuse_compaction_between_turns(&self, last: &Assistant) {
        if self.is_nearly_full(last.usage) && self.cut().is_some() {
            self.world
                .refuse("compaction in the middle of a tool loop")
                .await
        }
    }

    /// Compacts a thread that has grown past the threshold, or reports that there is too little to cut.
    pub(super) async fn compact(&self, reason: Reason, usage: Usage) -> Next {
        if !self.world.toggles.get().compaction {
            return DONE;
        }
        self.world.refuse_settings(&["compaction."]).await;
        let kept = self.cut();
        if kept.is_some() && reason != Reason::Threshold {
            let what = "recovering from an overflow or a `length` stop by compacting a long thread";
            return self.world.refuse(what).await;
        }
        let action = if !self.world.release.has(COMPACTION_METHODS) {
            self.warn(NO_VISION);
            Action::ContextFull
        } else if reason == Reason::Overflow {
            self.report_compaction(
                reason,
                Action::Shake,
                None,
                Some("Auto-shake found nothing."),
            );
            Action::ContextFull
        } else {
            Action::Handoff
        };
        let Some(kept) = kept else {
            let is_shaken =
                reason == Reason::Overflow && self.world.release.has(COMPACTION_METHODS);
            let has_rewritten = !is_shaken && self.shake();
            if has_rewritten {
                self.compactions.update(|count| count + 1);
            } else if reason == Reason::Incomplete {
                // omp puts back the answer that it took out to make room.
                self.session.borrow_mut().save_answer(&self.world);
            }
            self.report_compaction(reason, action, None, None);
            self.warn("Compaction freed too little context.");
            return Next::Halt;
        };
        // After a handoff omp says that it will go on, and never does, in any mode.
        let settled = action != Action::Handoff;
        let result = self.sum_up(kept, action == Action::Handoff, usage.total_tokens);
        self.report_compaction(reason, action, Some(&result), None);
        Next::End { settled }
    }

    /// Compacts a thread at rest because a client has asked, with a summary or else a `handoff`.
    pub(crate) async fn compact_on_request(&self, handoff: bool) -> Result<Compaction, Thrown> {
        self.world.refuse_settings(&["compaction."]).await;
        let is_compact = self
            .session
            .borrow()
            .entries()
            .last()
            .is_some_and(is_compaction);
        let Some(cut) = self.cut().filter(|_| !is_compact) else {
            return Err(Thrown::from(match (handoff, is_compact) {
                (true, _) => "Nothing to hand off (already compacted)",
                (false, true) => "Already compacted",
                (false, false) => "Nothing to compact (session too small)",
            }));
        };
        if !self.world.release.has(COMPACTION_METHODS) {
            self.warn(NO_VISION);
        }
        let last = self.session.borrow().last_answer().unwrap_or_default();
        Ok(self.sum_up(cut, handoff, last.usage.total_tokens))
    }

    /// Saves a summary in place of all that is before the cut.
    fn sum_up(&self, cut: Cut, handoff: bool, tokens_before: u64) -> Compaction {
        let mut summary = String::from(SUMMARY);
        if cut.splits_turn && !handoff {
            let history = if cut.has_history {
                SUMMARY
            } else {
                "No prior history."
            };
            summary = format!("{history}\n\n---\n\n**Turn Context (split turn):**\n\n{SUMMARY}");
        }
        let result = Compaction {
            summary,
            short_summary: (!handoff).then_some(SUMMARY),
            first_kept_entry_id: cut.first_kept_id,
            tokens_before,
            details: object! {"readFiles": cut.read_files, "modifiedFiles": cut.modified_files},
        };
        let has_methods = self.world.release.has(COMPACTION_METHODS);
        let entry = object! {
            "summary": &result.summary,
            "shortSummary": result.short_summary,
            "firstKeptEntryId": &result.first_kept_entry_id,
            "tokensBefore": tokens_before,
            "tokensAfter": has_methods.then_some(cut.kept_tokens),
            "method": has_methods.then_some(if handoff { "handoff" } else { "soft" }),
            "details": result.details.clone(),
            "fromExtension": false,
        };
        let mut session = self.session.borrow_mut();
        session.append(&self.world, &Record::Fields("compaction", entry));
        session.rebuild_context();
        self.compactions.update(|count| count + 1);
        result
    }

    fn report_compaction(
        &self,
        reason: Reason,
        action: Action,
        result: Option<&Compaction>,
        error_message: Option<&str>,
    ) {
        self.emit(Event::AutoCompactionStart { reason, action });
        self.emit(Event::AutoCompactionEnd {
            action,
            result,
            aborted: false,
            will_retry: false,
            skipped: result.is_none(),
            error_message,
        });
    }

    pub(super) fn warn(&self, message: &str) {
        self.emit(Event::Notice {
            level: "warning",
            message,
            source: "compaction",
        });
    }

    /// Where the recent part of the thread begins, if anything is older.
    fn cut(&self) -> Option<Cut> {
        let settings = &self.world.scenario.settings;
        let keep = settings.keep_recent_tokens.unwrap_or(KEEP_RECENT_TOKENS);
        let session = self.session.borrow();
        let usage = session.last_answer().unwrap_or_default().usage;
        let prompt_tokens = usage.input + usage.cache_read + usage.cache_write;
        Thread::of(&session).cut(&self.world.release, keep, prompt_tokens)
    }
}
