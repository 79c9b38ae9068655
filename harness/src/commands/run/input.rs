//! A call's stdin on its way to real omp. It is journalled, the model learns what was asked, and the
//! command of an RPC client's `bash` is staged.

use std::sync::{Arc, Mutex, PoisonError};

use fake_omp::shared::argv::Mode;
use fake_omp::shared::scenario::Scenario;
use ompkit_protocol::json;
use serde_json::Value;

use super::journal::Journal;
use super::outcome::Outcome;
use crate::host::driver::SharedDriver;
use crate::host::staging::client_command;

/// What omp runs in place of a command that is refused.
const REFUSED_COMMAND: &str = "false";

pub(super) struct Input {
    pub(super) mode: Mode,
    pub(super) scenario: Scenario,
    pub(super) driver: SharedDriver,
    pub(super) journal: Arc<Mutex<Option<Journal>>>,
    pub(super) outcome: Outcome,
    /// A prompt so far, or a line that has not ended.
    pub(super) pending: Vec<u8>,
}

impl Input {
    /// Takes the next bytes, or `None` at their end, and gives those that omp is to get now.
    pub(super) fn pass(&mut self, chunk: Option<&[u8]>) -> Vec<u8> {
        let (bytes, searched) = (chunk.unwrap_or_default(), self.pending.len());
        self.pending.extend(bytes);
        if matches!(self.mode, Mode::Text | Mode::Json) {
            if chunk.is_none() {
                self.take_prompt();
            }
            return bytes.into();
        }
        let whole = match (chunk, memchr::memrchr(b'\n', bytes)) {
            (None, _) => self.pending.len(),
            (_, Some(end)) => searched + end + 1,
            (_, None) => 0,
        };
        let lines: Vec<u8> = self.pending.drain(..whole).collect();
        let lines = lines.split_inclusive(|&byte| byte == b'\n');
        let passed: Vec<Vec<u8>> = lines.map(|line| self.take_command(line)).collect();
        passed.concat()
    }

    fn take_prompt(&mut self) {
        let prompt = String::from_utf8_lossy(&self.pending);
        let prompt = prompt.trim_start_matches('\u{feff}');
        self.write(|journal| journal.write_call(Some(prompt)));
        self.driver.lock().prompts.push(prompt.into());
    }

    fn take_command(&self, line: &[u8]) -> Vec<u8> {
        let text = json::mend(line);
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return line.into();
        }
        let mut command: Value = text.parse().unwrap_or_else(|_| text.into());
        self.write(|journal| journal.write_command(&command));
        self.driver.lock().hear(&command);
        let is_bash = self.mode != Mode::Acp && command["type"] == "bash";
        let Some(given) = command["command"].as_str().filter(|_| is_bash) else {
            return line.into();
        };
        let staged = client_command(&self.scenario, given).unwrap_or_else(|why| {
            self.outcome.refuse(why);
            REFUSED_COMMAND.into()
        });
        command["command"] = staged.into();
        format!("{command}\n").into()
    }

    fn write(&self, write: impl FnOnce(&mut Journal)) {
        let mut journal = self.journal.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(journal) = journal.as_mut() {
            write(journal);
        }
    }
}
