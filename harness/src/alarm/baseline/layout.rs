//! Writes a baseline with one frame, or one shared part, on each line, so that it reads in a diff.

use serde_json::Value;

/// How many levels below each part of the file have a line for every entry.
fn open_levels(part: &str) -> usize {
    match part {
        // The checks, one check, what it saw, its streams, and one stream's frames.
        "checks" => 5,
        _ => 1,
    }
}

pub(super) fn text(document: &Value) -> String {
    let mut text = String::new();
    write(&mut text, document, 0, None);
    text + "\n"
}

/// `levels` is `None` for the document itself.
fn write(text: &mut String, value: &Value, depth: usize, levels: Option<usize>) {
    let (entries, brackets) = match value {
        Value::Object(fields) if levels != Some(0) && !fields.is_empty() => {
            let entries = fields.iter().map(|(name, value)| (Some(name), value));
            (entries.collect::<Vec<_>>(), ['{', '}'])
        }
        Value::Array(items) if levels != Some(0) && !items.is_empty() => (
            items.iter().map(|item| (None, item)).collect::<Vec<_>>(),
            ['[', ']'],
        ),
        _ => return *text += &value.to_string(),
    };
    text.push(brackets[0]);
    for (at, (name, value)) in entries.into_iter().enumerate() {
        *text += if at == 0 { "\n" } else { ",\n" };
        *text += &" ".repeat(depth + 1);
        text.extend(name.map(|name| format!("{}: ", Value::from(name.as_str()))));
        let name = name.map_or("", String::as_str);
        let below = match levels {
            None => open_levels(name),
            // An outline has its frames one level further down.
            Some(levels) if name == "outlines" || name == "observed" => levels + 1,
            Some(_) if name == "order" => 0,
            Some(levels) => levels - 1,
        };
        write(text, value, depth + 1, Some(below));
    }
    *text += &format!("\n{}{}", " ".repeat(depth), brackets[1]);
}
