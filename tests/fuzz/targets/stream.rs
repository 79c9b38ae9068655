//! An agent's stdout. The first byte chooses the kind, and how the rest is cut into chunks.

#![no_main]

use ompkit::agent::{AgentKind, Reader};

/// omp has most of the code, and so most of the runs.
const KINDS: [AgentKind; 8] = [
    AgentKind::Omp,
    AgentKind::Omp,
    AgentKind::Omp,
    AgentKind::Claude,
    AgentKind::Codex,
    AgentKind::Opencode,
    AgentKind::Antigravity,
    AgentKind::Command,
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, stream)) = input.split_first() else {
        return;
    };
    let choice = usize::from(choice);
    let [whole, chunked] = [usize::MAX, 1 + choice / KINDS.len()].map(|size| {
        let mut reader = Reader::new(KINDS[choice % KINDS.len()]);
        stream.chunks(size).for_each(|chunk| reader.push(chunk));
        reader.finish()
    });
    assert_eq!(whole, chunked);
    assert!(whole.answer().is_none_or(|text| !text.trim().is_empty()));
});
