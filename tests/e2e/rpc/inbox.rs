//! Frames from one stream, validated as they are read and kept until a test claims them.

use std::collections::VecDeque;

use serde_json::Value;

pub(crate) struct Inbox {
    /// The next line, or `None` at the end. It fails with a reason at the deadline.
    read: Box<dyn FnMut() -> Result<Option<String>, String>>,
    validate: fn(&Value),
    unclaimed: VecDeque<Value>,
}

impl Inbox {
    pub(crate) fn new(
        read: impl FnMut() -> Result<Option<String>, String> + 'static,
        validate: fn(&Value),
    ) -> Self {
        Self {
            read: Box::new(read),
            validate,
            unclaimed: VecDeque::new(),
        }
    }

    /// Claims the earliest frame that holds `pattern`, and waits for it if need be.
    #[track_caller]
    pub(crate) fn wait(&mut self, pattern: &Value) -> Value {
        let at = self.find(pattern);
        self.unclaimed.remove(at).unwrap()
    }

    /// Claims that frame and all before it.
    #[track_caller]
    pub(crate) fn through(&mut self, pattern: &Value) -> Vec<Value> {
        let at = self.find(pattern);
        self.unclaimed.drain(..=at).collect()
    }

    #[track_caller]
    fn find(&mut self, pattern: &Value) -> usize {
        let mut at = 0;
        loop {
            match self.unclaimed.get(at) {
                Some(frame) if holds(frame, pattern) => return at,
                Some(_) => at += 1,
                None => assert!(self.pull(pattern), "ended before {pattern}{}", self.tail()),
            }
        }
    }

    /// Claims every frame that has been read.
    pub(crate) fn take(&mut self) -> Vec<Value> {
        self.unclaimed.drain(..).collect()
    }

    /// Claims every frame up to the end of the stream.
    #[track_caller]
    pub(crate) fn rest(&mut self) -> Vec<Value> {
        while self.pull(&"the end".into()) {}
        self.take()
    }

    #[track_caller]
    fn pull(&mut self, wanted: &Value) -> bool {
        let line = match (self.read)() {
            Ok(Some(line)) => line,
            Ok(None) => return false,
            Err(why) => panic!("gave up waiting for {wanted}: {why}{}", self.tail()),
        };
        let frame = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line:.300}"));
        (self.validate)(&frame);
        self.unclaimed.push_back(frame);
        true
    }

    fn tail(&self) -> String {
        let last = self.unclaimed.iter().rev().take(20).rev();
        last.fold("\nthe last unclaimed frames:".into(), |text, frame| {
            format!("{text}\n  {:.300}", frame.to_string())
        })
    }
}

/// Whether `value` equals `pattern`, apart from fields that the pattern's objects leave out.
pub(crate) fn holds(value: &Value, pattern: &Value) -> bool {
    match (value, pattern) {
        (Value::Object(fields), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, part)| fields.get(key).is_some_and(|field| holds(field, part))),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(a, b)| holds(a, b))
        }
        _ => value == pattern,
    }
}

/// Asserts that a value [`holds`] a JSON pattern.
macro_rules! assert_holds {
    ($value:expr, $($pattern:tt)+) => {{
        let (value, pattern) = (serde_json::json!($value), serde_json::json!($($pattern)+));
        assert!(
            $crate::rpc::inbox::holds(&value, &pattern),
            "expected {pattern}\n     got {:.2000}",
            value.to_string(),
        );
    }};
}
pub(crate) use assert_holds;
