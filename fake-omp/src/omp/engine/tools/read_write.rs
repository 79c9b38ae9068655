//! What omp would report of `read` and `write`.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::world::Thrown;
use crate::shared::files;
use crate::shared::json::{Json, object};
use crate::shared::release::COUNTS_WRITTEN_BYTES;
use crate::shared::scenario::Tool;

impl Agent {
    /// `result` stands for the file's content.
    pub(super) fn read(&self, call: &Call, tool: &Tool) -> Outcome {
        let (name, cwd) = (argument(call, "path"), &self.session.borrow().cwd);
        let on_disk = || files::read(&files::inside(cwd, Path::new(name)).ok()?);
        match tool.result.clone().or_else(on_disk) {
            Some(content) => self.file_read(call, &content, false),
            None => Outcome::error(format!("Path '{name}' not found"), object! {}),
        }
    }

    /// omp asks only for a file that it finds on disk, and reads that itself if the client fails.
    pub(super) async fn read_through_client(&self, call: &Call) -> Option<Outcome> {
        let path = Some(self.path_of(call)).filter(|path| path.is_file())?;
        let content = self.frontend.read_file(&path)?.await.ok()?;
        Some(self.file_read(call, &content, true))
    }

    /// Lines are numbered only if the model can `edit`.
    fn file_read(&self, call: &Call, content: &str, from_client: bool) -> Outcome {
        let path = self.path_of(call);
        let shown = content.strip_suffix('\n').unwrap_or(content);
        let lines = content.lines().count();
        let details = object! {
            "resolvedPath": from_client.then_some(path.as_path()),
            "totalLines": lines,
            "displayContent": object! {"text": shown, "startLine": 1, "lineNumbers": Json::from_iter(1..=lines)},
            "fileSize": (!from_client).then_some(content.len()),
            "meta": object! {"source": object! {"type": "path", "value": path.as_path()}},
        };
        match self.has_tool("edit") {
            true => Outcome::ok(files::numbered(argument(call, "path"), content), details),
            false => Outcome::ok(shown, details),
        }
    }

    pub(super) fn write(&self, call: &Call, tool: &Tool) -> Outcome {
        self.begin_writing(call);
        self.file_written(call, tool.result.clone())
    }

    /// Writes a file in a workspace.
    pub(super) fn write_to_disk(&self, call: &Call) -> Outcome {
        self.begin_writing(call);
        let path = self.path_of(call);
        let made = fs::create_dir_all(path.parent().unwrap_or(&path));
        match made.and_then(|()| fs::write(&path, argument(call, "content"))) {
            Ok(()) => self.file_written(call, None),
            Err(error) => Outcome::error(error.to_string(), object! {}),
        }
    }

    pub(super) async fn write_through_client(
        &self,
        call: &Call,
    ) -> Option<Result<Outcome, Thrown>> {
        let path = self.path_of(call);
        let writing = self.frontend.write_file(&path, argument(call, "content"))?;
        self.begin_writing(call);
        Some(writing.await.map(|()| self.file_written(call, None)))
    }

    fn begin_writing(&self, call: &Call) {
        let (name, size) = (argument(call, "path"), self.size_written(call));
        let details = object! {"resolvedPath": self.path_of(call).as_path()};
        self.update(call, &format!("Writing {size} bytes to {name}..."), details);
    }

    fn file_written(&self, call: &Call, result: Option<String>) -> Outcome {
        let (name, content) = (argument(call, "path"), argument(call, "content"));
        let text = result.unwrap_or_else(|| {
            let size = self.size_written(call);
            let done = format!("Successfully wrote {size} bytes to {name}");
            match self.has_tool("edit") {
                true => format!("{}\n{done}", files::heading(name, content)),
                false => done,
            }
        });
        Outcome::ok(text, object! {"resolvedPath": self.path_of(call).as_path()})
    }

    fn size_written(&self, call: &Call) -> usize {
        let content = argument(call, "content");
        match self.world.release.has(COUNTS_WRITTEN_BYTES) {
            true => content.len(),
            false => content.encode_utf16().count(),
        }
    }

    fn path_of(&self, call: &Call) -> PathBuf {
        self.session.borrow().cwd.join(argument(call, "path"))
    }
}

fn argument<'a>(call: &'a Call, key: &str) -> &'a str {
    call.args[key].as_str().unwrap_or_default()
}
