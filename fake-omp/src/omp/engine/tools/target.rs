//! The file or folder that a call names, and what omp makes of that name.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Execution, NoResult, walk};
use crate::shared::catalogue::PARAMETERS;
use crate::shared::staging::{is_plain, scheme_of};
use crate::shared::tools::PathForm;
use crate::shared::words::listed;
use crate::shared::workspace::without_dots;

/// omp reads a larger file in another way.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The extensions by which omp takes a file for more than text.
const SPECIAL_FILES: [(PathForm, &str); 4] = [
    (
        PathForm::ARCHIVE,
        "zip tar tgz gz bz2 xz zst 7z rar jar war ear apk whl asar deb rpm iso",
    ),
    (PathForm::SQLITE, "sqlite sqlite3 db db3"),
    (
        PathForm::IMAGE,
        "png jpg jpeg gif webp mp4 mov mkv webm avi m4v wmv",
    ),
    (
        PathForm::DOCUMENT,
        "pdf docx pptx xlsx epub ipynb cpuprofile",
    ),
];

/// Extensions for which omp has no grammar. Any other file may be source code.
const PLAIN_TEXT: &str = "txt text log csv tsv rst dat out tmp bak";

pub(super) struct Target<'a> {
    it: Execution<'a>,
    /// As the model wrote it.
    pub(super) name: &'a str,
    pub(super) path: PathBuf,
}

impl<'a> Execution<'a> {
    /// The refusal of a form that this call's path has.
    pub(super) fn unplayed(self, form: PathForm) -> NoResult {
        let (tool, path) = (&self.call.name, self.call.text("path"));
        NoResult::Unplayed(format!(
            "`{tool}` of {} (`{path}`, of the form `{}`)",
            form.meaning, form.name
        ))
    }

    /// Refuses a form unless its class allows it.
    pub(super) fn require(self, form: PathForm) -> Result<(), NoResult> {
        let class = PARAMETERS.class(&format!("{}.path:{}", self.call.name, form.name));
        class
            .is_allowed()
            .then_some(())
            .ok_or_else(|| self.unplayed(form))
    }

    /// Refuses a URL in `path`, unless its scheme's class allows it.
    pub(super) fn require_scheme(self) -> Result<(), NoResult> {
        let (tool, url) = (&self.call.name, self.call.text("path"));
        match scheme_of(url).map(|scheme| format!("{tool}.path:{scheme}://")) {
            Some(row) if !PARAMETERS.class(&row).is_allowed() => {
                Err(NoResult::Unplayed(format!("`{tool}` of the URL `{url}`")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn cwd(self) -> PathBuf {
        self.agent.session.borrow().cwd.clone()
    }

    /// A path as omp shows it: from the session's folder if it is inside, or else whole.
    pub(super) fn shown(self, path: &Path) -> String {
        let shown = path.strip_prefix(self.cwd()).unwrap_or(path);
        match shown.to_string_lossy().replace('\\', "/") {
            inside if inside.is_empty() => ".".into(),
            shown => shown,
        }
    }

    pub(super) fn target(self, name: &'a str) -> Result<Target<'a>, NoResult> {
        if !is_plain(name) || name.contains('?') || name.trim_matches('/').is_empty() {
            return Err(self.unplayed(PathForm::SPELLING));
        }
        let path = without_dots(&self.cwd().join(name));
        Ok(Target {
            it: self,
            name,
            path,
        })
    }
}

impl Target<'_> {
    pub(super) fn shown(&self) -> String {
        self.it.shown(&self.path)
    }

    pub(super) fn unplayed(&self, form: PathForm) -> NoResult {
        self.it.unplayed(form)
    }

    pub(super) fn has_extension(&self, extensions: &str) -> bool {
        let extension = self.path.extension().unwrap_or_default();
        listed(extensions, &extension.to_string_lossy().to_lowercase())
    }

    /// Whether omp may parse it as source code.
    pub(super) fn may_be_code(&self) -> bool {
        !self.has_extension(PLAIN_TEXT) && !self.is_named("readme license notes")
    }

    fn is_named(&self, names: &str) -> bool {
        let name = self.path.file_name().unwrap_or_default();
        listed(names, &name.to_string_lossy().to_lowercase())
    }

    /// Refuses a file that omp takes for more than text by its name.
    pub(super) fn require_text_name(&self) -> Result<(), NoResult> {
        let special = SPECIAL_FILES.iter().find(|it| self.has_extension(it.1));
        special.map_or(Ok(()), |(form, _)| Err(self.it.unplayed(*form)))
    }

    /// Refuses a missing path for which omp would try others.
    pub(super) fn require_no_guess(&self) -> Result<(), NoResult> {
        let cwd = self.it.cwd();
        let mut parts = self.name.split([',', ' ']).filter(|part| !part.is_empty());
        if self.name.contains(';') || parts.any(|part| cwd.join(part).exists()) {
            return Err(self.it.unplayed(PathForm::LIST));
        }
        let end = Path::new(self.name.trim_start_matches("./"));
        let found = walk::below(&cwd, walk::Filter::default())?;
        if found
            .iter()
            .filter(|entry| entry.path.ends_with(end))
            .count()
            == 1
        {
            return Err(self.it.unplayed(PathForm::SUFFIX));
        }
        Ok(())
    }

    /// Its text, or `None` if there is no such file.
    pub(super) fn text(&self) -> Result<Option<String>, NoResult> {
        let is_missing =
            |it: &io::Error| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
        let bytes = match self.path.metadata() {
            Err(error) if is_missing(&error) => return Ok(None),
            // A device or a pipe could block, or never end.
            Ok(meta) if !meta.is_file() || meta.len() > MAX_FILE_BYTES => {
                let what = format!("`{}`, which is no regular file of at most 4 MiB", self.name);
                return Err(NoResult::Unplayed(format!(
                    "`{}` of {what}",
                    self.it.call.name
                )));
            }
            _ => fs::read(&self.path).map_err(|error| unreadable(&self.path, &error))?,
        };
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| is_plain_text(text));
        text.map(Some)
            .ok_or_else(|| self.it.unplayed(PathForm::BINARY))
    }

    /// omp will not change a file that it takes for generated, by its name or its first comment.
    pub(super) fn require_not_generated(&self, text: &str) -> Result<(), NoResult> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let marks = [
            "generated",
            ".gen.",
            ".pb.",
            "_pb2",
            ".mock",
            ".swagger.",
            ".openapi.",
        ];
        let head: String = text.chars().take(1024).collect::<String>().to_lowercase();
        let has_header = [
            "@generated",
            "generated by",
            "code generated",
            "automatically generated",
        ];
        if marks.iter().any(|mark| name.contains(mark))
            || self.may_be_code() && has_header.iter().any(|mark| head.contains(mark))
        {
            return Err(self.it.unplayed(PathForm::GENERATED));
        }
        Ok(())
    }
}

/// omp strips control characters and escapes from a result, and takes a lone CR for a line break.
pub(super) fn is_plain_text(text: &str) -> bool {
    let is_odd = |c: char| c.is_control() && !matches!(c, '\t' | '\n');
    !text.split("\r\n").any(|part| part.contains(is_odd))
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> NoResult {
    NoResult::Unplayed(format!("omp's error for {} ({error})", path.display()))
}
