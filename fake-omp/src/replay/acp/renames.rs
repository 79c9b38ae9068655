//! The names that a client chooses and omp repeats: its folder, its terminals, and a session to load.

use serde_json::Value;

#[derive(Default)]
pub(super) struct Renames {
    /// Each recorded text and the caller's, as they are written in JSON.
    pairs: Vec<(String, String)>,
}

impl Renames {
    pub(super) fn learn(&mut self, recorded: &Value, given: &Value, with_folders: bool) {
        let both = |outer: &str, key: &str| {
            let [was, is] = [recorded, given].map(|message| &message[outer][key]);
            (was.is_string() && is.is_string()).then(|| [was, is].map(Value::to_string))
        };
        for (outer, key) in [("params", "sessionId"), ("result", "terminalId")] {
            if let Some(ids) = both(outer, key) {
                let [was, is] = ids.map(|id| format!("\"{key}\":{id}"));
                self.add(was, is);
            }
        }
        if let Some(folders) = both("params", "cwd").filter(|_| with_folders) {
            let bare = |quoted: String| quoted[1..quoted.len() - 1].trim_end_matches('/').into();
            let [was, is] = folders.map(bare);
            self.add(was, is);
        }
    }

    fn add(&mut self, was: String, is: String) {
        self.pairs.retain(|(earlier, _)| *earlier != was);
        if was != is && !was.is_empty() {
            self.pairs.push((was, is));
        }
    }

    /// The line with the caller's names, if it holds any of the recorded ones.
    pub(super) fn apply(&self, line: &[u8]) -> Option<Vec<u8>> {
        let places = self.pairs.iter().flat_map(|(was, is)| {
            memchr::memmem::find_iter(line, was).map(move |at| (at, at + was.len(), is))
        });
        let mut places: Vec<_> = places
            .filter(|&(start, end, _)| is_whole(line, start, end))
            .collect();
        // The longest first, since one folder may lie in another.
        places.sort_by_key(|&(start, end, _)| (start, std::cmp::Reverse(end)));
        let (mut renamed, mut copied) = (Vec::new(), 0);
        for (start, end, name) in places {
            if start >= copied {
                renamed.extend(line[copied..start].iter().chain(name.as_bytes()));
                copied = end;
            }
        }
        (copied > 0).then(|| [&renamed, &line[copied..]].concat())
    }
}

/// `/app` is not in `/srv/app`, `/apple` or `/app.old`, but it is in `\n/app/a.rs` and `see /app.`
fn is_whole(line: &[u8], start: usize, end: usize) -> bool {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte) || *byte > 127;
    let goes_on = match &line[end..] {
        [b'.', next, ..] | [next, ..] => in_name(next),
        [] => false,
    };
    let began_earlier = match &line[..start] {
        [.., b'\\', _] | [] => false,
        [.., last] => in_name(last) || *last == b'.',
    };
    !goes_on && !began_earlier
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    #[rstest]
    #[case::a_file(r#"{"path":"/app/a.rs"}"#, r#"{"path":"/new \"b\"/a.rs"}"#)]
    #[case::in_text(
        r#"["x\n/app, file:///app."]"#,
        r#"["x\n/new \"b\", file:///new \"b\"."]"#
    )]
    #[case::other_folders("/srv/app /apple /app.old ./app", "/srv/app /apple /app.old ./app")]
    #[case::swapped_terminals(
        r#"{"terminalId":"1","text":"1"} {"terminalId":"2"}"#,
        r#"{"terminalId":"2","text":"1"} {"terminalId":"1"}"#
    )]
    fn only_whole_names_change_and_each_once(#[case] line: &str, #[case] expected: &str) {
        let mut renames = Renames::default();
        let message = |cwd, id| json!({"params": {"cwd": cwd}, "result": {"terminalId": id}});
        for (was, is) in [("1", "2"), ("2", "1")] {
            renames.learn(&message("/app/", was), &message("/new \"b\"", is), true);
        }
        let renamed = renames.apply(line.as_bytes()).unwrap_or(line.into());
        assert_eq!(String::from_utf8(renamed).unwrap(), expected);
    }
}
