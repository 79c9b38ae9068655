//! The files and folders that omp looks for, by tracing its system calls with `strace`.
//!
//! It looks into some folders only if they are there. So a first run finds the folders of agents, and
//! a second has each of them filled with every subfolder that omp's source names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use super::source::{agent_source, all_below, matches};
use super::{Entries, LIMIT};
use crate::client::{NoPass, Outcome};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// Some things are looked for only at the first call of a tool.
const SCENARIO: &str = r#"
settings.background = false
reply = [
    { tool = { name = "write", args = { path = "written", content = "x" } } },
    { tool = { name = "bash", args = { command = "true" } } },
    { tool = { name = "task", args = { context = "c", tasks = [{ name = "A", task = "t" }] } } },
    { text = "Done.", repeat = true },
]
child = [{ name = "A", reply = [{ tool = { name = "yield", args = { data = { a = 1 } } } }] }]
"#;

const PARENT: &str = "work/";
const PROJECT: &str = "work/project/";
const HOME: &str = "home/";

/// What omp writes for itself, by how its name begins, and what the scenario writes.
const OWN_STATE: [&str; 15] = [
    "written",
    "~/tmp",
    "~/.bun",
    "~/.cache",
    "~/.omp/cache",
    "~/.omp/gpu_cache",
    "~/.omp/install-id",
    "~/.omp/logs",
    "~/.omp/natives",
    "~/.omp/run",
    "~/.omp/stats.db",
    "~/.omp/agent/agent.db",
    "~/.omp/agent/cache",
    "~/.omp/agent/models.db",
    "~/.omp/agent/sessions",
];

/// Folders that would end omp's search upwards.
const REPOSITORIES: [&str; 2] = [".git", ".jj"];

/// A name is a path in the project, or in the home after `~/`. One that omp also looks for in the
/// folders above has the fact `above`.
pub(super) async fn take(target: &Target) -> Outcome<Entries> {
    let source = all_below(&agent_source(target).join("discovery"))?;
    let mut found = trace(target, &[]).await?;
    let folders = found.keys().filter_map(|name| name.split_once('/'));
    let folders: BTreeSet<_> = folders.map(|(folder, _)| folder).collect();
    let folders = folders
        .into_iter()
        .filter(|it| it.starts_with('.') && !REPOSITORIES.contains(it));
    let words = matches(r#", "([a-z]+s)"\)"#, &source);
    let mut bait = Vec::new();
    for folder in folders {
        for word in &words {
            bait.push(format!("{PROJECT}{folder}/{word}"));
            bait.push(format!("{PARENT}{folder}/{word}"));
            bait.push(format!("{HOME}{folder}/{word}"));
        }
    }
    bait.extend(words.iter().map(|it| format!("{HOME}.omp/agent/{it}")));
    for name in matches(r#""(\.[a-z]+rules)""#, &source) {
        bait.push(format!("{PROJECT}{name}"));
    }
    for (name, above) in trace(target, &bait).await? {
        *found.entry(name).or_default() |= above;
    }
    // A folder that is only on the way to other things says nothing.
    let is_leaf = |name: &str| !found.keys().any(|it| it.starts_with(&format!("{name}/")));
    let leaves = found.iter().filter(|(name, _)| is_leaf(name));
    let facts = |above: bool| {
        if above {
            json!({"above": true})
        } else {
            Value::Null
        }
    };
    Ok(leaves
        .map(|(name, &above)| (name.clone(), facts(above)))
        .collect())
}

/// What one run looks for, with these folders there, and whether it does so above the project too.
async fn trace(target: &Target, folders: &[String]) -> Outcome<BTreeMap<String, bool>> {
    let sandbox = Sandbox::new(target, SCENARIO, LIMIT).await?;
    for folder in folders.iter().map(String::as_str).chain([PROJECT]) {
        fs::create_dir_all(sandbox.path(folder))?;
    }
    let mut strace = sandbox.command("strace");
    strace.args(["--follow-forks", "--seccomp-bpf", "--trace=%file", "-o"]);
    strace.arg(sandbox.path("trace")).arg(&target.program);
    strace.args(["-p", "--auto-approve", "--no-title", "Go."]);
    strace.current_dir(sandbox.path(PROJECT));
    let mut process = sandbox.spawn(strace)?;
    process.close_stdin();
    let output = process.finish().await;
    if output.exit? != Exit::Code(0) {
        return Err(NoPass::failed("exit 0", output.stderr));
    }
    let calls = fs::read_to_string(sandbox.path("trace"))?;
    let root = regex::escape(&sandbox.path("").to_string_lossy());
    let paths = matches(&format!(r#""{root}([^"]+[^"/])/?""#), &calls);
    let paths: BTreeSet<_> = paths.into_iter().map(searched_folder).collect();
    let name = |path: &str| match path.strip_prefix(PROJECT) {
        Some(name) => Some((name.to_owned(), paths.contains(&*format!("{PARENT}{name}")))),
        None => Some((format!("~/{}", path.strip_prefix(HOME)?), false)),
    };
    // Bun also asks for the first letters of some names.
    let is_own = |name: &str| {
        OWN_STATE
            .iter()
            .any(|own| name.starts_with(own) || own.starts_with(name))
    };
    let names = paths.iter().filter_map(|path| name(path));
    Ok(names.filter(|(name, _)| !is_own(name)).collect())
}

/// Where omp searches a folder it first looks for what says which files to leave out.
fn searched_folder(path: &str) -> &str {
    let is_ignore_list = |name| [".git", ".jj", ".gitignore", ".ignore"].contains(&name);
    match path.rsplit_once('/') {
        Some((folder, name)) if is_ignore_list(name) && folder.contains("/.") => folder,
        _ => path,
    }
}
