//! `yield`, with which a subagent hands in its work.

use super::spec::{AcpKind, Tier, ToolSpec};
use super::{Execution, NoResult, Outcome, Played};
use crate::omp::engine::Agent;
use crate::omp::engine::assignment::Yield;
use crate::shared::json::{Json, object};
use crate::shared::release::NESTED_YIELD;
use crate::shared::scenario::Tool;

pub(crate) const YIELD: ToolSpec = ToolSpec {
    is_lenient: true,
    play: |it| Box::pin(it.settle(submit(it))),
    ..ToolSpec::new("yield", Tier::Read, AcpKind::Other)
};

fn submit(it: Execution<'_>) -> Played {
    let yielded = &mut it.agent.work.borrow_mut().yielded;
    let args = match &it.call.args["result"] {
        Json::Object(inner) => inner,
        _ => &it.call.args,
    };
    if let Some(error) = args["error"].as_str() {
        *yielded = Some(Yield::GaveUp(error.into()));
        let details = object! {"status": "aborted", "error": error};
        return Ok(Outcome::ok(format!("Task aborted: {error}"), details));
    }
    let data = args["data"].clone();
    if matches!(data, Json::Undefined | Json::Null) {
        return Err(NoResult::Unplayed(
            "a `yield` with neither `data` nor `error`".into(),
        ));
    }
    if let Some(bundled) = it.agent.bundled.get()
        && let Some(fields) = bundled.missed_fields(&data)
    {
        let name = bundled.name;
        return Err(NoResult::Unplayed(format!(
            "how omp checks a `yield` of its agent `{name}` that has not just {fields}"
        )));
    }
    let details = object! {"data": &data, "status": "success"};
    *yielded = Some(Yield::Data(data));
    Ok(Outcome::ok("Result submitted.", details))
}

/// A scripted `yield` with its arguments inside `result`, if the release wants them there.
pub(in crate::omp::engine) fn nested_yield(agent: &Agent, scripted: &Tool) -> Option<Tool> {
    let is_flat = scripted.name == YIELD.name && !scripted.args.contains_key("result");
    (is_flat && agent.id.is_some() && agent.world.release.has(NESTED_YIELD)).then(|| {
        let mut nested = scripted.clone();
        nested.args = object! {"result": scripted.args.clone()};
        nested
    })
}
