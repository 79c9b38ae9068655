//! Checks a frame against a schema. Validators are compiled once a process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use jsonschema::{Registry, Validator};
use serde_json::{Value, json};

use super::Schema;

/// The schemas have no `$id`, so that they refer to each other by file name wherever they lie.
const BASE: &str = "ompkit:///";

/// How a frame departs from its schema. It names places and rules and never quotes a value, which
/// could be a token or megabytes of text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("does not satisfy {}: {}", schema.file_name(), problems.join("; "))]
pub struct Violation {
    schema: Schema,
    problems: Vec<String>,
}

impl Schema {
    /// Checks one frame.
    pub fn validate(self, frame: &Value) -> Result<(), Violation> {
        self.check(String::new(), frame)
    }

    /// Checks a value against one of the schema's `$defs`, such as the result of a given method.
    pub fn validate_as(self, definition: &str, value: &Value) -> Result<(), Violation> {
        self.check(format!("#/$defs/{definition}"), value)
    }

    fn check(self, fragment: String, value: &Value) -> Result<(), Violation> {
        const SHOWN: usize = 5;
        let problems: Vec<String> = match validator(format!("{}{fragment}", self.uri())) {
            Ok(validator) if validator.is_valid(value) => return Ok(()),
            Ok(validator) => validator
                .iter_errors(value)
                .take(SHOWN)
                .map(|error| format!("at \"{}\", {}", error.instance_path(), error.masked()))
                .collect(),
            Err(problem) => vec![problem],
        };
        Err(Violation {
            schema: self,
            problems,
        })
    }

    fn uri(self) -> String {
        format!("{BASE}{}", self.file_name())
    }
}

fn validator(uri: String) -> Result<Arc<Validator>, String> {
    static REGISTRY: LazyLock<Registry<'static>> = LazyLock::new(|| {
        let add = |registry: jsonschema::RegistryBuilder<'static>, schema: &Schema| {
            let document: Value = serde_json::from_str(schema.source()).expect("a schema is JSON");
            registry
                .add(schema.uri(), document)
                .expect("a schema's name is a URI")
        };
        Schema::ALL
            .iter()
            .fold(Registry::new(), add)
            .prepare()
            .expect("references resolve")
    });
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> =
        LazyLock::new(Mutex::default);

    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(validator) = compiled.get(&uri) {
        return Ok(Arc::clone(validator));
    }
    let validator = jsonschema::options()
        .with_registry(&REGISTRY)
        .build(&json!({ "$ref": uri }))
        .map_err(|error| error.to_string())?;
    Ok(Arc::clone(
        compiled.entry(uri).or_insert(Arc::new(validator)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_schema_is_sound_and_refuses_what_is_no_frame() {
        for schema in Schema::ALL {
            let document = serde_json::from_str(schema.source()).unwrap();
            jsonschema::draft202012::meta::validate(&document).unwrap();
            validator(schema.uri()).unwrap();
            let violation = schema.validate(&json!("s3cret")).unwrap_err().to_string();
            assert!(violation.contains(schema.file_name()) && !violation.contains("s3cret"));
        }
    }

    #[test]
    fn an_unknown_definition_never_passes() {
        let violation = Schema::NoliBridge
            .validate_as("misspelt", &json!({}))
            .unwrap_err();
        assert!(violation.to_string().contains("misspelt"), "{violation}");
    }
}
