//! omp turns thinking tags in a model's text into thinking blocks, which splits an answer.
//!
//! It reads the text as it arrives, and holds back whatever may turn out to begin a tag. So the
//! deltas that it passes on are not always those that it got.

const TAGS: [(&str, &str); 6] = [
    ("<think>", STRAY),
    ("<thinking>", "</thinking>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<|channel>thought\n", "<channel|>"),
    (
        "<|start|>assistant<|channel|>analysis<|message|>",
        "<|end|>",
    ),
    ("<|channel|>analysis<|message|>", "<|end|>"),
];

/// The one closing tag that omp also looks for where none was opened.
const STRAY: &str = "</think>";

const THINKING_FENCE: &str = "```thinking\n";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum TaggedText {
    Text(String),
    Thought(String),
    /// A closing tag with no opening.
    StrayClose,
}

#[derive(Default)]
enum Within {
    #[default]
    Prose,
    /// A tag that this closes.
    Tag(&'static str),
    /// Code that this many backticks have opened. Tags in it stay text.
    Span(usize),
    Fence(usize),
    /// A `thinking` fence, and perhaps a fence inside that.
    ThinkingFence {
        nested: bool,
        /// How much of the unfinished line has been passed on.
        passed: usize,
    },
}

#[derive(Default)]
pub(super) struct Scanner {
    finds_strays: bool,
    within: Within,
    held: String,
    /// The text so far on the present line, of which only the start matters.
    line: String,
    pieces: Vec<TaggedText>,
}

impl Scanner {
    pub(super) fn new(finds_strays: bool) -> Self {
        Self {
            finds_strays,
            ..Self::default()
        }
    }

    pub(super) fn feed(&mut self, delta: &str) -> Vec<TaggedText> {
        self.held += delta;
        self.scan(false)
    }

    /// Gives up what is held, since the block has ended. An open tag stays open.
    pub(super) fn flush(&mut self) -> Vec<TaggedText> {
        self.scan(true)
    }

    fn scan(&mut self, ended: bool) -> Vec<TaggedText> {
        // Each step returns true if it has changed `within`, so that scanning goes on.
        while match self.within {
            Within::ThinkingFence { nested, passed } => self.thinking_fence(nested, passed, ended),
            _ if self.held.is_empty() => false,
            Within::Prose => self.prose(ended),
            Within::Tag(close) => self.tag(close, ended),
            Within::Span(ticks) => self.span(ticks, ended),
            Within::Fence(ticks) => self.fence(ticks, ended),
        } {}
        std::mem::take(&mut self.pieces)
    }

    fn prose(&mut self, ended: bool) -> bool {
        let stray = self.finds_strays.then_some(STRAY);
        let openings = TAGS.map(|(opening, _)| opening);
        let marks = || openings.into_iter().chain([THINKING_FENCE]).chain(stray);
        let may_grow = |rest: &str| {
            let is_ticks = rest.bytes().all(|byte| byte == b'`');
            !ended
                && (is_ticks
                    || marks().any(|mark| mark.len() > rest.len() && mark.starts_with(rest)))
        };
        let found = memchr::memchr2_iter(b'<', b'`', self.held.as_bytes()).find(|&at| {
            let rest = &self.held[at..];
            rest.starts_with('`') || may_grow(rest) || marks().any(|mark| rest.starts_with(mark))
        });
        self.pass_text(found.unwrap_or(self.held.len()));
        let (skipped, within) = match marks().find(|mark| self.held.starts_with(mark)) {
            None if found.is_none() || may_grow(&self.held) => return false,
            None => {
                let ticks = backticks(&self.held);
                let begins_line = self.line.len() <= 3 && self.line.bytes().all(|it| it == b' ');
                self.pass_text(ticks);
                if ticks >= 3 && begins_line {
                    (0, Within::Fence(ticks))
                } else {
                    (0, Within::Span(ticks))
                }
            }
            Some(mark) => (
                mark.len(),
                match TAGS.iter().find(|tag| tag.0 == mark) {
                    Some((_, close)) => Within::Tag(close),
                    None if mark == THINKING_FENCE => Within::ThinkingFence {
                        nested: false,
                        passed: 0,
                    },
                    None => {
                        self.pieces.push(TaggedText::StrayClose);
                        Within::Prose
                    }
                },
            ),
        };
        self.held.drain(..skipped);
        self.within = within;
        true
    }

    fn tag(&mut self, close: &str, ended: bool) -> bool {
        let found = self.held.find(close);
        let begun = (1..close.len()).rfind(|&size| !ended && self.held.ends_with(&close[..size]));
        let end = found.unwrap_or(self.held.len() - begun.unwrap_or(0));
        let thought = self.held.drain(..end).collect();
        self.pass_thought(thought);
        if found.is_some() {
            self.held.drain(..close.len());
            self.within = Within::Prose;
        }
        found.is_some()
    }

