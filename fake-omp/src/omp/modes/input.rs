//! The stdin of a mode with a client, read on a thread of its own, since such a read cannot be cancelled.

use std::io::{self, BufRead};
use std::thread;
use std::time::Duration;

use ompkit_protocol::lines::LineBuffer;
use tokio::sync::{mpsc, watch};

use crate::omp::pace::UNTAKEN;
use crate::shared::clock::Clock;
use crate::shared::json::Json;
use crate::shared::{journal, trace};

/// The longest command.
const COMMAND_BYTES: usize = 64 << 20;

/// What [`read_lines`] gives in place of a longer one.
pub(super) fn too_long() -> String {
    ompkit_protocol::lines::TooLong {
        limit: COMMAND_BYTES,
    }
    .to_string()
}

/// Each line of stdin that is not blank, parsed, or else why it could not be. `at_end` is set
/// as soon as stdin has ended, though lines may still wait. Each line, and the end, must
/// [`take_turn`].
pub(super) fn read_lines(at_end: watch::Sender<bool>) -> mpsc::Receiver<Result<Json, String>> {
    let (sender, commands) = mpsc::channel(16);
    thread::spawn(move || {
        let mut lines = LineBuffer::new(COMMAND_BYTES);
        let mut stdin = io::stdin().lock();
        let mut ended = false;
        while !ended {
            let chunk = stdin.fill_buf().unwrap_or_default();
            ended = chunk.is_empty();
            if ended {
                trace::stdin_ended();
            }
            at_end.send_replace(ended);
            lines.push(if ended { b"\n" } else { chunk });
            let length = chunk.len();
            stdin.consume(length);
            while let Some(line) = lines.next_line() {
                let line = line.map_err(|error| error.to_string());
                let line = line.inspect(|line| journal::note_command(line));
                if let Some(command) = line.and_then(parse).transpose() {
                    UNTAKEN.add(1);
                    ended |= sender.blocking_send(command).is_err();
                }
            }
        }
        UNTAKEN.add(1);
    });
    commands
}

/// Waits until a line that has been received is to be acted on. Work that takes no time in the scenario
/// comes first, so the order of frames never depends on the load.
pub(super) async fn take_turn(clock: &Clock) {
    clock.quiet().await;
    UNTAKEN.remove(1);
}

/// Whether stdin ends right after the first prompt. omp then exits before its run has begun, so
/// `echo PROMPT | omp --mode rpc` gets no answer. The fake is quick enough to give one, and must not.
pub(super) async fn ends_at_once(ended: &watch::Sender<bool>, seeded: bool) -> bool {
    // A seed promises the same bytes under any load, so it allows a busy machine longer.
    let patience = Duration::from_millis(if seeded { 250 } else { 10 });
    let mut ended = ended.subscribe();
    tokio::time::timeout(patience, ended.wait_for(|&ended| ended))
        .await
        .is_ok()
}

fn parse(line: &[u8]) -> Result<Option<Json>, String> {
    let line = ompkit_protocol::json::mend_without_bom(line);
    match line.trim() {
        "" => Ok(None),
        "null" => Err("null is not an object".into()),
        line => serde_json::from_str(line)
            .map(Some)
            .map_err(|error| format!("JSON Parse error: {error}")),
    }
}
