//! Which reply answers an agent's next request, for both the fake and the scripted model.

use std::collections::BTreeMap;

use super::{Repeat, Reply, Request, Scenario};
use crate::shared::mask::Masker;

/// A tool call with `repeat = true` would otherwise fill memory and the disk.
const MAX_REPEATS: u32 = 1_000;

/// How much of a prompt an error quotes.
const QUOTED_CHARS: usize = 200;

/// How far one agent has got through its replies.
#[derive(Debug, Clone, Default)]
pub struct Cursor {
    /// How often each reply has been used, by its index.
    uses: BTreeMap<usize, u64>,
    /// Every reply before this one is used up, so a long scenario is not searched from its start.
    start: usize,
    requests: u64,
    latest_prompt: String,
    /// How often a reply with `repeat = true` has answered that prompt.
    repeats: u32,
}

impl Scenario {
    /// The replies to the subagent with this id, or else to the main agent.
    pub fn replies_to(&self, child: Option<&str>) -> &[Reply] {
        child.map_or(&self.replies, |id| self.child_replies(id))
    }
}

impl Cursor {
    /// Takes the next reply, with its index, or says why the scenario has none. The error quotes
    /// `user_text`, which is the prompt less what omp has added to it.
    pub fn next<'a>(
        &mut self,
        scenario: &'a Scenario,
        child: Option<&str>,
        request: &Request<'_>,
        user_text: &str,
    ) -> Result<(usize, &'a Reply), String> {
        let found = self.find(scenario.replies_to(child), request);
        self.count_request(found.map(|(index, _)| index));
        let (name, number) = (&scenario.name, self.requests);
        let Some((index, reply)) = found else {
            let (whose, table) = match child {
                Some(id) => (format!("subagent {id}"), "[[child.reply]]"),
                None => ("the main agent".into(), "[[reply]]"),
            };
            let (prompt, _) = Masker::default().start(user_text, QUOTED_CHARS);
            return Err(format!(
                "scenario {name} has run out of replies at request {number} of {whose}, after \
                 the prompt {prompt:?}; add a {table}, or give the last one `repeat = true`"
            ));
        };
        if self.latest_prompt != request.prompt {
            (self.latest_prompt, self.repeats) = (request.prompt.into(), 0);
        }
        self.repeats += u32::from(reply.repeat == Repeat::Always);
        if self.repeats > MAX_REPEATS {
            return Err(format!(
                "reply {} of scenario {name} has been repeated {MAX_REPEATS} times for one prompt \
                 and would never end; give its `repeat` a number",
                index + 1,
            ));
        }
        Ok((index, reply))
    }

    /// The first reply that is not used up and whose `when` fits.
    fn find<'a>(
        &mut self,
        replies: &'a [Reply],
        request: &Request<'_>,
    ) -> Option<(usize, &'a Reply)> {
        let left = |(index, reply): &(usize, &Reply)| match reply.repeat {
            Repeat::Always => true,
            Repeat::Times(times) => self.uses.get(index).is_none_or(|&uses| uses < times),
        };
        let mut left = replies
            .iter()
            .enumerate()
            .skip(self.start)
            .filter(left)
            .peekable();
        self.start = left.peek()?.0;
        left.find(|(_, reply)| reply.when.fits(request))
    }

    /// Goes on from the earlier requests of a conversation. Each is the index of the reply that it
    /// got, or None if that reply has changed since: a resume may bring another scenario.
    pub fn resume(&mut self, earlier: impl Iterator<Item = Option<usize>>) {
        (self.uses, self.start, self.requests) = (BTreeMap::new(), 0, 0);
        earlier.for_each(|used| self.count_request(used));
    }

    fn count_request(&mut self, used: Option<usize>) {
        self.requests += 1;
        if let Some(index) = used {
            *self.uses.entry(index).or_default() += 1;
        }
    }

    /// How many requests the agent has made, over all its processes.
    pub(crate) fn requests(&self) -> u64 {
        self.requests
    }

    /// Starts the count of repeats again, for a new prompt that may have the words of the last.
    pub(crate) fn begin_prompt(&mut self) {
        self.repeats = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_go_by_order_prompt_and_count() {
        let source = r#"reply = [
            { when = "ping", text = "pong", repeat = true },
            { text = "one", repeat = 2 },
            { text = "two" },
        ]"#;
        let scenario = Scenario::parse("test", source).unwrap();
        let mut cursor = Cursor::default();
        let said = ["a", "a ping", "b", "c", "ping", "d"].map(|prompt| {
            let request = Request {
                prompt,
                ..Request::default()
            };
            cursor
                .next(&scenario, None, &request, prompt)
                .map_or("-".into(), |(_, reply)| reply.text())
        });
        assert_eq!(said, ["one", "pong", "one", "two", "pong", "-"]);
    }
}
