//! Runs that are well formed, but would check nothing or wait for what cannot come.
//!
//! `ompkit check` refuses them. The fake does not act on runs, so for it such a file still opens.

use std::collections::BTreeSet;

use serde_json::Value;

use super::forms::is_name;
use super::{EventMark, Expect, Fields, Invocation, RunMode, Scenario};
use crate::shared::argv::{CommandLine, Mode};

const NO_EVENTS: &str = "its `flags` lack `--mode=json`, so omp prints no events; add that, or use \
    `args`, or expect only `exit`, `stdout`, `stderr` and files";
const OTHER_MODE: &str = "its flags choose another mode than its `modes`; leave `--mode` out";

impl Scenario {
    /// The first such run, and what is wrong with it.
    #[doc(hidden)]
    pub fn futile_run(&self) -> Option<String> {
        let mut kept = BTreeSet::new();
        self.runs.iter().zip(1..).find_map(|(run, number)| {
            if !self.sequence {
                kept.clear();
            }
            kept.extend(run.steps.iter().flat_map(|step| step.keep.keys()));
            let nothing_to_resume = (number == 1 && run.resume.is_some())
                .then(|| "`resume` needs an earlier run, whose session it goes on with".into());
            let why = nothing_to_resume
                .or_else(|| wrong_mode(run))
                .or_else(|| event_of_another_mode(run))
                .or_else(|| unknown_type(run))
                .or_else(|| unknown_placeholder(run, &kept))?;
            let name = run.name.clone().unwrap_or_else(|| format!("{number}"));
            Some(format!("run {name}: {why}"))
        })
    }
}

fn wrong_mode(run: &Invocation) -> Option<String> {
    let Expect {
        answer,
        streamed,
        stop_reason,
        events,
        no_events,
        frames,
        no_frames,
        ..
    } = &run.expect;
    let reads_events = [answer, streamed, stop_reason]
        .into_iter()
        .any(Option::is_some)
        || events.len() + no_events.len() + frames.len() + no_frames.len() > 0
        || run.signal.is_some();
    run.modes.iter().find_map(|&mode| {
        let line = CommandLine::of_any_release(&run.argv_in(mode, "id"));
        match (mode, line.mode) {
            (RunMode::Print, Mode::Text) if reads_events => Some(NO_EVENTS.into()),
            (RunMode::Print, _)
            | (RunMode::Rpc, Mode::Rpc | Mode::RpcUi)
            | (RunMode::Acp, Mode::Acp) => None,
            _ => Some(OTHER_MODE.into()),
        }
    })
}

/// A run in several modes may forbid an event that only one of them has.
fn event_of_another_mode(run: &Invocation) -> Option<String> {
    let mut marks = run.expectations().flat_map(|it| &it.no_events);
    let mark = marks.find(|mark| !run.modes.iter().any(|&mode| mark.can_occur_in(mode)))?;
    let mode = run.modes[0].as_str();
    Some(format!(
        "`{mark}` is no event of the mode `{mode}`, so `no_events` would always hold"
    ))
}

/// A misspelt type passes in `no_frames`, and in `until` it waits for the deadline.
fn unknown_type(run: &Invocation) -> Option<String> {
    let awaited = run.steps.iter().flat_map(|step| &step.until);
    let mut types = awaited
        .chain(forbidden(run))
        .filter_map(|frame| frame.get("type")?.as_str());
    let unknown = types.find(|kind| !kind.contains(['*', '{']) && !EventMark::is_known(kind))?;
    Some(format!(
        "omp is not known to have a frame of the type `{unknown}`; for one of a newer omp, write \"{unknown}*\""
    ))
}

fn unknown_placeholder(run: &Invocation, kept: &BTreeSet<&String>) -> Option<String> {
    let is_defined =
        |name: &str| ["cwd", "null"].contains(&name) || kept.iter().any(|it| *it == name);
    let awaited = run.steps.iter().flat_map(|step| step.until_files.keys());
    let expected = run
        .expectations()
        .flat_map(|it| it.files.keys().chain(it.no_files.keys()));
    let mut paths = awaited
        .chain(expected)
        .map(|path| path.as_ref().to_string_lossy());
    if let Some(path) = paths.find(|path| names_in_braces(path).any(is_defined)) {
        return Some(format!(
            "the path {path:?} takes no placeholder; it starts at the working directory, and may have `*`"
        ));
    }
    // Other text in braces may be code. Only in `no_frames` would a typo inside a text go unnoticed.
    let of_steps = run
        .steps
        .iter()
        .flat_map(|it| it.send.iter().chain(&it.gives).chain(&it.until));
    let others = of_steps.chain(run.expectations().flat_map(|it| &it.frames));
    let whole = others.chain(forbidden(run)).flat_map(strings);
    let whole = whole.filter_map(|text| text.strip_prefix('{')?.strip_suffix('}'));
    let inside = forbidden(run).flat_map(strings).flat_map(names_in_braces);
    let mut names = whole
        .filter(|name| is_name(name))
        .chain(inside.filter(|_| !kept.is_empty()));
    let name = names.find(|name| !is_defined(name))?;
    Some(format!(
        "nothing is kept as `{name}`; an earlier run's `keep` lasts only with `sequence = true`"
    ))
}

