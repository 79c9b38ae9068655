//! Keeping one omp for cases that do not build on each other, because each start costs seconds.

use super::{Connection, Launch};
use crate::alarm::check::Context;
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;

/// One omp for many cases.
pub(crate) struct Reused {
    pub(crate) sandbox: Sandbox,
    idle: Option<(Launch, Connection)>,
}

impl Reused {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            idle: None,
        }
    }

    /// The next case gets a new process.
    pub(crate) fn retire(&mut self) {
        self.idle = None;
    }

    /// Runs `case` in a new session, and observes what it reads. If it fails, or omp ends, the next
    /// case gets another.
    pub(crate) async fn case(
        &mut self,
        cx: &Context,
        launch: &Launch,
        case: impl AsyncFnOnce(&mut Connection, &Sandbox) -> Outcome,
    ) -> Outcome {
        let alike = self.idle.take().filter(|(started, _)| started == launch);
        let mut connection = match alike {
            Some((_, connection)) => connection,
            None => launch.connect(cx, &self.sandbox).await?,
        };
        connection.renew(cx);
        connection.new_session().await?;
        // The rpc and acp suites observe a start and a new session.
        connection.forget_unobserved();
        self.sandbox.model().rewind();
        let outcome = case(&mut connection, &self.sandbox).await;
        let outcome = connection.conclude(cx, outcome).await;
        // A case that fails has not taken its last steps, which may put a model or a setting back.
        let has_failed = outcome.as_ref().is_err_and(NoPass::is_failure);
        if !has_failed && !connection.has_ended_or_hung(cx) {
            self.idle = Some((launch.clone(), connection));
        }
        outcome
    }

    /// As [`case`](Self::case), on another scenario. A refusal by the fake is a skip.
    pub(crate) async fn case_on(
        &mut self,
        cx: &Context,
        scenario: &str,
        launch: &Launch,
        case: impl AsyncFnOnce(&mut Connection, &Sandbox) -> Outcome,
    ) -> Outcome {
        // The fake reads its scenario as it starts.
        if cx.target.fake {
            self.retire();
        }
        self.sandbox.replace_scenario(scenario).await?;
        self.sandbox.forget_unplayed()?;
        cx.given_scenario(scenario);
        cx.forget_stderr();
        let outcome = self.case(cx, launch, case).await;
        cx.unless_refused(&self.sandbox, outcome)
    }
}
