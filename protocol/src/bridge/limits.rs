//! What the bridge refuses, and how long it waits.

use std::time::Duration;

/// A frame before `hello` has succeeded, unless the token is too long to fit. Past it:
/// `frame_too_large`, then a close.
pub const HELLO_FRAME_BYTES: usize = 4 << 10;
/// The file in `NOLI_BRIDGE_TOKEN_FILE`. Past it: a warning, and the file is left alone.
pub const TOKEN_FILE_BYTES: u64 = 4 << 10;
/// Any later frame. Past it: `frame_too_large`, then a close.
pub const FRAME_BYTES: usize = 1 << 20;
/// `params.text`. Past it: `bad_request`.
pub const TEXT_BYTES: usize = 256 << 10;
/// `params.agentId` and `params.agent`. Past it: `bad_request`.
pub const NAME_BYTES: usize = 512;
/// Output waiting for one client. Past it that client is dropped.
pub const BACKLOG_BYTES: usize = 8 << 20;
/// Arrays and objects inside one another, the frame included. Past it: `bad_frame`.
pub const NESTING: usize = 64;
/// Open connections. One more gets `busy` (id null) and a close, unless another that has not said
/// `hello` can be closed in its place.
pub const CONNECTIONS: usize = 200;
/// One client's requests that wait for omp. One more gets `busy`.
pub const IN_FLIGHT: usize = 128;
/// From connecting to a good `hello`. Past it: `unauthorized` (id null), then a close.
pub const HELLO_TIME: Duration = Duration::from_secs(10);
/// How long a message waits for a child that is still starting. Past it: `busy`.
pub const ATTACH_TIME: Duration = Duration::from_secs(5);
/// How long a fresh probe may take. Past it the answer rests on the last one.
pub const PROBE_TIME: Duration = Duration::from_secs(5);
/// How long omp may take over anything but a turn. Past it: `internal`.
pub const CALL_TIME: Duration = Duration::from_secs(60);
/// Messages in a page of `agents.output` when `params.limit` is left out.
pub const DEFAULT_PAGE_MESSAGES: u64 = 50;
/// The largest `params.limit`. Past it: `bad_request`.
pub const PAGE_MESSAGES: u64 = 500;
/// The text of one message of `agents.output`. The rest is cut, and the message says so.
pub const MESSAGE_BYTES: usize = 128 << 10;
