//! Which reply comes next. The fake and the harness's model share this rule.

use std::collections::BTreeMap;

use super::{Repeat, Reply, Request};

/// How far one agent has got through its replies.
#[derive(Debug, Clone, Default)]
pub struct Cursor {
    uses: BTreeMap<usize, u64>,
    /// Every reply before this one is used up, so a long scenario is not searched from its start.
    start: usize,
}

impl Cursor {
    /// Takes the first reply that is not used up and whose `when` fits, with its index.
    pub fn next<'a>(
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
        let found = left.find(|(_, reply)| reply.when.fits(request))?;
        self.mark_used(found.0);
        Some(found)
    }

    /// Counts one use of a reply, as when a session is resumed.
    pub fn mark_used(&mut self, index: usize) {
        *self.uses.entry(index).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::scenario::Scenario;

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
            (cursor.next(&scenario.replies, &request)).map_or("-".into(), |(_, reply)| reply.text())
        });
        assert_eq!(said, ["one", "pong", "one", "two", "pong", "-"]);
    }
}
