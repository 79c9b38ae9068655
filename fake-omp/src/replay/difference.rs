//! Says how a recorded call differs from the one being made, without the secrets of either.

use super::cues::ClientLine;
use super::likeness::{Comparer, Likeness, split_arguments, without_ids};
use super::{Strictness, quote};
use crate::shared::mask::Masker;
use crate::shared::recording::Header;

pub(super) struct Difference {
    /// For choosing the nearest call: how many parts differ, and how much text.
    pub(super) size: (usize, usize),
    pub(super) words: String,
}

impl Difference {
    /// Puts the name of the part that differs before the words.
    pub(super) fn of_part(self, name: &str) -> Self {
        let words = format!("{name} has {}", self.words);
        Self { words, ..self }
    }
}

pub(super) fn of_arguments(header: &Header, args: &[String]) -> Difference {
    let [recorded, given] = [&header.args, args].map(|args| Masker::of_command(args).words(args));
    let ((mut recorded, _), (mut given, _)) = (split_arguments(&recorded), split_arguments(&given));
    let comparer = Comparer::of(header, Strictness::Strict);
    given.retain(|given| {
        let is_alike = |recorded: &&str| comparer.text(recorded, given) != Likeness::Different;
        let alike = recorded.iter().position(is_alike);
        alike.map(|index| recorded.remove(index)).is_none()
    });
    let list = |words: &[&str]| {
        words
            .iter()
            .map(|word| quote(word))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let words = match (&recorded[..], &given[..]) {
        ([], []) => "the arguments stand in another order, or a masked one differs".into(),
        ([recorded], [given]) => return of_texts(header, recorded, given).of_part("an argument"),
        ([], given) => format!("the arguments lack {}", list(given)),
        (recorded, []) => format!("the arguments also have {}", list(recorded)),
        (recorded, given) => format!(
            "the arguments have {} where this call has {}",
            list(recorded),
            list(given)
        ),
    };
    Difference {
        size: (recorded.len() + given.len(), 0),
        words,
    }
}

pub(super) fn of_commands(
    header: &Header,
    recorded: Option<&ClientLine>,
    given: &ClientLine,
) -> Difference {
    // The id would always be the first difference.
    let shown = |command: &ClientLine| {
        let mut body = without_ids(command.body.clone());
        body.sort_all_objects();
        body.to_string()
    };
    of_texts(
        header,
        &recorded.map(shown).unwrap_or_default(),
        &shown(given),
    )
}

pub(super) fn of_texts(header: &Header, recorded: &str, given: &str) -> Difference {
    let rests = Comparer::of(header, Strictness::Strict).first_difference(recorded, given);
    let ends = rests[0].bytes().rev().zip(rests[1].bytes().rev());
    let common_end = ends.take_while(|(a, b)| a == b).count();
    // The name of a secret may stand before the first difference.
    let [recorded, given] = [(recorded, rests[0]), (given, rests[1])].map(|(text, rest)| {
        let start = text.len() - rest.len();
        let end = text.floor_char_boundary(start + super::QUOTED_CHARS * char::MAX_LEN_UTF8 + 1);
        quote(&Masker::default().part(text, start..end))
    });
    Difference {
        size: (1, rests[0].len() + rests[1].len() - 2 * common_end),
        words: format!("{recorded} where this call has {given}"),
    }
}
