//! The images of a prompt, each in the form `{type: "image", data, mimeType}`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;

use crate::shared::json::{Json, object};

/// omp scales an image until each side has this many pixels.
const MIN_SIDE: f64 = 200.0;
const MAX_SIDE: f64 = 1568.0;

/// omp encodes a larger image anew.
const MAX_UNCHANGED_BYTES: usize = 125 << 10;

/// omp reads no larger image from a file.
const MAX_FILE_BYTES: u64 = 25 << 20;

/// Enough of a file to tell its kind.
const HEADER_BYTES: u64 = 32;

/// A WebP of one pixel. The fake has no codecs, so this stands for what omp has encoded anew.
const ENCODED_ANEW: &str = "UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==";

/// An image from a file.
pub(crate) struct Attached {
    pub(crate) image: Json,
    /// What omp tells the model of a change of size. Only the opening words are omp's.
    pub(crate) note: String,
}

/// None unless the file begins as an image does. Its name does not count.
pub(crate) fn read(path: &Path) -> Option<Attached> {
    path.metadata()
        .ok()
        .filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    (&mut file)
        .take(HEADER_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    let kind = mime_type(&bytes)?;
    file.read_to_end(&mut bytes).ok()?;
    let note = size(&bytes)
        .filter(|&size| scaled(size) != size)
        .map(|size| {
            let ([width, height], [to_width, to_height]) = (size, scaled(size));
            format!("[Image: original {width}x{height}, displayed at {to_width}x{to_height}.]")
        });
    let data = BASE64_STANDARD.encode(bytes);
    Some(Attached {
        image: object! {"type": "image", "mimeType": kind, "data": data}.into(),
        note: note.unwrap_or_default(),
    })
}

/// The image as omp keeps it and sends it on. What it cannot decode stays as it came.
pub(crate) fn as_sent(mut image: Json) -> Json {
    let bytes = image["data"]
        .as_str()
        .and_then(|it| BASE64_STANDARD.decode(it).ok());
    if let (Json::Object(fields), Some(bytes)) = (&mut image, bytes)
        && let Some((kind, size)) = mime_type(&bytes).zip(size(&bytes))
    {
        fields.set("mimeType", kind);
        if scaled(size) != size || bytes.len() > MAX_UNCHANGED_BYTES {
            fields.set("data", ENCODED_ANEW);
            fields.set("mimeType", "image/webp");
        }
    }
    image
}

/// The end of the name under which omp saves an image of this type.
pub(crate) fn extension(mime_type: &Json) -> &'static str {
    match mime_type.as_str().unwrap_or_default() {
        "image/jpeg" | "image/jpg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        _ => "png",
    }
}

fn mime_type(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

fn size(bytes: &[u8]) -> Option<[f64; 2]> {
    let size = imagesize::blob_size(bytes).ok()?;
    Some([size.width as f64, size.height as f64])
}

/// The proportions stay for as long as both sides can be within bounds.
fn scaled([width, height]: [f64; 2]) -> [f64; 2] {
    let (short, long) = (width.min(height).max(1.0), width.max(height).max(1.0));
    let factor = (MIN_SIDE / short).max(1.0).min(MAX_SIDE / long);
    [width, height].map(|side| (side * factor).round().clamp(MIN_SIDE, MAX_SIDE))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::within_bounds([200.0, 1568.0], [200.0, 1568.0])]
    #[case::too_small([1.0, 2.0], [200.0, 400.0])]
    #[case::too_large([3136.0, 1000.0], [1568.0, 500.0])]
    #[case::a_strip([3000.0, 10.0], [1568.0, 200.0])]
    fn an_image_is_scaled_into_bounds(#[case] size: [f64; 2], #[case] expected: [f64; 2]) {
        assert_eq!(scaled(size), expected);
    }
}
