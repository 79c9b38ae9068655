//! What omp does with the images of a prompt for a model that reads only text, as all of a scenario's do.

use super::Agent;
use crate::omp::message::Message;
use crate::shared::clock::fingerprint;
use crate::shared::json::{Json, object};

impl Agent {
    /// The hidden notice that goes before a prompt with images. Its words and file names are not omp's.
    pub(super) fn image_notice(&self, images: &[Json]) -> Option<Message> {
        let describe = |image: &Json| {
            let name = fingerprint(image["data"].as_str().unwrap_or_default());
            let extension = match image["mimeType"].as_str().and_then(|it| it.split_once('/')) {
                Some((_, "jpeg")) => "jpg",
                Some((_, subtype)) => subtype,
                None => "png",
            };
            let text = format!(
                "<image path=\"local://image-{name:x}.{extension}\">\n[No model can see this image.]\n</image>"
            );
            object! {"type": "text", "text": text}
        };
        (!images.is_empty()).then(|| {
            let notice = object! {
                "role": "custom",
                "customType": "image-attachment-description",
                "content": Json::from_iter(images.iter().map(describe)),
                "display": false,
                "attribution": "user",
                "timestamp": self.world.clock.now_ms(),
            };
            Message::Other(notice.into())
        })
    }
}
