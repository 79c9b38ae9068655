//! The marks that a provider leaves on a message: its ids, signatures, usage and errors.

use crate::message::Usage;
use crate::scenario::{self, Model};

/// The context window of every model, in tokens.
pub(crate) const CONTEXT_WINDOW: u64 = 128_000;

impl Model {
    /// The id of the reply to an agent's request of this number.
    pub(crate) fn response_id(&self, request: u64) -> String {
        format!("chatcmpl-{request}")
    }

    /// The id of a tool call, by its place among the calls of that reply.
    pub(crate) fn call_id(&self, request: u64, index: usize) -> String {
        format!("call_{request}_{index}")
    }

    pub(crate) fn thinking_signature(&self) -> String {
        "reasoning_content".into()
    }

    /// What omp makes of the tokens that the provider reports.
    pub(crate) fn usage(&self, tokens: scenario::Usage) -> Usage {
        let (input, output) = (tokens.input.into(), tokens.output.into());
        Usage {
            input,
            output,
            total_tokens: input + output,
            ..Usage::default()
        }
    }

    /// omp's error for a stream that ends before the reply does.
    pub(crate) fn early_end(&self) -> &'static str {
        "OpenAI completions stream closed before a finish_reason was received"
    }
}
