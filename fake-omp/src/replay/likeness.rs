//! Whether a call is the one that was recorded, on another machine and another day.

use serde_json::Value;

use super::Strictness;
use super::volatile::{
    absolute_path, extension, file_name, is_temporary, without_generated, words,
};
use crate::shared::argv::{CommandLine, split_attached};
use crate::shared::mask::is_masked_prose;
use crate::shared::recording::{Header, Masked, ToolText};

/// These say where or how long omp runs, and not what it is asked. Each takes a value.
const VOLATILE_FLAGS: [&str; 6] = [
    "--max-time",
    "--cwd",
    "--session-dir",
    "--api-key",
    "--provider-session-id",
    "--prompt-cache-key",
];

/// Fewer stars in a row are more likely a glob or Markdown than a mask.
pub(super) const MASK: &str = "***";

/// From the best to the worst, so the likeness of a whole is the greatest of its parts'.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// As far as the recording's masks let one see.
    Same,
    /// But for what changes from one run to the next: folders, timeouts, ids, times and ports.
    Alike,
    /// Alike, if a temporary file with another name is the same file.
    Vague,
    Different,
}

/// Compares with what one recording holds.
#[derive(Clone, Copy)]
pub(super) struct Comparer {
    masked: Masked,
    /// A string in a client's message may be masked as prose is.
    has_masked_tool_text: bool,
    strictness: Strictness,
}

impl Comparer {
    pub(super) fn of(header: &Header, strictness: Strictness) -> Self {
        Self {
            masked: header.masked,
            has_masked_tool_text: header.tool_text == Some(ToolText::Masked),
            strictness,
        }
    }

    pub(super) fn arguments(self, recorded: &[String], given: &[String]) -> Likeness {
        let ((recorded, recorded_volatile), (given, given_volatile)) =
            (split_arguments(recorded), split_arguments(given));
        let volatile = self.each(&recorded_volatile, &given_volatile, Self::text);
        self.each(&recorded, &given, Self::text)
            .max(volatile.min(Likeness::Alike))
    }

    /// Two messages from a client. Their ids are the caller's to choose.
    pub(super) fn command(self, recorded: &Value, given: &Value) -> Likeness {
        self.value(&without_ids(recorded.clone()), &without_ids(given.clone()))
    }

    pub(super) fn value(self, recorded: &Value, given: &Value) -> Likeness {
        match (recorded, given) {
            (Value::String(recorded), Value::String(given)) if self.has_masked_tool_text => {
                let masked = Masked::Prose;
                Self { masked, ..self }.text(recorded, given)
            }
            (Value::String(recorded), Value::String(given)) => self.text(recorded, given),
            (Value::Array(recorded), Value::Array(given)) => {
                let [recorded, given] = [recorded, given].map(Vec::from_iter);
                self.each(&recorded, &given, Self::value)
            }
            (Value::Object(recorded), Value::Object(given)) if recorded.len() == given.len() => {
                let field = |(key, recorded): (&String, &Value)| match given.get(key) {
                    Some(given) => self.field(key, recorded, given),
                    None => Likeness::Different,
                };
                recorded.iter().map(field).max().unwrap_or(Likeness::Same)
            }
            _ if recorded == given => Likeness::Same,
            _ => Likeness::Different,
        }
    }

    pub(super) fn field(self, key: &str, recorded: &Value, given: &Value) -> Likeness {
        if key.contains("timeout") && given != recorded {
            return Likeness::Alike;
        }
        self.value(recorded, given)
    }

    /// The texts of the files that two calls give as prompts.
    pub(super) fn files(self, recorded: &[String], given: &[String]) -> Likeness {
        let [recorded, given] =
            [recorded, given].map(|it| it.iter().map(String::as_str).collect::<Vec<_>>());
        self.each(&recorded, &given, Self::text)
    }

    /// A prompt or an argument. Git on Windows may have changed its line ends, so white space is free.
    pub(super) fn text(self, recorded: &str, given: &str) -> Likeness {
        if recorded == given {
            return Likeness::Same;
        }
        if self.masked == Masked::Prose && is_masked_prose(recorded) {
            // Only its length is left to go by.
            return match self.strictness {
                _ if recorded.len() == given.len() => Likeness::Alike,
                Strictness::Lenient => Likeness::Vague,
                Strictness::Strict => Likeness::Different,
            };
        }
        let by_words = self.each(&words(recorded), &words(given), Self::word);
        // A path or a secret may hold spaces.
        let is_one_line = !recorded.contains('\n') && !given.contains('\n');
        let whole = match self.strictness {
            _ if !is_one_line => self.masks(recorded, given),
            Strictness::Lenient => self.word(recorded, given),
            // Taken as one word, a line with an id in it would have all its numbers ignored.
            Strictness::Strict => self.masks(recorded, given).min(self.paths(recorded, given)),
        };
        whole.min(by_words.max(Likeness::Alike))
    }

