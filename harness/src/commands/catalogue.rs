//! `ompkit catalogue`: takes omp's own lists from a real release, as the rows that the fake embeds.

mod commands;
mod files;
mod models;
mod rows;
mod settings;
mod source;
pub mod table;
#[cfg(test)]
mod tests;
mod tools;

use std::io;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// How long one start of omp may live.
const LIMIT: Duration = Duration::from_secs(180);

/// The names in one catalogue of one release, each with its facts or null. None has omp's sentences.
type Entries = Vec<(String, Value)>;

/// Replaces this release's rows in `folder/KIND.tsv`, and gives their number.
pub async fn save(target: &Target, kind: &str, folder: &Path) -> io::Result<usize> {
    let entries = take(target, kind).await;
    let entries = entries.map_err(|why| io::Error::other(format!("no {kind}: {why}")))?;
    if entries.is_empty() {
        return Err(io::Error::other(format!("no {kind} were found")));
    }
    let file = folder.join(format!("{kind}.tsv"));
    rows::replace(&file, target.version(), &entries)?;
    Ok(entries.len())
}

async fn take(target: &Target, kind: &str) -> Outcome<Entries> {
    match kind {
        "flags" => source::flags(target).await,
        "subcommands" => source::subcommands(target),
        "rpc" => source::rpc_commands(target),
        "acp" => source::acp_methods(target),
        "commands" => commands::take(target).await,
        "models" => models::take(target).await,
        "settings" => settings::take(target).await,
        "variables" => source::variables(target),
        "files" => files::take(target).await,
        "tools" => tools::take(target).await,
        "parameters" => tools::take_parameters(target).await,
        _ => Err(NoPass::could_not_run("there is no such catalogue")),
    }
}

/// The `data` with which omp answers an RPC command that takes no fields.
async fn rpc_data(sandbox: &Sandbox, command: &str) -> Outcome<Value> {
    let mut omp = sandbox.omp();
    omp.args(["--mode", "rpc", "--model", "mock/m1"]);
    let mut omp = RpcClient::start(sandbox.spawn(omp)?).await?;
    let mut response = omp.call(serde_json::json!({"type": command})).await?;
    Ok(response["data"].take())
}

/// What omp prints for these arguments.
async fn stdout(sandbox: &Sandbox, arguments: &[&str]) -> Outcome<String> {
    let mut omp = sandbox.omp();
    omp.args(arguments);
    let mut process = sandbox.spawn(omp)?;
    process.close_stdin();
    let output = process.finish().await;
    if output.exit? != Exit::Code(0) {
        return Err(NoPass::failed("exit 0", output.stderr));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
