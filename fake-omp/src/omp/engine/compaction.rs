//! Compaction: summing up the older part of a thread that no longer fits.

mod pruning;
mod shake;
mod thread;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

pub(crate) use thread::Thread;
use thread::{SummarisedPart, tokens_of};

use super::Outlet;
use super::failure::is_overflow;
use super::recovery::{DONE, Next, RunEnd};
use crate::omp::event::{
    Compaction, CompactionAction as Action, CompactionReason as Reason, Event,
};
use crate::omp::message::{Assistant, StopReason, Usage};
use crate::omp::session::{Record, TranscriptEntry};
use crate::omp::world::Thrown;
use crate::shared::catalogue::moment::Moment;
use crate::shared::json::{Object, object};
use crate::shared::release::{COMPACTION_METHODS, COMPACTS_AFTER_LENGTH};
use crate::shared::scenario::{Model, SUMMARY};

/// omp's defaults.
const KEEP_RECENT_TOKENS: u64 = 20_000;
const RESERVE_TOKENS: u64 = 16_384;
const RESERVE_PERCENT: u64 = 15;

const NO_VISION: &str = "snapcompact needs a vision-capable model.";

pub(crate) struct Compactor {
    out: Rc<Outlet>,
    /// How often a session has been compacted in this process.
    count: Cell<u32>,
    /// The size of the latest prompt, which omp believes over a smaller count from the provider.
    prompt_tokens: Cell<u64>,
    /// What has replaced the results of some calls, until the end of the attempt is reported.
    blanked: RefCell<HashMap<String, Object>>,
}

