//! A scenario, in TOML or JSON.

#![no_main]

use fake_omp::shared::scenario::Scenario;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Scenario::parse("fuzzed", text) {
        Ok(scenario) => scenario
            .steps()
            .iter()
            .for_each(|step| drop(step.argv("id"))),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
