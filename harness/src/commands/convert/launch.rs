//! Cuts the input into the calls of omp that the scenario will make.

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::scenario::RunMode;
use fake_omp::timeline::{Event, Form, Item, Row, Timeline, string};
use ompkit_protocol::process::Exit;

use super::calls::was_aborted;

/// The signals that a scenario can send, by their numbers.
const SIGNALS: [(i32, &str); 4] = [(1, "HUP"), (2, "INT"), (9, "KILL"), (15, "TERM")];

pub(super) struct RecordedLaunch<'a> {
    pub(super) timeline: &'a Timeline,
    /// The main agent's.
    pub(super) rows: Vec<&'a Row>,
    /// Its subagents'.
    pub(super) others: Vec<&'a Row>,
    /// It goes on with the session of the launch before it.
    pub(super) resumes: bool,
    /// The timeline's ending and the faults of its bytes are this launch's.
    pub(super) is_last: bool,
}

pub(super) fn event(row: &Row) -> Option<&Event> {
    match &row.item {
        Item::Event(event) => Some(event),
        _ => None,
    }
}

pub(super) fn is_event(row: &Row, kind: &str) -> bool {
    event(row).is_some_and(|event| event.kind == kind)
}

pub(super) fn signal_name(number: i32) -> Option<&'static str> {
    SIGNALS
        .iter()
        .find(|(it, _)| *it == number)
        .map(|(_, name)| *name)
}

pub(super) fn split(timelines: &[Timeline]) -> Vec<RecordedLaunch<'_>> {
    let mut launches = Vec::<RecordedLaunch>::new();
    let mut session = None;
    for timeline in timelines {
        let begin = |resumes| RecordedLaunch {
            timeline,
            rows: Vec::new(),
            others: Vec::new(),
            resumes,
            is_last: false,
        };
        let mut launch =
            begin(timeline.session.is_some() && timeline.session.as_deref() == session);
        let is_resumed_by_flag = launch.command_line().resumes();
        launch.resumes |= timeline.session.is_none() && is_resumed_by_flag && !launches.is_empty();
        session = timeline.session.as_deref();
        for row in timeline.rows.iter().filter(|row| !row.is_abandoned) {
            if row.agent.is_some() {
                launch.others.push(row);
                continue;
            }
            let has_exited = launch
                .rows
                .last()
                .is_some_and(|it| is_event(it, "session_exit"));
            let next_resumes = match &row.item {
                _ if has_exited => Some(true),
                Item::Event(event) if event.kind == "session" => {
                    let id = event.body["id"].as_str();
                    Some(std::mem::replace(&mut session, id) == id)
                }
                Item::Event(event) if event.kind == "ready" => Some(false),
                Item::Command(it) if matches!(&*it.name, "new_session" | "session/new") => {
                    Some(false)
                }
                _ => None,
            };
            if let Some(resumes) = next_resumes.filter(|_| launch.has_conversation()) {
                launches.push(std::mem::replace(&mut launch, begin(resumes)));
            }
            launch.rows.push(row);
        }
        launch.is_last = true;
        let is_rest = launches
            .last()
            .is_some_and(|it| std::ptr::eq(it.timeline, timeline));
        let is_probe = timeline.form == Form::Text && !launch.command_line().has(&["print"]);
        if !is_probe && (launch.has_conversation() || !is_rest) {
            launches.push(launch);
        }
    }
    launches
}

impl RecordedLaunch<'_> {
    fn has_conversation(&self) -> bool {
        let speaks = |row: &&Row| matches!(row.item, Item::Prompt(_) | Item::Reply(_));
        self.rows.iter().any(speaks)
    }

    pub(super) fn never_began(&self) -> bool {
        self.timeline.frame_count == 0 && self.timeline.form == Form::Print
    }

    pub(super) fn command_line(&self) -> CommandLine {
        CommandLine::of_any_release(self.timeline.args.as_deref().unwrap_or_default())
    }

    pub(super) fn prompts(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().filter_map(|row| match &row.item {
            Item::Prompt(prompt) => Some(prompt.text.kept.as_str()),
            _ => None,
        })
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        self.timeline.exit.filter(|_| self.is_last)
    }

    /// The signal with which the driver stopped omp.
    pub(super) fn signal(&self) -> Option<&'static str> {
        let told = self.rows.iter().find_map(|row| match &row.item {
            Item::Signal(number) => signal_name(*number),
            Item::Event(event) if event.kind == "session_exit" => {
                let reason = string(&event.body["data"]["reason"]).to_uppercase();
                let mut names = SIGNALS.into_iter().map(|(_, name)| name);
                names.find(|name| reason.strip_prefix("SIG") == Some(name))
            }
            _ => None,
        });
        // omp catches the signal, and exits as a shell would report it.
        told.or_else(|| signal_name(self.exit()?.code()? - 128))
    }

    /// A session does not say in which mode it was made, so it gets the simplest that can play it.
    pub(super) fn mode(&self) -> RunMode {
        let needs_client = |row: &&Row| match &row.item {
            Item::Prompt(prompt) => prompt.is_steering,
            Item::Reply(reply) => reply.stops_for("aborted") && self.signal().is_none(),
            Item::Call(call) => was_aborted(call) && self.signal().is_none(),
            _ => false,
        };
        match self.timeline.form {
            Form::Print | Form::Text => RunMode::Print,
            Form::Rpc => RunMode::Rpc,
            Form::Acp => RunMode::Acp,
            Form::Session if self.prompts().count() > 1 => RunMode::Rpc,
            Form::Session if self.rows.iter().any(needs_client) => RunMode::Rpc,
            Form::Session => RunMode::Print,
        }
    }
}
