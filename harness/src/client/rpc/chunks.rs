//! Putting together a frame that comes as `rpc_chunk` frames.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::frame::{only, text};
use crate::client::{Outcome, expect};

#[derive(Default)]
pub(super) struct Chunks {
    /// The fields that each chunk of the frame repeats.
    header: Value,
    received: u64,
    bytes: Vec<u8>,
}

impl Chunks {
    /// Fails for a chunk that is out of its place, or that ends a frame of another size.
    pub(super) fn add(&mut self, chunk: &Value) -> Outcome {
        if self.received == 0 {
            self.header = only(chunk, &["chunkId", "count", "byteLength"]);
        }
        // Bad base64 shows as a frame that is not JSON.
        let _ = BASE64_STANDARD.decode_vec(text(&chunk["data"]), &mut self.bytes);
        let mut expected = self.header.clone();
        expected["index"] = self.received.into();
        self.received += 1;
        if self.is_whole() {
            expected["byteLength"] = json!(self.bytes.len());
        }
        let got = only(chunk, &["chunkId", "index", "count", "byteLength"]);
        expect("a chunk", &got, expected)
    }

    /// The frame's line, once its last chunk has been added.
    pub(super) fn take_whole(&mut self) -> Option<Vec<u8>> {
        self.is_whole().then(|| std::mem::take(self).bytes)
    }

    fn is_whole(&self) -> bool {
        self.header["count"] == self.received
    }
}
