//! `yield`, with which a subagent hands in its work.

use super::spec::{AcpKind, Tier, ToolSpec};
use super::{Execution, Outcome};
use crate::omp::engine::Agent;
use crate::omp::engine::assignment::Yield;
use crate::shared::json::{Json, object};
use crate::shared::release::NESTED_YIELD;
use crate::shared::scenario::Tool;

pub(crate) const YIELD: ToolSpec = ToolSpec {
    is_lenient: true,
    play: |it| Box::pin(async move { submit(it) }),
    ..ToolSpec::new("yield", Tier::Read, AcpKind::Other)
};

fn submit(it: Execution<'_>) -> Outcome {
    let yielded = &mut it.agent.work.borrow_mut().yielded;
    let args = match &it.call.args["result"] {
        Json::Object(inner) => inner,
        _ => &it.call.args,
    };
    if let Some(error) = args["error"].as_str() {
        *yielded = Some(Yield::GaveUp(error.into()));
        let details = object! {"status": "aborted", "error": error};
        return Outcome::ok(format!("Task aborted: {error}"), details);
    }
    let data = match &args["data"] {
        Json::Undefined => Json::Null,
        data => data.clone(),
    };
    let details = object! {"data": &data, "status": "success"};
    *yielded = Some(Yield::Data(data));
    Outcome::ok("Result submitted.", details)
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
