//! A session file that omp saved. Its entries form a tree, because a user can go back and ask again.
//! As in omp, the active branch is the one that leads to the file's last entry.

use std::collections::{BTreeSet, HashMap};

use super::details::Details;
use super::ending::ToolRound;
use super::wire::{Event, Message, hash};
use super::{Stream, parse, parse_as};
use crate::agent::findings::Findings;
use crate::agent::outcome::WarningKind;
use crate::agent::reader::MAX_LINE_BYTES;

#[derive(Debug, Default)]
pub(super) struct SavedSession {
    entries: Vec<SavedEntry>,
    /// Where each id is in `entries`, by the id's hash.
    positions: HashMap<u64, usize>,
    held_bytes: usize,
    /// The lines of the entries before this one were given up, to stay within the limit.
    first_held: usize,
}

#[derive(Debug)]
struct SavedEntry {
    /// Always an earlier entry, so no file can make a circle.
    parent: Option<usize>,
    kind: Kind,
    tools: ToolRound,
    /// Empty unless the result needs more of the entry than the fields above.
    line: Box<[u8]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Prompt,
    /// What the model still has to answer within a turn: a user's steering, or a subagent's result.
    Input,
    Reply,
    /// Advice, mentioned files, or news of subagents.
    Aside,
    /// The choice of a thinking level is saved before the prompt that it is for.
    SideCall {
        before_prompt: bool,
    },
    Exit,
    Other,
}

impl Kind {
    fn of(entry: &Event, message: &Message) -> Self {
        let of_subagents = message.is_task_result() || message.lists_jobs();
        let delivers_subagent =
            || message.is_delivery() && Details::of(message.details).jobs().next().is_some();
        if entry.r#type.is("model_usage") {
            let before_prompt = message.purpose.is("auto-thinking");
            Self::SideCall { before_prompt }
        } else if message.is_prompt() {
            Self::Prompt
        } else if message.is_from_user() || delivers_subagent() {
            Self::Input
        } else if message.is_assistant() {
            Self::Reply
        } else if of_subagents || message.is_advice() || message.is_mention() {
            Self::Aside
        } else if message.custom_type.is("session_exit") {
            Self::Exit
        } else {
            Self::Other
        }
    }

    fn is_side_call(self) -> bool {
        matches!(self, Self::SideCall { .. })
    }
}

/// Gives `then` the message of an entry, or the entry itself if it has no message inside.
fn with_message<T>(entry: &Event, line: &[u8], mut then: impl FnMut(&Message) -> T) -> T {
    match entry.message.get() {
        Some(message) => then(message),
        None => parse_as(line, |json| Ok(then(&serde_json::from_str(json)?)))
            .unwrap_or_else(|_| then(&Message::default())),
    }
}

impl SavedSession {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn add(&mut self, entry: &Event, line: &[u8]) {
        let id = entry.id.string();
        let parent = match id {
            Some(_) => entry
                .parent_id
                .string()
                .and_then(|parent| self.positions.get(&hash(parent)).copied()),
            // The oldest files are a plain list.
            None => self.entries.len().checked_sub(1),
        };
        self.positions
            .extend(id.map(|id| (hash(id), self.entries.len())));
        let (kind, tools) = with_message(entry, line, |message| {
            (Kind::of(entry, message), ToolRound::of(message))
        });
        let line = match kind {
            Kind::Input | Kind::Reply | Kind::Aside | Kind::SideCall { .. } => line,
            Kind::Prompt | Kind::Exit | Kind::Other => &[],
        };
        self.entries.push(SavedEntry {
            parent,
            kind,
            tools,
            line: line.into(),
        });
        self.held_bytes += line.len();
        while self.held_bytes > MAX_LINE_BYTES {
            self.held_bytes -= std::mem::take(&mut self.entries[self.first_held].line).len();
            self.first_held += 1;
        }
    }

    /// The positions of the last prompt of the active branch, of all after it, and of its side calls.
    fn last_turn(&self) -> BTreeSet<usize> {
        let kind = |position: usize| self.entries[position].kind;
        // A side call hangs from the entry at which it began, and does not move the branch.
        let leaf = (0..self.entries.len()).rfind(|&position| !kind(position).is_side_call());
        let mut branch = std::iter::successors(leaf, |&child| self.entries[child].parent);
        let mut turn = BTreeSet::new();
        for position in branch.by_ref() {
            turn.insert(position);
            if kind(position) == Kind::Prompt {
                break;
            }
        }
        for (position, entry) in self.entries.iter().enumerate() {
            if entry.kind.is_side_call() && entry.parent.is_some_and(|it| turn.contains(&it)) {
                turn.insert(position);
            }
        }
        let lead_in = branch.take_while(|&it| !matches!(kind(it), Kind::Prompt | Kind::Reply));
        turn.extend(lead_in.filter(|&it| {
            kind(it)
                == Kind::SideCall {
                    before_prompt: true,
                }
        }));
        turn
    }
}

impl Stream {
    pub(super) fn read_saved_turn(&mut self, found: &mut Findings) {
        let (saved, is_cut) = (std::mem::take(&mut self.saved), self.expects_reply);
        let turn = saved.last_turn();
        let mut unanswered = false;
        for entry in turn.iter().map(|&position| &saved.entries[position]) {
            match entry.kind {
                Kind::Prompt | Kind::Input => unanswered = true,
                Kind::Reply => unanswered = false,
                Kind::Exit => self.ending.closed = true,
                _ => self.ending.note(entry.tools),
            }
            // This fails only for a line that was not kept.
            let _ = parse(&entry.line, |event| {
                with_message(event, &entry.line, |message| {
                    if entry.kind.is_side_call() {
                        self.asides.side_call(message, found);
                    } else if !message.is_from_user() {
                        self.message_end(message, found);
                    }
                });
            });
        }
        found.open = is_cut || unanswered;
        if turn
            .first()
            .is_some_and(|&first| first + 1 < saved.first_held)
        {
            let limit = MAX_LINE_BYTES >> 20;
            let message = format!("only the last {limit} MiB of the session's messages were read");
            found.output.warn(WarningKind::LongLine, message);
        }
    }
}
