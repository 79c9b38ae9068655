//! An assistant message while it streams, and the events that report its growth.

use std::rc::Rc;

use super::tags::{Scanner, TaggedText};
use crate::omp::engine::Agent;
use crate::omp::engine::failure::Failure;
use crate::omp::engine::tools::ToolSpec;
use crate::omp::event::{Event, MessageStep, StreamStep};
use crate::omp::message::{Assistant, Block, Message, StopReason, ToolCall};
use crate::omp::provider::{self, PartIndex};
use crate::shared::json::{Json, Object};
use crate::shared::release::{INTENT_WHEN_CUT, PARTIAL_ARGS, STRAY_THINK_CLOSE, TTFT_FOR_CALLS};
use crate::shared::scenario::{Finish, Part, Reply, Tool};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BlockKind {
    Text,
    /// Thinking from the provider's reasoning field.
    Reasoning,
    /// Thinking from a tag in the text.
    Tagged,
}

pub(super) struct Draft<'a> {
    agent: &'a Agent,
    message: Assistant,
    began_ms: u64,
    /// The part of the reply that is arriving.
    place: PartIndex,
    /// The signature of that part, which a text has from its start and thinking gets at its end.
    signature: Option<String>,
    started: bool,
    /// The provider has opened a block, which may stay empty.
    has_opened: bool,
    /// The last block, while it takes deltas.
    open: Option<BlockKind>,
    /// How many of the first blocks have been ended.
    closed_blocks: usize,
    /// What the scenario says of each call so far.
    tools: Vec<Tool>,
    /// On an API with no blocks, text is searched for tags twice: first as it comes off the wire.
    wire_tags: Scanner,
    tags: Scanner,
    /// After real reasoning, that first search drops whatever is in tags.
    has_reasoned: bool,
}

impl<'a> Draft<'a> {
    pub(super) fn new(agent: &'a Agent) -> Self {
        let clock = &agent.world.clock;
        Self {
            agent,
            message: Assistant::new(agent.models.current(), clock.now_ms()),
            began_ms: clock.now_ms(),
            place: PartIndex::default(),
            signature: None,
            started: false,
            has_opened: false,
            open: None,
            closed_blocks: 0,
            tools: Vec::new(),
            wire_tags: Scanner::new(false),
            tags: Scanner::new(agent.world.release.has(STRAY_THINK_CLOSE)),
            has_reasoned: false,
        }
    }

    /// The provider has begun to answer the agent's request of this number.
    pub(super) fn respond(&mut self, request: u64, reply: &Reply) {
        self.place.request = request;
        self.message.response_id = Some(self.message.model.response_id(request));
        self.message.usage = self.message.model.opening_usage(reply.usage);
    }

    /// The part of the reply with this index begins.
    pub(super) fn part(&mut self, index: usize, part: Part<'_>) {
        let model = Rc::clone(&self.message.model);
        if model.has_blocks() {
            self.has_opened = true;
            self.flush_tags();
            match (part, self.open) {
                // omp adds the provider's reasoning to a tag's thinking that is still open.
                (Part::Thinking(..), Some(BlockKind::Tagged)) => {
                    self.open = Some(BlockKind::Reasoning)
                }
                _ => self.close(),
            }
        }
        self.place.part = index;
        self.signature = match part {
            Part::Text(_, phase) => model.text_signature(self.place, phase),
            Part::Thinking(text, given) => model.thinking_signature(self.place, text, given),
            Part::Tool(_) => None,
        };
    }

    /// A delta of the provider's reasoning.
    pub(super) fn reason(&mut self, delta: &str) {
        self.has_reasoned = true;
        self.flush_tags();
        self.delta(BlockKind::Reasoning, delta);
    }

    /// A delta of the reply's text.
    pub(super) fn write(&mut self, delta: &str) {
        let pieces = if self.message.model.has_blocks() {
            vec![TaggedText::Text(delta.into())]
        } else {
            self.wire_tags.feed(delta)
        };
        self.take_from_wire(pieces);
    }

