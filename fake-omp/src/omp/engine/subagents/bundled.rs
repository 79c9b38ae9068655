//! How the definitions that come with omp differ from `task`.

use crate::shared::json::Json;
use crate::shared::words::listed;

type Fits = fn(&Json) -> bool;

#[derive(Debug)]
pub(crate) struct Bundled {
    pub(crate) name: &'static str,
    pub(crate) model_role: Option<&'static str>,
    /// None for all that a subagent can have.
    tools: Option<&'static str>,
    /// The fields that its `yield` must have, with the values that the fake knows omp to take.
    output: &'static [(&'static str, Fits)],
}

const TEXT: Fits = |value| value.as_str().is_some();

const ALL: [Bundled; 4] = [
    Bundled {
        name: "scout",
        model_role: Some("smol"),
        tools: Some("read grep glob web_search yield"),
        output: &[
            ("summary", TEXT),
            ("files", lists_files),
            ("architecture", TEXT),
        ],
    },
    Bundled {
        name: "reviewer",
        model_role: Some("slow"),
        tools: Some("read grep glob bash web_search yield task wait hub"),
        output: &[
            ("overall_correctness", |it| {
                *it == "correct" || *it == "incorrect"
            }),
            ("explanation", TEXT),
            ("confidence", |it| matches!(it, Json::Number(_))),
        ],
    },
    Bundled {
        name: "security-reviewer",
        model_role: None,
        tools: Some("read grep glob yield"),
        output: &[("coverage_summary", TEXT)],
    },
    Bundled {
        name: "sonic",
        model_role: Some("smol"),
        tools: None,
        output: &[],
    },
];

impl Bundled {
    /// The one that a definition is, by its name and its source.
    pub(crate) fn of(name: &str, source: &str) -> Option<&'static Self> {
        ALL.iter().find(|it| it.name == name && source == "bundled")
    }

    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.tools.is_none_or(|tools| listed(tools, tool))
    }

    pub(crate) fn has_schema(&self) -> bool {
        !self.output.is_empty()
    }

    /// Names the fields that it needs, unless omp is known to take this `data` from it.
    pub(crate) fn missed_fields(&self, data: &Json) -> Option<String> {
        let names = self.output.iter().map(|(name, _)| format!("`{name}`"));
        (self.has_schema() && !has_exactly(data, self.output))
            .then(|| names.collect::<Vec<_>>().join(", "))
    }
}

fn has_exactly(value: &Json, fields: &[(&str, Fits)]) -> bool {
    matches!(value, Json::Object(all) if all.iter().len() == fields.len())
        && fields.iter().all(|(name, fits)| fits(&value[*name]))
}

fn lists_files(value: &Json) -> bool {
    let is_file = |file: &Json| has_exactly(file, &[("path", TEXT), ("description", TEXT)]);
    matches!(value, Json::Array(files) if files.iter().all(is_file))
}
