//! The catalogues that omp does not print whole, from the source that its package ships.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use super::{Entries, LIMIT, stdout};
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// The packages whose code runs in a session.
const PACKAGES: [&str; 6] = [
    "pi-agent-core",
    "pi-ai",
    "pi-catalog",
    "pi-coding-agent",
    "pi-tui",
    "pi-utils",
];

fn packages(target: &Target) -> PathBuf {
    target.cache.join("node_modules/@oh-my-pi")
}

/// The folder with the program's own source.
pub(super) fn agent_source(target: &Target) -> PathBuf {
    packages(target).join("pi-coding-agent/src")
}

fn read(path: PathBuf) -> Outcome<String> {
    let unreadable = |error| NoPass::could_not_run(format!("{}: {error}", path.display()));
    fs::read_to_string(&path).map_err(unreadable)
}

/// Every TypeScript file below a folder, as one text.
pub(super) fn all_below(folder: &Path) -> Outcome<String> {
    let mut text = String::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            text += &all_below(&path)?;
        } else if path.extension() == Some("ts".as_ref()) {
            text += &read(path)?;
        }
    }
    Ok(text)
}

/// What the groups of `pattern` match, each once, in the order of the text.
pub(super) fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).expect("the pattern is sound");
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for groups in pattern.captures_iter(text) {
        let words = groups.iter().skip(1).flatten().map(|it| it.as_str());
        found.extend(words.filter(|word| seen.insert(*word)));
    }
    found
}

/// The text from `start` up to `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Outcome<&'a str> {
    let part = text.split_once(start).and_then(|it| it.1.split_once(end));
    let gone = || NoPass::could_not_run(format!("omp's source no longer has `{start}`"));
    Ok(part.ok_or_else(gone)?.0)
}

fn bare<'a>(names: impl IntoIterator<Item = &'a str>) -> Entries {
    let entry = |name: &str| (name.to_owned(), Value::Null);
    names.into_iter().map(entry).collect()
}

/// Those that `--help` lists come first. The facts are `takesValue` and `isListed`.
pub(super) async fn flags(target: &Target) -> Outcome<Entries> {
    let help = stdout(&Sandbox::new(target, "", LIMIT).await?, &["--help"]).await?;
    let help = between(&help, "\nFLAGS\n", "\n\n")?;
    let listed = matches(r"(?m)^ +(?:-., )?--([a-z-]+)", help);
    let tables = read(agent_source(target).join("cli/flag-tables.ts"))?;
    let bare = between(&tables, "const VALUELESS_FLAGS", "]);")?;
    let bare = matches(r#""--([a-z-]+)""#, bare);
    let with_value = matches(r#"(?m)^\t"--([a-z-]+)":"#, &tables);
    let unlisted = with_value.iter().chain(&bare);
    let unlisted = unlisted.filter(|name| !listed.contains(name));
    let entry = |name: &&str| {
        let facts = json!({"takesValue": !bare.contains(name), "isListed": listed.contains(name)});
        (name.to_string(), facts)
    };
    Ok(listed.iter().chain(unlisted).map(entry).collect())
}

/// With their other names.
pub(super) fn subcommands(target: &Target) -> Outcome<Entries> {
    let source = read(agent_source(target).join("cli-commands.ts"))?;
    let table = between(&source, "export const commands", "\n];")?;
    let naming = matches(r#"name: ("[^"]+")|aliases: \[([^\]]+)\]"#, table).join(" ");
    Ok(bare(matches(r#""([^"]+)""#, &naming)))
}

pub(super) fn rpc_commands(target: &Target) -> Outcome<Entries> {
    let source = read(agent_source(target).join("modes/rpc/rpc-types.ts"))?;
    let union = between(&source, "export type RpcCommand =", "\nexport ")?;
    Ok(bare(matches(r#"\btype: "([a-z_]+)""#, union)))
}

/// The protocol's own, and then those that omp adds.
pub(super) fn acp_methods(target: &Target) -> Outcome<Entries> {
    let connection = read(packages(target).join("pi-utils/src/acp/connection.ts"))?;
    let dispatch = between(&connection, "function dispatchAgent", "\n}")?;
    let standard = matches(r#"(?:case|method ===) "([^"]+)""#, dispatch);
    let agent = read(agent_source(target).join("modes/acp/acp-agent.ts"))?;
    let own = matches(r#"_METHOD = "([^"]+)"|case "(_omp/[^"]+)""#, &agent);
    Ok(bare(standard.into_iter().chain(own)))
}

/// Each that the code reads by name, and each word in quotes that is spelt like one of omp's own or
/// like a key.
pub(super) fn variables(target: &Target) -> Outcome<Entries> {
    const NAME: &str = "[A-Z][A-Z0-9_]*[A-Z0-9]";
    let pattern = format!(
        r#"(?-u)env\.({NAME})\b|(?:env\[|env: |\$[a-zA-Z]+\()"({NAME})"|"((?:PI|OMP)_{NAME}|{NAME}_API_KEY)""#
    );
    let mut text = String::new();
    for package in PACKAGES {
        text += &all_below(&packages(target).join(package).join("src"))?;
    }
    let names: BTreeSet<_> = matches(&pattern, &text).into_iter().collect();
    Ok(bare(names))
}
