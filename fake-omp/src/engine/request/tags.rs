//! omp turns thinking tags in a model's text into thinking blocks, which splits an answer.

use std::ops::Range;

const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<scratchpad>", "</scratchpad>"),
    ("```thinking\n", "```"),
];

/// The deltas of a text as omp passes them on, each with whether it has become thinking.
pub(super) fn split(deltas: &[String]) -> Vec<(bool, String)> {
    let text = deltas.concat();
    let mut ends = deltas.iter().scan(0, |end, delta| {
        *end += delta.len();
        Some(*end)
    });
    let mut end = 0;
    let mut pieces = Vec::new();
    for (thinking, mut span) in spans(&text) {
        while !span.is_empty() {
            while end <= span.start {
                end = ends.next().unwrap_or(text.len());
            }
            let stop = end.min(span.end);
            pieces.push((thinking, text[span.start..stop].to_owned()));
            span.start = stop;
        }
    }
    pieces
}

fn spans(text: &str) -> Vec<(bool, Range<usize>)> {
    let mut spans = Vec::new();
    let (mut start, mut at) = (0, 0);
    while let Some(found) = memchr::memchr2(b'<', b'`', &text.as_bytes()[at..]) {
        at += found;
        let rest = &text[at..];
        if let Some((open, close)) = TAGS.iter().find(|(open, _)| rest.starts_with(open)) {
            let inside = at + open.len();
            let end = text[inside..]
                .find(close)
                .map_or(text.len(), |found| inside + found);
            spans.extend([(false, start..at), (true, inside..end)]);
            at = (end + close.len()).min(text.len());
            start = at;
        } else if rest.starts_with('`') {
            // Tags in code stay text, up to the same run of backticks.
            let (ticks, code) =
                rest.split_at(rest.bytes().take_while(|&byte| byte == b'`').count());
            at += code
                .find(ticks)
                .map_or(rest.len(), |found| found + 2 * ticks.len());
        } else {
            at += 1;
        }
    }
    spans.push((false, start..text.len()));
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::plain(&["a < b", "", "結"], "a < b|結")]
    #[case::closed(&["a<thinking>x</thinking>b"], "a|(x)|b")]
    #[case::across_deltas(&["a<thi", "nk>x", "y</th", "ink>b"], "a|(x)|(y)|b")]
    #[case::unclosed(&["a <think> b"], "a |( b)")]
    #[case::in_code(&["`<think>` and ```\n<think>\n``` stay"], "`<think>` and ```\n<think>\n``` stay")]
    #[case::fence(&["a\n```thinking\nx\n```\nb"], "a\n|(x\n)|\nb")]
    fn tags_become_thinking(#[case] deltas: &[&str], #[case] expected: &str) {
        let deltas: Vec<String> = deltas.iter().map(|&delta| delta.into()).collect();
        let shown: Vec<String> = (split(&deltas).into_iter())
            .map(|(thinking, text)| if thinking { format!("({text})") } else { text })
            .collect();
        assert_eq!(shown.join("|"), expected);
    }
}
