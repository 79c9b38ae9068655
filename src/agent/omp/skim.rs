//! The fast path: nearly every line of a stream is a delta or a tool's progress, in the exact
//! spelling of `JSON.stringify`. Any other spelling is declined and gets the full parse, so the two
//! agree on every well-formed line.

use super::Stream;
use crate::agent::findings::Findings;

impl Stream {
    /// Deals with `line` if that takes no parse, and says whether it did.
    #[inline]
    pub(in crate::agent) fn skim(&mut self, line: &[u8], found: &mut Findings) -> bool {
        let Some(update) = line.strip_prefix(br#"{"type":"message_update","#) else {
            return line.starts_with(br#"{"type":"tool_execution_update","#)
                || line.starts_with(br#"{"type":"tool_execution_end","#);
        };
        if !self.wants_deltas(found) {
            return true;
        }
        let Some(inner) = update.strip_prefix(br#""assistantMessageEvent":{"type":""#) else {
            return false;
        };
        match inner.strip_prefix(br#"text_delta","contentIndex":"#) {
            Some(rest) => plain_delta(rest)
                .map(|text| self.delta(text, found))
                .is_some(),
            None => ["thinking_", "toolcall_", "text_start", "text_end"]
                .iter()
                .any(|other| inner.starts_with(other.as_bytes())),
        }
    }
}

/// The text in `0,"delta":"text"}}`, if it has no escape in it.
fn plain_delta(rest: &[u8]) -> Option<&[u8]> {
    let digits = rest.iter().position(|byte| !byte.is_ascii_digit())?;
    let text = rest[digits..]
        .strip_prefix(br#","delta":""#)?
        .strip_suffix(br#""}}"#)?;
    (!text.iter().any(|byte| matches!(byte, b'"' | b'\\'))).then_some(text)
}
