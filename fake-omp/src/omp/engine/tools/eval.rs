//! `eval`. The fake runs no code.

use super::spec::{AcpKind, Tier, ToolSpec, dialog_line};
use crate::shared::json::Object;

pub(crate) const EVAL: ToolSpec = ToolSpec {
    reserves_name: true,
    runs_alone: true,
    changes_things: true,
    dialog,
    acp_source,
    ..ToolSpec::new("eval", Tier::Exec, AcpKind::Execute)
};

fn dialog(args: &Object) -> Vec<Option<String>> {
    let language = match args["language"].as_str() {
        Some("py") => "python",
        Some("js") => "javascript",
        other => other.unwrap_or("javascript (default)"),
    };
    let code = dialog_line("Code:\n", &args["code"]);
    vec![Some(format!("Language: {language}")), code]
}

fn acp_source(args: &Object) -> Option<String> {
    let language = args["language"].as_text().unwrap_or("?");
    let title = args["title"].as_text().map(|title| format!(" {title}"));
    let (title, code) = (title.unwrap_or_default(), args["code"].as_text()?);
    Some(format!("[{language}]{title}\n{code}"))
}
