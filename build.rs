//! Links the programs that play omp at a fixed address, where Linux allows it.
//!
//! A test suite starts them thousands of times, and relocating one takes longer than its turn.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let is_dynamic = !target("FEATURE").contains("crt-static");
    if target("OS") == "linux" && target("ENV") == "gnu" && is_dynamic {
        for program in ["fake-omp", "ompkit"] {
            println!("cargo::rustc-link-arg-bin={program}=-no-pie");
        }
    }
}
