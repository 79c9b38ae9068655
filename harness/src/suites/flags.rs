//! The `flags` suite: each flag or variable that a headless driver may pass, judged by its effect on a first turn
//! and on a resume.
//!
//! Flags that do not get in each other's way share those two runs. If a shared run fails, each of
//! its flags is tried alone, so that one refused flag is one failure.

mod table;

use std::fs;

use serde_json::{Value, json};

use crate::alarm::check::{Check, Context};
use crate::alarm::observation::disk::Snapshot;
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;
use crate::suites::print::RUNS_A_TURN;
use table::{Effect, FILES, Flag, TRIALS, Turns};

const SCENARIO: &str = include_str!("flags/scenario.toml");

/// What every run has, each unless a flag replaces it.
const USUAL: [&str; 4] = ["-p", "--mode=json", "--auto-approve", "--model=mock/m1"];

const WRONG_COMMAND_LINE: Exit = Exit::Code(2);

pub(crate) fn checks() -> impl Iterator<Item = Check> {
    TRIALS.iter().map(|&flags| {
        let cases: Vec<_> = flags
            .iter()
            .map(|flag| (flag.case(), flag.summary()))
            .collect();
        Check::group(&cases, async move |cx: &Context| judge(cx, flags).await).needing(RUNS_A_TURN)
    })
}

async fn judge(cx: &Context, flags: &[Flag]) -> Outcome {
    let wanted: Vec<_> = flags.iter().filter(|flag| cx.wants(&flag.case())).collect();
    let together = match wanted.len() {
        1 => None,
        _ => run(cx, &wanted).await.ok(),
    };
    for flag in wanted {
        let outcome = match &together {
            Some(runs) => flag.judge(cx, runs),
            None => alone(cx, flag).await,
        };
        cx.done(&flag.case(), outcome);
    }
    Ok(())
}

async fn alone(cx: &Context, flag: &Flag) -> Outcome {
    cx.forget_stderr();
    match &run(cx, &[flag]).await?[..] {
        [] => Ok(()),
        runs => flag.judge(cx, runs),
    }
}

/// What one of the two runs left behind.
struct Played {
    /// 1 for the first turn, and 2 for the resume.
    number: u8,
    turn: Turn,
    /// The headers and bodies of the requests that the model had.
    sent: String,
    disk: Snapshot,
    /// The text of a saved session.
    saved: String,
}

/// The first turn, and the resume if a flag is for that. Either must exit 0. There are none if the
/// only flag is optional and this release does not take it.
async fn run(cx: &Context, flags: &[&Flag]) -> Outcome<Vec<Played>> {
    let sandbox = prepare(cx).await?;
    let may_be_unknown = matches!(flags, [flag] if flag.optional);
    let resumes = flags.iter().any(|flag| flag.turns != Turns::First);
    let mut runs: Vec<Played> = Vec::new();
    for number in 1..=1 + u8::from(resumes) {
        let flags: Vec<_> = flags.iter().filter(|flag| flag.is_for(number)).collect();
        let replaced = |usual: &str| flags.iter().any(|flag| flag.replaces.contains(&usual));
        let mut words: Vec<_> = USUAL.into_iter().filter(|usual| !replaced(usual)).collect();
        if number == 2 && !replaced(table::RESUME) {
            words.extend([table::RESUME, "{id}"]);
        }
        for flag in &flags {
            words.extend(flag.arguments.split(' '));
            if !cx.target.fake {
                words.extend(flag.shown_by.split_whitespace());
            }
        }
        let first = runs.first();
        let id = first
            .and_then(|first| first.turn.session())
            .unwrap_or_default();
        let file = first.and_then(Played::transcript).unwrap_or_default();
        let mut omp = sandbox.omp();
        let words = words.into_iter().map(|word| {
            let word = numbered(word, number)
                .replace("{id}", id)
                .replace("{file}", file);
            word.replace("{root}/", &sandbox.path("").to_string_lossy())
        });
        for word in words {
            match table::variable(&word) {
                Some((name, value)) => omp.env(name, value),
                None => omp.arg(word),
            };
        }
        if flags.iter().any(|flag| flag.from_home) {
            omp.current_dir(sandbox.path("home"));
        }
        let prompt = flags
            .iter()
            .find_map(|flag| flag.prompt)
            .unwrap_or("Write file {n}.");
        let asked = sandbox.requests().len();
        let turn = Turn::run(cx, &sandbox, omp, &numbered(prompt, number)).await?;
        // A turn that is stopped in time is a failed one.
        let may_fail = flags.iter().any(|flag| flag.prompt.is_some()) && turn.session().is_some();
        let ran = may_fail || turn.exit == Exit::Code(0);
        if !ran {
            if may_be_unknown && turn.exit == WRONG_COMMAND_LINE {
                return cx.unless_refused(&sandbox, Ok(Vec::new()));
            }
            let failure = NoPass::failed("exit 0", turn.outline()).within(turn_name(number));
            return cx.unless_refused(&sandbox, Err(failure));
        }
        let sent = json!([
            sandbox.request_headers()[asked..],
            sandbox.requests()[asked..]
        ]);
        let mut played = Played {
            number,
            turn,
            sent: sent.to_string(),
            disk: Snapshot::take(&sandbox.path(""))?,
            saved: String::new(),
        };
        if let Some(path) = played.transcript() {
            played.saved = fs::read_to_string(sandbox.path(path))?;
        }
        runs.push(played);
    }
    Ok(runs)
}

