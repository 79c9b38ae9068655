//! omp's own words in the result of a tool that it has aborted. Nothing else tells of the abort.

/// A result begins or ends with one of these, in omp 17.3.5 to 18.3.4.
pub const NOTICES: &[&str] = &[
    "Command aborted",
    "[Command aborted]",
    "[Command cancelled]",
    "Operation aborted",
    "Tool execution was aborted",
    "Tool was not executed because the run was aborted",
];
