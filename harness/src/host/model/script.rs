//! Decides who is asking and what the scenario gives them. It speaks no API.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fake_omp::shared::ledger::Event;
use fake_omp::shared::request::{ModelRequest, Purpose, latest_results};
use fake_omp::shared::scenario::{
    Api, Cursor, Finish, HttpError, Model, Reply, Request, SUMMARY, Scenario, TITLE, Tool,
};
use fake_omp::shared::{journal, trace};
use serde_json::Value;

use super::api::{self, Answer};
use super::children::{Asker, Children};
use super::conversation::{Conversation, ThreadItem};
use super::positions::{Position, is_same_turn};
use super::purpose;
use super::retries::HiddenRetries;
use super::speech::Speaker;
use super::thread::without_day_and_folder;
use super::{Headers, Received, Setup};
use crate::host::process::Capture;
use crate::host::staging::{self, ToolEvidence};

/// The answer to a request that we know nothing of.
const HARMLESS_ANSWER: &str = "OK";

/// Some thousand requests, each with its system prompt and its tools twice over.
const MAX_JOURNALLED_BYTES: usize = 256 << 20;

pub(super) struct Script {
    pub(super) scenario: Scenario,
    retries: HiddenRetries,
    setup: Setup,
    children: Children,
    agents: HashMap<Asker, Agent>,
    /// The number in the ids of the latest answer.
    number: usize,
    /// The launch that is asking, once it has been counted.
    launch: Cell<Option<u32>>,
    /// The requests that belong to the conversation.
    pub(super) requests: Vec<Received>,
    /// How many others there have been.
    pub(super) side_requests: usize,
    /// The first prompt of each thread that has been sent with tools.
    openings_with_tools: HashSet<String>,
    /// What the process that is asking has printed.
    pub(super) stdout: Option<Capture>,
}

#[derive(Default)]
struct Agent {
    cursor: Cursor,
    position: Position,
    /// The thread of its latest request, if omp may send that again.
    unanswered: Option<Vec<ThreadItem>>,
    failing: Option<Failing>,
}

/// An error that omp is retrying in silence.
struct Failing {
    error: HttpError,
    model: Model,
    requests_left: u32,
}

impl Script {
    pub(super) fn new(scenario: Scenario, retries: HiddenRetries, setup: Setup) -> Self {
        Self {
            scenario,
            retries,
            setup,
            children: Children::default(),
            agents: HashMap::new(),
            number: 0,
            launch: Cell::new(None),
            requests: Vec::new(),
            side_requests: 0,
            openings_with_tools: HashSet::new(),
            stdout: None,
        }
    }

    pub(super) fn models(&self) -> &[Model] {
        &self.setup.models
    }

    /// `/v1` for the first provider, and a numbered path for each other, whose name may be any text.
    pub(super) fn base_path(&self, model: &Model) -> String {
        let is_sibling = |other: &Model| other.provider == model.provider;
        match self.models().iter().position(is_sibling) {
            Some(place @ 1..) => format!("/{place}/v1"),
            _ => "/v1".into(),
        }
    }

    pub(super) fn needs_streaming(&self) -> bool {
        self.scenario
            .every_reply()
            .any(|reply| reply.hold.is_some() || reply.cut.is_some())
    }

    pub(super) fn begin(&mut self, stdout: Capture) {
        self.stdout = Some(stdout);
        self.launch.set(None);
        self.openings_with_tools.clear();
        for agent in self.agents.values_mut() {
            agent.failing = None;
        }
    }

    pub(super) fn rewind(&mut self) {
        self.agents.clear();
        self.children = Children::default();
    }

    pub(super) fn replace(&mut self, scenario: Scenario, retries: HiddenRetries) {
        (self.scenario, self.retries) = (scenario, retries);
        self.rewind();
    }