fn forbidden(run: &Invocation) -> impl Iterator<Item = &Fields> {
    run.expectations().flat_map(|it| &it.no_frames)
}

fn names_in_braces(text: &str) -> impl Iterator<Item = &str> {
    let names = text
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split_once('}'));
    names.map(|(name, _)| name).filter(|name| is_name(name))
}

fn strings(fields: &Fields) -> Vec<&str> {
    let (mut values, mut found) = (fields.values().collect::<Vec<_>>(), Vec::new());
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => found.push(text.as_str()),
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.values()),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::scenario::Builtin;
    use rstest::rstest;

    const KEEPS: &str =
        "modes = ['rpc'], step = [{ send.type = 'get_state', keep.id = '/data/sessionId' }]";

    /// `run` has `@` where the sound or the futile value goes.
    #[rstest]
    #[case::first_resume("@{ resume = 'id' }", "{}, ", "", "needs an earlier run")]
    #[case::text_mode(
        "{ flags = ['-p', '@'], expect.no_events = ['turn_end'] }",
        "--mode=json",
        "--yolo",
        "prints no events"
    )]
    #[case::other_mode(
        "{ modes = ['rpc'], flags = ['--mode=@'] }",
        "rpc-ui",
        "json",
        "another mode"
    )]
    #[case::event_of_rpc(
        "{ modes = [@], expect.no_events = ['text_delta'] }",
        "'acp', 'rpc'",
        "'acp'",
        "no event of the mode `acp`"
    )]
    #[case::event_of_acp(
        "{ modes = ['@'], expect.no_events = ['tool_call'] }",
        "acp",
        "print",
        "no event of the mode `print`"
    )]
    #[case::newer_event(
        "{ modes = ['acp'], expect.no_events = ['@'] }",
        "+pause",
        "agent_end",
        "`agent_end`"
    )]
    #[case::forbidden_type(
        "{ expect.no_frames = [{ type = '@' }] }",
        "agent_ended*",
        "agent_ended",
        "the type `agent_ended`"
    )]
    #[case::awaited_type(
        "{ modes = ['rpc'], step = [{ until = [{ type = '@' }] }] }",
        "ready",
        "redy",
        "the type `redy`"
    )]
    #[case::typo(
        "{ KEEPS, expect.no_frames = [{ file = '*_{@}.jsonl' }] }",
        "id",
        "di",
        "nothing is kept as `di`"
    )]
    #[case::code(
        "{ modes = ['rpc'], step = [{ send = { type = 'steer', message = '@{x}' } }] }",
        "Print ",
        "",
        "kept as `x`"
    )]
    #[case::other_run(
        "{ KEEPS }, { expect.frames = [{ id = '{@}' }] }",
        "cwd",
        "id",
        "run 2: nothing is kept"
    )]
    #[case::path(
        "{ expect.no_files.'{@}/a' = '' }",
        "slug",
        "cwd",
        "takes no placeholder"
    )]
    fn a_futile_run_is_told_from_a_sound_one(
        #[case] run: &str,
        #[case] sound: &str,
        #[case] futile: &str,
        #[case] why: &str,
    ) {
        let judge = |value| {
            let text = format!(
                "run = [{}]",
                run.replace("KEEPS", KEEPS).replace('@', value)
            );
            Scenario::parse("a", &text).unwrap().futile_run()
        };
        assert_eq!(judge(sound), None);
        let said = judge(futile).unwrap();
        assert!(said.contains(why), "{said}");
    }

    #[test]
    fn no_built_in_scenario_has_one() {
        for builtin in Builtin::all() {
            assert_eq!(
                builtin.parse().unwrap().futile_run(),
                None,
                "{}",
                builtin.name
            );
        }
    }
}
