//! What omp would report of `read` and `write`.

use std::path::Path;

use super::{Call, Outcome};
use crate::engine::Agent;
use crate::files;
use crate::json::{Json, object};
use crate::scenario::Tool;

impl Agent {
    /// `result` stands for the file's content. Lines are numbered only if the model can `edit`.
    pub(super) fn read(&self, call: &Call, tool: &Tool) -> Outcome {
        let cwd = &self.session.borrow().cwd;
        let name = call.args["path"].as_str().unwrap_or_default();
        let on_disk = || files::read(&files::inside(cwd, Path::new(name)).ok()?);
        let Some(content) = tool.result.clone().or_else(on_disk) else {
            return Outcome::error(format!("Path '{name}' not found"), object! {});
        };
        let shown = content.strip_suffix('\n').unwrap_or(&content);
        let lines = content.lines().count();
        let source = object! {"type": "path", "value": cwd.join(name).as_path()};
        let details = object! {
            "totalLines": lines,
            "displayContent": object! {"text": shown, "startLine": 1, "lineNumbers": Json::from_iter(1..=lines)},
            "fileSize": content.len(),
            "meta": object! {"source": source},
        };
        match self.has_tool("edit") {
            true => Outcome::ok(files::numbered(name, &content), details),
            false => Outcome::ok(shown, details),
        }
    }

    pub(super) fn write(&self, call: &Call, tool: &Tool) -> Outcome {
        let [name, content] =
            ["path", "content"].map(|key| call.args[key].as_str().unwrap_or_default());
        let path = self.session.borrow().cwd.join(name);
        let details = object! {"resolvedPath": path.as_path()};
        let size = content.len();
        self.update(
            call,
            &format!("Writing {size} bytes to {name}..."),
            details.clone(),
        );
        let text = tool.result.clone().unwrap_or_else(|| {
            let heading = files::heading(name, content);
            format!("{heading}\nSuccessfully wrote {size} bytes to {name}")
        });
        Outcome::ok(text, details)
    }
}
