//! Delays that make each background job and subagent end at the same point of the conversation.

use std::collections::HashMap;

use fake_omp::timeline::{Call, Item, Row, items};
use serde_json::Value;

use super::calls::{UNFINISHED_MS, is_in_background, subagents_of};
use super::launch::is_event;
use super::replies::ModelRequest;

/// A reply during which a job must end takes this long. Real omp needs time to start a subagent.
const SLOW_REPLY_MS: u64 = 3000;

/// A job outlasts the replies that have no delay by this much.
const LEAD_MS: u64 = 500;

fn jobs_of(call: &Call) -> Vec<&str> {
    let job = call
        .outcome
        .as_ref()
        .and_then(|it| it.details["async"]["jobId"].as_str());
    match call.name.as_str() {
        _ if !is_in_background(call) => Vec::new(),
        "task" => subagents_of(call),
        _ => job
            .filter(|_| call.args["async"] == true)
            .into_iter()
            .collect(),
    }
}

fn ended_jobs(details: &Value) -> impl Iterator<Item = &str> {
    let ended = items(&details["jobs"])
        .iter()
        .filter(|job| job["status"] != "running");
    ended.filter_map(|job| {
        ["agentUrlId", "id", "jobId"]
            .iter()
            .find_map(|key| job[key].as_str())
    })
}

/// Gives how long each job takes, by its id. A command's call is given that here.
pub(super) fn pace(turns: &mut [ModelRequest], rows: &[&Row]) -> HashMap<String, u64> {
    let (mut began, mut paces, mut outputs) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut now = 0;
    for (place, row) in rows.iter().enumerate() {
        let (details, delivery) = match &row.item {
            Item::Call(call) => {
                for job in jobs_of(call) {
                    began.insert(job, (now, place));
                    paces.insert(job.to_owned(), UNFINISHED_MS);
                }
                let Some(outcome) = &call.outcome else {
                    continue;
                };
                (&outcome.details, None)
            }
            Item::Event(event) if event.kind == "async-result" => {
                (&event.body["details"], Some(&event.text.kept))
            }
            _ => continue,
        };
        let ended: Vec<_> = ended_jobs(details)
            .filter_map(|job| began.remove_entry(job))
            .collect();
        let Some(last_began) = ended.iter().map(|(_, (_, place))| *place).max() else {
            continue;
        };
        let before = turns.partition_point(|turn| turn.place < place);
        let mut end = now + LEAD_MS;
        match turns[..before].last_mut().filter(|_| delivery.is_some()) {
            Some(turn) if turn.place < last_began => end = now,
            Some(turn)
                if !rows[turn.place..place]
                    .iter()
                    .any(|row| is_event(row, "agent_end")) =>
            {
                turn.keys["delay_ms"] = SLOW_REPLY_MS.into();
                now += SLOW_REPLY_MS;
            }
            _ => now = end,
        }
        for (job, (start, _)) in ended {
            paces.insert(job.into(), end - start);
            outputs.extend(delivery.map(|text| (job, job_output(text))));
        }
    }
    let calls = turns.iter_mut().flat_map(|turn| &mut turn.calls);
    for (call, table) in calls.filter(|(call, _)| call.name != "task") {
        if let Some((job, pace)) = jobs_of(call)
            .first()
            .and_then(|job| paces.get_key_value(*job))
        {
            table["result"] = outputs
                .get(job.as_str())
                .cloned()
                .unwrap_or_default()
                .into();
            table["takes_ms"] = (*pace).into();
        }
    }
    paces
}

/// A delivery has a line that announces it, and then the command's report.
fn job_output(delivery: &str) -> String {
    let report = delivery.split_once('\n').map_or("", |(_, report)| report);
    let output = report
        .rsplit_once("Wall time: ")
        .map_or(report, |(output, _)| output);
    output.trim_end().to_owned() + "\n"
}
