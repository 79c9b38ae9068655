//! What the extension sends to the sidecar.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ompkit::bridge::fuzz::host_lines(input));
