//! Any program: the escape hatch. All that it prints is its answer.

use super::plan::{AgentError, Turn, utf8};

pub(super) fn arguments(turn: &mut Turn) -> Result<(), AgentError> {
    turn.refuse_enforcement()?;
    if turn.spec.command.is_empty() {
        let problem = format!(
            "agent `{}` is of kind `command` and names no command",
            turn.spec.id
        );
        return Err(AgentError::Invalid(problem));
    }
    let values = [
        ("{prompt_file}", utf8(turn.prompt_file)?),
        ("{cwd}", utf8(&turn.invocation.cwd)?),
        ("{label}", &turn.seat.key),
        ("{session}", turn.seat.own_id().unwrap_or_default()),
    ];
    let argv = turn.spec.command.iter().map(|arg| fill(arg, &values));
    turn.plan.argv.extend(argv);
    // It may also find the file through the environment.
    turn.plan.needs_prompt_file = true;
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
