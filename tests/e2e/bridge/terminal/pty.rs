//! A program whose stdout is a terminal of a known size.

use std::io::Read;
use std::process::{Child, Command};
use std::sync::mpsc;

use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::{DEADLINE, pseudo_terminal};

pub(super) struct Pty {
    child: Child,
    chunks: mpsc::Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Pty {
    pub(super) fn spawn(mut command: Command, columns: u16, rows: u16) -> Self {
        let (mut master, slave) = pseudo_terminal();
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&slave, size).unwrap();
        let (sender, chunks) = mpsc::channel();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(read @ 1..) = master.read(&mut chunk)
                && sender.send(chunk[..read].to_vec()).is_ok()
            {}
        });
        Self {
            child: command.stdout(slave).spawn().unwrap(),
            chunks,
            unread: Vec::new(),
        }
    }

    /// What it prints up to and including `end`.
    pub(super) fn through(&mut self, end: &str) -> String {
        let deadline = std::time::Instant::now() + DEADLINE;
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, end.as_bytes()) {
                return String::from_utf8(self.unread.drain(..at + end.len()).collect()).unwrap();
            }
            let left = deadline.saturating_duration_since(std::time::Instant::now());
            match self.chunks.recv_timeout(left) {
                Ok(chunk) => self.unread.extend(chunk),
                Err(why) => panic!("no {end:?} ({why}) in {}", self.unread.escape_ascii()),
            }
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
