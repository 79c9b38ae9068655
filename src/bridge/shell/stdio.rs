//! The host link's two pipes, each on a thread, so that a stalled omp stalls no client.
//!
//! They may be pipes, sockets (as Bun makes them) or files, and a plain thread takes them all.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};

use ompkit_protocol::link::ToHost;
use tokio::sync::mpsc::Receiver;

/// Chunks of stdin, until its end.
pub(super) fn reader() -> Receiver<Vec<u8>> {
    let (sender, receiver) = tokio::sync::mpsc::channel(2);
    thread::spawn(move || {
        let mut buffer = vec![0; 32 << 10];
        loop {
            match io::stdin().read(&mut buffer) {
                Ok(count @ 1..) if sender.blocking_send(buffer[..count].to_vec()).is_ok() => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => break,
            }
        }
    });
    receiver
}

/// Writes frames to stdout. The thread ends once every sender has gone and all is written.
pub(super) fn writer() -> (Sender<ToHost>, JoinHandle<io::Result<()>>) {
    let (sender, receiver) = std::sync::mpsc::channel::<ToHost>();
    let thread = thread::spawn(move || {
        for frame in receiver {
            let mut line = serde_json::to_vec(&frame)?;
            line.push(b'\n');
            io::stdout().write_all(&line)?;
        }
        Ok(())
    });
    (sender, thread)
}
