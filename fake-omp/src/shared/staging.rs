//! What a scripted tool call means. Both players ask here, so it means the same on both.
//!
//! A *staged* call is not carried out. omp checks its arguments, asks for approval and runs its hooks,
//! and then reports the outcome that the scenario gives.

mod command;
mod paths;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub(crate) use command::folder_and_command;
pub use command::{harmless_command, staged_bash_arguments};
pub use paths::has_url;
pub(crate) use paths::{is_plain, scheme_of};

use crate::shared::files;
use crate::shared::json::Object;
use crate::shared::release::is_tool_of_omp;
use crate::shared::scenario::Tool;
use crate::shared::words::listed;
use crate::shared::workspace::Workspaces;

/// omp's tools that change nothing but the session.
const BOOKKEEPING: &str = "ask task todo wait yield";

/// What `hub`, which came before `wait`, does for agents and jobs. It can also start programs.
const HUB_BOOKKEEPING: &str = "cancel inbox jobs list send wait";

const READERS: &str = "glob grep read";

/// The files that a call may change, relative to its session's folder.
pub fn paths_changed(scripted: &Tool) -> Vec<PathBuf> {
    let own = paths::changed(&scripted.args).into_iter();
    let own = own.filter(|it| matches!(&*scripted.name, "write" | "edit") && is_plain(it));
    let declared = scripted
        .writes
        .keys()
        .map(|it| AsRef::<Path>::as_ref(it).into());
    own.map(PathBuf::from).chain(declared).collect()
}

/// The files and folders in which a call may read, likewise. Each may end in a colon and a selector.
pub fn paths_read(scripted: &Tool) -> Vec<PathBuf> {
    let reads = listed(READERS, &scripted.name) && !scripted.has_outcome();
    if reads {
        paths::read(&scripted.args)
    } else {
        Vec::new()
    }
}

/// What becomes of a call that omp has allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// It has `run = true`, so real omp carries it out whatever it does.
    Runs,
    /// It is harmless, or the test's own, so it happens.
    Happens,
    /// Nothing is carried out.
    Staged,
}

/// A call as it is about to be carried out. A hook may have changed its arguments, and a `write` to
/// `xd://` leads to a call of another tool.
#[derive(Debug, Clone, Copy)]
pub struct Attempt<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// Its arguments.
    pub args: &'a Object,
    /// The tool is omp's own, and not that of the host, an extension or an MCP server.
    pub is_omps: bool,
    /// We know all of this release's tools and URI schemes.
    pub is_known_release: bool,
    /// The session's folder.
    pub cwd: &'a Path,
    /// The URI schemes that the host serves.
    pub host_schemes: &'a [String],
    /// Where it may change files.
    pub workspaces: &'a Workspaces,
}

impl Attempt<'_> {
    /// What becomes of it, when the scenario has it as `scripted`.
    pub fn treatment(&self, scripted: &Tool) -> Treatment {
        if scripted.run {
            Treatment::Runs
        } else if !scripted.has_outcome() && self.is_harmless() {
            Treatment::Happens
        } else {
            Treatment::Staged
        }
    }

    fn is_harmless(&self) -> bool {
        match self.tool {
            _ if !self.is_omps => true,
            "hub" => listed(HUB_BOOKKEEPING, self.args["op"].as_str().unwrap_or("none")),
            "write" | "edit" => {
                let targets = paths::changed(self.args);
                !targets.is_empty() && targets.iter().all(|target| self.may_change(target))
            }
            tool if listed(READERS, tool) => paths::stay_on_machine(self),
            tool => listed(BOOKKEEPING, tool),
        }
    }

    fn may_change(&self, target: &str) -> bool {
        paths::is_in_session(target, self.host_schemes)
            || (paths::is_plain(target) && self.workspaces.hold(&self.cwd.join(target)))
    }

    /// What the report says of a staged call whose test may have meant it to change a file.
    pub fn remark(&self, scripted: &Tool) -> Option<String> {
        let is_unasked = !scripted.has_outcome() && scripted.writes.is_empty();
        (is_unasked && matches!(self.tool, "write" | "edit")).then(|| {
            let targets = paths::changed(self.args);
            let what = match &targets[..] {
                [] => "a file that could not be told".into(),
                targets => targets.join(", "),
            };
            format!(
                "the `{}` of {what} was staged and changed nothing, since that is in no workspace",
                self.tool
            )
        })
    }
}

/// Whether real omp may be handed this call only where staging is in place. On a release that we
/// know, a tool that we do not know is not omp's.
pub fn needs_staging(scripted: &Tool, is_known_release: bool) -> bool {
    // Arguments that are cut off may still be mended into a call.
    let args = scripted.raw_args.as_deref().map(serde_json::from_str);
    let Ok(args) = args.unwrap_or_else(|| Ok(scripted.args.clone())) else {
        return !scripted.run;
    };
    let name = scripted.name.to_lowercase();
    let anywhere = Attempt {
        tool: &name,
        args: &args,
        is_omps: !is_known_release || is_tool_of_omp(&name),
        is_known_release,
        cwd: Path::new(""),
        host_schemes: &[],
        workspaces: &Workspaces::default(),
    };
    let may_reach_a_device = !scripted.run && name == "write";
    anywhere.treatment(scripted) == Treatment::Staged
        || may_reach_a_device
        || !scripted.writes.is_empty()
}

/// Writes the files of a call's `writes` in the session's folder. The error names the file.
pub fn write_files(scripted: &Tool, cwd: &Path) -> Result<(), String> {
    scripted.writes.iter().try_for_each(|(path, content)| {
        let path: &Path = path.as_ref();
        files::write(cwd, path, content)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    })
}
