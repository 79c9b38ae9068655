//! Reads the value after a secret-like name: where it ends, and whether it is a secret, or code or
//! prose that must stay.

use std::ops::Range;

use super::looks::{self, is_like_password, is_placeholder, is_random, is_sentence, is_small_word};
use super::names::Secrecy;
use super::quotes::{OpenQuotes, Quote};
use super::separators::Syntax;

/// What a value's surroundings say about it.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// The end of what stands before the name in its line.
    pub(super) before: &'a [u8],
    pub(super) name: &'a [u8],
    pub(super) separator: &'a [u8],
    pub(super) secrecy: Secrecy,
    pub(super) syntax: Syntax,
    /// Those that are open where the value begins.
    pub(super) quotes: &'a OpenQuotes,
    /// The text breaks off at the end of this line.
    pub(super) is_cut: bool,
}

/// What was found after the separator. Places count from there.
#[derive(Default)]
pub(super) struct FoundValue {
    pub(super) secrets: Vec<Range<usize>>,
    /// The quote that the line left open.
    pub(super) unclosed: Option<Quote>,
}

impl FoundValue {
    fn at(place: Range<usize>, is_secret: bool) -> Self {
        Self {
            secrets: is_secret.then_some(place).into_iter().collect(),
            unclosed: None,
        }
    }
}

/// Whether a value that is known to be no code is a secret.
pub(super) fn is_secret(value: &[u8], secrecy: Secrecy, syntax: Syntax) -> bool {
    let is_random_from = |least: usize| value.len() >= least && is_random(value);
    let is_telling = match (syntax, secrecy) {
        (Syntax::Mention, Secrecy::Password) => is_like_password(value) || is_random_from(8),
        (Syntax::Mention, _) => is_random_from(16) && !value.contains(&b' '),
        (_, Secrecy::Password | Secrecy::Credential) => true,
        (Syntax::Setting, Secrecy::Likely) if value.len() >= 8 => true,
        (_, Secrecy::Likely) => is_like_password(value) || is_random_from(8),
        (_, Secrecy::Possible) => is_random_from(12) && !value.contains(&b' '),
    };
    is_telling && !is_placeholder(value)
}

