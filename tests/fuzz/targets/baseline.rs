//! A baseline as it is opened, and raw streams on their way through the normaliser and the comparison.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ompkit_harness::alarm::baseline::fuzz(input));
