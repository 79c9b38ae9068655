//! `ask`, with which the model puts questions to the user.

mod dialogs;
mod form;

use super::spec::{AcpKind, Tier, ToolSpec};
use super::{Execution, NoResult, Outcome, Played};
use crate::omp::engine::{Editor, INTERRUPTED};
use crate::shared::json::{Json, Object, object};

pub(super) const ASK: ToolSpec = ToolSpec {
    is_offered: |agent| agent.out.frontend.editor().is_none_or(Editor::shows_forms),
    runs_alone: true,
    asks_before_start: true,
    play: |it| Box::pin(async move { it.settle(ask(it).await).await }),
    aborted: |_| Outcome::thrown("Ask input was cancelled"),
    ..ToolSpec::new("ask", Tier::Read, AcpKind::Other)
};

/// The choice that omp adds to every question.
const OTHER: &str = "Other (type your own)";

/// The choice that ends a question with several answers.
const DONE: &str = "✔ Done selecting";

struct AskedQuestion<'a> {
    id: &'a str,
    text: &'a str,
    header: Option<&'a str>,
    options: Vec<OfferedOption<'a>>,
    is_multiple: bool,
    recommended: Option<usize>,
}

#[derive(Clone, Copy)]
struct OfferedOption<'a> {
    label: &'a str,
    description: Option<&'a str>,
}

#[derive(Default)]
struct UserAnswer {
    selected: Vec<String>,
    custom: Option<String>,
}

impl<'a> AskedQuestion<'a> {
    fn read(given: &'a Json) -> Self {
        let text = |value: &'a Json| value.as_str().unwrap_or_default();
        let trimmed = |value: &'a Json| Some(text(value).trim()).filter(|it| !it.is_empty());
        let choice = |it: &'a Json| OfferedOption {
            label: text(&it["label"]),
            description: trimmed(&it["description"]),
        };
        let options: Vec<_> = given["options"].items().iter().map(choice).collect();
        let recommended = given["recommended"].as_u64().map(|it| it as usize);
        Self {
            id: text(&given["id"]),
            text: text(&given["question"]),
            header: trimmed(&given["header"]),
            is_multiple: given["multi"].is_true(),
            recommended: recommended.filter(|&it| it < options.len()),
            options,
        }
    }

    fn labels(&self) -> Vec<&'a str> {
        self.options.iter().map(|it| it.label).collect()
    }

    fn details(&self, answer: &UserAnswer) -> Object {
        object! {
            "question": self.text,
            "options": self.labels(),
            "multi": self.is_multiple,
            "selectedOptions": answer.selected.clone(),
            "customInput": answer.custom.as_ref(),
        }
    }
}

async fn ask(it: Execution<'_>) -> Played {
    let questions: Vec<_> = it.call.args["questions"]
        .items()
        .iter()
        .map(AskedQuestion::read)
        .collect();
    require_distinct(it, &questions)?;
    let frontend = &it.agent.out.frontend;
    let answers = match (frontend.host(), frontend.editor()) {
        (Some(host), _) => dialogs::ask(host, &it.agent.world.release, &questions).await?,
        (_, Some(editor)) => form::ask(editor, &questions).await,
        _ => None,
    };
    let Some(answers) = answers else {
        it.agent.queues.pause_follow_ups();
        it.agent.activity.interrupt(INTERRUPTED);
        return Err(NoResult::Thrown(
            "Ask tool was cancelled by the user".into(),
        ));
    };
    if let ([question], [answer]) = (&questions[..], &answers[..]) {
        return Ok(Outcome::ok(sole_answer(answer), question.details(answer)));
    }
    let (mut text, mut results) = (String::from("User answers:"), Vec::new());
    for (question, answer) in questions.iter().zip(&answers) {
        let said = match (&answer.custom, answer.selected.first()) {
            (Some(custom), _) => format!("\"{custom}\""),
            _ if question.is_multiple => format!("[{}]", answer.selected.join(", ")),
            (_, selected) => selected.map_or("(cancelled)".into(), String::clone),
        };
        text += &format!("\n{}: {said}", question.id);
        results.push(object! {"id": question.id}.and(question.details(answer)));
    }
    Ok(Outcome::ok(text, object! {"results": results}))
}

/// Each release has errors of its own for names that clash.
fn require_distinct(it: Execution<'_>, questions: &[AskedQuestion<'_>]) -> Result<(), NoResult> {
    let repeats = |names: Vec<&str>| (1..names.len()).any(|at| names[..at].contains(&names[at]));
    let reserved = [OTHER, DONE, "Chat about this", "Next →"];
    if repeats(questions.iter().map(|it| it.id).collect())
        || questions
            .iter()
            .any(|it| repeats([&it.labels()[..], &reserved].concat()))
        || it.call.args["questions"].to_string().contains(r"\r")
    {
        return Err(NoResult::Unplayed(
            "an `ask` whose ids or labels repeat, are omp's own, or have a CR".into(),
        ));
    }
    Ok(())
}

fn sole_answer(answer: &UserAnswer) -> String {
    let mut lines = Vec::new();
    if !answer.selected.is_empty() {
        lines.push(format!("User selected: {}", answer.selected.join(", ")));
    }
    lines.extend(answer.custom.as_ref().map(|custom| {
        let gap = if custom.contains('\n') { "\n  " } else { " " };
        format!(
            "User provided custom input:{gap}{}",
            custom.replace('\n', "\n  ")
        )
    }));
    if lines.is_empty() {
        return "User did not select any options".into();
    }
    lines.join("\n")
}