    pub(super) fn answer(&mut self, path: &str, headers: Headers, body: &[u8]) -> Answer {
        if let Some(step) = path.strip_prefix(staging::ENDPOINT) {
            return self.answer_extension(step, body);
        }
        let Some((base, api)) = api::route(path) else {
            self.note_side_request(path);
            return Answer::not_found();
        };
        let Ok(request) = ompkit_protocol::json::parse::<Value>(body) else {
            self.note_side_request("a body that is not JSON");
            return api::refusal(api, "the request is not JSON");
        };
        let model = self.model_asked(base, api, request["model"].as_str().unwrap_or_default());
        let asked = Conversation::read(&request);
        let opening = asked.prompts.first().cloned().unwrap_or_default();
        let had_tools = self.openings_with_tools.contains(&opening);
        let purpose = purpose::of(&asked, &self.setup.driver.lock(), had_tools);
        // The fake numbers its ids alike, and knows of no other request.
        self.number += usize::from(purpose != Purpose::Other);
        let is_agents = matches!(purpose, Purpose::Turn | Purpose::Summary);
        let asker = is_agents.then(|| self.children.asker(&self.scenario, &asked));
        let asker = asker.flatten();
        let retried = (purpose == Purpose::Turn).then(|| self.silent_retry(&asker, &model, &asked));
        let retried = retried.flatten();
        let purpose = retried.as_ref().map_or(purpose, |_| Purpose::Retry);
        self.journal(purpose, &asker, &model, (&asked, &request));
        let answer = match (retried, purpose) {
            (Some(failure), _) => Ok(failure),
            (_, Purpose::Turn) => self.take_turn(&asker, &model, &asked),
            (_, Purpose::Summary) => self.summarise(&asker, &model, &asked),
            _ => {
                self.note_side_request(&purpose::name(&asked));
                let is_title = purpose == Purpose::Title;
                let text = if is_title { TITLE } else { HARMLESS_ANSWER };
                if request["stream"] != true {
                    return api::unstreamed(&model, text);
                }
                return self.aside(&model, text);
            }
        };
        if !asked.tools.is_empty() {
            self.openings_with_tools.insert(opening);
        }
        self.requests.push(Received {
            headers,
            body: request,
            subagent: asker,
        });
        answer.unwrap_or_else(|complaint| {
            let refusal = api::refusal(api, &complaint);
            (self.setup.tell)(Event::Unplayed(complaint));
            refusal
        })
    }

    fn journal(
        &self,
        purpose: Purpose,
        asker: &Asker,
        model: &Model,
        (asked, body): (&Conversation, &Value),
    ) {
        if !self.serves_a_test() {
            return;
        }
        let request = || ModelRequest {
            purpose,
            subagent: asker.clone(),
            model: model.to_string(),
            api: model.api.as_str().into(),
            ..ModelRequest::default()
        };
        let written = journal::write_request(request, MAX_JOURNALLED_BYTES, |request| {
            request.system = Some(asked.system.clone());
            request.messages = Some(asked.messages.clone());
            request.tools = Some(asked.tools.clone());
            request.raw = Some(body.clone());
        });
        if let Err(error) = written {
            (self.setup.tell)(Event::Unplayed(error.to_string()));
        }
    }

    /// A check's model has no positions, nor has the one that measures hidden retries.
    fn serves_a_test(&self) -> bool {
        self.setup.positions.is_some()
    }

    fn answer_extension(&self, step: &str, body: &[u8]) -> Answer {
        let Some(stage) = &self.setup.stage else {
            return Answer::not_found();
        };
        match stage.serve(step, body, &self.setup.driver.lock(), &self.setup.tell) {
            Ok(order) => Answer::json(200, &order),
            Err(complaint) => {
                (self.setup.tell)(Event::Unplayed(complaint.clone()));
                Answer::json(400, &complaint.into())
            }
        }
    }

    fn note_side_request(&mut self, name: &str) {
        self.side_requests += 1;
        let remark =
            format!("omp made a request beside the conversation, which took no reply: {name:?}");
        (self.setup.tell)(Event::Remark(remark));
    }

    fn model_asked(&self, base: &str, api: Api, id: &str) -> Model {
        let sibling = self.models().iter().find(|it| self.base_path(it) == base);
        let provider = sibling.map_or("mock", |model| &model.provider);
        let mut model = self.scenario.model(&format!("{provider}/{id}"));
        model.api = api;
        model
    }

    fn summarise(
        &mut self,
        asker: &Asker,
        model: &Model,
        asked: &Conversation,
    ) -> Result<Answer, String> {
        // The thread is quoted or about to go, so the agent's latest place is the one to keep.
        if !self.agents.contains_key(asker) {
            self.follow(asker, asked);
        }
        self.save(asker, asked, &[ThreadItem::User(SUMMARY.into())])?;
        Ok(self.aside(model, SUMMARY))
    }

    /// The same error again, if omp is repeating a failed turn with no event.
    fn silent_retry(
        &mut self,
        asker: &Asker,
        model: &Model,
        asked: &Conversation,
    ) -> Option<Answer> {
        let agent = self.agents.get_mut(asker)?;
        let is_repeated = agent.unanswered.as_ref() == Some(&asked.entries);
        let failing = agent.failing.as_mut();
        let failing = failing.filter(|it| is_repeated && it.model == *model)?;
        failing.requests_left = failing.requests_left.checked_sub(1)?;
        Some(api::failure(model.api, &failing.error))
    }

