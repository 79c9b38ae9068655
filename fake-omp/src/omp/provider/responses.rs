//! The items of OpenAI's Responses API, which omp keeps whole to send them back.

use std::fmt;

use crate::shared::json::{Json, Object, object};
use crate::shared::scenario::{Api, Model, Part, Phase, Reply, SIGNATURE, Text};

/// Which part of which reply something is. Its ids are made of that.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PartIndex {
    pub(crate) request: u64,
    pub(crate) part: usize,
}

impl fmt::Display for PartIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.request, self.part)
    }
}

impl PartIndex {
    pub(super) fn reasoning(self, text: &Text, signature: Option<&str>) -> Object {
        object! {
            "id": format!("rs_{self}"),
            "type": "reasoning",
            "summary": vec![object! {"type": "summary_text", "text": text.deltas().concat()}],
            "encrypted_content": signature.unwrap_or(SIGNATURE),
        }
    }
}

/// A whole reply's `providerPayload`, which only this API has.
pub(crate) fn payload(model: &Model, request: u64, reply: &Reply) -> Option<Object> {
    let mut call_indexes = 0..;
    let item = |(index, part)| {
        let place = PartIndex {
            request,
            part: index,
        };
        match part {
            Part::Thinking(text, signature) => place.reasoning(text, signature),
            Part::Text(text, phase) => object! {
                "id": format!("msg_{place}"),
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": vec![object! {
                    "type": "output_text",
                    "text": text.deltas().concat(),
                    "annotations": Json::Array(Vec::new()),
                }],
                "phase": phase.map(Phase::as_str),
            },
            Part::Tool(call) => object! {
                "id": format!("fc_{place}"),
                "type": "function_call",
                "call_id": call_indexes.next().map(|index| format!("call_{request}_{index}")),
                "name": &call.name,
                "status": "completed",
                "arguments": call.arguments(),
            },
        }
    };
    (model.api == Api::OpenaiResponses).then(|| {
        object! {
            "type": "openaiResponsesHistory",
            "provider": &model.provider,
            "dt": true,
            "items": reply.parts().enumerate().map(item).collect::<Json>(),
        }
    })
}
