//! The larger images of a transcript, which omp keeps in files that are named by their hash.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::TranscriptEntry;
use crate::omp::image;
use crate::omp::world::World;
use crate::shared::json::{Json, Object};
use crate::shared::os;

/// An image of fewer characters stays in the transcript.
const MIN_BASE64_CHARS: usize = 1024;

const REFERENCE: &str = "blob:sha256:";

pub(super) fn folder(world: &World) -> PathBuf {
    world.agent_folder.join("blobs")
}

/// Saves the entry's images, and gives it with references in their place. None if it has no image.
pub(super) fn stored(
    folder: &Path,
    entry: &TranscriptEntry,
) -> io::Result<Option<TranscriptEntry>> {
    let line = entry.line();
    if line.len() < MIN_BASE64_CHARS || !line.contains(r#""type":"image""#) {
        return Ok(None);
    }
    let (mut entry, mut files) = (entry.clone(), Vec::new());
    entry.amend(|message| {
        for image in images(message) {
            let data = image["data"]
                .as_str()
                .filter(|it| it.len() >= MIN_BASE64_CHARS);
            if let Some(bytes) = data.and_then(|data| BASE64_STANDARD.decode(data).ok()) {
                let hash = hmac_sha256::Hash::hash(&bytes).map(|byte| format!("{byte:02x}"));
                let (hash, extension) = (hash.concat(), image::extension(&image["mimeType"]));
                image.set("data", format!("{REFERENCE}{hash}"));
                files.push(([format!("{hash}.{extension}"), hash], bytes));
            }
        }
    });
    for (names, bytes) in files {
        os::create_private_folder(folder)?;
        names
            .iter()
            .try_for_each(|name| fs::write(folder.join(name), &bytes))?;
    }
    Ok(Some(entry))
}

/// Puts the images back. As in omp, a reference to a file that is gone stays as it is.
pub(super) fn restore(folder: &Path, entry: &mut TranscriptEntry) {
    if !entry.line().contains(REFERENCE) {
        return;
    }
    entry.amend(|message| {
        for image in images(message) {
            let hash = image["data"]
                .as_str()
                .and_then(|it| it.strip_prefix(REFERENCE));
            let hash = hash.filter(|hash| hash.bytes().all(|it| it.is_ascii_hexdigit()));
            if let Some(bytes) = hash.and_then(|hash| fs::read(folder.join(hash)).ok()) {
                image.set("data", BASE64_STANDARD.encode(bytes));
            }
        }
    });
}

fn images(message: &mut Object) -> impl Iterator<Item = &mut Object> {
    let blocks = match message.get_mut("content") {
        Some(Json::Array(blocks)) => &mut blocks[..],
        _ => &mut [],
    };
    blocks.iter_mut().filter_map(|block| match block {
        Json::Object(block) if block["type"] == "image" => Some(block),
        _ => None,
    })
}
