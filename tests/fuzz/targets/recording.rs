//! A recording as it is read back, and the scrubbing of what goes into one.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fake_omp::replay::fuzz(input);
    fake_omp::shared::mask::fuzz(input);
});
