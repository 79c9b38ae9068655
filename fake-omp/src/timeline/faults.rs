//! The known faults that show only once the whole input has been read.

use ompkit_protocol::process::Exit;

use super::reader::Reader;
use super::{Form, Item, Mark, Row, Stream};
use crate::shared::argv::CommandLine;
use crate::shared::recording::ANSWERED_DIALOGS;

impl Reader<'_> {
    pub(super) fn mark_faults(&mut self) {
        let form = self.timeline.form;
        let has_noise = self.timeline.wire.noise.is_some() && self.timeline.frame_count > 0;
        let was_cancelled = self.timeline.rows.iter().any(|row| {
            matches!(&row.item, Item::Event(event) if event.body["stopReason"] == "cancelled")
        });
        for row in &mut self.timeline.rows {
            let found =
                fault_of(row, has_noise).filter(|(name, _)| *name != "no-result" || !was_cancelled);
            row.marks
                .extend(found.map(|(name, says)| Mark::new(name, says)));
        }
        self.mark_unanswered();
        let unfinished = self.subagents.values().filter(|it| it.end.is_none());
        for row in unfinished.filter_map(|it| it.start).collect::<Vec<_>>() {
            self.mark(row, "subagent-abandoned", "its result never came");
        }
        self.timeline.wire.is_unfinished = self.agent.is_in_run && form != Form::Session;
        if self.timeline.wire.is_unfinished && form != Form::Acp {
            self.mark_whole("no-agent-end", "the last run has no agent_end");
        }
        let last = self.timeline.last_reply();
        if last.is_some_and(|reply| reply.stops_for("toolUse")) && form != Form::Acp {
            let says = "the last message calls a tool, so its text may be only a note";
            self.mark_whole("ends-on-tool", says);
        }
        self.mark_resume();
        if let Some(exit) = self.timeline.exit {
            self.mark_exit(exit);
        }
    }

    fn mark_unanswered(&mut self) {
        let exchanges = std::mem::take(&mut self.exchanges);
        if exchanges.has_omp {
            for (name, row) in exchanges.commands.into_values().flatten() {
                self.mark(row, "no-response", format!("{name} has no response"));
            }
        }
        // In a capture of stdout alone, an answer shows only in that omp went on.
        let is_stuck = self.agent.is_in_run || self.timeline.wire.counts.is_empty();
        let last = self.timeline.rows.len().saturating_sub(1);
        for row in exchanges.questions.into_values() {
            let Item::Question(question) = &self.timeline.rows[row].item else {
                continue;
            };
            let is_dialog = ANSWERED_DIALOGS.contains(&question.name.as_str());
            if exchanges.has_driver || is_stuck && row == last {
                let name = if is_dialog { "dialog" } else { "no-answer" };
                self.mark(row, name, "omp waits for an answer, and none came");
            }
        }
    }

    fn mark_resume(&mut self) {
        let line = CommandLine::of_recording(self.timeline.args.as_deref().unwrap_or_default());
        let is_id =
            |id: &&str| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let Some(wanted) = line.value("resume").filter(is_id) else {
            return;
        };
        let has_failed = self.timeline.exit.is_some_and(|exit| exit != Exit::Code(0));
        match &self.timeline.session {
            Some(id) if !id.starts_with(&wanted.to_lowercase()) => {
                self.mark_whole("resume-fresh", "omp answered --resume under another id");
            }
            None if has_failed && self.timeline.frame_count == 0 => {
                self.mark_whole("resume-refused", "omp printed nothing for --resume");
            }
            _ => {}
        }
    }

    fn mark_exit(&mut self, exit: Exit) {
        let is_print = self.timeline.form == Form::Print;
        let last = self.timeline.last_reply().filter(|_| is_print);
        let has_answered = last.is_some_and(|it| it.stops_for("stop")) && !self.agent.is_in_run;
        let is_signalled = |row: &Row| matches!(row.item, Item::Signal(_));
        let fault = match exit {
            Exit::Code(0) if last.is_some_and(|reply| reply.stops_for("error")) => Some((
                "error-exit-zero",
                "the last message is an error, yet omp exits 0",
            )),
            Exit::Code(0) => None,
            _ if has_answered && self.timeline.rows.iter().any(is_signalled) => Some((
                "lingers",
                "omp had finished, and was still there to be signalled",
            )),
            Exit::Signal(_) => Some(("killed", "omp died by a signal")),
            Exit::Code(_) if has_answered => Some((
                "answer-not-saved",
                "omp gave a whole answer, and still failed",
            )),
            Exit::Code(_) => None,
        };
        self.stream = Stream::Stderr;
        let row = self.add(Item::Exit(exit));
        if let Some((name, says)) = fault {
            self.mark(row, name, says);
        }
    }
}

fn fault_of(row: &Row, has_noise: bool) -> Option<(&'static str, &'static str)> {
    Some(match &row.item {
        Item::Reply(reply) if reply.stop.is_none() => ("unfinished", "this message never ends"),
        Item::Reply(reply) if reply.stops_for("length") => {
            ("length", "the model ran into its output limit")
        }
        Item::Call(call) if call.outcome.is_none() => ("no-result", "this call has no result"),
        Item::Subagent(subagent) if subagent.has_failed() => {
            ("subagent-failed", "its parent may go on as if it had not")
        }
        Item::Output(_) if has_noise => ("stdout-noise", "this is on stdout, and is no frame"),
        _ => return None,
    })
}
