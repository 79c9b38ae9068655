//! The search for a smaller recording: whole lines first, then the insides of long strings.

use std::io;
use std::ops::Range;

use fake_omp::shared::mask::strings;
use fake_omp::shared::recording::{self, Recording, Stream};

/// Shorter strings are ids, times and words of the protocol.
const LONG_STRING_BYTES: usize = 64;

/// A long string is cut into so many parts in each round.
const PARTS: usize = 16;

const OUTPUT: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

pub(super) struct Search<'a, F> {
    /// The driver always fails on this one, so the search may be dropped at any moment.
    pub(super) best: &'a mut Recording,
    pub(super) still_fails: F,
}

impl<F: AsyncFnMut(&Recording) -> io::Result<bool>> Search<'_, F> {
    pub(super) async fn run(&mut self) -> io::Result<()> {
        if self.best.is_acp() {
            self.end_early().await?;
        }
        self.lines().await?;
        let mut is_smaller = false;
        for stream in OUTPUT {
            let before = self.best.bytes[stream].len();
            self.remove(stream, long_strings(&self.best.bytes[stream]))
                .await?;
            // From the end, so that a cut does not move the strings still to come.
            for string in long_strings(&self.best.bytes[stream]).into_iter().rev() {
                self.shorten(stream, string).await?;
            }
            is_smaller |= self.best.bytes[stream].len() < before;
        }
        if is_smaller {
            self.lines().await?;
        }
        Ok(())
    }

    /// Finds, by halves, the first line of stdout after which omp may end.
    async fn end_early(&mut self) -> io::Result<()> {
        let lines = recording::lines(&self.best.bytes[Stream::Stdout]);
        let ends: Vec<_> = lines.map(|line| line.end).collect();
        let mut untried = 0..ends.len().saturating_sub(1);
        while !untried.is_empty() {
            let middle = untried.start.midpoint(untried.end - 1);
            let candidate = self.best.ending_after(ends[middle]);
            if (self.still_fails)(&candidate).await? {
                (*self.best, untried.end) = (candidate, middle);
            } else {
                untried.start = middle + 1;
            }
        }
        Ok(())
    }

    /// Goes on until no single line can go: removing one can free another. ACP's responses stay.
    async fn lines(&mut self) -> io::Result<()> {
        loop {
            let mut removed = 0;
            for stream in OUTPUT {
                let bytes = &self.best.bytes[stream];
                let may_go =
                    |line: &Range<usize>| !recording::is_acp_response(&bytes[line.clone()]);
                let lines = recording::lines(bytes).filter(may_go).collect();
                removed += self.remove(stream, lines).await?;
            }
            if removed == 0 {
                return Ok(());
            }
        }
    }

    async fn shorten(&mut self, stream: Stream, mut string: Range<usize>) -> io::Result<()> {
        loop {
            let parts = parts(&self.best.bytes[stream], string.clone());
            match self.remove(stream, parts).await? {
                0 => return Ok(()),
                removed => string.end -= removed,
            }
        }
    }

    /// Tries without all of `units`, then without each half, each quarter and so on. With `k`
    /// needed among `n` that takes about `2k log n` runs. Gives the number of bytes removed.
    async fn remove(&mut self, stream: Stream, mut units: Vec<Range<usize>>) -> io::Result<usize> {
        let (mut size, mut removed) = (units.len(), 0);
        while size > 0 {
            let mut at = 0;
            while at < units.len() {
                let end = units.len().min(at + size);
                let candidate = self.best.without(stream, &units[at..end]);
                if (self.still_fails)(&candidate).await? {
                    *self.best = candidate;
                    let gone: usize = units.drain(at..end).map(|unit| unit.len()).sum();
                    for unit in &mut units[at..] {
                        *unit = unit.start - gone..unit.end - gone;
                    }
                    removed += gone;
                } else {
                    at = end;
                }
            }
            size = if size == 1 {
                0
            } else {
                size.div_ceil(2).min(units.len())
            };
        }
        Ok(removed)
    }
}

/// The long values in frames, and long lines that hold no string.
fn long_strings(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for line in recording::lines(bytes) {
        let text = bytes[line.clone()].trim_ascii_end();
        let found = strings::locate(text);
        if found.is_empty() {
            places.push(line.start..line.start + text.len());
        }
        let values = found.into_iter().filter(|string| !string.is_key);
        places.extend(
            values.map(|value| line.start + value.place.start..line.start + value.place.end),
        );
    }
    places.retain(|place| place.len() > LONG_STRING_BYTES);
    places
}

/// Nearly equal parts, none of which ends inside a character or an escape.
fn parts(bytes: &[u8], string: Range<usize>) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut at) = (Vec::new(), string.start, string.start);
    while at < string.end {
        at += match bytes[at] {
            b'\\' => strings::escape(&bytes[at..string.end]).0,
            _ => 1,
        };
        let is_boundary = at == string.end || bytes[at] & 0xc0 != 0x80;
        if at == string.end || is_boundary && at - start >= string.len() / PARTS {
            parts.push(std::mem::replace(&mut start, at)..at);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stream that is left, and the number of runs.
    async fn shrunk(stream: &str, fails: impl Fn(&str) -> bool) -> (String, usize) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, stream).unwrap();
        let (mut best, mut runs) = (Recording::load(file.path()).unwrap(), 0);
        let text = |recording: &Recording| {
            String::from_utf8(recording.bytes[Stream::Stdout].clone()).unwrap()
        };
        let still_fails = async |candidate: &Recording| {
            runs += 1;
            Ok(fails(&text(candidate)))
        };
        let mut search = Search {
            best: &mut best,
            still_fails,
        };
        search.run().await.unwrap();
        (text(&best), runs)
    }

    fn line(kind: impl std::fmt::Display) -> String {
        format!("{{\"type\":\"{kind}\"}}\n")
    }

    #[tokio::test]
    async fn three_lines_are_found_among_ten_thousand_in_few_runs() {
        let needed = [17, 5003, 9871].map(line);
        let stream: String = (0..10_000).map(line).collect();
        let (left, runs) = shrunk(&stream, |text| {
            needed.iter().all(|line| text.contains(line))
        })
        .await;
        assert_eq!(left, needed.concat());
        assert!(runs < 100, "{runs} runs");
    }

    #[tokio::test]
    async fn a_long_string_comes_down_to_what_matters_and_stays_json() {
        let filler = r#"結\n\"\ud83c\udf89 "#.repeat(200);
        let stream = line(format!("{filler}BOOM{filler}\",\"other\":\"{filler}"));
        let (left, _) = shrunk(&stream, |text| {
            assert!(text.is_empty() || text.parse::<serde_json::Value>().is_ok());
            text.contains("BOOM")
        })
        .await;
        assert_eq!(left, line("BOOM\",\"other\":\""));
    }

    #[tokio::test]
    async fn a_string_that_must_be_long_ends_near_that_length() {
        let (left, _) = shrunk(&line("x".repeat(100_000)), |text| text.len() > 4096).await;
        assert!((4097..4400).contains(&left.len()), "{}", left.len());
    }
}
