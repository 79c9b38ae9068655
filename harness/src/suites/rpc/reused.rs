//! One omp for cases that do not build on each other, because each start costs seconds.

use serde_json::json;

use super::omp::Omp;
use crate::alarm::check::{Context, Outcome};
use crate::host::sandbox::Sandbox;

pub(super) struct Reused {
    pub(super) sandbox: Sandbox,
    arguments: Vec<String>,
    omp: Option<Omp>,
}

impl Reused {
    pub(super) fn new(sandbox: Sandbox, arguments: Vec<String>) -> Self {
        Self {
            sandbox,
            arguments,
            omp: None,
        }
    }

    /// The next case gets a new process.
    pub(super) fn retire(&mut self) {
        self.omp = None;
    }

    /// Runs `case` in a new session, and observes what it reads. If omp ends or hangs, the next case
    /// gets another.
    pub(super) async fn case(
        &mut self,
        cx: &Context,
        case: impl AsyncFnOnce(&mut Omp, &Sandbox) -> Outcome,
    ) -> Outcome {
        cx.forget_stderr();
        let outcome = self.attempt(cx, case).await;
        outcome.map_err(|stop| cx.refusal().unwrap_or(stop))
    }

    async fn attempt(
        &mut self,
        cx: &Context,
        case: impl AsyncFnOnce(&mut Omp, &Sandbox) -> Outcome,
    ) -> Outcome {
        let mut omp = match self.omp.take() {
            Some(omp) => omp,
            None => {
                let mut command = self.sandbox.omp();
                command.args(&self.arguments);
                Omp::start(cx, &self.sandbox, command).await?
            }
        };
        cx.renew(&mut omp.process);
        omp.call(json!({"type": "new_session"})).await?;
        omp.come_to_rest().await?;
        // The rpc suite observes a start and a new session.
        omp.unobserved.clear();
        self.sandbox.model().rewind();
        let outcome = case(&mut omp, &self.sandbox).await;
        omp.observe(cx);
        let outcome = omp.account(cx).and(outcome);
        self.omp = (!omp.gone && !cx.is_late()).then_some(omp);
        outcome
    }
}