    fn take_turn(
        &mut self,
        asker: &Asker,
        model: &Model,
        asked: &Conversation,
    ) -> Result<Answer, String> {
        self.follow(asker, asked);
        let reply = self.next_reply(asker, model, asked)?;
        if let (Some(gate), None) = (&reply.hold, &self.setup.gates) {
            return Err(format!(
                "nothing can open the gate {gate}; set FAKE_OMP_GATES to a folder"
            ));
        }
        self.admit_calls(&reply, asked)?;
        let (mut answer, said) = match &reply.error {
            Some(error) => (api::failure(model.api, error), Vec::new()),
            None => self.speak(asker, model, asked, &reply),
        };
        let agent = self.agents.entry(asker.clone()).or_default();
        let is_kept = !said.is_empty() && reply.cut.is_none();
        agent.unanswered = (!is_kept).then(|| asked.entries.clone());
        agent.failing = reply.error.map(|error| Failing {
            requests_left: self.retries.of(model.api, &error),
            model: model.clone(),
            error,
        });
        self.save(asker, asked, &said)?;
        answer.delay = Duration::from_millis(reply.delay_ms);
        answer.hold = reply.hold;
        Ok(answer)
    }

    fn admit_calls(&self, reply: &Reply, asked: &Conversation) -> Result<(), String> {
        let Some(stage) = &self.setup.stage else {
            return Ok(());
        };
        reply.calls().try_for_each(|call| {
            let evidence = ToolEvidence {
                is_offered: asked.tool(&call.name).is_some(),
                guarded: asked.guarded.as_deref(),
            };
            stage.admit(call, evidence, &self.setup.driver.lock())
        })
    }

    /// Takes up the agent's place in this conversation, unless the request is a retry.
    fn follow(&mut self, asker: &Asker, asked: &Conversation) {
        let agent = self.agents.entry(asker.clone()).or_default();
        let is_repeated = agent
            .unanswered
            .as_ref()
            .is_some_and(|it| is_same_turn(it, &asked.entries));
        if let Some(positions) = self.setup.positions.as_ref().filter(|_| !is_repeated) {
            let replies = self.scenario.replies_to(asker.as_deref());
            agent.position = positions.find(asker, replies, &asked.entries);
            agent.cursor.resume(agent.position.earlier(replies));
            self.number = self.number.max(agent.position.number + 1);
        }
    }

    fn save(
        &mut self,
        asker: &Asker,
        asked: &Conversation,
        said: &[ThreadItem],
    ) -> Result<(), String> {
        let (Some(positions), Some(agent)) = (&self.setup.positions, self.agents.get_mut(asker))
        else {
            return Ok(());
        };
        agent.position.number = self.number;
        let replies = self.scenario.replies_to(asker.as_deref());
        let saved = positions.save(asker, replies, [&asked.entries, said], &agent.position);
        saved.map_err(|error| format!("cannot write in FAKE_OMP_HOME: {error}"))
    }

    fn next_reply(
        &mut self,
        asker: &Asker,
        model: &Model,
        asked: &Conversation,
    ) -> Result<Reply, String> {
        let launch = self
            .scenario
            .launch_number(&self.launch, Some(&self.setup.home))?;
        let agent = self.agents.entry(asker.clone()).or_default();
        let prompt = agent.position.without_failed(asked.prompt());
        let request = Request {
            prompt: without_day_and_folder(prompt),
            results: &latest_results(&asked.messages),
            model: &model.to_string(),
            system: &asked.system,
            launch,
        };
        let (child, user_text) = (
            asker.as_deref(),
            without_day_and_folder(asked.latest_user_text()),
        );
        let (index, reply) = agent
            .cursor
            .next(&self.scenario, child, &request, user_text)?;
        agent.position.count(index, reply);
        let may_be_dropped = match reply.finish_reason() {
            Finish::Length => !reply.text().trim().is_empty(),
            finish => finish == Finish::ContentFilter || reply.cut.is_some(),
        };
        if reply.error.is_some() || may_be_dropped {
            agent.position.note_failure(asked.prompt());
            agent.position.note_failure(&asked.saved_prompt);
        } else if !reply.text().trim().is_empty() || reply.calls().next().is_some() {
            // An empty reply leaves no answer either, so the earlier failures stay in the prompt.
            agent.position.note_answer(asked.prompt());
        }
        if self.serves_a_test() {
            trace::answered(child, index, prompt);
        }
        Ok(reply.clone())
    }

    /// Notes the calls that are handed out, by which a subagent is known and a call is staged.
    fn speak(
        &mut self,
        asker: &Asker,
        model: &Model,
        asked: &Conversation,
        reply: &Reply,
    ) -> (Answer, Vec<ThreadItem>) {
        let hand_out = |id: &str, call: &Tool| {
            self.children.note_call(asker, id.into(), call);
            if let Some(stage) = &mut self.setup.stage {
                stage.hand_out(id.into(), call);
            }
        };
        let speaker = Speaker {
            model,
            number: self.number,
        };
        speaker.reply(reply, asked, asker.is_some(), hand_out)
    }

    fn aside(&self, model: &Model, text: &str) -> Answer {
        let number = self.number;
        Speaker { model, number }.aside(text)
    }
}
