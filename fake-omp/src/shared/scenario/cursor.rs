//! Which reply answers an agent's next request, for both the fake and the scripted model.

use std::collections::BTreeMap;
use std::fmt;

use super::{Repeat, Reply, Request, Scenario};
use crate::shared::language::Language;
use crate::shared::mask::Masker;

/// A tool call with `repeat = true` would otherwise fill memory and the disk.
const MAX_REPEATS: u32 = 1_000;

/// How much of a prompt an error quotes.
const QUOTED_CHARS: usize = 200;

/// How many of the next replies are searched for the nearest miss.
const COMPARED_REPLIES: usize = 50;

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
        let name = fmt::from_fn(|f| match scenario.name.as_str() {
            "scenario" => f.write_str("the scenario"),
            name => write!(f, "scenario {name}"),
        });
        let number = self.requests;
        let Some((index, reply)) = found else {
            let whose = child.map_or("the main agent".into(), |id| format!("subagent {id}"));
            let (prompt, _) = Masker::default().start(user_text, QUOTED_CHARS);
            let place = format!("request {number} of {whose}, after the prompt {prompt:?}");
            return Err(match self.nearest(scenario.replies_to(child), request) {
                Some(miss) => {
                    format!("{name} has run out of replies that fit {place}; {miss}")
                }
                None => {
                    let advice = how_to_add_a_reply(child.is_some());
                    format!("{name} has run out of replies at {place}; {advice}")
                }
            });
        };
        if self.latest_prompt != request.prompt {
            (self.latest_prompt, self.repeats) = (request.prompt.into(), 0);
        }
        self.repeats += u32::from(reply.repeat == Repeat::Always);
        if self.repeats > MAX_REPEATS {
            return Err(format!(
                "reply {} of {name} has been repeated {MAX_REPEATS} times for one prompt \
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
        let start = self.left(replies).next()?.0;
        self.start = start;
        let mut left = self.left(replies);
        left.find(|(_, reply)| reply.when.fits(request))
    }

    /// The replies that are not used up, with their indexes.
    fn left<'a>(&self, replies: &'a [Reply]) -> impl Iterator<Item = (usize, &'a Reply)> {
        let is_left = |(index, reply): &(usize, &Reply)| match reply.repeat {
            Repeat::Always => true,
            Repeat::Times(times) => self.uses.get(index).is_none_or(|&uses| uses < times),
        };
        replies.iter().enumerate().skip(self.start).filter(is_left)
    }

    /// Names the reply that has missed by the least, and its misses. None if all are used up.
    fn nearest(&self, replies: &[Reply], request: &Request<'_>) -> Option<String> {
        let candidates = self.left(replies).take(COMPARED_REPLIES);
        let measured = candidates.map(|(index, reply)| {
            let misses = reply.when.misses(request);
            let distance: f64 = misses.iter().map(|miss| 2.0 - miss.nearness()).sum();
            (distance, index, misses)
        });
        let (_, index, misses) = measured.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let misses: Vec<String> = misses.iter().map(ToString::to_string).collect();
        let (number, misses) = (index + 1, misses.join("; "));
        let was_meant = |it: &Reply| !it.when.to_string().is_empty() && it.when.fits(request);
        let spent = replies.iter().position(was_meant).map(|index| index + 1);
        let spent = spent.map(|number| format!("; reply {number} fits, but is used up"));
        Some(format!(
            "the nearest is reply {number}: {misses}{}",
            spent.unwrap_or_default()
        ))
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

fn how_to_add_a_reply(is_childs: bool) -> String {
    let (reply, forever) = match Language::of_call() {
        Some(language) => ("reply", language.forever()),
        None if is_childs => ("[[child.reply]]", "`repeat = true`"),
        None => ("[[reply]]", "`repeat = true`"),
    };
    format!("add a {reply}, or give the last one {forever}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::one_capital("'deploy'", "'review the Diff'", r#"reply 2: `when.prompt` wants "review the Diff", and the nearest text is "Review the diff""#)]
    #[case::a_typo("'the dfif, 結論'", "'deploy'", r#"reply 1: `when.prompt` wants "the dfif, 結論", and the nearest text is "the diff, 結論""#)]
    #[case::nothing_like_it(
        "'xyz'",
        "'xyz'",
        r#"reply 1: `when.prompt` wants "xyz", and the text is "Please: Review"#
    )]
    #[case::fewer_misses(
        "{ prompt = 'review', launch = 2 }",
        "{ model = 'm2' }",
        r#"reply 2: `when.model` is "m2", and "mock/m1" is asked"#
    )]
    #[case::absence(
        "{ prompt.lacks = 'diff' }",
        "'xyz'",
        r#"`when.prompt` is to lack "diff", and has it"#
    )]
    #[case::pattern(
        "{ result.matches = '^0 failed' }",
        "'xyz'",
        r#"`when.result` wants a match of /^0 failed/ in "2 failed""#
    )]
    #[case::other_tool(
        "{ tool = 'read' }",
        "'xyz'",
        r#"`when.tool` is "read", and the results are of ["bash"]"#
    )]
    fn a_miss_names_the_nearest_reply_and_its_condition(
        #[case] first: &str,
        #[case] second: &str,
        #[case] says: &str,
    ) {
        let source = format!("[[reply]]\nwhen = {first}\n[[reply]]\nwhen = {second}");
        let scenario = Scenario::parse("test", &source).unwrap();
        let request = Request {
            prompt: "Please: Review the diff, 結論 first.",
            model: "mock/m1",
            results: &[("bash", "2 failed")],
            ..Request::default()
        };
        let miss = Cursor::default().next(&scenario, None, &request, "");
        let error = miss.unwrap_err();
        assert!(error.contains(says), "{error}");
    }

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
