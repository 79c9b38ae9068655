//! What the program that drives real omp has asked of it, as far as the scripted model needs to know.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::calls::{command_name, prompt_of};
use serde_json::Value;

/// A client that closes omp's stdin this soon after a prompt has not waited for the turn.
const AT_ONCE: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Driver {
    pub(crate) prompts: Vec<String>,
    pub(super) first_prompt_at: Option<Instant>,
    /// The driver has taken a prompt back, so omp may never have asked the model.
    pub(crate) has_aborted: bool,
    /// The driver started omp with none of omp's own tools.
    pub(crate) has_no_tools: bool,
    pub(crate) host_tools: Vec<String>,
    pub(crate) host_schemes: Vec<String>,
}

impl Driver {
    pub(crate) fn launching(line: &CommandLine) -> Self {
        let prompts = if line.mode.is_print() {
            line.prompts()
        } else {
            &[]
        };
        Self {
            prompts: prompts.into(),
            has_no_tools: line.has(&["no-tools"]) && !line.has(&["tools"]),
            ..Self::default()
        }
    }

    /// Takes note of a command of RPC or ACP.
    pub(crate) fn hear(&mut self, command: &Value) {
        let names = |list: &str, key: &str| -> Vec<String> {
            let items = command[list].as_array().into_iter().flatten();
            let names = items.filter_map(|item| item[key].as_str());
            names.map(|name| name.trim().into()).collect()
        };
        match command_name(command) {
            Some("set_host_tools") => self.host_tools = names("tools", "name"),
            Some("set_host_uri_schemes") => {
                self.host_schemes = names("schemes", "scheme");
                for scheme in &mut self.host_schemes {
                    scheme.make_ascii_lowercase();
                }
            }
            Some("abort" | "new_session" | "session/cancel" | "session/close") => {
                self.has_aborted = true;
            }
            // These only join a queue.
            Some("steer" | "follow_up") => {}
            _ => self.prompts.extend(prompt_of(command)),
        }
        if !self.prompts.is_empty() {
            self.first_prompt_at.get_or_insert_with(Instant::now);
        }
    }

    /// Takes note that the commands have ended, at which omp drops a turn that has not begun.
    pub(crate) fn hang_up(&mut self) {
        self.has_aborted |= self
            .first_prompt_at
            .is_some_and(|at| at.elapsed() < AT_ONCE);
    }

    /// Whether omp owes the model a request. A slash command may be answered without one.
    pub(crate) fn has_prompted(&self) -> bool {
        let mut prompts = self.prompts.iter().map(|prompt| prompt.trim());
        !self.has_aborted && prompts.any(|prompt| !prompt.is_empty() && !prompt.starts_with('/'))
    }
}

/// The thread that reads omp's stdin writes it, and the model's server reads it.
#[derive(Debug, Clone, Default)]
pub(crate) struct SharedDriver(Arc<Mutex<Driver>>);

impl SharedDriver {
    pub(crate) fn new(driver: Driver) -> Self {
        Self(Arc::new(Mutex::new(driver)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Driver> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
