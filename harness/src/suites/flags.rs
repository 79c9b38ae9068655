//! The `flags` suite: each flag or variable in `cases/flags.toml`, judged by its effect on a first turn and on a
//! resume.
//!
//! Flags that do not get in each other's way share those two runs. If a shared run fails, each of
//! its flags is tried alone, so that one refused flag is one failure.

use std::collections::BTreeMap;
use std::process::Command;
use std::rc::Rc;
use std::{fs, io};

use fake_omp::shared::scenario::{Expect, Fields};
use serde::Deserialize;
use serde_json::{Value, json};

use super::case::{StepEnvironment, files, meets};
use super::print::RUNS_A_TURN;
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::disk::Snapshot;
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;

/// What every run has, each unless a flag replaces it.
const USUAL: [&str; 4] = ["-p", "--mode=json", "--auto-approve", "--model=mock/m1"];

/// How the second run names the session, unless a flag replaces it.
const RESUME: &str = "--resume";

const WRONG_COMMAND_LINE: Exit = Exit::Code(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    trial: Vec<SharedRuns>,
    files: SandboxFiles,
}

/// Contents by their paths in the sandbox.
type SandboxFiles = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SharedRuns {
    flags: Vec<Flag>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Flag {
    /// The flag and then its value, with spaces between. Or a variable, as `NAME=value`.
    arguments: String,
    /// The case's name, where the flag's own is taken.
    name: Option<String>,
    shows: String,
    only_on: Option<Pass>,
    /// The usual argument that it stands in for.
    replaces: String,
    /// More arguments, without which real omp does not show the effect.
    shown_by: String,
    /// In place of the one that makes the model write a file.
    prompt: Option<String>,
    from_home: bool,
    /// Not every release has it, so its absence is observed and is no failure.
    optional: bool,
    real_only: bool,
    /// As in a scenario's run.
    expect: Fields,
    /// Text that a request to the model has, and text that none has.
    sends: Option<String>,
    never_sends: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Pass {
    FirstTurn,
    Resume,
}

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let table: Table =
        toml::from_str(include_str!("cases/flags.toml")).map_err(io::Error::other)?;
    let files = Rc::new(table.files);
    let check = |SharedRuns { flags }| {
        let case = |flag: &Flag| (flag.case(), format!("{} {}", flag.spelling(), flag.shows));
        let (cases, files): (Vec<_>, _) = (flags.iter().map(case).collect(), Rc::clone(&files));
        let body = async move |cx: &Context| judge(cx, &files, &flags).await;
        Check::group(&cases, body).needing(RUNS_A_TURN)
    };
    Ok(table.trial.into_iter().map(check).collect())
}

async fn judge(cx: &Context, files: &SandboxFiles, flags: &[Flag]) -> Outcome {
    let wanted: Vec<_> = flags.iter().filter(|flag| cx.wants(&flag.case())).collect();
    let together = match wanted.len() {
        1 => None,
        _ => verdicts(cx, files, &wanted).await.ok(),
    };
    for (at, flag) in wanted.into_iter().enumerate() {
        let verdict = match &together {
            Some(verdicts) => Ok(Some(verdicts[at].clone())),
            None => {
                cx.forget_stderr();
                verdicts(cx, files, &[flag]).await.map(|mut it| it.pop())
            }
        };
        if flag.optional && matches!(verdict, Ok(Some(Ok(())))) {
            cx.fact("flag", flag.spelling());
        }
        cx.done(&flag.case(), verdict.and_then(|it| it.unwrap_or(Ok(()))));
    }
    Ok(())
}

/// Runs the first turn, and the resume if a flag is for that. Either must exit 0. There is no verdict
/// if the only flag is optional and this release does not take it.
async fn verdicts(cx: &Context, files: &SandboxFiles, flags: &[&Flag]) -> Outcome<Vec<Outcome>> {
    let sandbox = prepare(cx, files).await?;
    let mut verdicts = vec![Ok(()); flags.len()];
    let (mut id, mut file) = (String::new(), String::new());
    for pass in [Pass::FirstTurn, Pass::Resume] {
        let applied: Vec<_> = flags.iter().copied().filter(|it| it.is_for(pass)).collect();
        if applied.is_empty() && pass == Pass::Resume {
            break;
        }
        let fill =
            |text: &str, id: &str| pass.fill(text).replace("{id}", id).replace("{file}", &file);
        let omp = command(cx, &sandbox, &applied, pass, |word| fill(word, &id));
        let prompt = applied.iter().find_map(|flag| flag.prompt.as_deref());
        let asked = sandbox.requests().len();
        let stdin = pass.fill(prompt.unwrap_or("Write file {n}."));
        let turn = Turn::run(cx, &sandbox, omp, &stdin).await?;
        // A turn that is stopped in time is a failed one.
        let may_fail = prompt.is_some() && turn.session().is_some();
        if matches!(flags, [flag] if flag.optional) && turn.exit == WRONG_COMMAND_LINE {
            return cx.unless_refused(&sandbox, Ok(Vec::new()));
        } else if !may_fail && turn.exit != Exit::Code(0) {
            let failure = NoPass::failed("exit 0", turn.outline()).within(pass.name());
            return cx.unless_refused(&sandbox, Err(failure));
        }
        if pass == Pass::FirstTurn {
            id = turn.session().unwrap_or_default().into();
        }
        let (headers, bodies) = (sandbox.request_headers(), sandbox.requests());
        let sent = json!([headers[asked..], bodies[asked..]]).to_string();
        for (flag, verdict) in flags.iter().zip(&mut verdicts) {
            if flag.is_for(pass) && verdict.is_ok() {
                let shown = flag.judge(cx, &sandbox, &turn, &sent, |text| fill(text, &id));
                *verdict = shown.map_err(|stop| stop.within(pass.name()));
            }
        }
        if pass == Pass::FirstTurn {
            let disk = Snapshot::take(&sandbox.path(""))?;
            let transcript = disk.files().find(|(path, _)| path.ends_with(".jsonl"));
            file = transcript.unwrap_or_default().0.into();
        }
    }
    Ok(verdicts)
}

fn command(
    cx: &Context,
    sandbox: &Sandbox,
    flags: &[&Flag],
    pass: Pass,
    fill: impl Fn(&str) -> String,
) -> Command {
    let is_kept = |usual: &&str| flags.iter().all(|flag| flag.replaces != *usual);
    let mut words: Vec<_> = USUAL.into_iter().filter(is_kept).collect();
    if pass == Pass::Resume && is_kept(&RESUME) {
        words.extend([RESUME, "{id}"]);
    }
    for flag in flags {
        words.extend(flag.arguments.split(' '));
        words.extend(flag.shown_by.split_whitespace().filter(|_| !cx.target.fake));
    }
    let mut omp = sandbox.omp();
    for word in words.into_iter().map(|word| rooted(&fill(word), sandbox)) {
        match word.split_once('=') {
            Some((name, value)) if name.starts_with(char::is_uppercase) => omp.env(name, value),
            _ => omp.arg(word),
        };
    }
    if flags.iter().any(|flag| flag.from_home) {
        omp.current_dir(sandbox.path("home"));
    }
    omp
}

fn rooted(text: &str, sandbox: &Sandbox) -> String {
    text.replace("{root}/", &sandbox.path("").to_string_lossy())
}

async fn prepare(cx: &Context, files: &SandboxFiles) -> Outcome<Sandbox> {
    let sandbox = cx.sandbox(include_str!("cases/flags-model.toml")).await?;
    let write = |path: &str, content: &str| {
        let path = sandbox.path(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, rooted(content, &sandbox))
    };
    for (path, content) in files {
        for pass in [Pass::FirstTurn, Pass::Resume] {
            write(&pass.fill(path), &pass.fill(content))?;
        }
    }
    let agent = |name: &str| fs::read_to_string(sandbox.path("home/.omp/agent").join(name));
    let (config, models) = (agent("config.yml")?, agent("models.yml")?);
    write("home/.omp/profiles/seat/agent/config.yml", &config)?;
    write("home/.omp/profiles/seat/agent/models.yml", &models)?;
    let mut config: Value = config.parse().map_err(NoPass::could_not_run)?;
    config["autoResume"] = true.into();
    write("home/other/config.yml", &config.to_string())?;
    write("home/other/models.yml", &models)?;
    Ok(sandbox)
}

impl Pass {
    fn fill(self, text: &str) -> String {
        let (number, level) = match self {
            Self::FirstTurn => ("1", "high"),
            Self::Resume => ("2", "low"),
        };
        text.replace("{n}", number).replace("{level}", level)
    }

    fn name(self) -> &'static str {
        match self {
            Self::FirstTurn => "on a first turn",
            Self::Resume => "on a resume",
        }
    }
}

