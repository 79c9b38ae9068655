//! Reading a file that a user names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The text of a file of at most `max_bytes`. It is read once, so it may be a pipe.
pub(crate) fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)? as u64
        > max_bytes
    {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            max_bytes >> 20
        )));
    }
    Ok(ompkit_protocol::text::decode(&bytes).into_owned())
}
