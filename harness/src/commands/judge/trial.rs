//! One run of the driver, with an `omp` that plays one rule.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use fake_omp::shared::calls::{self, LoggedCall};
use fake_omp::shared::ledger::Ledger;
use fake_omp::shared::scenario::Signal;
use fake_omp::shared::trace;
use ompkit_protocol::process::is_running;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::Options;
use super::causes::{requests, unanswered};
use super::mode::DriverMode;
use super::rules::{PLAIN, Rule};
use crate::commands::run::{self, StandIn};
use crate::host::process::{Exit, Output, Process, Retention, TimedOut, signal_by_id};
use crate::host::sandbox::scratch;
use crate::host::stopwatch::Stopwatch;

/// How long omp's processes may take to end after the driver has.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);

/// How long the driver's output may take to end after the driver has, as it does behind a `tee`.
const OUTPUT_GRACE: Duration = Duration::from_secs(1);

/// How long the model keeps a driver waiting, unless that is too near the driver's timeout.
const PAUSE: Duration = Duration::from_secs(2);

/// Files and processes of others send no event.
const POLL: Duration = Duration::from_millis(20);

/// How often the driver's and omp's wait for a core is read. A quick run is over before the first time.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

/// How long omp waits for the answer to a request that the judge has staged.
const TIME_TO_ANSWER: Duration = Duration::from_secs(8);

/// Of each end of the driver's stdout, which is several times the longest answer, and of its stderr.
pub(super) const KEPT_STDOUT_BYTES: usize = 4 << 20;
const KEPT_STDERR_BYTES: usize = 64 << 10;

/// No wait on the wall ends a run, which goes by a [`Stopwatch`].
const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What a run showed.
pub(super) struct Trial {
    pub(super) prompt: String,
    pub(super) output: Output,
    pub(super) calls: Vec<LoggedCall>,
    /// On the wall, and without the wait for a core.
    pub(super) took: Duration,
    pub(super) own_time: Duration,
    /// Of the latter, from the start of its last omp. Measured for a rule with `at_once`.
    pub(super) since_launch: Duration,
    /// The fake has started a process that outlives it.
    pub(super) had_leftovers: bool,
    /// How many of omp's processes outlived the driver. Counted where that matters.
    pub(super) left_running: usize,
}

impl Trial {
    /// The mode of the call that got the prompt. Others may have been probes or health checks.
    pub(super) fn mode(&self) -> Option<DriverMode> {
        let opening = self.prompt.lines().next().unwrap_or_default();
        let weight = |call: &&LoggedCall| {
            let got_prompt = call.asked.iter().any(|asked| asked.contains(opening));
            (
                got_prompt,
                !call.asked.is_empty(),
                DriverMode::of(call).is_some(),
            )
        };
        DriverMode::of(self.calls.iter().max_by_key(weight)?)
    }

    pub(super) fn has_prompt_in_argv(&self) -> bool {
        let mut words = self.calls.iter().flat_map(|call| &call.line.words);
        words.any(|word| word.contains(self.prompt.trim()))
    }
}

/// The folder and the `omp` of one run. Dropping it ends all that the run has left.
struct Setting {
    stand_in: StandIn,
    folder: TempDir,
}

/// `ompkit` is our own executable.
pub(super) async fn run(rule: &Rule, ompkit: &Path, options: &Options) -> io::Result<Trial> {
    let setting = Setting::new(rule, ompkit, options)?;
    let (program, args) = options
        .driver
        .split_first()
        .ok_or_else(|| io::Error::other("give a driver after --"))?;
    let command = setting.stand_in.command(program, args)?;
    let own_timeout = options.driver_timeout.filter(|_| rule.needs_timeout);
    let limit = options.limit + own_timeout.unwrap_or_default();
    let (prompt, mut stopwatch) = (rule.prompt(), Stopwatch::start(&[]));
    let keep = [KEPT_STDOUT_BYTES, KEPT_STDERR_BYTES].map(Retention::Ends);
    let mut driver = Process::spawn_keeping(command, NEVER, keep)?;
    driver.send(prompt.as_str());
    driver.close_stdin();
    let (exit, launched) = setting
        .watch(rule, &mut driver, &mut stopwatch, limit)
        .await;
    let (took, own_time) = (stopwatch.on_the_wall(), stopwatch.elapsed());
    let left_running = if exit.is_ok() && (rule.stops_omp || rule.name == PLAIN) {
        setting.survivors().await
    } else {
        0
    };
    if exit.is_err() {
        setting.end_unjournalled().await;
    }
    if exit.is_ok() {
        driver.stdout_closes_within(OUTPUT_GRACE).await;
    }
    // What omp has left may hold the driver's stderr, which is read to its end once that has gone.
    if exit.is_err() || !(driver.stdout().is_closed() && driver.stderr().is_closed()) {
        driver.kill_tree();
        setting.stand_in.end_all();
    }
    let output = driver.finish().await;
    Ok(Trial {
        prompt,
        output: Output { exit, ..output },
        calls: setting.calls(),
        had_leftovers: !setting.leftovers().is_empty(),
        took,
        own_time,
        since_launch: own_time.saturating_sub(launched),
        left_running,
    })
}