    /// The words of two texts from the first that differs, for a person to read.
    pub(super) fn first_difference<'a>(self, recorded: &'a str, given: &'a str) -> [&'a str; 2] {
        let texts = [recorded, given];
        let [recorded, given] = texts.map(words);
        let pairs = recorded.iter().zip(&given);
        let alike = pairs.take_while(|(a, b)| self.word(a, b) != Likeness::Different);
        let count = alike.count();
        let rest = |text: &'a str, word: Option<&&str>| match word {
            Some(word) => &text[word.as_ptr().addr() - text.as_ptr().addr()..],
            None => "",
        };
        [
            rest(texts[0], recorded.get(count)),
            rest(texts[1], given.get(count)),
        ]
    }

    fn each<T: ?Sized>(
        self,
        recorded: &[&T],
        given: &[&T],
        compare: fn(Self, &T, &T) -> Likeness,
    ) -> Likeness {
        if recorded.len() != given.len() {
            return Likeness::Different;
        }
        let pairs = recorded.iter().zip(given);
        let each = pairs.map(|(recorded, given)| compare(self, recorded, given));
        each.max().unwrap_or(Likeness::Same)
    }

    fn word(self, recorded: &str, given: &str) -> Likeness {
        if recorded == given {
            return Likeness::Same;
        }
        let as_paths = self.paths(recorded, given);
        let as_generated = if without_generated(recorded) == without_generated(given) {
            Likeness::Alike
        } else {
            Likeness::Different
        };
        self.masks(recorded, given).min(as_paths).min(as_generated)
    }

    /// The folders above a file differ between machines, so its name decides.
    fn paths(self, recorded: &str, given: &str) -> Likeness {
        let (Some(recorded), Some(given)) = (absolute_path(recorded), absolute_path(given)) else {
            return Likeness::Different;
        };
        if self.word(file_name(recorded), file_name(given)) != Likeness::Different {
            Likeness::Alike
        } else if is_temporary(recorded)
            && is_temporary(given)
            && extension(recorded) == extension(given)
        {
            Likeness::Vague
        } else {
            Likeness::Different
        }
    }

    /// Takes each mask of the recording for any text on one line.
    fn masks(self, recorded: &str, given: &str) -> Likeness {
        if self.masked == Masked::Nothing || !recorded.contains(MASK) {
            return Likeness::Different;
        }
        let visible = recorded
            .split(MASK)
            .map(|part| part.trim_start_matches('*'));
        let mut parts = visible.collect::<Vec<_>>().into_iter();
        let first = parts.next().unwrap_or_default();
        let last = parts.next_back().unwrap_or_default();
        let between = given
            .strip_prefix(first)
            .and_then(|rest| rest.strip_suffix(last));
        let rest = between.and_then(|between| {
            parts.try_fold(between, |rest, part| {
                let (hidden, rest) = rest.split_once(part)?;
                (!hidden.contains('\n')).then_some(rest)
            })
        });
        let word_count = |text: &str| text.split_whitespace().count();
        if rest.is_none_or(|hidden| hidden.is_empty() || hidden.contains('\n')) {
            Likeness::Different
        } else if recorded.len() == given.len() {
            // A mask is as long as what it hides.
            Likeness::Same
        } else if self.strictness == Strictness::Lenient
            || word_count(recorded) == word_count(given)
        {
            Likeness::Alike
        } else {
            Likeness::Different
        }
    }
}

/// A frame without what is chosen anew in each run: its id, and in ACP the folder, the session,
/// the terminal, the time and the client's own version.
pub(super) fn without_ids(mut frame: Value) -> Value {
    const IN_ACP: [(&str, &str); 9] = [
        ("/params", "cwd"),
        ("/params", "clientInfo"),
        ("/params", "sessionId"),
        ("/params/update", "updatedAt"),
        ("/result", "sessionId"),
        ("/result", "terminalId"),
        // What a terminal has shown so far depends on when it is asked.
        ("/result", "output"),
        ("/result", "truncated"),
        ("/result", "exitStatus"),
    ];
    for (within, key) in IN_ACP.into_iter().chain([("", "id")]) {
        if let Some(Value::Object(fields)) = frame.pointer_mut(within) {
            fields.remove(key);
        }
    }
    frame
}

/// The arguments that say what omp is asked, and the volatile ones. `--flag=value` is two.
pub(super) fn split_arguments(args: &[String]) -> (Vec<&str>, Vec<&str>) {
    let line = CommandLine::of_recording(args);
    let (mut telling, mut volatile) = (Vec::new(), Vec::new());
    for (place, word) in args.iter().enumerate() {
        let is_volatile = line
            .flag_at(place)
            .is_some_and(|flag| VOLATILE_FLAGS.contains(&flag));
        let part = if is_volatile {
            &mut volatile
        } else {
            &mut telling
        };
        match split_attached(word) {
            (flag, Some(value)) if place < line.end_of_flags => part.extend([flag, value]),
            _ => part.push(word.as_str()),
        }
    }
    (telling, volatile)
}

#[cfg(test)]
mod tests {
    use super::Likeness::*;
    use super::*;
    use crate::replay::Strictness::*;
    use rstest::rstest;

