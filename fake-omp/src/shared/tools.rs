//! What the catalogue says of omp's tools, and the forms that their `path` can take.

use crate::shared::catalogue::TOOLS;
use crate::shared::json::Json;
use crate::shared::release::Release;
use crate::shared::words::listed;

/// Whether the release comes with a tool of this name, turned on or not.
pub(crate) fn comes_with(release: &Release, name: &str) -> bool {
    TOOLS.entry(release, name).is_some()
}

/// The facts of one of the release's tools.
pub(crate) fn facts(release: &Release, name: &str) -> Option<Json> {
    serde_json::from_str(TOOLS.entry(release, name)?.facts).ok()
}

/// The tools that a subagent's transcript says it has, in their order.
pub(crate) fn listed_for_a_child(release: &Release) -> impl Iterator<Item = &'static str> {
    let place = |name| Some((facts(release, name)?["listed"].as_u64()?, name));
    let mut tools: Vec<_> = TOOLS
        .entries(release)
        .filter_map(|it| place(it.name))
        .collect();
    tools.sort_unstable();
    tools.into_iter().map(|(_, name)| name)
}

/// A meaning that omp gives to a `path` that is no URL. Its row is `tool.path:name`.
#[derive(Debug, Clone, Copy)]
pub struct PathForm {
    /// It has no white space.
    pub name: &'static str,
    /// What a refusal calls it.
    pub(crate) meaning: &'static str,
    tools: &'static str,
}

macro_rules! forms {
    ($($constant:ident $name:literal $tools:literal $meaning:literal;)*) => {
        impl PathForm {
            $(pub(crate) const $constant: Self = Self { name: $name, tools: $tools, meaning: $meaning };)*

            /// Every form.
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

forms! {
    FOLDER "folder" "read grep glob" "a folder";
    PATTERN "pattern" "grep glob" "a pattern";
    LIST "list" "read grep glob" "a list of paths";
    LINES "lines" "read grep" "a choice of lines";
    TAIL "tail" "read" "the last lines of a file";
    RAW "raw" "read" "a file's raw text";
    CONFLICTS "conflicts" "read" "merge conflicts";
    SUMMARY "summary" "read" "a source file of 100 lines or more, which omp sums up";
    BLOCKS "blocks" "read edit" "a part of a file to which omp may add the lines that open and close its blocks";
    SUFFIX "suffix" "read edit" "a missing path with which another path ends";
    SPELLING "spelling" "read grep glob write edit" "a path that omp rewrites";
    ARCHIVE "archive" "read grep write" "an archive";
    SQLITE "sqlite" "read write" "a SQLite database";
    IMAGE "image" "read" "an image or a video";
    DOCUMENT "document" "read edit" "a document, a notebook or a profile";
    BINARY "binary" "read grep edit" "a file that is not plain UTF-8";
    GENERATED "generated" "write edit" "a file that omp may take for a generated one";
}

impl PathForm {
    /// Whether this tool knows the form.
    pub fn concerns(&self, tool: &str) -> bool {
        listed(self.tools, tool)
    }
}