    fn span(&mut self, ticks: usize, ended: bool) -> bool {
        let held = &self.held;
        let starts_run = |&at: &usize| !held[..at].ends_with('`');
        let mut runs = memchr::memchr_iter(b'`', held.as_bytes()).filter(starts_run);
        let end = runs
            .find(|&at| backticks(&held[at..]) == ticks)
            .map(|at| at + ticks);
        let end = end.filter(|&end| ended || end < held.len());
        let sure = if ended {
            held
        } else {
            held.trim_end_matches('`')
        };
        self.leave_code(end, sure.len(), ended)
    }

    fn fence(&mut self, ticks: usize, ended: bool) -> bool {
        let mut end = 0;
        let closes = |line: &str| {
            end += line.len();
            let mark = line.trim();
            mark.len() >= ticks && backticks(mark) == mark.len() && (ended || line.ends_with('\n'))
        };
        let is_closed = self.held.split_inclusive('\n').any(closes);
        let sure = if ended {
            self.held.len()
        } else {
            self.held.rfind('\n').map_or(0, |at| at + 1)
        };
        self.leave_code(is_closed.then_some(end), sure, ended)
    }

    /// Passes on code up to its `end`, or else as much as is `sure` to be code.
    fn leave_code(&mut self, end: Option<usize>, sure: usize, ended: bool) -> bool {
        self.pass_text(end.unwrap_or(sure));
        if end.is_some() || ended {
            self.within = Within::Prose;
        }
        end.is_some()
    }

    fn thinking_fence(&mut self, mut nested: bool, mut passed: usize, ended: bool) -> bool {
        let mut thought = String::new();
        let is_closed = loop {
            let whole = self.held.find('\n');
            let line = &self.held[..whole.unwrap_or(self.held.len())];
            let indent = line.bytes().take(3).take_while(|&it| it == b' ').count();
            let ticks = backticks(&line[indent..]);
            let info = &line[indent + ticks..];
            let is_bare = info.trim().is_empty();
            let in_name = |c: char| c.is_ascii_alphanumeric() || "_+#-".contains(c);
            let names_language = !is_bare && info.chars().all(in_name);
            let closes = match whole {
                Some(_) => !names_language,
                None => ended || !(is_bare || names_language),
            };
            if !nested && ticks >= 3 && closes {
                let end = if is_bare { line.len() } else { indent + ticks };
                self.held.drain(..end);
                break true;
            }
            let Some(end) = whole else {
                let may_close =
                    (is_bare && (ticks > 0 || info.is_empty())) || (ticks >= 3 && names_language);
                if nested || ended || !may_close {
                    thought += &line[std::mem::replace(&mut passed, line.len())..];
                }
                break false;
            };
            if ticks >= 3 {
                nested = !nested || !is_bare;
            }
            thought += &self.held[std::mem::take(&mut passed)..=end];
            self.held.drain(..=end);
        };
        self.pass_thought(thought);
        if ended && !is_closed {
            self.held.clear();
        }
        self.within = if is_closed || ended {
            Within::Prose
        } else {
            Within::ThinkingFence { nested, passed }
        };
        is_closed
    }

    fn pass_text(&mut self, bytes: usize) {
        let text: String = self.held.drain(..bytes).collect();
        if text.contains('\n') {
            self.line.clear();
        }
        if self.line.len() <= 3 {
            self.line
                .extend(text.rsplit('\n').next().unwrap_or_default().chars().take(4));
        }
        self.pieces
            .extend((bytes > 0).then_some(TaggedText::Text(text)));
    }

    fn pass_thought(&mut self, thought: String) {
        self.pieces
            .extend((!thought.is_empty()).then_some(TaggedText::Thought(thought)));
    }
}

fn backticks(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b'`').count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::plain(&["a < b", "", "結"], "a < b|結")]
    #[case::closed(&["a<thinking>x</thinking>b"], "a|(x)|b")]
    #[case::across_deltas(&["a<thi", "nk>x", "y</th", "ink>b"], "a|(x)|(y)|b")]
    #[case::held_in_vain(&["a<thi", "s"], "a|<this")]
    #[case::unclosed(&["a <think> b"], "a |( b)")]
    #[case::stray(&["a</think>b"], "a|!|b")]
    #[case::in_a_span(&["`<think>` b"], "`|<think>`| b")]
    #[case::in_a_fence(&["```\n<think>\n```\nb"], "```|\n<think>\n```\n|b")]
    #[case::fence(&["a\n```thinking\nx\n```\nb"], "a\n|(x\n)|\nb")]
    #[case::nested_fence(&["```thinking\n```rs\n```\nx", "\n```"], "(```rs\n```\nx)|(\n)")]
    fn tags_become_thinking(#[case] deltas: &[&str], #[case] expected: &str) {
        let mut scanner = Scanner::new(true);
        let mut pieces: Vec<_> = deltas.iter().flat_map(|it| scanner.feed(it)).collect();
        pieces.extend(scanner.flush());
        let shown = pieces.into_iter().map(|piece| match piece {
            TaggedText::Text(text) => text,
            TaggedText::Thought(text) => format!("({text})"),
            TaggedText::StrayClose => "!".into(),
        });
        assert_eq!(shown.collect::<Vec<_>>().join("|"), expected);
    }
}
