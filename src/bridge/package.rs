//! Writes the extension out as a package that omp can load.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ompkit_protocol::file::{self, Mode};
use serde_json::{Value, json};

const SOURCES: &[(&str, &str)] = &[
    ("link.ts", include_str!("extension/link.ts")),
    ("token.ts", include_str!("extension/token.ts")),
    ("session.ts", include_str!("extension/session.ts")),
    ("hooks.ts", include_str!("extension/hooks.ts")),
    ("mirror.ts", include_str!("extension/mirror.ts")),
    ("transcript.ts", include_str!("extension/transcript.ts")),
    ("calls.ts", include_str!("extension/calls.ts")),
    ("sidecar.ts", include_str!("extension/sidecar.ts")),
    ("bridge.ts", include_str!("extension/bridge.ts")),
    ("factory.ts", include_str!("extension/factory.ts")),
    ("index.ts", include_str!("extension/index.ts")),
    ("src/index.ts", include_str!("extension/src/index.ts")),
];

/// Writes the extension into `dir`, and gives the absolute path to pass to `omp -e`.
///
/// `sidecar` is the command that the extension runs: the absolute path of `noli-bridge`, or that of
/// `ompkit` followed by `noli-bridge`. An extension already in `dir` is replaced a file at a time,
/// each one whole.
///
/// # Errors
///
/// If `dir` holds anything but this extension, if `sidecar` is empty or not UTF-8, or if a write fails.
pub fn write_extension(
    dir: impl AsRef<Path>,
    sidecar: &[impl AsRef<OsStr>],
) -> io::Result<PathBuf> {
    let argv: Option<Vec<&str>> = sidecar.iter().map(|word| word.as_ref().to_str()).collect();
    let argv = argv.filter(|argv| !argv.is_empty()).ok_or_else(|| {
        io::Error::new(
            ErrorKind::InvalidInput,
            "the sidecar's command must be UTF-8 and not empty",
        )
    })?;
    let dir = std::path::absolute(dir)?;
    fs::create_dir_all(&dir)?;
    if !is_ours(&dir)? {
        return Err(io::Error::new(
            ErrorKind::AlreadyExists,
            "it holds other files; choose an empty or new directory",
        ));
    }
    let manifest = json!({
        "name": "ompkit-noli-bridge",
        "version": env!("CARGO_PKG_VERSION"),
        "private": true,
        "type": "module",
        "omp": { "extensions": ["./index.ts"] },
        "noliBridge": { "sidecar": argv },
    });
    // First, so that a directory left half written is known as ours next time.
    replace(&dir, "package.json", &format!("{manifest:#}\n"))?;
    fs::create_dir_all(dir.join("src"))?;
    for (name, source) in SOURCES {
        replace(&dir, name, source)?;
    }
    Ok(dir)
}

/// Whether writing here overwrites nothing of the user's. Hidden files, such as `.git`, may stay.
fn is_ours(dir: &Path) -> io::Result<bool> {
    let visible = dir
        .read_dir()?
        .flatten()
        .any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let manifest = fs::read(dir.join("package.json")).unwrap_or_default();
    let manifest: Value =
        serde_json::from_str(&ompkit_protocol::text::decode(&manifest)).unwrap_or_default();
    Ok(!visible || manifest["noliBridge"].is_object())
}

/// A running omp may be reading the file, so it is never seen half written.
fn replace(dir: &Path, name: &str, content: &str) -> io::Result<()> {
    let path = dir.join(name);
    if fs::read(&path).is_ok_and(|old| old == content.as_bytes()) {
        return Ok(());
    }
    file::replace(&path, content.as_bytes(), Mode::Readable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_names_its_sidecar_and_can_be_written_again() {
        let dir = tempfile::tempdir().unwrap();
        write_extension(dir.path(), &["/old"]).unwrap();
        let path = write_extension(dir.path(), &["/a \"b\"/ompkit", "noli-bridge"]).unwrap();
        let manifest: Value =
            serde_json::from_slice(&fs::read(path.join("package.json")).unwrap()).unwrap();
        assert_eq!(
            manifest["noliBridge"]["sidecar"],
            json!(["/a \"b\"/ompkit", "noli-bridge"])
        );
        assert!(
            path.join(manifest["omp"]["extensions"][0].as_str().unwrap())
                .is_file()
        );
    }

    /// Whatever the entry imports by a literal name, omp parses as it starts.
    #[rstest::rstest]
    #[case("index.ts", "./factory.ts")]
    #[case("src/index.ts", "../factory.ts")]
    fn an_entry_reaches_the_rest_by_a_computed_import(#[case] name: &str, #[case] factory: &str) {
        let dir = tempfile::tempdir().unwrap();
        write_extension(dir.path(), &["/sidecar"]).unwrap();
        let path = dir.path().join(name);
        let entry = fs::read_to_string(&path).unwrap();
        let literal = regex::Regex::new(r#"from "|await import\(""#).unwrap();
        assert!(!literal.is_match(&entry), "{entry}");
        assert!(entry.contains(factory) && path.with_file_name(factory).is_file());
    }

    #[test]
    fn a_users_own_package_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("package.json"), "{}").unwrap();
        let error = write_extension(dir.path(), &["/sidecar"]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert_eq!(fs::read(dir.path().join("package.json")).unwrap(), b"{}");
    }

    /// A second copy of omp's runtime would hold another registry.
    #[test]
    fn omp_is_imported_for_types_only_and_every_module_is_written() {
        let import = regex::Regex::new(r#"(?m)^import (type )?[^;]*?"([^"]+)";"#).unwrap();
        let imports: Vec<_> = SOURCES
            .iter()
            .flat_map(|(_, source)| import.captures_iter(source))
            .collect();
        assert!(imports.len() > SOURCES.len());
        for found in imports {
            let sound = match found[2].strip_prefix("./") {
                Some(module) => SOURCES.iter().any(|(name, _)| *name == module),
                None => found.get(1).is_some() || found[2].starts_with("node:"),
            };
            assert!(sound, "{}", &found[0]);
        }
    }
}
