//! Cases that take turns with one running omp, because each start costs seconds.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::alarm::check::{Check, Context};
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome};

type Step<S> = Box<dyn for<'a> Fn(&'a Context, &'a mut S) -> LocalBoxFuture<'a, Outcome>>;

/// Cases in the order in which they run on `S`. One that fails does not stop the rest, and
/// those before a wanted one run too, because it builds on them.
pub(super) struct Sequence<S> {
    cases: Vec<(&'static str, &'static str)>,
    steps: Vec<Step<S>>,
}

impl<S: 'static> Sequence<S> {
    pub(super) fn new() -> Self {
        Self {
            cases: Vec::new(),
            steps: Vec::new(),
        }
    }

    pub(super) fn case(
        mut self,
        name: &'static str,
        summary: &'static str,
        step: impl AsyncFn(&Context, &mut S) -> Outcome + Copy + 'static,
    ) -> Self {
        self.cases.push((name, summary));
        self.steps.push(Box::new(move |cx, subject| {
            Box::pin(async move { step(cx, subject).await })
        }));
        self
    }

    /// If `open` fails, every case shares its verdict.
    pub(super) fn on(self, open: impl AsyncFn(&Context) -> Outcome<S> + 'static) -> Check
    where
        S: AsMut<RpcClient>,
    {
        let sequence = Rc::new(self);
        Check::group(&sequence.cases.clone(), async move |cx: &Context| {
            let mut subject = open(cx).await?;
            for ((name, _), step) in sequence.cases.iter().zip(&sequence.steps) {
                cx.renew(&mut subject.as_mut().process);
                let outcome = step(cx, &mut subject).await;
                let omp = subject.as_mut();
                // A frame that breaks its schema is the likelier cause of whatever else went wrong.
                cx.done(name, omp.account(cx).and(outcome));
                if !cx.wants_more() {
                    break;
                } else if omp.has_ended_or_hung(cx) {
                    return Err(NoPass::could_not_run(format!(
                        "omp ended or hung during {name}"
                    )));
                }
                cx.forget_stderr();
            }
            Ok(())
        })
    }
}
