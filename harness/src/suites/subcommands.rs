//! The `subcommands` suite: what drivers run to learn of omp before they start a turn.

use serde_json::Value;

use crate::alarm::check::{Check, Context, quick_start};
use crate::alarm::observation::catalogue::{self, CATALOGUE};
use crate::alarm::observation::disk::Snapshot;
use crate::alarm::observation::{read, read_stderr};
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome, ensure};

const SCENARIO: &str = "settings = { models = ['mock/m1', 'mock/m2'], retries = 4 }";

/// How the output of a call is observed.
#[derive(Clone, Copy)]
enum Output {
    /// One JSON document, in any layout.
    Json,
    Text,
    /// A JSON object with a field for each setting.
    Settings,
    /// Text that says again what another call has given as JSON.
    Repeated,
}

struct Probe {
    name: &'static str,
    shows: &'static str,
    arguments: &'static str,
    exit: i32,
    /// What stdout must contain, or after a failure stderr.
    says: &'static str,
    output: Output,
}

const fn probe(
    name: &'static str,
    shows: &'static str,
    arguments: &'static str,
    (exit, says): (i32, &'static str),
    output: Output,
) -> Probe {
    Probe {
        name,
        shows,
        arguments,
        exit,
        says,
        output,
    }
}

#[rustfmt::skip]
const PROBES: &[Probe] = &[
    probe("models-json", "the models are listed as JSON", "models --json", (0, "mock/m2"), Output::Json),
    probe("models", "the models are listed as a table", "models", (0, "m2"), Output::Text),
    probe("list-models", "the old flag for that is refused", "--list-models", (2, "--list-models"), Output::Text),
    probe("config-get-json", "a setting is given as JSON", "config get retry.maxRetries --json", (0, "\"value\": 4"), Output::Json),
    probe("config-get", "a setting is given bare", "config get retry.maxRetries", (0, "4"), Output::Text),
    probe("config-get-unknown", "an unknown setting fails", "config get no.such.key", (1, "no.such.key"), Output::Text),
    probe("config-list-json", "every setting is listed as JSON", "config list --json", (0, "\"retry.maxRetries\""), Output::Settings),
    probe("config-list", "every setting is listed as text", "config list", (0, "retry.maxRetries = 4 (number)"), Output::Repeated),
    probe("config-path", "the agent's folder is named", "config path", (0, if cfg!(windows) { r".omp\agent" } else { ".omp/agent" }), Output::Text),
    probe("usage-json", "with no account, the usage is empty", "usage --json", (0, "\"reports\""), Output::Json),
    probe("usage", "with no account, the usage as text fails", "usage", (1, "No credentials"), Output::Text),
    probe("plugin-list", "the plugins are listed as JSON", "plugin list --json", (0, "\"npm\""), Output::Json),
];

pub(crate) fn checks() -> impl Iterator<Item = Check> {
    PROBES.iter().map(|probe| {
        let summary = format!("`omp {}`: {}", probe.arguments, probe.shows);
        let name = format!("subcommands/{}", probe.name);
        Check::new(&name, &summary, async |cx: &Context| probe.run(cx).await)
    })
}

impl Probe {
    async fn run(&self, cx: &Context) -> Outcome {
        let sandbox = cx.sandbox(SCENARIO).await?;
        let disk = Snapshot::take(&sandbox.path(""))?;
        let mut omp = sandbox.omp();
        omp.args(self.arguments.split(' '));
        let turn = Turn::run(cx, &sandbox, omp, "").await?;
        cx.fact("ends with", turn.exit);
        cx.stream("stderr", read_stderr(&turn.stderr));
        cx.disk(&disk)?;
        turn.exits(self.exit)?;
        let stdout = String::from_utf8_lossy(&turn.stdout);
        let document = || {
            serde_json::from_slice::<Value>(&turn.stdout).map_err(|error| {
                NoPass::failed("one JSON document", format_args!("{error}\n{stdout}"))
            })
        };
        match self.output {
            Output::Json => cx.stream("stdout", vec![document()?]),
            Output::Text => cx.stream("stdout", read(&turn.stdout)),
            Output::Settings => {
                let mut settings = document()?;
                let ours = settings
                    .get_mut(quick_start::SETTING)
                    .and_then(Value::as_object_mut);
                ours.map(|setting| setting.shift_remove("value"));
                cx.stream(CATALOGUE, catalogue::keyed("setting", &settings));
            }
            Output::Repeated => {}
        }
        let said = if self.exit == 0 {
            &*stdout
        } else {
            &turn.stderr
        };
        let expected = format_args!("output with {:?}", self.says);
        let is_said = ensure(said.contains(self.says), expected, said);
        // What omp says of a failure is its own wording.
        if self.exit == 0 {
            is_said
        } else {
            cx.of_wording(is_said)
        }
    }
}