    fn take_from_wire(&mut self, pieces: Vec<TaggedText>) {
        for piece in pieces {
            match piece {
                TaggedText::Text(text) => {
                    let pieces = self.tags.feed(&text);
                    self.take(pieces);
                }
                TaggedText::Thought(thought) if !self.has_reasoned => {
                    self.flush_tags();
                    self.delta(BlockKind::Tagged, &thought);
                }
                TaggedText::Thought(_) | TaggedText::StrayClose => {}
            }
        }
    }

    fn flush_tags(&mut self) {
        let pieces = self.tags.flush();
        self.take(pieces);
    }

    fn take(&mut self, pieces: Vec<TaggedText>) {
        for piece in pieces {
            match piece {
                TaggedText::Text(text) => self.delta(BlockKind::Text, &text),
                TaggedText::Thought(thought) => self.delta(BlockKind::Tagged, &thought),
                // omp takes all before it for thinking whose opening tag was left out.
                TaggedText::StrayClose => {
                    if let [Block::Text { text, .. }] = &self.message.content[..]
                        && self.open.is_some()
                        && self.message.speaks()
                    {
                        let thought = text.clone();
                        self.close_text();
                        self.message.content.clear();
                        self.delta(BlockKind::Tagged, &thought);
                        self.close_text();
                    }
                }
            }
        }
    }

    fn delta(&mut self, kind: BlockKind, delta: &str) {
        if self.open != Some(kind) {
            let unfinished = self.message.model.unfinished_signature();
            self.begin(match kind {
                BlockKind::Text => Block::Text {
                    text: delta.into(),
                    text_signature: self.signature.clone(),
                },
                BlockKind::Reasoning | BlockKind::Tagged => Block::Thinking {
                    thinking: delta.into(),
                    thinking_signature: unfinished.filter(|_| kind == BlockKind::Reasoning),
                },
            });
            self.open = Some(kind);
        } else if let Some(Block::Text { text, .. } | Block::Thinking { thinking: text, .. }) =
            self.message.content.last_mut()
        {
            text.push_str(delta);
        }
        self.update(self.last(), StreamStep::Delta(delta));
    }

    pub(super) fn call(&mut self, tool: &Tool) {
        self.flush_tags();
        let (raw, index) = (tool.arguments(), self.tools.len());
        let partial =
            self.agent.world.release.has(PARTIAL_ARGS) && !self.message.model.has_blocks();
        let cut_off = tool.raw_args.as_deref();
        self.begin(Block::ToolCall(Box::new(ToolCall {
            id: self.message.model.call_id(self.place, index),
            name: tool.name.clone(),
            arguments: cut_off.map_or_else(|| tool.args.clone(), mended),
            partial_args: partial.then(|| raw.clone()),
            stream_index: partial.then_some(index),
            intent: Json::Undefined,
        })));
        self.update(self.last(), StreamStep::Delta(&raw));
        self.tools.push(tool.clone());
    }

    /// Ends the open blocks as the provider would.
    pub(super) fn close(&mut self) {
        if self.open == Some(BlockKind::Reasoning)
            && let Some(Block::Thinking {
                thinking_signature, ..
            }) = self.message.content.last_mut()
            && let Some(signature) = self.signature.take()
        {
            *thinking_signature = Some(signature);
        }
        self.break_off();
    }

    /// Ends the open blocks as they are.
    pub(super) fn break_off(&mut self) {
        let held = self.wire_tags.flush();
        self.take_from_wire(held);
        self.flush_tags();
        // Thinking is ended by the provider, and text only once the calls are.
        if self.open != Some(BlockKind::Text) {
            self.close_text();
        }
        let first_open = std::mem::replace(&mut self.closed_blocks, self.message.content.len());
        for (index, block) in self.message.content.iter().enumerate().skip(first_open) {
            if let Block::ToolCall(_) = block {
                self.update(index, StreamStep::End);
            }
        }
        self.close_text();
    }

    pub(super) fn message(&self) -> &Assistant {
        &self.message
    }

