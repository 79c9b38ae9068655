//! The part of JSON Schema that tools use.

use std::fmt;

use regex::Regex;

use crate::shared::json::Json;
use crate::shared::words::listed;

/// Keywords that constrain a value, and that are not checked here.
const UNCHECKED: &str = "not if contains prefixItems patternProperties dependentRequired \
    dependentSchemas dependencies multipleOf uniqueItems minProperties maxProperties nullable";

/// How many `$ref`s in a row are followed. More are taken for a circle.
const MAX_REFERENCES: usize = 16;

/// One node of a schema. One that is no object allows anything.
#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    root: &'a Json,
    node: &'a Json,
}

pub(super) struct Issue {
    pub(super) path: Vec<PathSegment>,
    pub(super) fault: Mismatch,
}

#[derive(Clone)]
pub(super) enum PathSegment {
    Key(String),
    Index(usize),
}

#[derive(PartialEq)]
pub(super) enum Mismatch {
    /// It has none of these types.
    Type(Vec<String>),
    Missing,
    Unknown,
    /// It fails this keyword.
    Breaks(&'static str),
}

impl<'a> Schema<'a> {
    pub(super) fn new(root: &'a Json) -> Self {
        Self { root, node: root }.at(root)
    }

    fn at(self, mut node: &'a Json) -> Self {
        for _ in 0..MAX_REFERENCES {
            let Some(pointer) = node["$ref"].as_str().and_then(|it| it.strip_prefix('#')) else {
                break;
            };
            node = pointer
                .split('/')
                .skip(1)
                .fold(self.root, |it, key| &it[key]);
        }
        Self { node, ..self }
    }

    pub(super) fn properties(self) -> impl Iterator<Item = (&'a str, Self)> {
        let named = self.node["properties"].fields();
        named.map(move |(key, node)| (key, self.at(node)))
    }

    pub(super) fn item(self) -> Self {
        self.at(&self.node["items"])
    }

    pub(super) fn default(self) -> &'a Json {
        &self.node["default"]
    }

    pub(super) fn requires(self, key: &str) -> bool {
        self.node["required"].items().iter().any(|it| it == key)
    }

