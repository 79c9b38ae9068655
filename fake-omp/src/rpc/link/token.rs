//! Finds the bridge's token as the extension's `token.ts` does, and warns in the same words.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ompkit_protocol::bridge::limits::TOKEN_FILE_BYTES;
use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, Token};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// The token, if there is one, and what omp's user is to be warned of.
pub(super) fn take_token() -> (Option<Token>, Option<String>) {
    let from_variable = Token::from_env();
    let Some(file) = std::env::var_os(TOKEN_FILE_VARIABLE).filter(|path| !path.is_empty()) else {
        let warning = from_variable.is_none().then(|| {
            format!(
                "{DIR_VARIABLE} is set, but neither {TOKEN_FILE_VARIABLE} nor {TOKEN_VARIABLE} is; the bridge is off"
            )
        });
        return (from_variable, warning);
    };
    match take_file(Path::new(&file)) {
        Ok(token) => (Some(token), None),
        Err(cause) => {
            let outcome = match from_variable {
                Some(_) => format!("{TOKEN_VARIABLE} is used instead"),
                None => "the bridge is off".to_owned(),
            };
            // The path is left out, in case it is the token itself in the wrong variable.
            let warning = format!("the file in {TOKEN_FILE_VARIABLE} {cause}; {outcome}");
            (from_variable, Some(warning))
        }
    }
}

/// Reads the file and removes it. An error says what is wrong with it, and it is then left alone.
fn take_file(path: &Path) -> Result<Token, String> {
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