impl Setting {
    fn new(rule: &Rule, ompkit: &Path, options: &Options) -> io::Result<Self> {
        let folder = scratch()?;
        let inside = |name: &str| folder.path().join(name);
        let pause = options
            .driver_timeout
            .map_or(PAUSE, |theirs| PAUSE.min(theirs / 4));
        let scenario = inside("scenario.json");
        // omp asks a client for a file only if that is on the disk.
        fs::create_dir(inside("work"))?;
        fs::write(inside("work/note.txt"), "")?;
        let text = rule.scenario(&options.models, pause, &inside("work").join("note.txt"));
        fs::write(&scenario, text)?;
        for (name, content) in &rule.agent_files {
            let path = inside("home").join("agent").join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content)?;
        }
        fs::create_dir(inside("trace"))?;
        Ledger::at(&inside("trace")).begin()?;
        let places = [
            ("FAKE_OMP_HOME", "home"),
            ("FAKE_OMP_JOURNAL", "journal"),
            ("FAKE_OMP_GATES", "gates"),
            (trace::VARIABLE, "trace"),
        ];
        let places = places.map(|(variable, name)| (variable, OsString::from(inside(name))));
        let release = options
            .release
            .clone()
            .map(|it| ("FAKE_OMP_VERSION", it.into()));
        // A driver may load extensions of its own, and the cases are about what it reads.
        let extensions = ("FAKE_OMP_IGNORE_EXTENSIONS", "1".into());
        let setup = run::Options {
            target: options.target.clone(),
            scenario: Some(scenario.into()),
            workspaces: vec![inside("work")],
            variables: Some(
                places
                    .into_iter()
                    .chain(release)
                    .chain([extensions])
                    .collect(),
            ),
            ..run::Options::default()
        };
        let stand_in = StandIn::write(&inside("bin"), ompkit, setup)?;
        Ok(Self { stand_in, folder })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn calls(&self) -> Vec<LoggedCall> {
        calls::read(&self.path("journal"), &self.path("trace"))
    }

    fn leftovers(&self) -> Vec<u32> {
        let pids = fs::read_to_string(self.path("home/leftovers")).unwrap_or_default();
        pids.lines().flat_map(str::parse).collect()
    }

    /// Waits for the driver's exit, and does the rule's part meanwhile. Also gives the time at which
    /// the latest omp began.
    async fn watch(
        &self,
        rule: &Rule,
        driver: &mut Process,
        stopwatch: &mut Stopwatch,
        limit: Duration,
    ) -> (Result<Exit, TimedOut>, Duration) {
        let has_part = rule.at_once || rule.terminate || rule.must_answer;
        let pause = if has_part {
            POLL
        } else {
            BETWEEN_LOOKS.min(limit)
        };
        let (mut launches, mut launched, mut looked) = (0, Duration::ZERO, Duration::ZERO);
        loop {
            if let Ok(exit) = timeout(pause, driver.wait()).await {
                return (exit, launched);
            }
            let calls = trace::calls(&self.path("trace"));
            if stopwatch.on_the_wall() >= looked + BETWEEN_LOOKS {
                looked = stopwatch.on_the_wall();
                stopwatch.look_at(&[driver.members(), calls.iter().copied().collect()].concat());
            }
            let now = stopwatch.elapsed();
            if now >= limit {
                return (Err(TimedOut(limit)), launched);
            } else if calls.len() > std::mem::replace(&mut launches, calls.len()) {
                launched = now;
            }
            if rule.terminate {
                self.terminate_at_gate();
            } else if rule.must_answer {
                self.release_if_answered(now > launched + TIME_TO_ANSWER.min(limit / 2));
            }
        }
    }

    fn terminate_at_gate(&self) {
        // Each omp that reaches the gate makes the file anew.
        if fs::remove_file(self.path("gates/answer.held")).is_ok() {
            for call in self.calls().iter().filter(|it| !it.asked.is_empty()) {
                signal_by_id(call.pid, Signal::Term);
            }
        }
    }

    /// The turn goes on in the end without an answer too, which spares the wait for the whole limit.
    fn release_if_answered(&self, is_late: bool) {
        if self.path("gates/answer.held").exists() {
            let calls = self.calls();
            let is_answered =
                |call: &LoggedCall| !requests(call).is_empty() && unanswered(call).is_none();
            if is_late || calls.iter().any(is_answered) {
                let _ = fs::write(self.path("gates/answer.released"), "");
            }
        }
    }

    /// An omp that still waits for the end of stdin tells its arguments only if it can end in order.
    async fn end_unjournalled(&self) {
        let waiting = self.calls().into_iter().filter(|it| !it.is_journalled);
        let mut pids: Vec<_> = waiting.map(|call| call.pid).collect();
        pids.retain(|&pid| signal_by_id(pid, Signal::Term));
        still_running(pids).await;
    }

    /// How many calls of omp, and commands that they started, have not ended.
    async fn survivors(&self) -> usize {
        let mut pids = self.leftovers();
        pids.extend(self.calls().iter().map(|call| call.pid));
        still_running(pids).await
    }
}

/// How many of these processes still run after a grace period.
async fn still_running(mut pids: Vec<u32>) -> usize {
    let mut stopwatch = Stopwatch::start(&pids);
    loop {
        pids.retain(|&pid| is_running(pid));
        stopwatch.look_at(&pids);
        if pids.is_empty() || stopwatch.elapsed() > ORPHAN_GRACE {
            return pids.len();
        }
        sleep(POLL).await;
    }
}

impl Drop for Setting {
    /// An omp that the driver keeps alive would play this rule in the next run too.
    fn drop(&mut self) {
        self.stand_in.end_all();
    }
}
