//! A test's answers to dialogs, in the order in which those are to come.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use crate::client::frame::{items, text};

pub(crate) struct Answers {
    left: VecDeque<(usize, Value)>,
    first_misfit: Option<String>,
}

impl Answers {
    /// Each is text, a boolean for a `confirm`, or null to cancel.
    pub(crate) fn new(answers: Vec<Value>) -> Self {
        Self {
            left: (1..).zip(answers).collect(),
            first_misfit: None,
        }
    }

    /// The fields of the response to this dialog. With none, it is cancelled.
    pub(super) fn take(&mut self, dialog: &Value) -> Map<String, Value> {
        let Some((number, answer)) = self.left.pop_front().filter(|(_, it)| !it.is_null()) else {
            return Map::new();
        };
        let (method, options) = (text(&dialog["method"]), &dialog["options"]);
        let (field, fits, wanted) = match method {
            "confirm" => ("confirmed", answer.is_boolean(), "true or false".into()),
            "select" => (
                "value",
                items(options).contains(&answer),
                format!("one of {options}"),
            ),
            _ => ("value", answer.is_string(), "text".into()),
        };
        if fits {
            return Map::from_iter([(field.into(), answer)]);
        }
        let title = &dialog["title"];
        let misfit =
            format!("answer {number} is {answer}, but the {method} {title} takes {wanted}");
        self.first_misfit.get_or_insert(misfit);
        Map::new()
    }

    /// Fails if an answer did not fit its dialog, or found none.
    pub(crate) fn verdict(mut self) -> Result<(), String> {
        let unused = |(number, answer)| format!("no dialog came for answer {number}, {answer}");
        let problem = self.first_misfit.or(self.left.pop_front().map(unused));
        problem.map_or(Ok(()), Err)
    }
}
