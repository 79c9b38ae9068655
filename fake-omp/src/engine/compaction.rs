//! Compaction: summing up the older part of a thread that no longer fits.

use super::Agent;
use super::recovery::{DONE, Next};
use crate::event::{Compaction, CompactionAction as Action, CompactionReason as Reason, Event};
use crate::json::{Json, object};
use crate::message::Assistant;
use crate::provider::CONTEXT_WINDOW;
use crate::release::COMPACTION_METHODS;
use crate::scenario::SUMMARY;
use crate::session::Record;

/// omp's defaults.
const KEEP_RECENT_TOKENS: u64 = 20_000;
const THRESHOLD_PERCENT: u64 = 85;

const BYTES_PER_TOKEN: u64 = 4;

impl Agent {
    pub(super) fn is_nearly_full(&self, last: &Assistant) -> bool {
        self.world.toggles.get().compaction
            && last.usage.total_tokens > CONTEXT_WINDOW * THRESHOLD_PERCENT / 100
    }

    pub(super) async fn refuse_compaction_between_turns(&self, last: &Assistant) {
        if self.is_nearly_full(last) && self.first_kept_entry().is_some() {
            self.world
                .refuse("compaction in the middle of a tool loop")
                .await
        }
    }

    /// Compacts a thread that has grown past the threshold, or reports that there is too little to cut.
    pub(super) async fn compact(&self, reason: Reason, last: &Assistant) -> Next {
        if !self.world.toggles.get().compaction {
            return DONE;
        }
        self.world.refuse_settings(&["compaction."]).await;
        let kept = self.first_kept_entry();
        if kept.is_some() && reason != Reason::Threshold {
            let what = "recovering from an overflow or a `length` stop by compacting a long thread";
            return self.world.refuse(what).await;
        }
        let action = if !self.world.release.has(COMPACTION_METHODS) {
            self.warn("snapcompact needs a vision-capable model.");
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
            self.report_compaction(reason, action, None, None);
            self.warn("Compaction freed too little context.");
            return DONE;
        };
        // After a handoff omp says that it will go on, and never does, in any mode.
        let settled = action != Action::Handoff;
        let none = || Json::Array(Vec::new());
        let result = Compaction {
            summary: SUMMARY,
            short_summary: settled.then_some(SUMMARY),
            first_kept_entry_id: kept,
            tokens_before: last.usage.total_tokens,
            details: object! {"readFiles": none(), "modifiedFiles": none()},
        };
        (self.session.borrow_mut()).append(&self.world, &Record::Compaction(&result));
        self.report_compaction(reason, action, Some(&result), None);
        Next::End { settled }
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

    fn warn(&self, message: &str) {
        self.emit(Event::Notice {
            level: "warning",
            message,
            source: "compaction",
        });
    }

    /// Where the recent part of the thread begins, if anything is older.
    fn first_kept_entry(&self) -> Option<String> {
        let settings = &self.world.scenario.settings;
        let keep = settings.keep_recent_tokens.unwrap_or(KEEP_RECENT_TOKENS);
        let session = self.session.borrow();
        let mut newest_first = session.messages().rev();
        let mut tokens = 0;
        let kept = newest_first.find(|entry| {
            tokens += entry.message().text().len() as u64 / BYTES_PER_TOKEN;
            tokens >= keep
        })?;
        newest_first.next().map(|_| kept.id().into())
    }
}