impl Context<'_> {
    /// Reads the value at the start of `rest`, which is the rest of the line.
    pub(super) fn read(&self, rest: &[u8]) -> FoundValue {
        if self.syntax == Syntax::Element {
            return self.element(rest);
        }
        if let Some(value) = self.quoted(rest).or_else(|| self.bracketed(rest)) {
            return value;
        }
        match self.syntax {
            Syntax::Literal => FoundValue::default(),
            _ => self.bare(rest),
        }
    }

    /// The value at `place`, if it is a secret or may be the start of one.
    fn judge(&self, rest: &[u8], mut place: Range<usize>) -> FoundValue {
        let mut syntax = self.syntax;
        if let Some(scheme) = self.scheme(&rest[place.clone()]) {
            place.start += scheme;
            syntax = Syntax::Setting;
        }
        let value = &rest[place.clone()];
        let breaks_off = self.is_cut && place.end == rest.len() && !is_placeholder(value);
        FoundValue::at(place, breaks_off || is_secret(value, self.secrecy, syntax))
    }

    fn element(&self, rest: &[u8]) -> FoundValue {
        match pattern!(r"\]\]>|<\\*/").find(rest) {
            Some(closing) => self.judge(rest, 0..closing.start()),
            None if self.is_cut => self.judge(rest, 0..rest.len()),
            None => FoundValue::default(),
        }
    }

    fn quoted(&self, rest: &[u8]) -> Option<FoundValue> {
        // As in Python's `b"…"`, Rust's `r#"…"#`, the `@"…"` of C# and the `$'…'` of bash.
        let prefix = pattern!(r#"^([bfruLN@$]{1,2}#*)\\*["']"#).captures(rest);
        let prefix = prefix.map_or(0, |found| found[1].len());
        let (quote, length) = Quote::at_start(&rest[prefix..])?;
        let after = &rest[prefix + length..];
        // In `input("Password: ")` the quote ends the string that the name is in.
        if self.quotes.contains(quote) && !after.first().is_some_and(u8::is_ascii_alphanumeric) {
            return None;
        }
        // Markdown's `name` is as often a word of code.
        if quote.mark == b'`' && self.syntax == Syntax::Literal {
            return None;
        }
        let triple = rest[prefix..prefix + length].repeat(3);
        let (start, end) = if rest[prefix..].starts_with(&triple) {
            let start = prefix + triple.len();
            (start, memchr::memmem::find(&rest[start..], &triple))
        } else {
            (prefix + length, closing_quote(after, quote))
        };
        let mut value = self.judge(rest, start..end.map_or(rest.len(), |end| start + end));
        if end.is_none() && self.syntax != Syntax::Mention && self.secrecy >= Secrecy::Likely {
            value.unclosed = Some(quote);
        }
        if let Some(first) = value.secrets.first() {
            value.secrets.extend(joined_string(rest, first.end));
        }
        Some(value)
    }

    /// A value in typographic quotes, or in the braces of a connection string.
    fn bracketed(&self, rest: &[u8]) -> Option<FoundValue> {
        let pairs = [
            ("“", "”"),
            ("‘", "’"),
            ("「", "」"),
            ("&quot;", "&quot;"),
            ("{", "}"),
        ];
        let (open, close) = pairs
            .iter()
            .find(|(open, _)| rest.starts_with(open.as_bytes()))?;
        if *open == "{" && !self.before.ends_with(b";") {
            return None;
        }
        let length = memchr::memmem::find(&rest[open.len()..], close.as_bytes());
        let end = length.map_or(rest.len(), |length| open.len() + length);
        Some(self.judge(rest, open.len()..end))
    }

    fn bare(&self, rest: &[u8]) -> FoundValue {
        // What the enclosing string holds of the line.
        let enclosed = &rest[..self.enclosing_quote(rest).unwrap_or(rest.len())];
        if let Some(scheme) = self.scheme(enclosed) {
            let end = scheme + self.word_end(&enclosed[scheme..]);
            let is_prose = is_sentence(&enclosed[scheme..]) && !is_random(&rest[scheme..end]);
            return if is_prose && !is_like_password(&rest[scheme..end]) {
                FoundValue::default()
            } else {
                self.judge(rest, 0..end)
            };
        }
        if self.is_cookie_header(enclosed) {
            return FoundValue::at(0..enclosed.trim_ascii_end().len(), true);
        }
        let end = self.word_end(enclosed);
        let (word, after) = enclosed.split_at(end);
        if is_placeholder(word) && !word.starts_with(b"[") || self.is_part_of_separator(word) {
            return FoundValue::default();
        }
        // What breaks off may look like code or prose only so far.
        if self.is_cut && word.len() == rest.len() {
            return self.judge(rest, 0..end);
        }
        if self.is_code(word, rest) {
            return self.literals_in_code(rest);
        }
        let is_count = word.len() <= 2 && word.iter().all(u8::is_ascii_digit);
        if is_count || self.is_prose(word, after) {
            return FoundValue::default();
        }
        let is_enclosed = enclosed.len() < rest.len();
        self.judge(
            rest,
            0..self
                .phrase_end(enclosed, word, is_enclosed)
                .unwrap_or(end)
                .max(end),
        )
    }

    fn enclosing_quote(&self, rest: &[u8]) -> Option<usize> {
        let mut quotes = Quote::all(rest);
        let closing = quotes.find(|&(quote, _, end)| {
            self.quotes.contains(quote) && !rest.get(end).is_some_and(u8::is_ascii_alphanumeric)
        });
        closing.map(|(_, start, _)| start)
    }

    fn is_cookie_header(&self, value: &[u8]) -> bool {
        self.name.to_ascii_lowercase().ends_with(b"cookie")
            && self.separator.starts_with(b":")
            && pattern!(r"^[\w.\-]+=[^\s*]").is_match(value)
    }

    /// The separator was only the start of `==`, `::` or `${NAME:?}`, or the next flag follows.
    fn is_part_of_separator(&self, word: &[u8]) -> bool {
        match (self.separator.last(), word.first()) {
            (Some(b'='), Some(b'=' | b'~')) => self.syntax != Syntax::Setting || word.len() <= 2,
            (Some(b':'), Some(b':')) => true,
            (Some(b':'), _) => self.before.ends_with(b"${") || self.before.ends_with(b":"),
            (Some(b' '), Some(b'-')) => self.syntax == Syntax::Setting && !is_random(word),
            _ => false,
        }
    }

    /// Whether only indentation, a line's number, or a mark of a diff or a list precedes the name.
    /// The start of a string of JSON begins a line too.
    fn begins_line(&self) -> bool {
        let margin = pattern!(
            r#"(?:^|":")(?:\s*\d+(?:#\w+)?[:|\t])?(?:[\s+\-#>*]|\\+t)*(?:export )?[\w.]*$"#
        );
        margin.is_match(self.before)
    }

    /// Where a value without quotes ends, the punctuation of its surroundings left out.
    fn word_end(&self, text: &[u8]) -> usize {
        let word = pattern!(r"^(?:\\+ |[^\s\x00-\x1f])*").find(text);
        let mut word = word.map_or(&[][..], |word| word.as_bytes());
        // In a `.env` file all of the word is the value.
        let owns_line = self.begins_line() && self.syntax == Syntax::Setting;
        let stop = if self.before.ends_with(b"?") || self.before.ends_with(b"&") {
            pattern!(r#"[&#<>]|\\*["']"#).find(word)
        } else if self.before.ends_with(b"${") {
            pattern!(r"\}").find(word)
        } else {
            let next_field =
                pattern!(r#"[;&,]\\*"?[A-Za-z_][\w.\-]+\\*"?[=:]|;\w+ \w+=|\\+u001b|<\\*/\w+>"#);
            next_field
                .find(text)
                .filter(|field| !owns_line && field.start() < word.len())
        };
        word = &word[..stop.map_or(word.len(), |stop| stop.start())];
        while let [kept @ .., last] = word {
            let closes = |opener| self.before.contains(&opener) && !kept.contains(&opener);
            let is_punctuation = match last {
                b';' | b'\\' => true,
                b',' => !owns_line,
                b'.' | b':' | b'?' => !self.begins_line(),
                b')' => closes(b'(') || self.separator.ends_with(b"(") && !kept.contains(&b'('),
                b']' => closes(b'['),
                b'}' => closes(b'{'),
                _ => false,
            };
            if !is_punctuation {
                break;
            }
            word = kept;
        }
        word.len()
    }

    /// Where a password ends that may hold spaces, because something else marks its end.
    fn phrase_end(&self, text: &[u8], first_word: &[u8], is_enclosed: bool) -> Option<usize> {
        // What follows a generated password is no part of it.
        if self.secrecy != Secrecy::Password || first_word.len() >= 16 && is_random(first_word) {
            return None;
        }
        let is_assignment = self.syntax == Syntax::Assignment;
        let end = if self.before.ends_with(b";") {
            memchr::memchr(b';', text).or(is_enclosed.then_some(text.len()))?
        } else if self.begins_line()
            && (is_assignment || self.is_line_of_dotenv(&text[first_word.len()..]))
        {
            let comment = pattern!(r"\s(?:#|//)|[\x00-\x1f]").find(text);
            comment.map_or(text.len(), |comment| comment.start())
        } else if is_enclosed && !is_assignment && pattern!(r#" \\*["']$"#).is_match(self.before) {
            // One quoted word of a command, as in `-e "DB_PASSWORD=a b"`.
            text.len()
        } else {
            return None;
        };
        let phrase = text[..end].trim_ascii_end();
        let has_more_fields = pattern!(r"[=;,]|: |\s[-(]").is_match(phrase);
        let is_prose = self.begins_line() && is_sentence(phrase);
        (!has_more_fields && !is_prose).then_some(phrase.len())
    }

    /// Whether what follows `NAME=word` is more of the value, and not a command to run with it.
    fn is_line_of_dotenv(&self, after: &[u8]) -> bool {
        let command = pattern!(
            r"^ +(?:psql|pg_\w+|mysql\w*|redis-cli|make|npm|npx|pnpm|yarn|node|bun|deno|python\d?|pytest",
            r"|cargo|go|java|ruby|rails|php|docker|kubectl|git|curl|ssh|bash|sh|env|sudo|omp)\b|[/&|<>$]",
        );
        self.separator == b"=" && !self.name.starts_with(b"-") && !command.is_match(after)
    }

    /// The length of an HTTP scheme such as `Bearer `, which tells how to log in and so stays.
    fn scheme(&self, value: &[u8]) -> Option<usize> {
        let scheme =
            pattern!(r"^(?i:bearer|basic|token|bot|api-?key|negotiate|ntlm) +").find(value)?;
        (self.syntax != Syntax::Mention).then_some(scheme.end())
    }

    fn is_code(&self, word: &[u8], rest: &[u8]) -> bool {
        // An arm of a `match` or an arrow function. PHP and Ruby quote their values.
        if self.separator.trim_ascii().ends_with(b"=>") && !is_like_password(word) {
            return true;
        }
        let path =
            pattern!(r"^[&*!]*'?[A-Za-z_$@][\w$]*(?:(?:\.|::|->|\?\.)#?[A-Za-z_][\w$]*)*[!?]?");
        let Some(path) = path.find(rest).map(|path| path.as_bytes()) else {
            // A list, a map, a closure or a regular expression.
            return self.syntax != Syntax::Setting
                && pattern!(r#"^(?:[\[({]+(?:\\*["']|\s|$)|[(|][a-z_]*[)|,.]|&\[|/\^)"#)
                    .is_match(rest);
        };
        let after = &rest[path.len()..];
        if is_random(path) {
            return false;
        }
        // A call, a subscript or a generic type. A password may have brackets too, but not so tidy.
        let call =
            pattern!(r#"^(?:::<[^>]*>)?[(\[<](?:.*[)\]>](?:[\s.,;:?!"'\\}]|$)|.*[,({\[]$|$)"#);
        if call.is_match(after) {
            let has_literal = after.iter().any(|byte| b"\"'".contains(byte));
            return has_literal || !is_random(word);
        }
        if path.len() < word.len() {
            // `name=…` and `name: …` are the next argument, not the value of this one.
            return self.separator.contains(&b',');
        }
        match self.syntax {
            // A usage line has `--password PASSWORD`.
            Syntax::Setting => {
                self.separator.starts_with(b" ") && word.iter().all(u8::is_ascii_uppercase)
                    || self.separator.contains(&b',')
            }
            Syntax::Mention => self.separator.iter().any(|byte| b"(,=".contains(byte)),
            _ => self.is_variable(word, &rest[word.len()..]),
        }
    }

    /// Whether an identifier that is assigned is a variable or a type, as opposed to a password.
    fn is_variable(&self, identifier: &[u8], after: &[u8]) -> bool {
        let keyword = pattern!(
            r"^(?:&.*|await|new|lambda|function|async|if|match|not|return|raise|yield|pass|continue",
            r"|break|str|bytes|bool|boolean|int|number|any|unknown|text|yes|no|[ui]\d+",
            r"|[A-Z]\w*(?:Str|String|Type|Field))$",
        );
        let declaration = pattern!(r"(?:\b(?:let|mut|const|var|val|final) |(?:self|this)\.|[$@])$");
        let operator = pattern!(r#"^(?:[,;](?:\s|\\*"|$)|\)|\s*\}| +(?:[=|+?{]|&&|as |or |if ))"#);
        let is_path = pattern!(r"\.|::|->").is_match(identifier);
        let is_spaced = self.separator.ends_with(b" ");
        let same_words = || {
            let letters = |name| looks::words(name).concat().to_ascii_lowercase();
            letters(identifier) == letters(self.name)
        };
        let is_in_code = operator.is_match(after) && (is_spaced || !after.starts_with(b";"))
            || same_words() && is_spaced && self.separator.contains(&b'=');
        keyword.is_match(identifier)
            || declaration.is_match(self.before) && is_spaced && self.separator.contains(&b'=')
            || self.separator.trim_ascii() == b":="
            || is_in_code && !is_like_password(identifier)
            || is_path && !identifier.last().is_some_and(u8::is_ascii_digit)
    }

    /// Whether a plain word begins a sentence that merely follows the name.
    fn is_prose(&self, word: &[u8], after: &[u8]) -> bool {
        if !self.separator.ends_with(b" ") || is_like_password(word) || is_random(word) {
            return false;
        }
        if self.syntax == Syntax::Setting {
            return is_small_word(word);
        }
        let goes_on = pattern!(r"^,? +[\w'\-]+(?:[ .,!?]|$)").is_match(after);
        is_small_word(word) || goes_on && (!self.begins_line() || is_sentence(after))
    }

    /// The secrets among the strings of an expression, as in `Some("…")` or `env.KEY ?? "…"`.
    fn literals_in_code(&self, rest: &[u8]) -> FoundValue {
        let mut value = FoundValue::default();
        let mut from = 0;
        while let Some((quote, _, length)) = Quote::all(&rest[from..]).next() {
            if self.syntax == Syntax::Mention || self.quotes.contains(quote) {
                break;
            }
            let start = from + length;
            let Some(end) = closing_quote(&rest[start..], quote).map(|end| start + end) else {
                value
                    .secrets
                    .extend(self.is_cut.then_some(start..rest.len()));
                break;
            };
            if is_secret(&rest[start..end], self.secrecy, Syntax::Mention) {
                value.secrets.push(start..end);
            }
            from = end + Quote::at_start(&rest[end..]).map_or(1, |(_, length)| length);
        }
        value
    }
}

/// The string that touches the one that ends at `end`. A shell joins them, as in `"ab"'cd'`.
fn joined_string(text: &[u8], end: usize) -> Option<Range<usize>> {
    let joined = pattern!(r#"^\\*["']\\*["'](\w[^\s"'\\]*)\\*["']"#).captures(&text[end..])?;
    joined
        .get(1)
        .map(|inner| end + inner.start()..end + inner.end())
}

/// Where the string ends that `opening` began right before `text`.
pub(super) fn closing_quote(text: &[u8], opening: Quote) -> Option<usize> {
    // How shells write a `'` inside single quotes.
    let spliced = pattern!(r#"^(?:\\+''|\\*"'\\*"')"#);
    let mut resume = 0;
    for (quote, start, end) in Quote::all(text) {
        if start < resume || quote.mark != opening.mark || quote.depth > opening.depth {
            continue;
        }
        let after = &text[end..];
        if let Some(splice) = spliced.find(after).filter(|_| opening.mark == b'\'') {
            resume = end + splice.end();
        } else if let Some((_, length)) = Quote::at_start(after).filter(|next| next.0 == opening) {
            // SQL and YAML double it.
            resume = end + length;
        } else if !after.first().is_some_and(u8::is_ascii_alphanumeric) {
            return Some(start);
        }
    }
    None
}
