//! `ask` in ACP mode: one form for all the questions.

use super::{AskedQuestion, OTHER, UserAnswer};
use crate::omp::engine::Editor;
use crate::shared::json::{Json, Object, object};

/// `None` if the user cancels.
pub(super) async fn ask(
    editor: &dyn Editor,
    questions: &[AskedQuestion<'_>],
) -> Option<Vec<UserAnswer>> {
    let mut properties = Object::default();
    for (index, question) in questions.iter().enumerate() {
        properties.set(&format!("q{index}"), field(question));
        properties.set(
            &format!("q{index}__other"),
            object! {"type": "string", "title": OTHER},
        );
    }
    let message = match questions {
        [only] => only.text.into(),
        _ => format!("Answer {} questions", questions.len()),
    };
    let schema = object! {"type": "object", "properties": properties};
    let content = editor.fill_form(&message, schema).await?;
    let answer = |(index, question): (usize, &AskedQuestion<'_>)| {
        let custom = content[&format!("q{index}__other")].as_str().map(str::trim);
        let custom = custom.filter(|it| !it.is_empty()).map(String::from);
        let chosen = match &content[&format!("q{index}")] {
            given if question.is_multiple => given.items(),
            _ if custom.is_some() => &[],
            given => std::slice::from_ref(given),
        };
        let labels = chosen.iter().filter_map(Json::as_str);
        let offered = labels.filter(|label| question.labels().contains(label));
        UserAnswer {
            selected: offered.map(String::from).collect(),
            custom,
        }
    };
    let answers: Vec<_> = questions.iter().enumerate().map(answer).collect();
    match (questions, &answers[..]) {
        (
            [only],
            [
                UserAnswer {
                    selected,
                    custom: None,
                },
            ],
        ) if selected.is_empty() && !only.is_multiple => None,
        _ => Some(answers),
    }
}

fn field(question: &AskedQuestion<'_>) -> Option<Object> {
    question.options.first()?;
    let choices = question.options.iter();
    let choices: Json = choices
        .map(|it| object! {"const": it.label, "title": it.label, "description": it.description})
        .collect();
    let (kind, values) = if question.is_multiple {
        ("array", object! {"items": object! {"anyOf": choices}})
    } else {
        let default = question.recommended.map(|at| question.options[at].label);
        ("string", object! {"oneOf": choices, "default": default})
    };
    Some(object! {"type": kind, "title": question.text, "description": question.header}.and(values))
}
