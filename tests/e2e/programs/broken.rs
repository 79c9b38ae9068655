//! An omp that is the fake, broken in just the ways that a test names.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fs};

use ompkit_protocol::process::go_on_as;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Program;
use super::edit::Edit;
#[cfg(unix)]
pub(crate) use super::step::UnixStep;
pub(crate) use super::step::{FOR_EVER, Step};
use crate::support::{FAKE_OMP, Scratch};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Broken {
    /// Unless this holds of a call, it is the fake's as it is. So is `--version`, by default.
    condition: Option<Condition>,
    /// With a release to claim, it writes no journal for `--version`, and so counts as real omp.
    claimed_release: Option<String>,
    /// It is made to each argument, and one that is left empty goes.
    arguments: Option<Edit>,
    /// A flag that goes, with its value.
    dropped_flag: Option<String>,
    variable: Option<(String, String)>,
    scenario: Option<Edit>,
    stdin: Option<Edit>,
    stdout: Option<Edit>,
    stderr: Option<Edit>,
    /// What the sidecar is wrapped in.
    sidecar: Option<Box<Broken>>,
    /// It runs its own arguments, and not the fake.
    is_sidecar: bool,
    before: Vec<Step>,
    /// The fake is not run.
    is_instead: bool,
    after: Vec<Step>,
    exit: Option<i32>,
    /// It exits only once its edited stdout has all been printed.
    awaits_stdout: bool,
}

#[derive(Clone, Serialize, Deserialize)]
enum Condition {
    Always,
    /// A pattern for the arguments, with spaces between.
    Arguments(String),
    /// A file in the extension's folder, and a text in it.
    Extension(String, String),
    Variable(String),
    Scenario(String),
}

pub(crate) fn frames(edit: Edit) -> Broken {
    Broken {
        stdout: Some(edit),
        ..Broken::default()
    }
}

pub(crate) fn commands(edit: Edit) -> Broken {
    Broken {
        stdin: Some(edit),
        ..Broken::default()
    }
}

pub(crate) fn complaints(edit: Edit) -> Broken {
    Broken {
        stderr: Some(edit),
        ..Broken::default()
    }
}

pub(crate) fn arguments(edit: Edit) -> Broken {
    Broken {
        arguments: Some(edit),
        ..Broken::default()
    }
}

pub(crate) fn dropping(flag: &str) -> Broken {
    Broken {
        dropped_flag: Some(flag.into()),
        ..Broken::default()
    }
}

/// A program that runs its own arguments, a sidecar, and edits what omp tells that.
pub(crate) fn sidecar_hearing(edit: Edit) -> Broken {
    Broken {
        is_sidecar: true,
        ..commands(edit)
    }
}

/// Edits what omp tells the sidecar.
pub(crate) fn reports(edit: Edit) -> Broken {
    with_sidecar(commands(edit))
}

/// Edits what the sidecar asks of omp.
pub(crate) fn calls(edit: Edit) -> Broken {
    with_sidecar(frames(edit))
}

fn with_sidecar(mut sidecar: Broken) -> Broken {
    sidecar.is_sidecar = true;
    Broken {
        sidecar: Some(sidecar.into()),
        ..Broken::default()
    }
}

pub(crate) fn first(step: Step) -> Broken {
    Broken {
        before: vec![step],
        ..Broken::default()
    }
}

pub(crate) fn then(step: Step) -> Broken {
    Broken {
        after: vec![step],
        ..Broken::default()
    }
}

pub(crate) fn exits(code: i32) -> Broken {
    Broken {
        exit: Some(code),
        ..Broken::default()
    }
}

/// Takes these steps and exits, without the fake.
pub(crate) fn instead(steps: &[Step], code: i32) -> Broken {
    Broken {
        before: steps.into(),
        is_instead: true,
        ..exits(code)
    }
}

/// Sets a variable for the fake, unless it is set.
pub(crate) fn with_variable(name: &str, value: &str) -> Broken {
    Broken {
        variable: Some((name.into(), value.into())),
        ..Broken::default()
    }
}

/// The fake plays an edited copy of its scenario.
pub(crate) fn playing(edit: Edit) -> Broken {
    Broken {
        scenario: Some(edit),
        ..Broken::default()
    }
}

impl Broken {
    fn only_if(self, condition: Condition) -> Self {
        let condition = Some(condition);
        Self { condition, ..self }
    }

    /// For `--version` too.
    pub(crate) fn always(self) -> Self {
        self.only_if(Condition::Always)
    }

    pub(crate) fn if_arguments(self, pattern: &str) -> Self {
        self.only_if(Condition::Arguments(pattern.into()))
    }

    pub(crate) fn if_extension(self, file: &str, text: &str) -> Self {
        self.only_if(Condition::Extension(file.into(), text.into()))
    }

    pub(crate) fn if_variable(self, name: &str) -> Self {
        self.only_if(Condition::Variable(name.into()))
    }

    pub(crate) fn if_scenario(self, text: &str) -> Self {
        self.only_if(Condition::Scenario(text.into()))
    }

    pub(crate) fn claiming(self, release: &str) -> Self {
        Self {
            claimed_release: Some(release.into()),
            ..self
        }
    }

    pub(crate) fn awaiting_stdout(self) -> Self {
        Self {
            awaits_stdout: true,
            ..self
        }
    }

    /// Makes it `./omp` for the commands of `scratch`.
    pub(crate) fn install(self, scratch: &Scratch) -> PathBuf {
        self.install_as(scratch, "work/omp")
    }

    pub(crate) fn install_as(self, scratch: &Scratch, path: &str) -> PathBuf {
        Program::Broken(self.into()).install(&scratch.path(path))
    }

