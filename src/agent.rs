//! Runs one turn of a coding-agent CLI and reads its answer.
