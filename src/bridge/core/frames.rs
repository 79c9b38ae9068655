//! Writes what clients receive. Nothing else puts bytes on the socket.

use ompkit_protocol::bridge::Refusal;
use serde::Serialize;
use serde_json::Value;

/// Whole lines, shared among the clients that receive them.
#[derive(Debug, Default)]
pub(in crate::bridge) struct Frames(Vec<u8>);

#[derive(Serialize)]
#[serde(tag = "type", rename = "response")]
struct Response<'a, T> {
    id: &'a Value,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Refusal>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "event", rename_all = "camelCase")]
struct Event<'a, T> {
    event: &'a str,
    session_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capabilities: Option<T>,
}

impl Frames {
    pub(super) fn response(id: &Value, outcome: Result<impl Serialize, &Refusal>) -> Self {
        let mut frames = Self::default();
        frames.push(&Response {
            id,
            ok: outcome.is_ok(),
            error: outcome.as_ref().err().copied(),
            result: outcome.ok(),
        });
        frames
    }

    pub(super) fn refusal(id: &Value, refusal: &Refusal) -> Self {
        Self::response(id, Err::<(), _>(refusal))
    }

    pub(super) fn agent_changed(&mut self, session_id: &str, agent: impl Serialize) {
        self.push(&Event {
            event: "agent.changed",
            session_id,
            agent: Some(agent),
            capabilities: None,
        });
    }

    pub(super) fn capabilities_changed(&mut self, session_id: &str, capabilities: impl Serialize) {
        self.push(&Event {
            event: "capabilities.changed",
            session_id,
            agent: None,
            capabilities: Some(capabilities),
        });
    }

    pub(in crate::bridge) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn push(&mut self, frame: &impl Serialize) {
        serde_json::to_writer(&mut self.0, frame).expect("a frame has only string keys");
        self.0.push(b'\n');
    }
}

impl Drop for Frames {
    /// Once glibc has freed a large block it keeps later ones in the heap and stays that large.
    /// Shrinking the block first returns its pages without that effect.
    fn drop(&mut self) {
        if self.0.capacity() >= 64 << 10 {
            self.0.clear();
            self.0.shrink_to(1);
        }
    }
}
