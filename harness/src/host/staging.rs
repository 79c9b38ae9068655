//! Staging on real omp. `fake_omp::shared::staging` says what a call means, and the extension in `js/stager`
//! makes omp keep to it.
//!
//! It fails closed twice over. The scripted model hands a call out only if the request bears the
//! extension's mark, and the extension lets a call go on only if it has been given an order for it.

mod extension;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;

use fake_omp::shared::json::Object;
use fake_omp::shared::ledger::Event;
use fake_omp::shared::release::{has_tool_commands, is_known, is_tool_of_omp};
use fake_omp::shared::scenario::Tool;
use fake_omp::shared::staging::{self, Treatment, has_url, needs_staging, staged_bash_arguments};
use fake_omp::shared::workspace::Workspaces;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::host::driver::Driver;
pub(crate) use extension::{client_command, with_extension};

/// The field of a request in which the extension lists the tools that it guards in that session.
pub(crate) const MARK: &str = "ompkit_staged";

/// The path on the scripted model's server below which the extension asks.
pub(crate) const ENDPOINT: &str = "/ompkit";

/// The calls that one omp has been handed, and the rules for them.
pub(crate) struct Stage {
    version: String,
    workspaces: Workspaces,
    /// By their ids.
    calls: HashMap<String, Tool>,
}

/// A call that omp has allowed, as the extension reports it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    call: String,
    /// The call within which this one is made.
    within: Option<String>,
    tool: String,
    is_omps: bool,
    args: Object,
    cwd: PathBuf,
    extension_tools: Vec<String>,
}

/// What a request shows of one tool.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ToolEvidence<'a> {
    pub(crate) is_offered: bool,
    /// The request's [`MARK`].
    pub(crate) guarded: Option<&'a [String]>,
}

impl Stage {
    pub(crate) fn new(version: &str, workspaces: Workspaces) -> Self {
        Self {
            version: version.into(),
            workspaces,
            calls: HashMap::new(),
        }
    }

    /// Refuses a call that this session might carry out, and that must not be.
    pub(crate) fn admit(
        &self,
        call: &Tool,
        evidence: ToolEvidence<'_>,
        driver: &Driver,
    ) -> Result<(), String> {
        let name = &call.name;
        let is_safe = match evidence.guarded {
            _ if !needs_staging(call, is_known(&self.version)) => true,
            Some(guarded) => {
                let is_omps = is_tool_of_omp(name) && !driver.host_tools.contains(name);
                guarded.contains(name) || !(is_omps && evidence.is_offered)
            }
            None => driver.has_no_tools && !evidence.is_offered,
        };
        if is_safe {
            return Ok(());
        }
        Err(format!(
            "the call of `{name}` was held back, because staging has not taken hold in this session \
             of omp {}, and omp would have carried it out; give the call `run = true` if it may",
            self.version
        ))
    }

    pub(crate) fn hand_out(&mut self, id: String, call: &Tool) {
        self.calls.insert(id, call.clone());
    }

    /// Answers the extension. `step` is the rest of the path after [`ENDPOINT`].
    pub(crate) fn serve(
        &self,
        step: &str,
        body: &[u8],
        driver: &Driver,
        tell: &dyn Fn(Event),
    ) -> Result<Value, String> {
        let attempt: Attempt = ompkit_protocol::json::parse(body)
            .map_err(|error| format!("cannot read a call that is to be staged: {error}"))?;
        // The Responses API joins a second id to ours.
        let find = |id: &String| self.calls.get(id.split('|').next()?);
        let unscripted = Tool::default();
        let scripted = find(&attempt.call).or_else(|| find(attempt.within.as_ref()?));
        let scripted = scripted.unwrap_or(&unscripted);
        if step == "/end" {
            return staging::write_files(scripted, &attempt.cwd).map(|()| json!({}));
        }
        let judged = staging::Attempt {
            tool: &attempt.tool,
            args: &attempt.args,
            is_omps: attempt.is_omps,
            is_known_release: is_known(&self.version),
            cwd: &attempt.cwd,
            host_schemes: &driver.host_schemes,
            workspaces: &self.workspaces,
        };
        let is_staged = judged.treatment(scripted) == Treatment::Staged
            && (scripted.has_outcome() || !self.carries_a_tool(&attempt, driver)?);
        if is_staged && let Some(remark) = judged.remark(scripted) {
            tell(Event::Remark(remark));
        }
        Ok(json!({
            "staged": is_staged.then(|| outcome(&attempt, scripted)),
            "writes": !scripted.writes.is_empty(),
        }))
    }

    /// Whether a `bash` call is nothing but a tool of the host, an extension or an MCP server, in the
    /// form `TOOL -j 'JSON'`. The error is for a command that may be more than that.
    fn carries_a_tool(&self, attempt: &Attempt, driver: &Driver) -> Result<bool, String> {
        if attempt.tool != "bash" || !has_tool_commands(&self.version) {
            return Ok(false);
        }
        let command = json!(attempt.args["command"]);
        let command = command.as_str().unwrap_or_default().trim();
        let tools = || attempt.extension_tools.iter().chain(&driver.host_tools);
        let is_tool = |word: &&str| {
            !is_tool_of_omp(word) && (word.starts_with("mcp__") || tools().any(|it| it == word))
        };
        let steps = command.split([';', '|', '&', '\n', '(', '`']);
        let mut programs = steps.filter_map(|step| step.split_whitespace().next());
        let Some(tool) = programs.find(is_tool) else {
            return Ok(false);
        };
        let quoted = command
            .strip_prefix(tool)
            .and_then(|it| it.strip_prefix(" -j '"));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        match quoted.and_then(|it| it.strip_suffix('\'')) {
            Some(json) if !json.contains('\'') && tool.chars().all(is_plain) => Ok(true),
            _ => Err(format!(
                "cannot tell whether the command {command:?} only calls the tool `{tool}`; write it \
                 as `{tool} -j 'JSON'`, or give the call a `result` or `run = true`"
            )),
        }
    }
}

fn outcome(attempt: &Attempt, scripted: &Tool) -> Value {
    let failed = scripted.exit_code() != 0;
    let form = match attempt.tool.as_str() {
        _ if !attempt.is_omps => "given",
        "bash" => "bash",
        tool @ ("read" | "write") if !failed && !has_url(&attempt.args) => tool,
        _ => "given",
    };
    let args =
        (form == "bash").then(|| staged_bash_arguments(scripted, &attempt.args, &attempt.cwd));
    json!({
        "form": form,
        "args": args,
        "text": scripted.result,
        "failed": failed,
        "takesMs": scripted.takes_ms(),
        "details": scripted.details,
    })
}
