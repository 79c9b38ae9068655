//! Takes the token from a file that only this user can have read.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ompkit_protocol::bridge::Token;
use ompkit_protocol::bridge::limits::TOKEN_FILE_BYTES;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Reads the file and removes it. An error says what is wrong with it, and it is then left alone.
pub(super) fn take_file(path: &Path) -> Result<Token, String> {
    let unreadable = |error: io::Error| format!("cannot be read ({error})");
    // Without `NONBLOCK`, opening a named pipe would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(opened) => File::from(opened),
        Err(Errno::NOENT) => return Err("does not exist".into()),
        Err(Errno::LOOP) => return Err("is a symlink".into()),
        Err(error) => return Err(unreadable(error.into())),
    };
    let user = rustix::process::geteuid().as_raw();
    judge(&file.metadata().map_err(unreadable)?, user)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    fs::remove_file(path).map_err(|error| format!("cannot be removed ({error})"))?;
    Ok(Token::new(String::from_utf8_lossy(&bytes)))
}

fn judge(file: &Metadata, user: u32) -> Result<(), String> {
    let mode = file.mode() & 0o777;
    Err(if !file.is_file() {
        "is not a regular file".to_owned()
    } else if file.nlink() != 1 {
        format!("has {} names, not one", file.nlink())
    } else if file.uid() != user {
        "belongs to another user".to_owned()
    } else if mode != 0o600 {
        format!("has mode {mode:04o}, not 0600")
    } else if !(1..=TOKEN_FILE_BYTES).contains(&file.len()) {
        format!("has {} bytes, not 1 to {TOKEN_FILE_BYTES}", file.len())
    } else {
        return Ok(());
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The one refusal that an end-to-end test cannot set up without being root.
    #[test]
    fn another_users_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "token").unwrap();
        let found = file.path().metadata().unwrap();
        assert_eq!(judge(&found, found.uid()), Ok(()));
        let refusal = judge(&found, found.uid() + 1);
        assert_eq!(refusal.unwrap_err(), "belongs to another user");
    }
}
