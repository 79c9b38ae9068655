//! `eval`. The fake runs no code.

use super::spec::{AcpKind, Tier, ToolSpec, dialog_line};
use crate::shared::json::Object;

pub(crate) const EVAL: ToolSpec = ToolSpec {
    runs_alone: true,
    changes_things: true,
    intent: |args| {
        let title = args["title"].as_text().map(|title| title.trim().into());
        title.or_else(|| {
            Some(format!(
                "running {}",
                language(args).unwrap_or("javascript")
            ))
        })
    },
    dialog,
    acp_source,
    ..ToolSpec::new("eval", Tier::Exec, AcpKind::Execute)
};

fn language(args: &Object) -> Option<&str> {
    Some(match args["language"].as_str()? {
        "py" => "python",
        "js" => "javascript",
        other => other,
    })
}

fn dialog(args: &Object) -> Vec<Option<String>> {
    let language = language(args).unwrap_or("javascript (default)");
    let code = dialog_line("Code:\n", &args["code"]);
    vec![Some(format!("Language: {language}")), code]
}

fn acp_source(args: &Object) -> Option<String> {
    let language = args["language"].as_text().unwrap_or("?");
    let title = args["title"].as_text().map(|title| format!(" {title}"));
    let (title, code) = (title.unwrap_or_default(), args["code"].as_text()?);
    Some(format!("[{language}]{title}\n{code}"))
}
