//! The four invariants of the random schedules, judged from what the core puts out.

use std::collections::{BTreeMap, BTreeSet};

use ompkit_protocol::link::{Op, Row};
use ompkit_protocol::schema::Schema;

use super::model::{self, Call, Host};
use super::{Core, Ticket};

pub(super) type Verdict = Result<(), String>;

pub(super) fn ensure(holds: bool, broken: &str) -> Verdict {
    if holds {
        Ok(())
    } else {
        Err(broken.to_owned())
    }
}

#[derive(Default)]
pub(super) struct Checker {
    /// Validation is most of the cost, so only some schedules have it.
    pub(super) validates: bool,
    /// Requests by id: their client and method.
    pub(super) open: BTreeMap<u64, (Ticket, &'static str)>,
    pub(super) with_token: BTreeSet<Ticket>,
    pub(super) greeted: BTreeSet<Ticket>,
    /// The generation that each message or turn was first sent to, by its unique text.
    first_targets: BTreeMap<String, u64>,
    /// The results and error codes that were seen, to show that the schedules go somewhere.
    pub(super) reached: BTreeSet<String>,
}

impl Checker {
    pub(super) fn received(&mut self, client: Ticket, line: &str) -> Verdict {
        let Some((id, rest)) = line
            .strip_prefix(r#"{"type":"response","id":"#)
            .and_then(|rest| rest.split_once(','))
        else {
            ensure(self.greeted.contains(&client), "a frame came before hello")?;
            return self.validate(line, "event");
        };
        // The close of a silent connection.
        if id == "null" && !self.greeted.contains(&client) {
            return self.validate(line, "response");
        }
        let asked = id
            .parse()
            .ok()
            .and_then(|id| self.open.remove(&id))
            .filter(|(asker, _)| *asker == client);
        let (_, method) = asked.ok_or("a reply answers no open request")?;
        match rest
            .strip_prefix(r#""ok":false,"error":{"code":""#)
            .and_then(|rest| rest.split_once('"'))
        {
            Some((code, _)) => self.reached.insert(code.to_owned()),
            None => {
                if method == "hello" && self.with_token.contains(&client) {
                    self.greeted.insert(client);
                }
                ensure(self.greeted.contains(&client), "a frame came before hello")?;
                self.reached.insert(method.to_owned())
            }
        };
        self.validate(line, method)
    }

    fn validate(&self, line: &str, about: &str) -> Verdict {
        if !self.validates {
            return Ok(());
        }
        let frame: serde_json::Value =
            serde_json::from_str(line).map_err(|error| error.to_string())?;
        let schema = if about == "agents.usage" {
            Schema::NoliBridgeOutput
        } else {
            Schema::NoliBridge
        };
        let result = |result| schema.validate_as(&format!("{about}.result"), result);
        schema
            .validate(&frame)
            .and(frame.get("result").map_or(Ok(()), result))
            .map_err(|_| "a frame is not valid".to_owned())
    }

    pub(super) fn called(&mut self, call: &Call) -> Verdict {
        let (Op::Steer { target, text }
        | Op::FollowUp { target, text }
        | Op::Turn { target, text, .. }) = &call.op
        else {
            return Ok(());
        };
        let first = *self
            .first_targets
            .entry(text.clone())
            .or_insert(target.generation);
        ensure(
            text.starts_with(&call.session) && text[call.session.len()..].starts_with(' '),
            "a call left its request's session",
        )?;
        ensure(
            first == target.generation,
            "a request passed to a replaced child's successor",
        )
    }

    pub(super) fn acted(&self, host: &Host, call: &Call, child: &Row) -> Verdict {
        ensure(host.belongs(child), "a call acted on another root's child")?;
        ensure(
            model::target(&call.op).is_some_and(|target| target.generation == child.generation),
            "a call acted on a replaced child",
        )
    }

    pub(super) fn at_rest(&self, core: &Core, host: &Host) -> Verdict {
        ensure(self.open.is_empty(), "a request got no reply")?;
        ensure(
            core.waiting.is_empty() && core.claims.is_empty(),
            "the core holds on to a finished request",
        )?;
        let mut truth: Vec<&Row> = host.rows.values().filter(|row| host.belongs(row)).collect();
        truth.sort_by_key(|row| row.generation);
        let truth = truth.into_iter().map(|row| {
            let definition = row
                .history_agent
                .as_ref()
                .or(host.definitions.get(&row.generation));
            let state = if row.status == "aborted" {
                "terminated"
            } else {
                &row.status
            };
            (
                &*row.id,
                row.generation,
                state,
                row.live,
                definition.map(String::as_str),
            )
        });
        let copy = core.registry.list().into_iter().map(|entry| {
            (
                &*entry.id,
                entry.generation,
                entry.state.as_str(),
                entry.live,
                entry.definition.as_deref(),
            )
        });
        ensure(copy.eq(truth), "the copy differs from the registry")
    }
}
