//! What a client sends to the bridge, before `hello` and after.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ompkit::bridge::fuzz::client_frames(input));
