//! The test that a call belongs to, after which its recording is named.

use super::os::variable;

/// The fixtures set it, and any test may.
pub const VARIABLE: &str = "OMPKIT_TEST";

/// pytest tells it to every process of a test, also one that uses no fixture of ours.
pub fn of_call() -> Option<String> {
    let of_pytest = || {
        let name = variable("PYTEST_CURRENT_TEST")?.into_string().ok()?;
        // The phase follows in brackets.
        Some(name.rsplit_once(" (")?.0.to_owned())
    };
    let named = variable(VARIABLE).map(|it| it.display().to_string());
    named.or_else(of_pytest)
}
