//! A user's file on its way to a view, a page and a scenario.

#![no_main]

use fake_omp::timeline::{Detail, Source, Style};
use ompkit_harness::commands::{convert, page};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = std::env::temp_dir().join(format!("ompkit-fuzz-{}", std::process::id()));
    std::fs::write(&path, input).unwrap();
    let read = Source::File(path.clone()).read(Detail::Frames, &mut |_| ());
    std::fs::remove_file(path).unwrap();
    if let Ok(timeline) = read {
        timeline.view(Style::default());
        let timelines = [timeline];
        page::html("fuzz", &timelines);
        let _ = convert::scenario(&timelines);
    }
});
