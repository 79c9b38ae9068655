//! What a release has that no check of a whole run has exercised.
//!
//! The release's own lists are among the observations, so this holds for one that we have never seen.

use std::collections::BTreeSet;

use fake_omp::shared::catalogue::{COMMANDS, Catalogue, Class, FLAGS, SETTINGS, SUBCOMMANDS};
use serde_json::Value;

use crate::alarm::observation::Observation;
use crate::alarm::observation::catalogue::entry_of;
use crate::alarm::results::Results;

/// A longer list is given by its size, with the names that are new to us.
const MAX_NAMES: usize = 8;

/// A note for the report, if anything is left unexercised.
pub fn unexercised(results: &Results) -> Option<String> {
    let observed: Vec<_> = results.cases.iter().map(|(_, seen)| seen).collect();
    let cases: BTreeSet<_> = results.cases.iter().map(|(case, _)| &*case.name).collect();
    let parts = gaps(&observed, &cases).join("; ");
    (!parts.is_empty()).then(|| format!("No check exercises these of {}: {parts}.", results.label))
}

fn gaps(observed: &[&Observation], cases: &BTreeSet<&str>) -> Vec<String> {
    let frames = || {
        observed
            .iter()
            .flat_map(|seen| seen.streams.values().flatten())
    };
    let entries = |wanted: &'static str| {
        let named = frames().filter_map(|frame| Some((entry_of(frame)?, frame)));
        named.filter_map(move |((noun, name), frame)| (noun == wanted).then_some((name, frame)))
    };
    let mut called = BTreeSet::new();
    for start in frames().filter(|frame| frame["type"] == "tool_execution_start") {
        let tool = start["toolName"].as_str().unwrap_or_default();
        called.insert(tool.to_owned());
        called.extend(keys(&start["args"]).map(|key| format!("{tool}.{key}")));
    }
    let tools = entries("tool").map(|(name, _)| name.to_owned());
    let parameters = entries("tool").filter(|(name, _)| called.contains(*name));
    let parameters = parameters.flat_map(|(tool, entry)| {
        keys(&entry["parameters"]["properties"]).map(move |key| format!("{tool}.{key}"))
    });
    let flags = observed
        .iter()
        .filter_map(|seen| seen.names.get("flags"))
        .flatten();
    let flags = flags.filter_map(|flag| Some(flag.strip_prefix("--")?.to_owned()));
    let names = |noun| entries(noun).map(|(name, _)| name.to_owned()).collect();
    // The others are those that the checks' own files and extensions add.
    let builtin_commands = entries("command").filter(|(_, entry)| entry["source"] == "builtin");
    let builtin_commands = builtin_commands.map(|(name, _)| name.to_owned());
    let is_played =
        |catalogue: Catalogue, name: &str| matches!(catalogue.class(name), Class::Played(_));
    let listed = |what, all, catalogue: Catalogue| {
        let is_used =
            |name: &str| is_played(catalogue, name) || cases.contains(&*format!("{what}/{name}"));
        gap(what, all, is_used, |name| {
            catalogue.rows().all(|it| it.name != name)
        })
    };
    let gaps = [
        gap(
            "tools",
            tools.collect(),
            |name| called.contains(name),
            |_| true,
        ),
        gap(
            "parameters",
            parameters.collect(),
            |name| called.contains(name),
            |_| true,
        ),
        listed("flags", flags.collect(), FLAGS),
        listed("subcommands", names("subcommand"), SUBCOMMANDS),
        listed("slash commands", builtin_commands.collect(), COMMANDS),
        listed("settings", names("setting"), SETTINGS),
    ];
    gaps.into_iter().flatten().collect()
}

fn keys(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flat_map(|it| it.keys())
}

fn gap(
    what: &str,
    all: BTreeSet<String>,
    is_used: impl Fn(&str) -> bool,
    is_news: impl Fn(&str) -> bool,
) -> Option<String> {
    let unused: Vec<_> = all.iter().filter(|name| !is_used(name)).collect();
    let is_short = unused.len() <= MAX_NAMES;
    let shown = unused.iter().filter(|name| is_short || is_news(name));
    let shown: Vec<_> = shown
        .take(MAX_NAMES)
        .map(|name| format!("`{name}`"))
        .collect();
    let (count, shown) = (
        format!("{} of {} {what}", unused.len(), all.len()),
        shown.join(", "),
    );
    match unused[..] {
        [] => None,
        _ if is_short => Some(format!("the {what} {shown}")),
        _ if shown.is_empty() => Some(count),
        _ => Some(format!("{count}, such as {shown}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::alarm::observation::catalogue::{keyed, listed};

    #[test]
    fn what_a_later_release_adds_is_named() {
        let tools = json!([
            {"name": "bash", "parameters": {"properties": {"command": {}, "shell": {}}}},
            {"name": "teleport", "parameters": {"properties": {"to": {}}}},
        ]);
        let known = SETTINGS.rows().map(|it| it.name).take(20);
        let settings: Value = known.chain(["zebra.stripes"]).map(|it| (it, 1)).collect();
        let call =
            json!({"type": "tool_execution_start", "toolName": "bash", "args": {"command": "ls"}});
        let frames = [
            listed("tool", &tools, "name"),
            keyed("setting", &settings),
            vec![call],
        ];
        let seen = Observation {
            streams: [("rpc".into(), frames.concat())].into(),
            names: [(
                "flags".into(),
                ["--model", "--fly", "--swim"].map(Into::into).into(),
            )]
            .into(),
            ..Observation::default()
        };
        let gaps = gaps(&[&seen], &["flags/swim"].into());
        assert_eq!(
            gaps[..3],
            [
                "the tools `teleport`",
                "the parameters `bash.shell`",
                "the flags `fly`"
            ]
        );
        assert!(
            gaps[3].ends_with(" of 19 settings, such as `zebra.stripes`"),
            "{gaps:?}"
        );
    }
}