impl Compactor {
    pub(super) fn new(out: &Rc<Outlet>) -> Self {
        Self {
            out: Rc::clone(out),
            count: Cell::new(0),
            prompt_tokens: Cell::new(0),
            blanked: RefCell::default(),
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.count.get()
    }

    /// The count belongs to the process, so it outlasts a change of session.
    pub(super) fn count_on_from(&self, earlier: &Self) {
        self.count.set(earlier.count());
    }

    /// Before a prompt, omp deals again with a last answer that was cut off or overflowed.
    pub(super) async fn before_prompt(&self, model: &Model) {
        let last = self.out.session.borrow().last_answer().unwrap_or_default();

        if (&last.provider, &last.model) != (&model.provider, &model.id) {
            return;
        }
        let has_call = last.blocks().iter().any(|block| block.name.is_some());
        if last.stop_reason == Some(StopReason::Length) {
            let delivers = has_call || !last.text().trim().is_empty();
            self.after_length(model, last.usage, delivers).await;
        } else if is_overflow(last.error_id) {
            // omp cannot take the answer out from behind another message, and still puts it back.
            if self.out.world.toggles.get().compaction
                && !self.out.session.borrow().ends_with_answer()
            {
                let what =
                    "a prompt after an overflow and a later message, such as a client's `bash`,";
                return self.out.world.refuse(what).await;
            }
            self.after_overflow().await;
        }
    }

    /// omp tries to compact before it sends a prompt that would fill the context.
    pub(super) async fn make_room_for(&self, prompt: &str) {
        self.prompt_tokens.set(tokens_of(prompt));
        if self.is_nearly_full(Usage::default()) {
            self.compact(Reason::Threshold, Usage::default()).await;
        }
    }

    /// Deals with a `length` stop. None unless omp tries to compact.
    pub(super) async fn after_length(
        &self,
        model: &Model,
        usage: Usage,
        delivers: bool,
    ) -> Option<Next> {
        let compacts =
            self.out.world.release.has(COMPACTS_AFTER_LENGTH) || self.is_nearly_full(usage);
        if !compacts && delivers {
            let tokens = usage.output;
            self.warn(&format!(
                "Response hit the {model} output limit ({tokens} tokens) and was truncated."
            ));
        } else if !self.out.world.toggles.get().compaction {
            self.out.session.borrow_mut().forget_answer();
        } else if compacts {
            self.out.session.borrow_mut().step_back_from_answer();
            return Some(self.compact(Reason::Incomplete, usage).await);
        }
        None
    }

    pub(super) async fn after_overflow(&self) -> Next {
        if !self.out.world.toggles.get().compaction {
            self.out.session.borrow_mut().forget_answer();
        }
        self.compact(Reason::Overflow, Usage::default()).await
    }

    pub(super) fn is_nearly_full(&self, usage: Usage) -> bool {
        let window = self.out.abilities.borrow().context_window;
        let share = window * RESERVE_PERCENT / 100;
        let reserve = share.max(RESERVE_TOKENS);
        // A window that the usual reserve would all but fill keeps only its share.
        let reserve = if reserve + share >= window {
            share
        } else {
            reserve
        };
        let tokens = usage.total_tokens.max(self.prompt_tokens.get());
        self.out.world.toggles.get().compaction && tokens > window - reserve
    }

    pub(super) async fn refuse_between_turns(&self, last: &Assistant) {
        if self.is_nearly_full(last.usage) && self.cut().is_some() {
            let what = "compaction in the middle of a tool loop";
            self.out.world.refuse(what).await
        }
    }

    /// Compacts a thread that has grown past the threshold, or reports that there is too little to cut.
    pub(super) async fn compact(&self, reason: Reason, usage: Usage) -> Next {
        if !self.out.world.toggles.get().compaction {
            return DONE;
        }
        self.out.world.refuse_at(Moment::Compaction).await;
        self.refuse_snapcompact().await;
        let kept = self.cut();
        if kept.is_none() && self.has_long_code_block() {
            let what = "moving a long code block out of a thread that is too short to sum up";
            return self.out.world.refuse(what).await;
        } else if kept.is_some() && reason != Reason::Threshold {
            let what = "recovering from an overflow or a `length` stop by compacting a long thread";
            return self.out.world.refuse(what).await;
        }
        let action = if !self.out.world.release.has(COMPACTION_METHODS) {
            self.warn(NO_VISION);
            Action::ContextFull
        } else if reason == Reason::Overflow {
            let error = Some("Auto-shake found nothing.");
            self.report(reason, Action::Shake, None, error);
            Action::ContextFull
        } else {
            Action::Handoff
        };
        let Some(kept) = kept else {
            let is_shaken =
                reason == Reason::Overflow && self.out.world.release.has(COMPACTION_METHODS);
            let has_rewritten = !is_shaken && self.shake();
            if has_rewritten {
                self.count.update(|count| count + 1);
            } else if reason == Reason::Incomplete {
                // omp puts back the answer that it took out to make room.
                self.out.session.borrow_mut().save_answer(&self.out.world);
            }
            self.report(reason, action, None, None);
            self.warn("Compaction freed too little context.");
            return Next::End(RunEnd::Halted);
        };

        let result = self.sum_up(kept, action == Action::Handoff, usage.total_tokens);
        self.report(reason, action, Some(&result), None);
        // After a handoff omp says that it will go on, and never does, in any mode.
        match action {
            Action::Handoff => Next::End(RunEnd::Unsettled),
            Action::Shake | Action::ContextFull => DONE,
        }
    }

    /// For a model that takes images, omp turns the thread into pictures of itself.
    async fn refuse_snapcompact(&self) {
        if self.out.abilities.borrow().images {
            let what =
                "compaction for a model that takes images (a scenario can set `images = false`)";
            self.out.world.refuse(what).await
        }
    }

    /// Compacts a thread at rest because a client has asked, with a summary or else a `handoff`.
    pub(crate) async fn on_request(&self, handoff: bool) -> Result<Compaction, Thrown> {
        self.out.world.refuse_at(Moment::Compaction).await;
        let last = self.out.session.borrow().entries().last().cloned();
        let is_compact = last.as_ref().is_some_and(TranscriptEntry::is_compaction);
        let Some(cut) = self.cut().filter(|_| !is_compact) else {
            return Err(Thrown::from(match (handoff, is_compact) {
                (true, _) => "Nothing to hand off (already compacted)",
                (false, true) => "Already compacted",
                (false, false) => "Nothing to compact (session too small)",
            }));
        };
        if !handoff {
            self.refuse_snapcompact().await;
        }
        if !self.out.world.release.has(COMPACTION_METHODS) {
            self.warn(NO_VISION);
        }
        let last = self.out.session.borrow().last_answer().unwrap_or_default();
        Ok(self.sum_up(cut, handoff, last.usage.total_tokens))
    }

    /// Saves a summary in place of all that is before the cut.
    fn sum_up(&self, cut: SummarisedPart, handoff: bool, tokens_before: u64) -> Compaction {
        let mut summary = String::from(SUMMARY);
        if cut.splits_turn && !handoff {
            let history = cut.has_history.then_some(SUMMARY);
            let history = history.unwrap_or("No prior history.");
            summary = format!("{history}\n\n---\n\n**Turn Context (split turn):**\n\n{SUMMARY}");
        }
        let result = Compaction {
            summary,
            short_summary: (!handoff).then_some(SUMMARY),
            first_kept_entry_id: cut.first_kept_id,
            tokens_before,
            details: object! {"readFiles": cut.read_files, "modifiedFiles": cut.modified_files},
        };
        let has_methods = self.out.world.release.has(COMPACTION_METHODS);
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
        let mut session = self.out.session.borrow_mut();
        session.append(&self.out.world, &Record::Fields("compaction", entry));
        session.rebuild_context();
        self.count.update(|count| count + 1);
        result
    }

    fn report(
        &self,
        reason: Reason,
        action: Action,
        result: Option<&Compaction>,
        error_message: Option<&str>,
    ) {
        self.out.emit(Event::AutoCompactionStart { reason, action });
        self.out.emit(Event::AutoCompactionEnd {
            action,
            result,
            aborted: false,
            will_retry: false,
            skipped: result.is_none(),
            error_message,
        });
    }

    fn warn(&self, message: &str) {
        self.out.emit(Event::Notice {
            level: "warning",
            message,
            source: "compaction",
        });
    }

    /// Where the recent part of the thread begins, if anything is older.
    fn cut(&self) -> Option<SummarisedPart> {
        let settings = &self.out.world.scenario.settings;
        let keep = settings.keep_recent_tokens.unwrap_or(KEEP_RECENT_TOKENS);
        let session = self.out.session.borrow();
        let usage = session.last_answer().unwrap_or_default().usage;

        Thread::of(&session).cut(&self.out.world.release, keep, usage.prompt_tokens())
    }
}
