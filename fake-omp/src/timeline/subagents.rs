//! What a parent hears of its subagents: their progress, their results, and in RPC mode their events.

use serde_json::Value;

use super::reader::Reader;
use super::{Item, Subagent, Text, Usage, items, string};

/// The rows of a subagent's latest start and end.
#[derive(Default)]
pub(super) struct Known {
    pub(super) start: Option<usize>,
    pub(super) end: Option<usize>,
    /// The latest count in its progress, which is the only one of a subagent in the background.
    tokens: Option<u64>,
}

impl Reader<'_> {
    /// Has `read` take events as those of this subagent.
    pub(super) fn as_subagent<T>(&mut self, id: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let own = self.other_agents.remove(id).unwrap_or_default();
        let parent = std::mem::replace(&mut self.agent, own);
        let parent_id = self.agent_id.replace(id.into());
        let outcome = read(self);
        self.agent_id = parent_id;
        let own = std::mem::replace(&mut self.agent, parent);
        self.other_agents.insert(id.into(), own);
        outcome
    }

    /// Takes the `details` of a tool's update or result.
    pub(super) fn hear_of_subagents(&mut self, details: &Value) {
        for progress in items(&details["progress"]) {
            self.progress(progress);
        }
        let is_subagents = |it: &&Value| it["agent"].is_string() && it["exitCode"].is_number();
        for result in items(&details["results"]).iter().filter(is_subagents) {
            let has_failed = result["exitCode"] != 0 || !string(&result["error"]).is_empty();
            let (status, keys) = match (result["aborted"] == true, has_failed) {
                (true, _) => ("aborted", &["abortReason", "error", "stderr"][..]),
                (false, true) => ("failed", &["error", "stderr", "output"][..]),
                (false, false) => ("completed", &["output"][..]),
            };
            let mut texts = keys.iter().map(|key| string(&result[key]));
            let text = texts.find(|text| !text.is_empty()).unwrap_or_default();
            let news = Subagent {
                model: result["resolvedModel"].as_str().map(String::from),
                tokens: result["tokens"].as_u64(),
                usage: Usage::of(&result["usage"]),
                ..self.news(status, text)
            };
            self.subagent(string(&result["id"]), news);
        }
    }

    pub(super) fn progress(&mut self, progress: &Value) {
        let (Some(id), Some(_)) = (progress["id"].as_str(), progress["agent"].as_str()) else {
            return self.touch_last();
        };
        let news = Subagent {
            model: progress["resolvedModel"].as_str().map(String::from),
            ..self.news(Subagent::STARTED, string(&progress["assignment"]))
        };
        self.subagent(id, news);
        // omp counts from zero, so a zero is no count.
        let tokens = progress["tokens"].as_u64().filter(|&tokens| tokens > 0);
        let known = self.subagents.entry(id.into()).or_default();
        known.tokens = tokens.or(known.tokens);
    }

    pub(super) fn lifecycle(&mut self, payload: &Value) {
        let (id, status) = (string(&payload["id"]), string(&payload["status"]));
        if status == Subagent::STARTED {
            // One that has ended is being given more work.
            self.subagents
                .retain(|known, it| known != id || it.end.is_none());
        }
        self.subagent(id, self.news(status, ""));
    }

    /// Takes the `<task-result>` elements of a text for the model. A delivery says nowhere else how
    /// its subagents ended.
    pub(super) fn hear_reports(&mut self, text: &str) {
        fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
            Some(text.split_once(start)?.1.split_once(end)?.0)
        }
        for element in text.split("<task-result").skip(1) {
            let (tag, body) = element.split_once('>').unwrap_or_default();
            let attribute = |name: &str| between(tag, &format!(" {name}=\""), "\"");
            let Some((id, status)) = attribute("id").zip(attribute("status")) else {
                continue;
            };
            let mut parts = ["abort-reason", "error", "output", "preview"].into_iter();
            let said = parts.find_map(|it| between(body, &format!("<{it}>"), &format!("</{it}>")));
            let status = match status.split(' ').next().unwrap_or_default() {
                "cancelled" => "aborted",
                word => word,
            };
            self.subagent(id, self.news(status, said.unwrap_or_default().trim()));
        }
    }

    fn news(&self, status: &str, text: &str) -> Subagent {
        Subagent {
            status: status.into(),
            text: Text::within(text, self.limit()),
            ..Subagent::default()
        }
    }

    /// omp tells of a start or an end in several frames, which share one row.
    fn subagent(&mut self, id: &str, mut news: Subagent) {
        let known = self.subagents.entry(id.into()).or_default();
        let has_ended = news.has_ended();
        if has_ended {
            news.tokens = news.tokens.or(known.tokens);
        }
        let row = if has_ended { known.end } else { known.start };
        let Some(row) = row else {
            if !has_ended && known.end.is_some() {
                return self.touch_last();
            }
            let row = self.add(Item::Subagent(Box::new(news)));
            self.timeline.rows[row].agent = Some(id.into());
            let known = self.subagents.entry(id.into()).or_default();
            *(if has_ended {
                &mut known.end
            } else {
                &mut known.start
            }) = Some(row);
            return;
        };
        if let Item::Subagent(told) = self.touch(row) {
            if told.text.is_blank() {
                told.text = news.text;
            }
            told.model = told.model.take().or(news.model);
            told.tokens = told.tokens.or(news.tokens);
            told.usage = told.usage.or(news.usage);
        }
    }
}
