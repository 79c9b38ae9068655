//! The command `export_html`.

use std::fs;
use std::path::Path;

use super::commands::Command;
use super::frame::CommandResult;
use crate::shared::json::object;

/// Writes the conversation's text as a plain page, where omp writes a viewer.
pub(super) fn html(command: &Command) -> CommandResult {
    let path: Option<String> = command.field("outputPath")?;
    let session = command.main.session.borrow();
    let name = session.file().and_then(Path::file_stem);
    let name = name.ok_or("Cannot export in-memory session to HTML")?;
    let path = path.unwrap_or_else(|| format!("omp-session-{}.html", name.display()));
    let mut page =
        String::from("<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>Session</title>\n");
    for entry in session.messages() {
        let text = entry.message().text();
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        page += &format!("<pre>{text}</pre>\n");
    }
    fs::write(session.cwd.join(&path), page).map_err(|error| format!("{error}: {path}"))?;
    Ok(object! {"path": path}.into())
}
