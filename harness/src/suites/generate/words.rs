//! What is said. The words are ones that omp never uses, so that none is taken for a quotation
//! where it comes in omp's own sentences.

use serde_json::Value;

use super::dice::Dice;

const WORDS: &[&str] = &[
    "Kestrel",
    "marzipan",
    "結論：マージ可。",
    "naïve",
    "🦀",
    "quokka",
];
const JOINTS: &[&str] = &[
    " ", " ", " ", ". ", "\n", "\n\n", "\t", " \"", " \\ ", "\u{2028}",
];

/// What omp reads in a model's text. Each `|` is a place where a delta may end.
const MARKUP: &[&str] = &[
    "<th|ink>|tapir|</thi|nk>",
    "<thinking>|tapir|</thinking>",
    "<scratchpad>tapir|",
    "`|<think>|`",
    "\n``|`rs\n|<think>\n|```\n",
    "\n```thin|king\n|tapir\n|```\n",
    "</think>",
    " <| ",
];

/// The one tag in [`MARKUP`] that is never closed.
pub(super) const OPEN_TAG: &str = "<scratchpad>";

/// The file that every conversation's project has.
pub(super) const NOTES: (&str, &str) = ("notes.txt", "Kestrel\n結論\n");

/// The project's own command, which the last form of [`prompt`] uses.
pub(super) const COMMAND: (&str, &str) = (".omp/commands/ponder.md", "Ponder $ARGUMENTS.\n");

pub(super) fn word(dice: &mut Dice) -> &'static str {
    dice.pick(WORDS)
}

/// A few words on one line.
pub(super) fn line(dice: &mut Dice) -> String {
    (0..dice.within(1..=3))
        .map(|_| word(dice))
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn prompt(dice: &mut Dice) -> String {
    let line = format!("Ocelot{} {}", dice.within(100..=999), line(dice));
    match dice.within(1..=12) {
        1 => format!("{line} @{}", NOTES.0),
        2 => format!("{line} ultrathink"),
        3 => format!("{line}\n\n  {}", word(dice)),
        4 => format!("/ponder {line}"),
        _ => line,
    }
}

/// The deltas of a text.
pub(super) fn deltas(dice: &mut Dice, with_markup: bool) -> Value {
    let mut text = String::from(word(dice));
    for _ in 0..dice.within(0..=4) {
        let joint = if with_markup && dice.one_in(6) {
            dice.pick(MARKUP)
        } else {
            dice.pick(JOINTS)
        };
        text += &format!("|{joint}|{}", word(dice));
    }
    text += dice.pick(&["", "", ".", "\n", "?"]);
    let mut deltas = vec![String::new()];
    for (place, piece) in text.split('|').enumerate() {
        if place > 0 && dice.one_in(2) {
            deltas.push(String::new());
        }
        let last = deltas.len() - 1;
        deltas[last] += piece;
    }
    deltas.retain(|delta| !delta.is_empty());
    deltas.into()
}