    pub(super) fn types(self) -> Vec<&'a str> {
        let named = &self.node["type"];
        named
            .items()
            .iter()
            .chain([named])
            .filter_map(Json::as_str)
            .collect()
    }

    pub(super) fn wants_number(self, number: &Json) -> bool {
        matches!(self.types()[..], [name] if is_of_type(number, name))
    }

    /// Whether it names this value as a choice.
    pub(super) fn offers(self, value: &Json) -> bool {
        self.node["enum"].items().contains(value)
            || self.node["const"] == *value
            || self.branches().any(|it| it.node["const"] == *value)
    }

    pub(super) fn accepts(self, value: &Json) -> bool {
        self.issues(value).is_ok_and(|issues| issues.is_empty())
    }

    fn branches(self) -> impl Iterator<Item = Self> {
        let unions = [&self.node["anyOf"], &self.node["oneOf"]];
        unions
            .into_iter()
            .flat_map(Json::items)
            .map(move |it| self.at(it))
    }

    fn has_type_of(self, value: &Json) -> bool {
        let types = self.types();
        types.is_empty() || types.iter().any(|name| is_of_type(value, name))
    }

    /// Of a union, the first branch that accepts the value, or else that has its type.
    pub(super) fn branch_for(self, value: &Json) -> Self {
        let accepting = self.branches().find(|it| it.accepts(value));
        let typed = || self.branches().find(|it| it.has_type_of(value));
        accepting.or_else(typed).unwrap_or(self)
    }

    /// The error names what the fake cannot check.
    pub(super) fn issues(self, value: &Json) -> Result<Vec<Issue>, String> {
        let unchecked = |key: &&str| *key == "$ref" || listed(UNCHECKED, key);
        if let Some(keyword) = self.node.fields().map(|(key, _)| key).find(unchecked) {
            return Err(format!("the keyword `{keyword}` of a schema"));
        }
        let here = |fault| Issue {
            path: Vec::new(),
            fault,
        };
        let wrong_type =
            |types: Vec<&str>| Mismatch::Type(types.into_iter().map(Into::into).collect());
        if !self.has_type_of(value) {
            return Ok(vec![here(wrong_type(self.types()))]);
        }
        let broken = self.broken_keyword(value)?;
        let mut issues: Vec<_> = broken.map(Mismatch::Breaks).map(here).into_iter().collect();
        let of_branches = self.branches().map(|branch| branch.issues(value));
        let of_branches = of_branches.collect::<Result<Vec<_>, _>>()?;
        if !of_branches.is_empty() && !of_branches.iter().any(Vec::is_empty) {
            let typed = self.branches().zip(of_branches);
            let mut typed: Vec<_> = typed.filter(|it| it.0.has_type_of(value)).collect();
            match (typed.len(), value) {
                (0, _) => issues.push(here(wrong_type(
                    self.branches().flat_map(Self::types).collect(),
                ))),
                (1, _) => issues.append(&mut typed[0].1),
                (_, Json::Object(_) | Json::Array(_)) => {
                    return Err("omp's repair of a value that fits no branch of a union".into());
                }
                _ => issues.push(here(Mismatch::Breaks("anyOf"))),
            }
        }
        for part in self.node["allOf"].items() {
            issues.extend(self.at(part).issues(value)?);
        }
        let mut add = |step: PathSegment, inner: Vec<Issue>| {
            for mut issue in inner {
                issue.path.insert(0, step.clone());
                issues.push(issue);
            }
        };
        for (index, item) in value.items().iter().enumerate() {
            add(PathSegment::Index(index), self.item().issues(item)?);
        }
        if let Json::Object(fields) = value {
            let required = self.node["required"]
                .items()
                .iter()
                .filter_map(Json::as_str);
            for key in required.filter(|key| !fields.contains_key(key)) {
                add(PathSegment::Key(key.into()), vec![here(Mismatch::Missing)]);
            }
            for (key, field) in fields.iter() {
                let inner = match (
                    &self.node["properties"][key],
                    &self.node["additionalProperties"],
                ) {
                    (Json::Undefined, Json::Bool(false)) => vec![here(Mismatch::Unknown)],
                    (Json::Undefined, node) | (node, _) => self.at(node).issues(field)?,
                };
                add(PathSegment::Key(key.into()), inner);
            }
        }
        Ok(issues)
    }

    fn broken_keyword(self, value: &Json) -> Result<Option<&'static str>, String> {
        let length = value.as_str().map(|text| text.chars().count() as f64);
        let count = matches!(value, Json::Array(_)).then(|| value.items().len() as f64);
        type Holds = fn(&f64, &f64) -> bool;
        let bounds: [(&str, Option<f64>, Holds); 8] = [
            ("minimum", value.as_f64(), f64::ge),
            ("maximum", value.as_f64(), f64::le),
            ("exclusiveMinimum", value.as_f64(), f64::gt),
            ("exclusiveMaximum", value.as_f64(), f64::lt),
            ("minLength", length, f64::ge),
            ("maxLength", length, f64::le),
            ("minItems", count, f64::ge),
            ("maxItems", count, f64::le),
        ];
        for (keyword, size, holds) in bounds {
            if let (Some(size), Some(bound)) = (size, self.node[keyword].as_f64())
                && !holds(&size, &bound)
            {
                return Ok(Some(keyword));
            }
        }
        if let (Some(text), Some(pattern)) = (value.as_str(), self.node["pattern"].as_str()) {
            let compiled =
                Regex::new(pattern).map_err(|_| format!("the pattern `{pattern}` of a schema"))?;
            if !compiled.is_match(text) {
                return Ok(Some("pattern"));
            }
        }
        let mut choices = ["enum", "const"].into_iter();
        Ok(choices.find(|keyword| !self.node[*keyword].is_undefined() && !self.offers(value)))
    }
}

pub(super) fn is_of_type(value: &Json, name: &str) -> bool {
    match value {
        Json::Null => name == "null",
        Json::Bool(_) => name == "boolean",
        Json::Number(_) if name == "integer" => value.as_f64().is_some_and(|it| it.fract() == 0.0),
        Json::Number(_) => name == "number",
        Json::String(_) => name == "string",
        Json::Array(_) => name == "array",
        Json::Object(_) => name == "object",
        Json::Undefined | Json::Written(_) => false,
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.path.iter().map(|step| match step {
            PathSegment::Key(key) => key.clone(),
            PathSegment::Index(index) => index.to_string(),
        });
        let path = steps.collect::<Vec<_>>().join("/");
        match &self.fault {
            Mismatch::Type(types) => write!(f, "{path}: must be of type {}", types.join(" or ")),
            Mismatch::Missing => write!(f, "{path}: is required"),
            Mismatch::Unknown => write!(f, "{path}: is not known"),
            Mismatch::Breaks(keyword) => write!(f, "{path}: does not meet `{keyword}`"),
        }
    }
}
