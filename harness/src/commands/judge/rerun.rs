//! Commands for a person to paste. Each is one line that a report shows unchanged.

use std::ffi::{OsStr, OsString};

use fake_omp::shared::mask::Masker;
use ompkit_protocol::text::inert_line;

use super::{DEFAULT_LIMIT, Options};

/// The command that judges one fault.
pub(super) fn command(fault: &str, options: &Options) -> String {
    let mut command = format!("{} judge --only {fault}", quote(&options.invoked_as));
    let limit = Some(options.limit).filter(|&limit| limit != DEFAULT_LIMIT);
    for (flag, time) in [
        ("timeout", limit),
        ("driver-timeout", options.driver_timeout),
    ] {
        if let Some(time) = time.map(humantime::format_duration) {
            command += &format!(" --{flag} {}", time.to_string().replace(' ', ""));
        }
    }
    if options.read_only {
        command += " --read-only";
    }
    for model in &options.models {
        command += &format!(" --model {}", quote(model.as_ref()));
    }
    for word in options.target.iter().flat_map(|target| &target.arguments) {
        command += &format!(" {}", quote(word.as_ref()));
    }
    format!("{command} -- {}", join(&options.driver))
}

pub(super) fn join(words: &[OsString]) -> String {
    let texts: Vec<String> = words.iter().map(|it| it.display().to_string()).collect();
    let masked = Masker::of_command(&texts).command_words(&texts);
    // A word that is not UTF-8 stays as it is, unless it holds a secret.
    let quoted = words
        .iter()
        .zip(texts)
        .zip(masked)
        .map(|((word, text), masked)| {
            quote(if masked == text {
                word
            } else {
                masked.as_ref()
            })
        });
    quoted.collect::<Vec<_>>().join(" ")
}

fn quote(word: &OsStr) -> String {
    let plain = word.to_str().filter(|word| inert_line(word) == *word);
    if let Some(quoted) = plain.and_then(|word| shlex::try_quote(word).ok()) {
        return quoted.into_owned();
    }
    // Such as a script of several lines. Not every `sh` knows `$'…'`.
    let spell = |&byte: &u8| match byte {
        b'\n' => r"\n".into(),
        b' '..=b'~' if !br"'\!".contains(&byte) => char::from(byte).to_string(),
        _ => format!(r"\0{byte:03o}"),
    };
    let spelt: String = word.as_encoded_bytes().iter().map(spell).collect();
    format!("\"$(printf %b '{spelt}')\"")
}
