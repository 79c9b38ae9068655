//! Trouble with a turn that its stream does not show, and only its caller can see.

use super::setup::flag_values;
use super::wire::start_of;
use crate::agent::outcome::{AgentOutput, WarningKind};
use crate::config::AgentSpec;

const MAX_REPORTS: usize = 8;
const MAX_REPORT_BYTES: usize = 1 << 10;

/// How the lines begin that are no trouble, or that the seat's own warning covers (omp 18.3.4).
const ROUTINE: &[&str] = &[
    "Reading prompt from piped stdin",
    "Still starting after",
    "Session persistence",
];

/// How the lines begin that omp itself writes about trouble. They go before those of its plugins.
const KNOWN: &[&str] = &["Warning", "Error", "Extension", "Failed"];

const THINKING_LEVELS: &[&str] = &[
    "off", "minimal", "low", "medium", "high", "xhigh", "max", "auto", "inherit",
];

pub(in crate::agent) fn warn_of_trouble(spec: &AgentSpec, output: &mut AgentOutput) {
    let named = flag_values(spec, "--model")
        .last()
        .or(spec.model.as_deref());
    if let (Some(named), Some(answered)) = (named, &output.model)
        && is_another_model(named, answered)
        && !output.warns(WarningKind::ModelFallback)
    {
        let message = format!("{named} was asked for, and omp used {answered}");
        output.warn(WarningKind::OtherModel, message);
    }
    let error = output.error.as_deref().unwrap_or_default();
    for report in reports(&output.stderr, error) {
        output.warn(WarningKind::Stderr, report);
    }
}

/// omp matches a name loosely, so `gpt-5` can get `gpt-5-mini`. A role such as `@smol`, a pattern,
/// and a word with neither a provider nor a version, such as `opus`, leave the choice to omp.
fn is_another_model(named: &str, answered: &str) -> bool {
    let (named, answered) = (named.to_lowercase(), answered.to_lowercase());
    let id = answered.split_once('/').map_or(&*answered, |(_, id)| id);
    named.split(',').map(str::trim).all(|name| {
        let name = match name.rsplit_once(':') {
            Some((model, level)) if THINKING_LEVELS.contains(&level) => model,
            _ => name,
        };
        let is_role = name.starts_with('@') || name.starts_with("pi/");
        let is_exact = name.contains(|c: char| c == '/' || c.is_ascii_digit());
        // What follows an `@` chooses a router's upstream.
        let spellings = [name, name.split('@').next().unwrap_or(name)];
        is_exact
            && !is_role
            && !name.contains(['*', '?'])
            && !spellings.iter().any(|&name| name == answered || name == id)
    })
}

/// Each distinct line of stderr that `error` does not have. An indented one is a stack's or a hint.
fn reports(stderr: &str, error: &str) -> Vec<String> {
    let begins = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let mut lines: Vec<&str> = Vec::new();
    for line in stderr.lines().map(str::trim_end) {
        let is_report = line.starts_with(|c: char| !c.is_whitespace()) && !begins(line, ROUTINE);
        if is_report && !error.contains(line) && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.sort_by_key(|line| !begins(line, KNOWN));
    let shown = lines.iter().take(MAX_REPORTS);
    let mut reports: Vec<String> = shown.map(|line| start_of(line, MAX_REPORT_BYTES)).collect();
    if let more @ 1.. = lines.len() - reports.len() {
        reports.push(format!("and {more} more, in `stderr`"));
    }
    reports
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::same("openai/gpt-5", "openai/gpt-5", false)]
    #[case::without_provider("GPT-5", "openai/gpt-5", false)]
    #[case::with_a_level("openai/gpt-5:high", "openai/gpt-5", false)]
    #[case::a_colon_of_its_own("qwen3:8b", "ollama/qwen3:8b", false)]
    #[case::routed("z-ai/glm-5@cerebras", "openrouter/z-ai/glm-5", false)]
    #[case::one_of_a_list("a/m1, b/m2", "b/m2", false)]
    #[case::a_family("opus", "anthropic/claude-opus-4", false)]
    #[case::a_role("pi/smol", "openai/gpt-5-mini", false)]
    #[case::a_pattern("openai/*", "openai/gpt-5", false)]
    #[case::a_longer_name("gpt-5", "openai/gpt-5-mini", true)]
    #[case::another_size("qwen3:8b", "ollama/qwen3:32b", true)]
    #[case::another_provider("azure/gpt-5", "openai/gpt-5", true)]
    fn only_an_exact_name_can_be_missed(
        #[case] named: &str,
        #[case] answered: &str,
        #[case] missed: bool,
    ) {
        assert_eq!(is_another_model(named, answered), missed);
    }

    #[test]
    fn a_talkative_plugin_does_not_hide_omps_warning() {
        let chatter: String = (0..20).map(|n| format!("indexed {n}\n")).collect();
        let reports = reports(&(chatter + "Warning: down\n"), "");
        assert_eq!(reports.len(), MAX_REPORTS + 1);
        assert_eq!(reports[0], "Warning: down");
        assert_eq!(reports[MAX_REPORTS], "and 13 more, in `stderr`");
    }
}