    fn comparer(masked: Masked, strictness: Strictness) -> Comparer {
        let header = Header::of(Vec::new());
        Comparer::of(&Header { masked, ..header }, strictness)
    }

    #[rstest]
    #[case::another_secret(Masked::Secrets, "use *****", "use abcdefg", Alike)]
    #[case::no_secret(Masked::Secrets, "use *****", "use ", Different)]
    #[case::more_words(Masked::Secrets, "use *****", "use it and delete all", Different)]
    #[case::number_beside_an_id(
        Masked::Secrets,
        "fix 12 at 9f3ab27",
        "fix 13 at 9f3ab27",
        Different
    )]
    #[case::command(Masked::Secrets, "/review src/a.rs", "/delete src/a.rs", Different)]
    #[case::path_with_spaces(Masked::Secrets, "/tmp/my run/a.md", "/tmp/other/a.md", Alike)]
    #[case::empty_for_prose(Masked::Prose, "xxx xx", "", Different)]
    fn a_strict_replay_takes_no_other_prompt_for_the_recorded_one(
        #[case] masked: Masked,
        #[case] recorded: &str,
        #[case] given: &str,
        #[case] expected: Likeness,
    ) {
        assert_eq!(comparer(masked, Strict).text(recorded, given), expected);
    }

    #[rstest]
    #[case::same("Review a.rs", "Review a.rs", Same)]
    #[case::line_ends("a\nb\n", "a\r\nb", Alike)]
    #[case::own_home("Read /home/******/a.rs", "Read /home/tester/a.rs", Same)]
    #[case::other_home(
        "Read (/home/******/p/a.rs).",
        "Read (/Users/runner/work/p/a.rs).",
        Alike
    )]
    #[case::just_the_home("in /home/******", "in /Users/runner", Alike)]
    #[case::other_file("Read /home/******/a.rs", "Read /home/tester/b.rs", Different)]
    #[case::temporary_folder(
        "@/tmp/.tmpAbC/prompt.md",
        "@/var/folders/x/T/.tmpXyZ/prompt.md",
        Alike
    )]
    #[case::path_with_spaces("/tmp/my run/a.md", "/tmp/other/a.md", Alike)]
    #[case::temporary_file("/tmp/tmpab_cd.md", "/home/runner/work/_temp/tmpzzyy.md", Vague)]
    #[case::other_temporary_file("/tmp/.tmpAbC/a.rs", "/tmp/.tmpXyZ/b.rs", Different)]
    #[case::sentence_after_a_path("/tmp/a.md is good", "/tmp/b.md is bad", Different)]
    #[case::command("/compact", "/clear", Different)]
    #[case::secret("use *********\nnow", "use let me go on\nnow", Alike)]
    #[case::more_after_a_secret("use *****", "use abcde\nand delete it", Different)]
    #[case::uuid(
        "run 01a2b253-1832-7f4e-bd4a-49c1972a7c93",
        "run 9f000000-aaaa-4bbb-8ccc-0123456789ab",
        Alike
    )]
    #[case::time("at 2026-01-02T03:04:05Z", "at 2027-11-12T13:14:15Z", Alike)]
    #[case::port("http://127.0.0.1:4001/v1", "http://127.0.0.1:39999/v1", Alike)]
    #[case::number("fix issue 12", "fix issue 13", Different)]
    fn texts_are_compared_without_what_is_volatile(
        #[case] recorded: &str,
        #[case] given: &str,
        #[case] expected: Likeness,
    ) {
        assert_eq!(
            comparer(Masked::Secrets, Lenient).text(recorded, given),
            expected
        );
    }

    #[rstest]
    #[case::spelling("-p --mode=json", "-p --mode json", Same)]
    #[case::timeout("-p --max-time 60", "-p --max-time=5m", Alike)]
    #[case::added_timeout("-p hi", "--max-time 9 -p hi", Alike)]
    #[case::folder("--cwd /a/b -p", "--cwd /builds/c -p", Alike)]
    #[case::model("--model a", "--model b", Different)]
    #[case::extra_flag("-p", "-p --no-tools", Different)]
    #[case::message("-- --cwd a", "-- --cwd b", Different)]
    fn arguments_are_compared_without_what_is_volatile(
        #[case] recorded: &str,
        #[case] given: &str,
        #[case] expected: Likeness,
    ) {
        let [recorded, given] =
            [recorded, given].map(|line| line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(
            comparer(Masked::Secrets, Lenient).arguments(&recorded, &given),
            expected
        );
    }

    #[rstest]
    #[case(Masked::Nothing, "a ***", "a b", Different)]
    #[case(Masked::Secrets, "xxx", "abc", Different)]
    #[case(Masked::Prose, "xxx xx", "fix it", Alike)]
    #[case(Masked::Prose, "xxx xx", "fix all", Vague)]
    fn only_what_was_masked_is_taken_for_a_mask(
        #[case] masked: Masked,
        #[case] recorded: &str,
        #[case] given: &str,
        #[case] expected: Likeness,
    ) {
        assert_eq!(comparer(masked, Lenient).text(recorded, given), expected);
    }
}
