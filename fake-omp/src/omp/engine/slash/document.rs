//! A skill or a command as a Markdown file, and the tidying that omp gives to a prompt made of one.

use std::path::Path;

use yaml_rust2::Yaml;

use crate::omp::config::parse_yaml;
use crate::shared::files;

pub(super) struct Document {
    pub(super) front: Yaml,
    /// Without its comments in HTML.
    pub(super) body: String,
}

impl Document {
    pub(super) fn read(path: &Path) -> Option<Self> {
        files::read(path).map(|text| Self::parse(&text))
    }

    fn parse(text: &str) -> Self {
        let text = without_comments(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let parts = text
            .strip_prefix("---")
            .and_then(|it| it.split_once("\n---"));
        let Some((front, body)) = parts else {
            let front = Yaml::Null;
            return Self { front, body: text };
        };
        Self {
            front: parse_yaml(front).unwrap_or_else(|_| line_by_line(front)),
            body: body.trim().into(),
        }
    }

    /// A field of its front matter that is text, and not blank.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.front[key].as_str().filter(|it| !it.trim().is_empty())
    }
}

fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once("<!--")
        && let Some((_, after)) = rest.split_once("-->")
    {
        kept += before;
        text = after;
    }
    kept + text
}

/// What omp makes of front matter that is not YAML, such as `description: Use when: it fails`.
fn line_by_line(front: &str) -> Yaml {
    let field = |(key, value): (&str, &str)| {
        let scalar = parse_yaml(value).ok().filter(|it| it.as_hash().is_none());
        let value = scalar.unwrap_or_else(|| Yaml::String(value.trim().into()));
        (Yaml::String(key.into()), value)
    };
    let fields = front.lines().filter_map(|line| line.split_once(':'));
    Yaml::Hash(fields.map(field).collect())
}

/// Takes the space from the ends of lines and, outside code, from tables and between paragraphs.
pub(super) fn tidied(text: &str) -> String {
    let (mut tidy, mut in_code) = (Vec::<String>::new(), false);
    let mut blank_lines = 0;
    for line in text.split('\n').map(str::trim_end) {
        let start = line.trim_start();
        if line.is_empty() && !in_code {
            blank_lines += 1;
            continue;
        }
        // omp keeps one blank line, and drops a longer run whole.
        let closes_a_tag = start.starts_with("</") && start.ends_with('>');
        if std::mem::take(&mut blank_lines) == 1 && !tidy.is_empty() && !closes_a_tag {
            tidy.push(String::new());
        }
        in_code ^= start.starts_with("```") || start.starts_with("~~~");
        if !in_code && start.len() > 1 && start.starts_with('|') && start.ends_with('|') {
            tidy.push(format!(
                "{}{}",
                &line[..line.len() - start.len()],
                compact(start)
            ));
        } else {
            tidy.push(line.into());
        }
    }
    tidy.join("\n").trim_end().into()
}

fn compact(row: &str) -> String {
    let cells = row.split('|').map(str::trim);
    if !row.chars().all(|c| "|:- ".contains(c)) {
        return cells.collect::<Vec<_>>().join("|");
    }
    let rule = |cell: &str| {
        let colon = |is_there| if is_there { ":" } else { "" };
        format!(
            "{}---{}|",
            colon(cell.starts_with(':')),
            colon(cell.ends_with(':'))
        )
    };
    let rules: String = cells.filter(|cell| !cell.is_empty()).map(rule).collect();
    format!("|{rules}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::clean("---\ndescription: 'Does: it'\n---\nBody.\n")]
    #[case::from_windows("---\r\ndescription: 'Does: it'\r\n---\r\n\r\nBody.\r\n\r\n")]
    #[case::not_yaml("---\ndescription: Does: it\n---\nBody.<!-- why -->")]
    #[case::folded("---\ndescription: >-\n  Does:\n  it\n---\nBody.")]
    fn front_matter_is_read(#[case] text: &str) {
        let document = Document::parse(text);
        assert_eq!(
            (document.text("description"), &*document.body),
            (Some("Does: it"), "Body.")
        );
    }
}
