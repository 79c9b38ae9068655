//! `ask` in `rpc-ui` mode: a `select` for each choice, and an `editor` for the user's own words.

use super::super::NoResult;
use super::{AskedQuestion, DONE, OTHER, OfferedOption, UserAnswer};
use crate::omp::engine::{DIALOG_ABANDONED, Host};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{OPTION_DETAILS, Release};

const RECOMMENDED: &str = " (Recommended)";

/// omp cuts the editor's title to this size.
const TITLE_COLUMNS: usize = 72;
const TITLE_ROWS: usize = 16;
const TITLE_OPTIONS: usize = 8;

/// `None` if the user cancels.
pub(super) async fn ask(
    host: &dyn Host,
    release: &Release,
    questions: &[AskedQuestion<'_>],
) -> Result<Option<Vec<UserAnswer>>, NoResult> {
    let mut answers = Vec::new();
    for (question, number) in questions.iter().zip(1..) {
        let progress = (questions.len() > 1).then(|| format!(" ({number}/{})", questions.len()));
        let Some(answer) = ask_one(host, release, question, progress).await? else {
            return Ok(None);
        };
        answers.push(answer);
    }
    Ok(Some(answers))
}

async fn ask_one(
    host: &dyn Host,
    release: &Release,
    question: &AskedQuestion<'_>,
    progress: Option<String>,
) -> Result<Option<UserAnswer>, NoResult> {
    let mut labels: Vec<_> = question.labels().into_iter().map(String::from).collect();
    if let Some(at) = question.recommended.filter(|_| !question.is_multiple) {
        labels[at] = format!("{}{RECOMMENDED}", labels[at].trim_end_matches(RECOMMENDED));
    }
    let mut answer = UserAnswer::default();
    loop {
        let count = answer.selected.len();
        let prefix = match count {
            0 => String::new(),
            _ => format!("({count} selected) "),
        };
        let title = format!(
            "{prefix}{}{}",
            question.text,
            progress.as_deref().unwrap_or_default()
        );
        let own = question
            .options
            .iter()
            .zip(&labels)
            .map(|(it, label)| OfferedOption { label, ..*it });
        let added = (count > 0 && progress.is_none())
            .then_some(DONE)
            .into_iter()
            .chain([OTHER]);
        let choices: Vec<_> = own
            .chain(added.map(|label| OfferedOption {
                label,
                description: None,
            }))
            .collect();
        let Some(chosen) = value(host, select(release, &title, &choices)).await? else {
            return Ok(None);
        };
        if chosen == OTHER {
            let title = editor_title(&title, question, &choices, &answer)?;
            let editor = object! {"method": "editor", "title": title, "promptStyle": true};
            answer.custom = value(host, editor).await?;
            if answer.custom.is_some() {
                return Ok(Some(answer));
            }
        } else if !question.is_multiple {
            let listed = labels.iter().position(|label| *label == chosen);
            let label = listed.map_or(chosen.trim_end_matches(RECOMMENDED), |at| {
                question.options[at].label
            });
            answer.selected.push(label.into());
            return Ok(Some(answer));
        } else if chosen == DONE {
            return Ok((count > 0 || progress.is_some()).then_some(answer));
        } else if let Some(at) = answer.selected.iter().position(|it| *it == chosen) {
            answer.selected.remove(at);
        } else {
            answer.selected.push(chosen);
        }
    }
}

async fn value(host: &dyn Host, dialog: Object) -> Result<Option<String>, NoResult> {
    let gone = || NoResult::Thrown(DIALOG_ABANDONED.into());
    let response = host.open_dialog(dialog).await.ok_or_else(gone)?;
    let value = response["value"]
        .as_str()
        .filter(|_| !response["cancelled"].is_true());
    Ok(value.map(String::from))
}

fn select(release: &Release, title: &str, choices: &[OfferedOption<'_>]) -> Object {
    let is_described =
        release.has(OPTION_DETAILS) && choices.iter().any(|it| it.description.is_some());
    let details = choices
        .iter()
        .map(|it| object! {"description": it.description});
    object! {
        "method": "select",
        "title": title,
        "options": choices.iter().map(|it| it.label).collect::<Json>(),
        "optionDetails": is_described.then(|| details.collect::<Json>()),
    }
}

/// The question again, with its choices as a terminal would show them.
fn editor_title(
    title: &str,
    question: &AskedQuestion<'_>,
    choices: &[OfferedOption<'_>],
    answer: &UserAnswer,
) -> Result<String, NoResult> {
    let mut rows = vec![title.to_owned(), String::new()];
    for &OfferedOption { label, description } in choices {
        let mark = match (question.is_multiple, label) {
            (false, OTHER) => '◉',
            (false, _) => '○',
            (true, OTHER) => '❯',
            (true, DONE) => ' ',
            (true, _) if answer.selected.iter().any(|it| it == label) => '☑',
            (true, _) => '☐',
        };
        rows.push(format!("{mark} {label}"));
        let words = description.map(|it| it.split_whitespace().collect::<Vec<_>>());
        rows.extend(words.map(|words| format!("    {}", words.join(" "))));
    }
    rows.extend([String::new(), "Enter your response:".into()]);
    let may_be_wide =
        |row: &String| row.chars().map(|c| c.len_utf8().min(2)).sum::<usize>() > TITLE_COLUMNS;
    if rows.len() > TITLE_ROWS || choices.len() > TITLE_OPTIONS || rows.iter().any(may_be_wide) {
        return Err(NoResult::Unplayed(
            "the editor of `ask` for a question that omp has to cut to fit its title".into(),
        ));
    }
    Ok(rows.join("\n"))
}
