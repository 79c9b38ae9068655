//! What omp asks of the client and then waits for: dialogs, host tools and host URIs.

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::sync::mpsc;

use super::client::RpcClient;
use crate::shared::json::{Json, Object, object};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Dialog,
    Tool,
    Uri,
}

impl Subject {
    /// What a line of stdin answers, if it is a well-formed answer. omp takes any other for a command.
    pub(super) fn answered_by(line: &Object) -> Option<Self> {
        let has_content = |key: &str| matches!(line[key]["content"], Json::Array(_));
        line["id"].as_str()?;
        match line["type"].as_str()? {
            "extension_ui_response" => Some(Self::Dialog),
            "host_tool_result" if has_content("result") => Some(Self::Tool),
            "host_tool_update" if has_content("partialResult") => Some(Self::Tool),
            "host_uri_result" => Some(Self::Uri),
            _ => None,
        }
    }

    /// The types of the frames that ask and that withdraw the question.
    fn frames(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Dialog => ("extension_ui_request", None),
            Self::Tool => ("host_tool_call", Some("host_tool_cancel")),
            Self::Uri => ("host_uri_request", Some("host_uri_cancel")),
        }
    }
}

type Waiting = HashMap<String, (Subject, mpsc::UnboundedSender<Object>)>;

/// The open questions by id. None once stdin has ended.
pub(super) struct Questions(RefCell<Option<Waiting>>);

impl Default for Questions {
    fn default() -> Self {
        Self(RefCell::new(Some(Waiting::new())))
    }
}

impl Questions {
    /// Passes an answer on. One that nothing waits for is dropped, as in omp.
    pub(super) fn answer(&self, subject: Subject, answer: Object) {
        let (mut waiting, id) = (self.0.borrow_mut(), answer["id"].clone());
        let (Some(waiting), Some(id)) = (waiting.as_mut(), id.as_str()) else {
            return;
        };
        if let Some((_, sender)) = waiting.get(id).filter(|(asked, _)| *asked == subject) {
            let is_last = answer["type"] != "host_tool_update";
            // This cannot fail, since a dropped `Question` removes its entry.
            let _ = sender.send(answer);
            if is_last {
                waiting.remove(id);
            }
        }
    }

    /// No answer will come any more. Tells whether one was awaited.
    pub(super) fn close(&self) -> bool {
        self.0.take().is_some_and(|open| !open.is_empty())
    }
}

/// A question that has been sent. Dropped before its answer, it is withdrawn.
pub(super) struct Question<'a> {
    client: &'a RpcClient,
    subject: Subject,
    id: String,
    answers: mpsc::UnboundedReceiver<Object>,
    /// It is a dialog that omp closes on an abort, as it does not the one for approval.
    pub(super) is_closable: bool,
}

impl<'a> Question<'a> {
    pub(super) fn send(client: &'a RpcClient, subject: Subject, fields: Object) -> Self {
        let (id, (sender, answers)) = (client.new_id(), mpsc::unbounded_channel());
        client.send(&object! {"type": subject.frames().0, "id": &id}.and(fields));
        if let Some(waiting) = client.questions.0.borrow_mut().as_mut() {
            waiting.insert(id.clone(), (subject, sender));
        }
        Self {
            client,
            subject,
            id,
            answers,
            is_closable: false,
        }
    }

    /// The next line that answers it, or None if stdin has ended.
    pub(super) async fn answer(&mut self) -> Option<Object> {
        self.answers.recv().await
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let mut waiting = self.client.questions.0.borrow_mut();
        let open = waiting.as_mut().and_then(|it| it.remove(&self.id));
        let (asking, withdrawing) = self.subject.frames();
        if let Some(kind) = open.and(withdrawing.or(self.is_closable.then_some(asking))) {
            let (id, method) = (self.client.new_id(), self.is_closable.then_some("cancel"));
            self.client
                .send(&object! {"type": kind, "id": id, "method": method, "targetId": &self.id});
        }
    }
}