    pub(super) fn run(self) -> i32 {
        let mut args: Vec<String> = env::args().skip(1).collect();
        let is_version = args == ["--version"];
        if let Some(release) = self.claimed_release.as_ref().filter(|_| is_version) {
            println!("omp/{release}");
            return 0;
        }
        let program = self.is_sidecar.then(|| args.remove(0));
        let mut command = Command::new(program.unwrap_or(FAKE_OMP.into()));
        if !self
            .condition
            .as_ref()
            .map_or(!is_version, |it| it.holds(&args))
        {
            panic!("{}", go_on_as(command.args(args)));
        }
        if let Some(edit) = &self.arguments {
            let edited = |word: &String| String::from_utf8(edit.apply(word.as_bytes())).unwrap();
            args = args
                .iter()
                .map(edited)
                .filter(|it| !it.is_empty())
                .collect();
        }
        if let Some(at) = args
            .iter()
            .position(|it| Some(it) == self.dropped_flag.as_ref())
        {
            args.drain(at..at + 2);
        }
        if let Some(sidecar) = &self.sidecar {
            wrap_sidecar(sidecar, &mut args);
        }
        self.set_variables(&mut command);
        self.before.iter().for_each(Step::take);
        if self.is_instead {
            return self.exit.unwrap_or_default();
        }
        let printer = self.filter_streams(command.args(&args));
        if self.after.is_empty() && self.exit.is_none() && !self.awaits_stdout {
            // So the fake is the process that gets signals.
            panic!("{}", go_on_as(&mut command));
        }
        let status = run_to_its_end(command);
        if let Some(mut printer) = printer.filter(|_| self.awaits_stdout) {
            printer.wait().unwrap();
        }
        self.after.iter().for_each(Step::take);
        self.exit.or(status.code()).unwrap_or(1)
    }

    fn set_variables(&self, fake: &mut Command) {
        let is_unset = |(name, _): &&(String, _)| env::var_os(name).is_none_or(|it| it.is_empty());
        fake.envs(self.variable.iter().filter(is_unset).cloned());
        if let Some(edit) = &self.scenario {
            let copy = env::temp_dir().join("edited.toml");
            fs::write(&copy, edit.apply(&fs::read(scenario()).unwrap())).unwrap();
            fake.env("FAKE_OMP_SCENARIO", copy);
        }
    }

    /// Gives the filter of stdout.
    fn filter_streams(&self, command: &mut Command) -> Option<Child> {
        let filter = |edit: &Edit, from: Stdio, to: Stdio| {
            let mut filter = Program::Filter(edit.clone()).command();
            filter.stdin(from).stdout(to).stderr(Stdio::null());
            filter.spawn().unwrap()
        };
        if let Some(edit) = &self.stdin {
            command.stdin(
                filter(edit, Stdio::inherit(), Stdio::piped())
                    .stdout
                    .unwrap(),
            );
        }
        if let Some(edit) = &self.stderr {
            command.stderr(
                filter(edit, Stdio::piped(), io::stderr().into())
                    .stdin
                    .unwrap(),
            );
        }
        let mut printer = filter(self.stdout.as_ref()?, Stdio::piped(), Stdio::inherit());
        command.stdout(printer.stdin.take().unwrap());
        Some(printer)
    }
}

/// Passes SIGTERM on, so that the fake ends by it and this process lives to take its last steps.
fn run_to_its_end(mut command: Command) -> ExitStatus {
    #[cfg(unix)]
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]).unwrap();
    let mut fake = command.spawn().unwrap();
    // It holds the filters' pipes open.
    drop(command);
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process};
        let id = Pid::from_child(&fake);
        std::thread::spawn(move || {
            signals
                .forever()
                .next()
                .map(|_| kill_process(id, Signal::TERM))
        });
    }
    fake.wait().unwrap()
}

fn extension(args: &[String]) -> Option<usize> {
    Some(args.iter().position(|word| word == "-e")? + 1)
}

/// Gives the fake another extension, whose manifest starts the sidecar through `wrapper`.
fn wrap_sidecar(wrapper: &Broken, args: &mut [String]) {
    let Some(extension) = extension(args).map(|at| &mut args[at]) else {
        return;
    };
    let Ok(manifest) = fs::read_to_string(Path::new(extension).join("package.json")) else {
        return;
    };
    let folder = env::temp_dir().join("extension");
    fs::create_dir_all(&folder).unwrap();
    let program = Program::Broken(wrapper.clone().into()).install(&folder.join("sidecar"));
    let wrapped = format!(r#""sidecar":[{},"#, Value::from(program.to_str()));
    let manifest = manifest.replace(r#""sidecar":["#, &wrapped);
    fs::write(folder.join("package.json"), manifest).unwrap();
    *extension = folder.to_str().unwrap().into();
}

fn scenario() -> PathBuf {
    env::var_os("FAKE_OMP_SCENARIO").unwrap().into()
}

impl Condition {
    fn holds(&self, args: &[String]) -> bool {
        let has =
            |path: &Path, text: &str| fs::read_to_string(path).is_ok_and(|it| it.contains(text));
        match self {
            Self::Always => true,
            Self::Arguments(pattern) => regex::Regex::new(pattern)
                .unwrap()
                .is_match(&args.join(" ")),
            Self::Extension(file, text) => {
                extension(args).is_some_and(|at| has(&Path::new(&args[at]).join(file), text))
            }
            Self::Variable(name) => env::var_os(name).is_some_and(|value| !value.is_empty()),
            Self::Scenario(text) => has(&scenario(), text),
        }
    }
}
