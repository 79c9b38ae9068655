//! A conversation that a test fixture holds with its own omp: steps of the case format, played by the
//! RPC client, and summed up for the test of an extension.

mod transcript;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use fake_omp::shared::scenario::{ClientStep, Scenario, StepEnd};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::rpc::{Answers, RpcClient};
use crate::client::{NoPass, Outcome};
use crate::host::gates::Gates;
use crate::host::process::Process;
use crate::suites::case::{StepEnvironment, play_in_rpc};

const USUAL_LIMIT: Duration = Duration::from_secs(120);

/// What a fixture sends.
#[derive(Deserialize)]
struct Order {
    omp: PathBuf,
    /// The folder to work in, unless the plan names one.
    work: PathBuf,
    gates: PathBuf,
    scenario: Option<PathBuf>,
    plan: ConversationPlan,
}

/// What its test has asked for.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConversationPlan {
    /// Each is a prompt, or a table of the case format.
    steps: Vec<Value>,
    extensions: Vec<PathBuf>,
    answers: Vec<Value>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
    seconds: Option<f64>,
}

/// The fixture's omp is a whole one, which journals and stages by itself.
struct Fixture {
    cwd: PathBuf,
    gates: Gates,
    scenario: Scenario,
    limit: Duration,
}

impl StepEnvironment for Fixture {
    fn scenario(&self) -> Scenario {
        self.scenario.clone()
    }

    fn gates(&self) -> &Gates {
        &self.gates
    }

    fn limit(&self) -> Duration {
        self.limit
    }

    fn cwd(&self) -> PathBuf {
        self.cwd.clone()
    }

    fn home(&self) -> Option<PathBuf> {
        None
    }
}

/// Takes a fixture's order as JSON, and gives the `transcript` with any `failure` of the conversation.
pub async fn converse(order: &[u8]) -> io::Result<Value> {
    let order: Value = ompkit_protocol::json::parse(order).map_err(io::Error::other)?;
    let order = Order::deserialize(order).map_err(io::Error::other)?;
    let (plan, steps) = (&order.plan, order.plan.client_steps()?);
    fs::create_dir_all(&order.work)?;
    let scenario = order.scenario.as_ref().map(Scenario::find).transpose();
    let limit = plan.seconds.map(Duration::try_from_secs_f64).transpose();
    let fixture = Fixture {
        cwd: found(plan.cwd.as_ref().unwrap_or(&order.work))?,
        gates: Gates::new(order.gates),
        scenario: scenario.map_err(io::Error::other)?.unwrap_or_default(),
        limit: limit.map_err(io::Error::other)?.unwrap_or(USUAL_LIMIT),
    };
    let mut command = Command::new(&order.omp);
    command.args(["--mode", "rpc"]).current_dir(&fixture.cwd);
    for extension in &plan.extensions {
        command.arg("--extension").arg(found(extension)?);
    }
    command.args(&plan.args).envs(&plan.env);
    let mut omp = RpcClient::new(Process::spawn(command, fixture.limit)?);
    omp.answers = Some(Answers::new(plan.answers.clone()));
    let played = play(&fixture, &mut omp, &steps).await;
    let (answers, stderr) = (omp.answers.take(), omp.process.stderr().text());
    let answered = answers.map_or(Ok(()), Answers::verdict);
    let failure = played.map_err(in_a_fixtures_words).and(answered).err();
    Ok(json!({"transcript": transcript::of(&omp.frames, &stderr), "failure": failure}))
}

async fn play(fixture: &Fixture, omp: &mut RpcClient, steps: &[ClientStep]) -> Outcome {
    omp.first_frame().await?;
    omp.come_to_rest().await?;
    play_in_rpc(fixture, omp, steps).await?;
    // A step that has asked for the exit may have caused one that is not 0.
    if steps.last().is_none_or(|step| step.end() != StepEnd::Exits) {
        omp.finish().await?;
    }
    Ok(())
}

/// The client's words for a deadline name the flags of `ompkit check`.
fn in_a_fixtures_words(stop: NoPass) -> String {
    let words = stop.to_string().replace(" or lower --jobs", "");
    words.replace("--timeout", "the conversation's timeout")
}

impl ConversationPlan {
    fn client_steps(&self) -> io::Result<Vec<ClientStep>> {
        let read = |(number, step): (usize, &Value)| {
            let table = step.as_str().map(|prompt| json!({"prompt": prompt}));
            serde_json::from_value(table.unwrap_or_else(|| step.clone()))
                .map_err(|mistake| io::Error::other(format!("in step {number}: {mistake}")))
        };
        (1..).zip(&self.steps).map(read).collect()
    }
}

fn found(path: &PathBuf) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
        .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
}