async fn prepare(cx: &Context) -> Outcome<Sandbox> {
    let sandbox = cx.sandbox(SCENARIO).await?;
    let write = |path: &str, content: &str| {
        let path = sandbox.path(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(
            path,
            content.replace("{root}/", &sandbox.path("").to_string_lossy()),
        )
    };
    for (path, content) in FILES {
        for number in [1, 2] {
            write(&numbered(path, number), &numbered(content, number))?;
        }
    }
    let agent = |name: &str| fs::read_to_string(sandbox.path("home/.omp/agent").join(name));
    for name in ["config.yml", "models.yml"] {
        write(
            &format!("home/.omp/profiles/seat/agent/{name}"),
            &agent(name)?,
        )?;
    }
    let mut config: Value = agent("config.yml")?
        .parse()
        .map_err(NoPass::could_not_run)?;
    config["autoResume"] = true.into();
    write("home/other/config.yml", &config.to_string())?;
    write("home/other/models.yml", &agent("models.yml")?)?;
    Ok(sandbox)
}

/// Values differ between the two runs, so that a resume cannot pass by remembering the first.
fn numbered(text: &str, number: u8) -> String {
    let level = if number == 1 { "high" } else { "low" };
    text.replace("{n}", &number.to_string())
        .replace("{level}", level)
}

fn turn_name(number: u8) -> &'static str {
    if number == 1 {
        "on a first turn"
    } else {
        "on a resume"
    }
}

impl Flag {
    fn judge(&self, cx: &Context, runs: &[Played]) -> Outcome {
        if cx.target.fake && self.needs_real_omp() {
            return Err(NoPass::skipped(
                "the fake takes the flag, but only real omp can show its effect",
            ));
        }
        for run in runs.iter().filter(|run| self.is_for(run.number)) {
            let shown = run.shows(self.effect, &runs[0]);
            shown.map_err(|stop| stop.within(turn_name(run.number)))?;
        }
        if self.optional {
            cx.fact("flag", self.spelling());
        }
        Ok(())
    }
}

impl Played {
    fn paths(&self) -> impl Iterator<Item = &str> {
        self.disk.files().map(|(path, _)| path)
    }

    /// The path in the sandbox of a saved session.
    fn transcript(&self) -> Option<&str> {
        self.paths().find(|path| path.ends_with(".jsonl"))
    }

    fn shows(&self, effect: Effect, first: &Self) -> Outcome {
        let own = |text: &str| numbered(text, self.number);
        let stdout = String::from_utf8_lossy(&self.turn.stdout);
        let has_file = |path: &str| self.paths().any(|other| other == path);
        let holds = |wanted: bool, found: bool, what: String| {
            let no = |present: bool| if present { "" } else { "no " };
            ensure(
                wanted == found,
                format_args!("{}{what}", no(wanted)),
                format_args!("{}{what}", no(found)),
            )
        };
        match effect {
            Effect::Unseen => ensure(
                self.turn.answer().is_some(),
                "an answer",
                self.turn.outline(),
            ),
            Effect::All(effects) => effects
                .iter()
                .try_for_each(|&effect| self.shows(effect, first)),
            Effect::Model(name) => {
                let message = self.turn.last_message();
                let [provider, model] =
                    ["provider", "model"].map(|key| message[key].as_str().unwrap_or("none"));
                let got = format!("{provider}/{model}");
                ensure(
                    got == own(name),
                    format_args!("an answer from {}", own(name)),
                    got,
                )
            }
            Effect::Sends(wanted, text) => {
                ensure(
                    self.sent.contains("model"),
                    "a request to the model",
                    "none",
                )?;
                let sent = self.sent.contains(&own(text));
                holds(
                    wanted,
                    sent,
                    format!("{} in the model's request", own(text)),
                )
            }
            Effect::Prints(wanted, text) => holds(
                wanted,
                stdout.contains(&own(text)),
                format!("{} on stdout", own(text)),
            ),
            Effect::Writes(wanted, path) | Effect::Loads(wanted, path) => {
                holds(wanted, has_file(&own(path)), format!("file {}", own(path)))
            }
            Effect::SavesIn(folder) => {
                let saved = self.transcript();
                let expected =
                    folder.map_or("no saved session".into(), |it| format!("a session in {it}"));
                let right = match (folder, saved) {
                    (Some(folder), Some(saved)) => saved.starts_with(folder),
                    _ => folder == saved,
                };
                ensure(right, expected, saved.unwrap_or("none"))
            }
            Effect::Saves(wanted, text) => {
                ensure(!self.saved.is_empty(), "a saved session", "none")?;
                holds(
                    wanted,
                    self.saved.contains(text),
                    format!("{text} in the session"),
                )
            }
            Effect::SameSession(wanted) => {
                let same = self.turn.session() == first.turn.session();
                holds(wanted, same, "repeat of the first session's id".into())
            }
        }
    }
}
