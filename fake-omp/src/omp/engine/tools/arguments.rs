//! Checking a call's arguments against its tool's schema, with the repairs that omp makes first.

mod schema;

use schema::{Issue, Mismatch, PathSegment, Schema};

use super::NoResult;
use crate::shared::json::{Json, Object, object};
use crate::shared::words::listed;

/// How often omp repairs the arguments and checks them again.
const PASSES: usize = 5;

/// A line break at the end of these is dropped, except inside one of [`CONTENT_KEYS`].
const NAME_KEYS: &str = "path paths file file_path filePath filepath url uri title label";
const CONTENT_KEYS: &str = "content input body text command code";

/// How much of a string the error repeats.
const QUOTED_CHARS: usize = 256;

/// Whose schema it is. omp's own tools let unknown keys pass, unless something else needs repair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Omp,
    Host,
}

/// The arguments that the tool gets, or omp's error.
pub(crate) fn check(
    tool: &str,
    schema: &Json,
    owner: Owner,
    given: &Object,
) -> Result<Object, NoResult> {
    let unplayed = |what| NoResult::Unplayed(format!("{what}, in a call of `{tool}`"));
    let is_garbled = |key: &str| key.starts_with('"') || key.contains('[');
    if let Some((key, _)) = given.iter().find(|(key, _)| is_garbled(key)) {
        return Err(unplayed(format!("omp's repair of the key `{key}`")));
    }
    let (schema, given) = (Schema::new(schema), Json::Object(given.clone()));
    let mut args = given.clone();
    let mut issues = Vec::new();
    for _ in 0..=PASSES {
        repair(&mut args, &issues).map_err(unplayed)?;
        tidy(schema, &mut args);
        trim_names(&mut args);
        adopt_sole_string(schema, &mut args);
        issues = schema.issues(&args).map_err(unplayed)?;
        let passes = |issue: &Issue| owner == Owner::Omp && issue.fault == Mismatch::Unknown;
        if issues.iter().all(passes)
            && let Json::Object(args) = args
        {
            return Ok(args);
        }
    }
    if given.to_string().contains("arg_key>") {
        return Err(unplayed("omp's repair of `<arg_key>` tags".into()));
    }
    let received = if args == given {
        shortened(&given)
    } else {
        object! {"original": shortened(&given), "normalized": shortened(&args)}.into()
    };
    let lines: String = issues.iter().map(|it| format!("  - {it}\n")).collect();
    Err(NoResult::Thrown(format!(
        "Validation failed for tool \"{tool}\":\n{lines}\nReceived arguments:\n{received:#}"
    )))
}

/// Drops optional nulls, reads numbers out of strings, and trims a choice that has spaces around it.
fn tidy(schema: Schema<'_>, value: &mut Json) {
    let schema = schema.branch_for(value);
    match value {
        Json::String(text) => {
            let trimmed = Json::from(text.trim());
            if let Some(number) = number_in(text).filter(|it| schema.wants_number(it)) {
                *value = number;
            } else if !schema.offers(value) && schema.offers(&trimmed) {
                *value = trimmed;
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|it| tidy(schema.item(), it)),
        Json::Object(fields) => {
            for (key, property) in schema.properties() {
                let is_null = fields[key] == Json::Null || fields[key] == "null";
                let is_blank = fields[key] == "" && !property.accepts(&fields[key]);
                if (is_null || is_blank) && !schema.requires(key) {
                    fields.remove(key);
                } else if is_null && !property.default().is_undefined() {
                    fields.set(key, property.default());
                } else if let Some(field) = fields.get_mut(key) {
                    tidy(property, field);
                }
            }
        }
        _ => {}
    }
}

fn trim_names(value: &mut Json) {
    fn trim(value: &mut Json) {
        match value {
            Json::String(text) => text.truncate(text.trim_end_matches(['\r', '\n']).len()),
            Json::Array(items) => items.iter_mut().for_each(trim),
            _ => {}
        }
    }
    match value {
        Json::Array(items) => items.iter_mut().for_each(trim_names),
        Json::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|it| !listed(CONTENT_KEYS, it.0)) {
                if listed(NAME_KEYS, key) {
                    trim(field);
                }
                trim_names(field);
            }
        }
        _ => {}
    }
}

/// A tool that takes one string takes it under any key.
fn adopt_sole_string(schema: Schema<'_>, args: &mut Json) {
    let properties: Vec<_> = schema.properties().collect();
    if let ([(key, property)], Json::Object(args)) = (&properties[..], args)
        && schema.requires(key)
        && property.types() == ["string"]
        && !args.contains_key(key)
    {
        let found = args.iter().find(|(_, value)| value.as_str().is_some());
        if let Some(other) = found.map(|(other, _)| other.to_owned()) {
            let value = args.remove(&other);
            args.set(key, value);
        }
    }
}