    pub(super) fn complete(&mut self, reply: &Reply) {
        let (model, finish) = (Rc::clone(&self.message.model), reply.finish_reason());
        self.message.usage = model.usage(reply.usage);
        self.message.stop_reason = model.stop_reason(finish, !self.tools.is_empty());
        if finish != Finish::ContentFilter {
            let payload = provider::payload(&model, self.place.request, reply);
            self.message.provider_payload = payload.map(Rc::new);
        }
        if matches!(finish, Finish::Stop | Finish::ToolCalls)
            || self.agent.world.release.has(INTENT_WHEN_CUT)
        {
            for block in &mut self.message.content {
                if let Block::ToolCall(call) = block {
                    let given = call.arguments["i"].as_str().unwrap_or_default();
                    let intent = given.trim().trim_end_matches('.').trim_end();
                    let derived = || {
                        let derived = (ToolSpec::of(&call.name).intent)(&call.arguments);
                        derived.filter(|_| self.agent.has_tool(&call.name))
                    };
                    let stated = (!intent.is_empty()).then(|| intent.to_owned());
                    call.intent = stated.or_else(derived).into();
                }
            }
        }
    }

    /// omp throws away what has come.
    pub(super) fn discard(&mut self) {
        self.message = Assistant::new(self.agent.models.current(), self.agent.world.clock.now_ms());
        self.message.discarded = true;
    }

    /// omp keeps nothing of a reply that is stopped before its first event.
    pub(super) fn discard_unless_shown(&mut self) {
        if !self.started && !self.message.discarded {
            self.discard();
        }
    }

    /// The message, and what the scenario says of each of its calls.
    pub(super) fn finish(mut self, failure: Option<Failure>) -> (Assistant, Vec<Tool>) {
        let (world, message) = (&self.agent.world, &mut self.message);
        if let Some(failure) = failure {
            message.stop_reason = failure.stop_reason;
            message.error = Some(failure.fields.into());
            // omp drops a call that has not come to its end.
            let mut places = 0..;
            let closed = self.closed_blocks;
            message.content.retain(|block| {
                places.next() < Some(closed) || !matches!(block, Block::ToolCall(_))
            });
            self.tools.truncate(message.calls().count());
        }
        if !message.discarded && message.stop_reason != StopReason::Aborted {
            message.duration = Some(world.clock.since_exact(self.began_ms));
            let spoke = message.content.len() > message.calls().count();
            if spoke || self.has_opened || (self.started && world.release.has(TTFT_FOR_CALLS)) {
                message.ttft = message.duration;
            }
        }
        self.start();
        self.message.content.shrink_to_fit();
        (self.message, self.tools)
    }

    fn last(&self) -> usize {
        self.message.content.len() - 1
    }

    /// As in omp, `message_start` holds what has arrived, here the first delta.
    fn start(&mut self) {
        if !std::mem::replace(&mut self.started, true) {
            let message = &Message::Assistant(Rc::new(self.message.clone()));
            self.agent.out.emit(Event::MessageStart { message });
        }
    }

    fn begin(&mut self, block: Block) {
        self.close_text();
        self.message.content.push(block);
        self.start();
        self.update(self.last(), StreamStep::Start);
    }

    fn close_text(&mut self) {
        if self.open.take().is_some() {
            self.update(self.last(), StreamStep::End);
        }
    }

    fn update(&self, index: usize, step: StreamStep<'_>) {
        let (block, partial) = (&self.message.content[index], Some(&self.message));
        self.agent.out.emit(Event::MessageUpdate {
            assistant_message_event: MessageStep {
                step,
                index,
                block,
                partial,
            },
            message: partial,
        });
    }
}

/// What omp makes of arguments that are cut off: it closes the string and the object.
fn mended(raw: &str) -> Object {
    let closed = |end| serde_json::from_str(&format!("{raw}{end}")).ok();
    let mended = ["", "}", "\"}"].into_iter().find_map(closed);
    mended.unwrap_or_default()
}
