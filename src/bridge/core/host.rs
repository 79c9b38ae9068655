//! Reads the host link.

use std::rc::Rc;
use std::time::Instant;

use ompkit_protocol::json;
use ompkit_protocol::link::{self, FromHost, Outcome, Probe, Row, Target, ToHost};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Core, Frames, Hooks, Output};

/// The part of [`FromHost`] that can be megabytes long, with its rows left unread. Reading them one
/// at a time takes a tenth of the memory, which the allocator would not give back.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    r#type: &'a str,
    session_id: Option<String>,
    root: Option<String>,
    probe: Option<Probe>,
    #[serde(borrow, default, alias = "changed")]
    rows: Vec<&'a RawValue>,
    #[serde(default)]
    removed: Vec<String>,
    call: Option<u64>,
}

impl Core {
    /// Takes bytes from the host, cut anywhere.
    pub(in crate::bridge) fn handle_host(&mut self, bytes: &[u8], now: Instant) {
        self.now = now;
        let mut link = std::mem::replace(&mut self.link, super::LineBuffer::new(0));
        link.push(bytes);
        while let Some(line) = link.next_line() {
            match line {
                Ok(line) if line.trim_ascii().is_empty() => {}
                Ok(line) => self.host_line(&json::mend(line)),
                Err(too_long) => self.damaged(&too_long.to_string()),
            }
        }
        link.shrink();
        self.link = link;
    }

    fn host_line(&mut self, line: &str) {
        let Ok(envelope) = serde_json::from_str::<Envelope>(line) else {
            return self.damaged("a line is no frame of the link");
        };
        match (envelope.r#type, envelope.probe, self.init.is_some()) {
            ("adopt", Some(probe), true) => self.adopt(&envelope, probe),
            ("rows", _, true) => self.change_rows(&envelope),
            _ => match (serde_json::from_str(line), envelope.call) {
                (Ok(frame), _) => self.host_frame(frame),
                // Such as a child's message nested too deeply. Its request still gets an answer.
                (Err(_), Some(call)) => {
                    let message = "its reply cannot be read".to_owned();
                    self.host_replied(call, Outcome::Failed { message });
                }
                // serde's own words could quote the token.
                (Err(_), None) => self.damaged("a frame has the wrong fields"),
            },
        }
    }

    fn host_frame(&mut self, frame: FromHost) {
        match (frame, self.init.is_some()) {
            (FromHost::Init(init), false) if init.version != link::VERSION => {
                self.damaged(&format!(
                    "it speaks version {}, not {}",
                    init.version,
                    link::VERSION
                ));
            }
            (FromHost::Init(init), false) if !init.token.expose().is_empty() => {
                self.init = Some(init)
            }
            (
                FromHost::Spawned {
                    id,
                    generation,
                    agent,
                    session_file,
                },
                true,
            ) => {
                let mut event = Frames::default();
                if let Some(generation) = generation
                    && let Some(entry) = self.registry.name(
                        &Target { id, generation },
                        &agent,
                        session_file.as_deref(),
                    )
                    && let Some(session) = &self.session
                {
                    event.agent_changed(session, entry);
                }
                self.broadcast(event);
            }
            (FromHost::Reply { call, outcome }, true) => self.host_replied(call, outcome),
            _ => self.damaged("a frame is out of place"),
        }
    }

    fn adopt(&mut self, frame: &Envelope, probe: Probe) {
        let session: Option<Rc<str>> = frame
            .session_id
            .as_deref()
            .filter(|id| !id.is_empty())
            .map(Rc::from);
        let switched = session != self.session;
        self.session = session;
        self.adopted = self.now;
        self.declined.clear();
        self.registry.set_root(frame.root.as_deref());
        if let Some(init) = self
            .init
            .as_ref()
            .filter(|_| self.session.is_some() && !self.listening)
        {
            self.listening = true;
            self.outputs.push_back(Output::Listen(init.clone()));
        }
        self.set_hooks(Hooks {
            probe,
            release_failed: false,
        });

        let mut events = Frames::default();
        let mut kept = self.take_rows(&frame.rows, (!switched).then_some(&mut events));
        kept.sort_unstable();
        for id in self.registry.ids_without(&kept) {
            self.drop_row(&id, (!switched).then_some(&mut events));
        }
        // Every row is news under a new session, and tells a silent client that there was a switch.
        if let Some(session) = self
            .session
            .as_ref()
            .filter(|_| switched && !self.clients.is_empty())
        {
            for entry in self.registry.list() {
                events.agent_changed(session, entry);
            }
        }
        self.broadcast(events);
        self.retry_attaching();
    }

    fn change_rows(&mut self, frame: &Envelope) {
        let mut events = Frames::default();
        for id in &frame.removed {
            self.drop_row(id, Some(&mut events));
        }
        self.take_rows(&frame.rows, Some(&mut events));
        self.broadcast(events);
        self.retry_attaching();
    }

    /// Gives the generations of the rows.
    fn take_rows(&mut self, rows: &[&RawValue], mut events: Option<&mut Frames>) -> Vec<u64> {
        let mut generations = Vec::with_capacity(rows.len());
        for row in rows {
            let Ok(row) = serde_json::from_str::<Row>(row.get()) else {
                self.damaged("a row has the wrong fields");
                continue;
            };
            generations.push(row.generation);
            if let Some(entry) = self.registry.update(row, self.session.as_deref())
                && let (Some(session), Some(events)) = (&self.session, &mut events)
            {
                events.agent_changed(session, entry);
            }
        }
        generations
    }

    fn drop_row(&mut self, id: &str, events: Option<&mut Frames>) {
        if let (Some(last), Some(session), Some(events)) =
            (self.registry.remove(id), &self.session, events)
        {
            events.agent_changed(session, last);
        }
    }

    /// Before `init` that is the end. Afterwards the line is passed over.
    fn damaged(&mut self, cause: &str) {
        if std::mem::replace(&mut self.complained, true) {
            return;
        }
        let message = format!(
            "the sidecar does not understand the extension ({cause}); write the extension again with `ompkit extension`"
        );
        self.outputs.push_back(match self.init {
            None => Output::Fail(message),
            Some(_) => Output::Host(ToHost::Warn {
                text: format!("Noli bridge: {message}"),
            }),
        });
    }
}
