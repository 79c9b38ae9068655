//! Any program: the escape hatch. All that it prints is its answer.

use super::plan::{AgentError, PlanBuilder, utf8};

pub(super) fn arguments(builder: &mut PlanBuilder) -> Result<(), AgentError> {
    builder.refuse_enforcement()?;
    if builder.spec.command.is_empty() {
        let problem = format!(
            "agent `{}` is of kind `command` and names no command",
            builder.spec.id
        );
        return Err(AgentError::Invalid(problem));
    }
    let values = [
        ("{prompt_file}", utf8(builder.prompt_file)?),
        ("{cwd}", utf8(&builder.invocation.cwd)?),
        ("{label}", &builder.seat.key),
        ("{session}", builder.seat.own_id().unwrap_or_default()),
    ];
    let argv = builder.spec.command.iter().map(|arg| fill(arg, &values));
    builder.plan.argv.extend(argv);
    // It may also find the file through the environment.
    builder.plan.needs_prompt_file = true;
    Ok(())
}

/// One pass, so that a value which looks like a placeholder stays as it is.
fn fill(mut rest: &str, values: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    while let Some(at) = rest.find('{') {
        let known = values.iter().find(|(name, _)| rest[at..].starts_with(name));
        let (name, value) = known.unwrap_or(&("{", "{"));
        filled.extend([&rest[..at], value]);
        rest = &rest[at + name.len()..];
    }
    filled + rest
}
