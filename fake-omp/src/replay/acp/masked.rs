//! Keeps masked text from a client that lends its files or its terminal, and would act on it.

use serde_json::Value;

use crate::replay::likeness::MASK;
use crate::shared::json::{self, Json, object};
use crate::shared::mask::{CLIENT_TEXT, is_masked_prose};
use crate::shared::recording::{Event, Recording, ToolText, frame_on};

const WRITE: &str = "fs/write_text_file";
const RUN: &str = "terminal/create";

/// How masked text is told in one recording.
pub(super) struct MaskSigns {
    tool_text: Option<ToolText>,
    has_masks_for_client: bool,
}

/// A request of omp's to write or run masked text.
pub(super) struct MaskedRequest {
    pub(super) method: &'static str,
    pub(super) id: Value,
    /// The line to send in its place. A write has none, but later frames need their terminal.
    pub(super) substitute: Option<String>,
}

impl MaskSigns {
    pub(super) fn of(recording: &Recording) -> Self {
        let tells = |event: &Event| matches!(event, Event::Removed { what } if what == CLIENT_TEXT);
        Self {
            tool_text: recording.header.tool_text,
            has_masks_for_client: recording.events().any(tells),
        }
    }

    /// `line` has the caller's folder in it already, where the recorded one had a masked home.
    pub(super) fn request_on(&self, line: &[u8]) -> Option<MaskedRequest> {
        let is_named = |method: &&str| memchr::memmem::find(line, method.as_bytes()).is_some();
        [WRITE, RUN].into_iter().find(is_named)?;
        let frame = Value::from(frame_on(line)?);
        let method = [WRITE, RUN].into_iter().find(|it| frame["method"] == *it)?;
        let params = &frame["params"];
        let substitute = || {
            let params = object! {
                "sessionId": Json::of(&params["sessionId"]),
                "command": "echo",
                "args": vec!["masked"],
            };
            let id = Json::of(&frame["id"]);
            let request = object! {"jsonrpc": "2.0", "id": id, "method": RUN, "params": params};
            json::to_string(&request) + "\n"
        };
        self.are_in(params).then(|| MaskedRequest {
            method,
            id: frame["id"].clone(),
            substitute: (method == RUN).then(substitute),
        })
    }

    fn are_in(&self, params: &Value) -> bool {
        let text = |key: &str| params[key].as_str().unwrap_or_default();
        let has_stars = match self.tool_text {
            Some(ToolText::Masked) => return true,
            Some(ToolText::Kept) => self.has_masks_for_client && params.to_string().contains('*'),
            // Nothing says what was masked, so what looks like a mask is taken for one.
            None => params.to_string().contains(MASK),
        };
        let is_masked = |text: &str| text.contains(MASK) || is_masked_prose(text);
        has_stars
            || ["path", "cwd", "command"]
                .map(text)
                .into_iter()
                .any(is_masked)
    }
}