impl Flag {
    fn spelling(&self) -> &str {
        self.arguments.split([' ', '=']).next().unwrap_or_default()
    }

    fn case(&self) -> String {
        let own = self.spelling().trim_start_matches('-');
        format!("flags/{}", self.name.as_deref().unwrap_or(own))
    }

    fn is_for(&self, pass: Pass) -> bool {
        self.only_on.is_none_or(|only| only == pass)
    }

    /// `sent` is the headers and bodies of the requests that the model has had in this turn.
    fn judge(
        &self,
        cx: &Context,
        sandbox: &Sandbox,
        turn: &Turn,
        sent: &str,
        fill: impl Fn(&str) -> String,
    ) -> Outcome {
        let asks_model = self.sends.is_some() || self.never_sends.is_some();
        if cx.target.fake && (self.real_only || asks_model || !self.shown_by.is_empty()) {
            let reason = "the fake takes the flag, but only real omp can show its effect";
            return Err(NoPass::skipped(reason));
        }
        let has_request = !asks_model || sent.contains("model");
        ensure(has_request, "a request to the model", "none")?;
        if let Some(text) = self.sends.as_deref().map(&fill) {
            let expected = format!("{text} in the model's request");
            ensure(sent.contains(&text), expected, "no such text")?;
        }
        if let Some(text) = &self.never_sends {
            let expected = format!("no {text} in the model's request");
            ensure(!sent.contains(text), expected, text)?;
        }
        let expect = serde_json::from_str(&fill(&json!(self.expect).to_string()));
        let expect: Expect = expect.map_err(NoPass::could_not_run)?;
        // Nothing of these runs is in a baseline, so none could excuse other wording.
        meets(None, turn, &expect)?;
        files::meet(&sandbox.folders(sandbox.cwd()), &expect)
    }
}
