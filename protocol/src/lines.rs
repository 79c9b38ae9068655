//! Line framing. A stream is bytes until a whole line is in hand, and only 0x0A ends one.

/// A line is longer than the limit. It is reported once, as soon as that is known, and dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a line is longer than the limit of {limit} bytes")]
pub struct TooLong {
    pub limit: usize,
}

/// Takes chunks and gives back lines, without their line feed.
///
/// Call [`next_line`](Self::next_line) until it gives `None` after each [`push`](Self::push), and
/// the buffer holds no more than the limit and one chunk.
#[derive(Debug)]
pub struct LineBuffer {
    bytes: Vec<u8>,
    /// Where the next line begins.
    start: usize,
    /// No line feed lies between `start` and here, so a long line is searched only once.
    searched: usize,
    limit: usize,
    /// Inside a line that was reported as too long.
    dropping: bool,
}

impl LineBuffer {
    pub fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            start: 0,
            searched: 0,
            limit,
            dropping: false,
        }
    }

    /// Applies from the next line on, also to bytes already pushed.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        self.bytes.extend_from_slice(chunk);
    }

    pub fn next_line(&mut self) -> Option<Result<&[u8], TooLong>> {
        let too_long = TooLong { limit: self.limit };
        while let Some(found) = memchr::memchr(b'\n', &self.bytes[self.searched..]) {
            let line = self.start..self.searched + found;
            self.start = line.end + 1;
            self.searched = self.start;
            if !std::mem::take(&mut self.dropping) {
                let fits = line.len() <= self.limit;
                return Some(if fits {
                    Ok(&self.bytes[line])
                } else {
                    Err(too_long)
                });
            }
        }
        self.searched = self.bytes.len();
        if self.dropping || self.rest().len() > self.limit {
            self.start = self.searched;
            return (!std::mem::replace(&mut self.dropping, true)).then_some(Err(too_long));
        }
        None
    }

    /// Gives back the memory that a long line took. It reallocates: freeing a large block would
    /// raise glibc's mmap threshold, and later ones would then stay resident.
    pub fn shrink(&mut self) {
        self.push(&[]);
        self.bytes.shrink_to((self.bytes.len() * 2).max(4096));
    }

    /// What has not been given back: at the end of a stream, a last line with no line feed.
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn lines_do_not_depend_on_chunking(#[values(1, 2, 3, 7, 100)] size: usize) {
        let mut buffer = LineBuffer::new(6);
        let mut seen = Vec::new();
        for chunk in "結論\n\ntoo long a line\na\u{2028}\r\ncut"
            .as_bytes()
            .chunks(size)
        {
            buffer.push(chunk);
            while let Some(line) = buffer.next_line() {
                seen.push(line.map(|bytes| String::from_utf8(bytes.to_vec()).unwrap()));
            }
        }
        let line = |text: &str| Ok(text.to_owned());
        assert_eq!(
            seen,
            [
                line("結論"),
                line(""),
                Err(TooLong { limit: 6 }),
                line("a\u{2028}\r")
            ]
        );
        assert_eq!(buffer.rest(), b"cut");
    }

    #[test]
    fn a_long_line_is_refused_before_it_ends() {
        let mut buffer = LineBuffer::new(4);
        buffer.push(b"12345");
        assert_eq!(buffer.next_line(), Some(Err(TooLong { limit: 4 })));
        assert_eq!(buffer.rest(), b"");
    }

    #[test]
    fn shrinking_keeps_the_unfinished_line() {
        let mut buffer = LineBuffer::new(1 << 20);
        buffer.push(&[&[b'x'; 100_000][..], b"\ncut"].concat());
        assert!(buffer.next_line().is_some());
        buffer.shrink();
        assert!(buffer.bytes.capacity() < 10_000);
        assert_eq!(buffer.rest(), b"cut");
    }

    #[test]
    fn a_raised_limit_applies_to_a_line_already_pushed() {
        let mut buffer = LineBuffer::new(2);
        buffer.push(b"hi\nlonger\n");
        assert_eq!(buffer.next_line(), Some(Ok(&b"hi"[..])));
        buffer.set_limit(10);
        assert_eq!(buffer.next_line(), Some(Ok(&b"longer"[..])));
    }
}
