//! The sessions on disk, as ACP finds and lists them. omp looks in its own folders alone, so one
//! that was saved under `--session-dir` is lost once it is closed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::connection::{MethodResult, field, shown};
use super::session::absolute;
use crate::omp::session::Session;
use crate::omp::world::World;
use crate::shared::json::{Json, Object, object};

const PAGE_SIZE: usize = 50;

/// omp reads no more of a transcript to list it, so `messageCount` is too low for a longer one.
const LISTED_BYTES: u64 = 4096;

pub(super) fn find(world: &World, id: &str) -> Option<PathBuf> {
    let end = format!("_{id}.jsonl");
    let has_id = |path: &PathBuf| path.to_string_lossy().ends_with(&end);
    Session::stored(world, None).into_iter().find(has_id)
}

pub(super) fn list(world: &World, params: &Json) -> MethodResult {
    let given = |value: &&Json| !matches!(value, Json::Undefined | Json::Null) && *value != "";
    let cwd = Some(field(params, "cwd")?).filter(given);
    let cwd = cwd.map(absolute).transpose()?;
    let offset = match Some(&params["cursor"]).filter(given).map(shown) {
        None => 0,
        Some(cursor) => cursor
            .parse()
            .or(Err(format!("Invalid ACP session cursor: {cursor}")))?,
    };
    let folder_of = cwd.as_deref().filter(|_| world.args.session_dir.is_none());
    let paths = Session::stored(world, folder_of);
    let is_wanted = |listed: &Object| {
        cwd.as_deref()
            .is_none_or(|cwd| listed["cwd"] == Json::from(cwd))
    };
    let listed = paths.iter().filter_map(|path| describe(path));
    let mut rest = listed.filter(is_wanted).skip(offset);
    let page: Vec<_> = rest.by_ref().take(PAGE_SIZE).collect();
    let next = rest.next().map(|_| (offset + PAGE_SIZE).to_string());
    Ok(object! {"sessions": page, "nextCursor": next})
}

fn describe(path: &Path) -> Option<Object> {
    let (file, mut start) = (File::open(path).ok()?, Vec::new());
    let metadata = file.metadata().ok()?;
    file.take(LISTED_BYTES).read_to_end(&mut start).ok()?;
    let lines = start.split(|&byte| byte == b'\n');
    let header: Json = lines
        .flat_map(serde_json::from_slice)
        .find(|line: &Json| line["type"] == "session")?;
    let messages = memmem::find_iter(&start, br#"{"type":"message""#).count();
    Some(object! {
        "sessionId": &header["id"],
        "cwd": &header["cwd"],
        "title": &header["title"],
        "updatedAt": humantime::format_rfc3339_millis(metadata.modified().ok()?).to_string(),
        "_meta": object! {"messageCount": messages, "size": metadata.len()},
    })
}
