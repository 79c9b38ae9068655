//! A scripted stand-in for omp.

fn main() -> std::process::ExitCode {
    match std::env::args_os().nth(1) {
        Some(first) if first == "--fixture" => fake_omp::fixture_command(),
        _ => fake_omp::main(),
    }
}
