//! Finds the bridge's token as the extension's `token.ts` does, and warns in the same words.

#[cfg(unix)]
mod unix;

use std::path::Path;

use ompkit_protocol::bridge::{TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, Token};

#[cfg(unix)]
use unix::take_file;

/// The token, if there is one, and what omp's user is to be warned of.
pub(super) fn take_token() -> (Option<Token>, Option<String>) {
    let from_variable = Token::from_env();
    let Some(file) = std::env::var_os(TOKEN_FILE_VARIABLE).filter(|path| !path.is_empty()) else {
        return (from_variable, None);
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

#[cfg(windows)]
fn take_file(_: &Path) -> Result<Token, String> {
    Err("is not read, since the bridge needs Unix".into())
}
