//! Reading a scenario from text or a file, and saying where a mistake is.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ompkit_protocol::text::decode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Builtin, FORMAT, Scenario};

/// The largest scenario file that is read.
pub const MAX_SCENARIO_BYTES: u64 = 64 << 20;

/// Why a scenario could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{origin}{cause}")]
pub struct Error {
    origin: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(":{line}: {message}")]
    Mistake { line: usize, message: String },
    #[error(
        ": scenario format {0} is not known to this release, which reads format {FORMAT}; update ompkit"
    )]
    Format(u32),
    #[error(": larger than the limit of {} MiB for a scenario", MAX_SCENARIO_BYTES >> 20)]
    TooLarge,
    #[error(": no such file or built-in scenario; `ompkit scenarios` lists the built-in ones")]
    Unknown,
    #[error(": cannot read the scenario: {0}")]
    Io(io::Error),
}

impl Error {
    /// The line of the mistake, from 1, if the text was at fault.
    pub fn line(&self) -> Option<usize> {
        match self.cause {
            Cause::Mistake { line, .. } => Some(line),
            _ => None,
        }
    }
}

impl Scenario {
    /// The built-in scenario of this name, or else the file at this path.
    pub fn find(name_or_path: impl AsRef<OsStr>) -> Result<Self, Error> {
        let wanted = name_or_path.as_ref();
        if let Some(builtin) = wanted.to_str().and_then(Builtin::named) {
            return builtin.parse();
        }
        Self::read(Path::new(wanted)).map_err(|error| match &error.cause {
            Cause::Io(io) if io.kind() == io::ErrorKind::NotFound => Error {
                cause: Cause::Unknown,
                ..error
            },
            _ => error,
        })
    }

    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        read_limited(path)
            .and_then(|bytes| parse(&name, &decode(&bytes)))
            .map_err(|cause| Error {
                origin: path.display().to_string(),
                cause,
            })
    }

    /// Parses TOML, or JSON if the text begins with `{`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        parse(name, text).map_err(|cause| Error {
            origin: name.into(),
            cause,
        })
    }
}

fn read_limited(path: &Path) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SCENARIO_BYTES + 1).read_to_end(&mut bytes))
        .map_err(Cause::Io)?;
    if bytes.len() as u64 > MAX_SCENARIO_BYTES {
        return Err(Cause::TooLarge);
    }
    Ok(bytes)
}

fn parse(name: &str, text: &str) -> Result<Scenario, Cause> {
    #[derive(Deserialize)]
    struct Header {
        format: Option<u32>,
    }

    // TOML keeps CRLF inside a multi-line string, and a checkout on Windows would change replies.
    let text = text.replace("\r\n", "\n");
    let parsed = from_text::<Scenario>(&text);
    // A later format will have keys that this one refuses, so its number is the better message.
    let format = match &parsed {
        Ok(scenario) => scenario.format,
        Err(_) => from_text::<Header>(&text)
            .ok()
            .and_then(|header| header.format),
    };
    match format {
        Some(other) if other != FORMAT => Err(Cause::Format(other)),
        _ => Ok(Scenario {
            name: name.into(),
            ..parsed?
        }),
    }
}

fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, Cause> {
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|error| Cause::Mistake {
            line: error.line(),
            message: error.to_string(),
        })
    } else {
        toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            Cause::Mistake {
                line: memchr::memchr_iter(b'\n', before).count() + 1,
                message: error.message().trim_end().into(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::unknown_key("[[reply]]\ntext = 'a'\n\n[[reply]]\ntxet = 'b'", 5, "txet")]
    #[case::wrong_type("\n[[reply]]\ntext = 3", 3, "a string or a list")]
    #[case::in_a_tool("[[reply]]\n\ntool = { nmae = 'bash' }", 3, "nmae")]
    #[case::syntax("[[reply]]\ntext = 'a", 2, "string")]
    #[case::two_ends(
        "[[reply]]\n[[reply]]\ncut = 'eof'\nfinish = 'stop'",
        2,
        "never finishes"
    )]
    #[case::status("[[reply]]\nerror = { status = 200, message = '' }", 1, "400 to 599")]
    #[case::repeat("[[reply]]\nrepeat = 0", 2, "from 1 up")]
    #[case::gate("[[reply]]\nhold = '../x'", 1, "letters")]
    #[case::path("[files]\n'../x' = ''", 2, "inside the working directory")]
    #[case::mark("[fault]\nstop_after = 'a b'", 2, "names no event")]
    #[case::endings("\n[fault]\nexit = 1\nhang = true", 2, "one way")]
    #[case::json("{\"reply\": [\n{\"txet\": 1}]}", 2, "txet")]
    fn a_mistake_is_reported_with_its_line(
        #[case] text: &str,
        #[case] line: usize,
        #[case] cause: &str,
    ) {
        let error = Scenario::parse("s", text).unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }

    #[rstest]
    fn a_later_format_is_refused(#[values("format = 2", "new = 1\nformat = 2")] text: &str) {
        let error = Scenario::parse("s", text).unwrap_err().to_string();
        assert!(error.contains("format 2"), "{error}");
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = Scenario::find("/dev/zero").unwrap_err().to_string();
        assert!(error.contains("64 MiB"), "{error}");
    }
}
