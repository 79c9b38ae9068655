//! A call's stdin on its way to real omp. It is journalled, the model learns what was asked, and the
//! command of an RPC client's `bash` is staged.

use std::sync::Arc;

use fake_omp::shared::argv::Mode;
use fake_omp::shared::journal::{self, Journal};
use fake_omp::shared::ledger::Event;
use fake_omp::shared::scenario::Scenario;
use ompkit_protocol::text::decode;
use serde_json::Value;

use super::environment::ALLOW_HOSTS;
use super::outcome::UnplayedFlag;
use crate::host::driver::SharedDriver;
use crate::host::staging::client_command;

/// What omp runs in place of a command that is refused.
const REFUSED_COMMAND: &str = "false";

pub(super) struct StdinRelay {
    pub(super) mode: Mode,
    pub(super) scenario: Scenario,
    pub(super) driver: SharedDriver,
    pub(super) journal: Arc<Journal>,
    pub(super) outcome: UnplayedFlag,
    /// omp may reach no server but ours.
    pub(super) is_closed: bool,
    /// A prompt so far, or a line that has not ended.
    pub(super) pending: Vec<u8>,
}

impl StdinRelay {
    /// Takes the next bytes, or `None` at their end, and gives those that omp is to get now.
    pub(super) fn pass(&mut self, chunk: Option<&[u8]>) -> Vec<u8> {
        let (bytes, searched) = (chunk.unwrap_or_default(), self.pending.len());
        self.pending.extend(bytes);
        if self.mode.is_print() {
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
        if chunk.is_none() {
            self.driver.lock().hang_up();
        }
        passed.concat()
    }

    fn take_prompt(&mut self) {
        let prompt = decode(&self.pending);
        self.outcome
            .refuse_if_failed(self.journal.write(Some(&prompt)));
        self.driver.lock().prompts.push(prompt.into());
    }

    fn take_command(&self, line: &[u8]) -> Vec<u8> {
        let Some(mut command) = journal::read_command::<Value>(line) else {
            return line.into();
        };
        self.outcome.refuse_if_failed(journal::write_command(line));
        self.driver.lock().hear(&command);
        // Such a server often calls the client back, and omp then says only that it has closed.
        if self.is_closed && command["params"]["mcpServers"][0].is_object() {
            self.outcome.tell(Event::Remark(format!(
                "the client's MCP servers are kept off the network, loopback too; \
                 to reach a server of the test's, set {ALLOW_HOSTS}=127.0.0.1"
            )));
        }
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
}
