//! The harmless command that a shell is given in place of a staged one.

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::shared::json::{Object, object};
use crate::shared::scenario::Tool;

/// A command for any POSIX shell that only waits, prints `output` and ends with `exit_code`.
pub fn harmless_command(output: &str, exit_code: u8, takes_ms: u64) -> String {
    let mut steps = Vec::new();
    if takes_ms > 0 {
        steps.push(format!("sleep {}", takes_ms as f64 / 1000.0));
    }
    if !output.is_empty() {
        steps.push(format!("printf '{}'", as_format(output)));
    }
    // omp keeps one shell for a session, which a bare `exit` would end.
    if exit_code != 0 {
        steps.push(format!("(exit {exit_code})"));
    }
    if steps.is_empty() {
        return "true".into();
    }
    steps.join("; ")
}

/// Escapes all that a shell or `printf` would act on, and what omp rewrites in a command, such as a URL.
fn as_format(text: &str) -> String {
    let mut format = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '\n' => format.push_str("\\n"),
            '-' if at > 0 => format.push(c),
            _ if !c.is_ascii() || c.is_ascii_alphanumeric() || " .,_/=+".contains(c) => {
                format.push(c);
            }
            _ => drop(write!(format, "\\{:03o}", u32::from(c))),
        }
    }
    format
}

/// The arguments that `bash` gets for a staged call. Its folder is kept if there is one, since the
/// command that would have made it may have been staged too.
pub fn staged_bash_arguments(scripted: &Tool, args: &Object, cwd: &Path) -> Object {
    let output = scripted.result.as_deref().unwrap_or_default();
    let folder = folder_and_command(args).0;
    object! {
        "command": harmless_command(output, scripted.exit_code(), scripted.takes_ms()),
        "cwd": folder.filter(|folder| cwd.join(folder).is_dir()),
        "timeout": &args["timeout"],
        "async": &args["async"],
        "pty": &args["pty"],
    }
}

/// omp takes a leading `cd FOLDER &&` for the call's folder, unless that is given.
pub(crate) fn folder_and_command(args: &Object) -> (Option<&str>, &str) {
    static LEADING_CD: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"^cd[ \t]+(?:"([^"$`\n]+)"|'([^'\n]+)'|([^ \t\n"'$`;&|<>()]+))[ \t]*&&[ \t\n]*"#;
        Regex::new(pattern).expect("it is a pattern")
    });
    let command = args["command"].as_str().unwrap_or_default();
    let folder = args["cwd"].as_str();
    // Compiling the pattern costs more than the rest of a turn.
    if folder.is_none()
        && command.starts_with("cd")
        && let Some(found) = LEADING_CD.captures(command)
    {
        let (whole, [path]) = found.extract();
        return (Some(path), &command[whole.len()..]);
    }
    (folder, command)
}