/// The error names a repair that the fake does not make.
fn repair(args: &mut Json, issues: &[Issue]) -> Result<(), String> {
    for issue in issues {
        match (&issue.fault, issue.path.split_last()) {
            (Mismatch::Unknown, Some((PathSegment::Key(key), owner))) => {
                if let Some(Json::Object(fields)) = reach(args, owner) {
                    fields.remove(key);
                }
            }
            (Mismatch::Type(types), Some(_)) => {
                if let Some(value) = reach(args, &issue.path)
                    && let Some(converted) = convert(value, types)?
                {
                    *value = converted;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn reach<'a>(root: &'a mut Json, path: &[PathSegment]) -> Option<&'a mut Json> {
    path.iter()
        .try_fold(root, |value, step| match (step, value) {
            (PathSegment::Key(key), value) => value.get_mut(key),
            (PathSegment::Index(index), Json::Array(items)) => items.get_mut(*index),
            _ => None,
        })
}

fn convert(value: &Json, types: &[String]) -> Result<Option<Json>, String> {
    let wants = |name: &str| types.iter().any(|it| it == name);
    let fits = |value: &Json| types.iter().any(|name| schema::is_of_type(value, name));
    let converted = match value {
        Json::String(text) if text.trim_start().starts_with(['[', '{', '"']) => {
            match serde_json::from_str(text) {
                Ok(parsed) if fits(&parsed) => Some(parsed),
                Ok(parsed @ Json::Object(_)) if wants("array") => Some(vec![parsed].into()),
                _ => return Err("omp's repair of JSON that is inside a string".into()),
            }
        }
        Json::String(text) => number_in(text).filter(fits).or(truth_in(text)),
        Json::Number(number) if wants("boolean") => truth_in(&number.to_string()),
        Json::Bool(truth) if wants("number") || wants("integer") => Some(u8::from(*truth).into()),
        Json::Null => None,
        other => Some(other.to_string().into()),
    };
    let in_a_list = || wants("array").then(|| vec![value.clone()].into());
    Ok(converted.filter(fits).or_else(in_a_list))
}

fn number_in(text: &str) -> Option<Json> {
    let text = text.trim();
    let is_digit = |c: char| c.is_ascii_digit();
    let is_plain =
        text.trim_start_matches(['+', '-']).starts_with(is_digit) && text.ends_with(is_digit);
    let number = text.parse().ok().filter(|it: &f64| it.is_finite());
    number.filter(|_| is_plain).map(Json::from)
}

fn truth_in(text: &str) -> Option<Json> {
    let word = text.trim().to_lowercase();
    let is_true = listed("true 1 yes on", &word);
    (is_true || listed("false 0 no off", &word)).then(|| is_true.into())
}

fn shortened(value: &Json) -> Json {
    match value {
        Json::String(text) if let Some((end, _)) = text.char_indices().nth(QUOTED_CHARS) => {
            let (head, lost) = (&text[..end], text[end..].chars().count());
            format!("{head}… [truncated {lost} chars]").into()
        }
        Json::Array(items) => items.iter().map(shortened).collect(),
        Json::Object(fields) => Json::Object(
            fields
                .iter()
                .map(|(key, it)| (key, shortened(it)))
                .collect(),
        ),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::json::to_string;
    use rstest::rstest;

    const SCHEMA: &str = r##"{"type":"object","additionalProperties":false,"required":["path"],
        "$defs":{"Level":{"enum":["low","high"],"type":"string"}},
        "properties":{"path":{"type":"string"},"count":{"type":"integer","minimum":1},
            "all":{"anyOf":[{"type":"boolean"},{"type":"null"}]},"level":{"$ref":"#/$defs/Level"},
            "tags":{"type":"array","items":{"type":"string"}},"odd":{"not":{}}}}"##;

    #[rstest]
    #[case::valid(r#"{"path":"a","count":2}"#, r#"{"path":"a","count":2}"#)]
    #[case::converted(
        r#"{"path":5,"count":" 2","all":"yes"}"#,
        r#"{"path":"5","count":2,"all":true}"#
    )]
    #[case::optional_null(r#"{"path":"a\n","count":null,"level":""}"#, r#"{"path":"a"}"#)]
    #[case::unknown_key(r#"{"path":"a","x":1}"#, r#"{"path":"a"}"#)]
    #[case::spaced_choice(r#"{"path":"a","level":" low"}"#, r#"{"path":"a","level":"low"}"#)]
    #[case::one_for_a_list(r#"{"path":"a","tags":7}"#, r#"{"path":"a","tags":["7"]}"#)]
    #[case::encoded_list(r#"{"path":"a","tags":"[\"b\"]"}"#, r#"{"path":"a","tags":["b"]}"#)]
    #[case::missing("{}", "- path: is required")]
    #[case::too_small(r#"{"path":"a","count":0}"#, "- count: does not meet `minimum`")]
    #[case::no_choice(r#"{"path":"a","level":"mid"}"#, "- level: does not meet `enum`")]
    #[case::broken_json(r#"{"path":"a","tags":"[1"}"#, "refused: omp's repair of JSON")]
    #[case::unknown_keyword(r#"{"path":"a","odd":1}"#, "refused: the keyword `not`")]
    fn arguments_pass_are_repaired_or_fail(#[case] given: &str, #[case] expected: &str) {
        let (schema, given) = (serde_json::from_str(SCHEMA), serde_json::from_str(given));
        let got = match check("t", &schema.unwrap(), Owner::Host, &given.unwrap()) {
            Ok(args) => return assert_eq!(to_string(&args), expected),
            Err(NoResult::Thrown(error)) => error,
            Err(NoResult::Unplayed(what)) => format!("refused: {what}"),
        };
        assert!(
            !expected.starts_with('{') && got.contains(expected),
            "{got}"
        );
    }
}
