//! Reads a saved recording again, and points to what still looks like a secret.
//!
//! It goes by the files alone, not by what the index says was removed, so it also covers a recording
//! of an earlier release, one made with `--no-scrub`, and one that was edited.

use std::fmt;
use std::sync::Arc;

use crate::shared::recording::{Recording, Stream};

use super::{CLIENT_TEXT, KnownValues, Scope, Scrubber, scrub_words};

/// A place that a person should look at. It does not hold what stands there.
pub struct Suspect {
    place: String,
    what: String,
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.what)
    }
}

/// What the rules would mask, given this process's environment, and any long random string.
pub fn suspects(recording: &Recording) -> Vec<Suspect> {
    // A path is no secret, and this home need not be the one that was recorded.
    let known = Arc::new(KnownValues::without_home());
    let mut suspects = in_header("argument", &recording.header.args, &known);
    if let Some(played) = &recording.header.played {
        suspects.extend(in_header("file", &played.files, &known));
    }
    let is_conversation = recording.header.is_conversation();
    for stream in Stream::ALL {
        let bytes = &recording.bytes[stream];
        let mut scrubber = Scrubber::new(
            Arc::clone(&known),
            stream.has_frames(is_conversation),
            Scope::Suspects,
        );
        scrubber.whole(bytes);
        let mut removals = scrubber.take_removals();
        removals.retain(|removal| removal.what != CLIENT_TEXT);
        removals.sort_by_key(|removal| removal.at);
        removals.dedup_by_key(|removal| removal.at);
        let line_starts: Vec<usize> = crate::shared::recording::lines(bytes)
            .map(|line| line.start)
            .collect();
        for removal in removals {
            let line = line_starts.partition_point(|&start| start <= removal.at);
            let column = removal.at - line_starts[line - 1] + 1;
            suspects.push(Suspect {
                place: format!("{}:{line}:{column}", stream.file_name(is_conversation)),
                what: removal.what.into(),
            });
        }
    }
    suspects
}

fn in_header(name: &str, texts: &[String], known: &KnownValues) -> Vec<Suspect> {
    let mut words = texts.to_vec();
    let removals = scrub_words(&mut words, known, Scope::Suspects);
    let (mut suspects, mut start) = (Vec::new(), 0);
    for (number, word) in (1..).zip(&words) {
        let place = start..start + word.len();
        let masked = removals
            .iter()
            .filter(|removal| place.contains(&removal.at));
        suspects.extend(masked.map(|removal| Suspect {
            place: format!("recording.jsonl:1, {name} {number}"),
            what: removal.what.to_string(),
        }));
        start = place.end;
    }
    suspects
}
