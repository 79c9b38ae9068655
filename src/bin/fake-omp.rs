//! A scripted stand-in for omp.

fn main() -> std::process::ExitCode {
    fake_omp::main()
}
