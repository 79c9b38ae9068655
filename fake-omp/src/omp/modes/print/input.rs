//! The prompts of a call, from stdin and the command line.

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use ompkit_protocol::text::decode;

use crate::omp::image;
use crate::omp::world::World;
use crate::shared::exit::{EarlyExit, not_modelled, say};
use crate::shared::json::Json;
use crate::shared::os;
use crate::shared::words::listed;

/// The longest prompt that is read.
const MAX_PROMPT_BYTES: u64 = 256 << 20;

/// How long omp waits for the end of stdin before it says so.
const PATIENCE: Duration = Duration::from_secs(1);

/// The files that omp converts to text or to a sheet of frames, by the ends of their names.
const CONVERTED: &str = "pdf docx pptx xlsx epub mp4 mov mkv webm avi m4v";

pub(super) struct InputPrompt {
    pub(super) text: String,
    pub(super) images: Vec<Json>,
}

/// All of stdin, or None if that is a terminal.
pub(super) async fn read_stdin() -> Result<Option<String>, EarlyExit> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    // A thread costs a good part of a whole turn, and most callers have closed the pipe by now.
    let text = if os::stdin_is_complete() {
        read_text(io::stdin())
    } else {
        wait_for_stdin().await
    };
    text.map(Some)
        .map_err(|error| EarlyExit::fake(format_args!("cannot read stdin: {error}")))
}

async fn wait_for_stdin() -> io::Result<String> {
    let mut reading = tokio::task::spawn_blocking(|| read_text(io::stdin()));
    let read = match tokio::time::timeout(PATIENCE, &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            say("Reading prompt from piped stdin (waiting for EOF)");
            reading.await
        }
    };
    read?
}

fn read_text(from: impl Read) -> io::Result<String> {
    let bytes = ompkit_protocol::file::read_all(from, MAX_PROMPT_BYTES)?;
    Ok(decode(&bytes).into_owned())
}

/// stdin, `@file` arguments and the first other argument make one prompt. The rest make one each.
pub(super) fn prompts(world: &World, stdin: Option<String>) -> Result<Vec<InputPrompt>, EarlyExit> {
    let (mut body, mut images) = (String::new(), Vec::new());
    for name in &world.args.files {
        let path = world.cwd.join(name);
        let shown = path.display();
        let kind = path.extension().unwrap_or_default();
        let kind = kind.to_string_lossy().to_lowercase();
        if let Some(attached) = image::read(&path) {
            body += &format!("<file name=\"{shown}\">{}</file>\n", attached.note);
            images.push(attached.image);
            continue;
        } else if listed(CONVERTED, &kind) && path.is_file() {
            return Err(EarlyExit::fake(not_modelled(format_args!(
                "converting {shown}"
            ))));
        }
        let text = fs::File::open(&path).and_then(read_text).map_err(|error| {
            EarlyExit::omp(match error.kind() {
                io::ErrorKind::NotFound => format!("Error: File not found: {shown}"),
                io::ErrorKind::IsADirectory => {
                    format!("EISDIR: illegal operation on a directory, {shown}")
                }
                _ => format!("Error: Could not read file {shown}: {error}"),
            })
        })?;
        if !text.is_empty() {
            body += &format!("<file name=\"{shown}\">\n{text}\n</file>\n");
        }
    }
    let mut messages = world.args.messages.iter().cloned();
    body.extend(messages.next());
    let first = match stdin.filter(|text| !text.trim().is_empty()) {
        Some(stdin) if body.is_empty() => stdin,
        Some(stdin) => format!("{stdin}\n{body}"),
        None => body,
    };
    let first = Some(first).filter(|first| !first.is_empty() || !world.args.messages.is_empty());
    let texts = first.into_iter().chain(messages);
    // The first takes all the images.
    let prompts = texts.map(|text| InputPrompt {
        text,
        images: std::mem::take(&mut images),
    });
    Ok(prompts.collect())
}
