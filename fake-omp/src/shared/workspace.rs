//! The folders in which a test's `write` and `edit` calls take effect.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use crate::shared::origin;
use crate::shared::os::variable;

/// The variable that names workspaces, written as `PATH` is.
pub const VARIABLE: &str = "FAKE_OMP_WORKSPACE";

/// As Linux's own limit.
const MAX_LINKS: usize = 40;

/// The workspaces of one call. Each path in it has been resolved.
#[derive(Debug, Clone, Default)]
pub struct Workspaces {
    named: Vec<PathBuf>,
    /// Each folder below one of these is a workspace, unless it is protected.
    temporary: Vec<PathBuf>,
    protected: Vec<PathBuf>,
}

impl Workspaces {
    /// The folders that this call's variable names, and under a run or a fixture the temporary ones.
    pub fn of_call() -> Self {
        let named = variable(VARIABLE).unwrap_or_default();
        let origins = origin::own().iter();
        Self {
            named: resolve_all(env::split_paths(&named)),
            temporary: resolve_all(origins.clone().filter_map(|it| it.temporary.clone())),
            protected: resolve_all(origins.flat_map(|it| &it.protected).map(PathBuf::from)),
        }
    }

    /// This folder alone.
    pub fn only(folder: &Path) -> Self {
        Self {
            named: resolve_all([folder.to_owned()].into_iter()),
            ..Self::default()
        }
    }

    /// Whether the file at this absolute path is in a workspace. omp takes `..` out of some paths
    /// before the system follows their links, so the path must end up there in either order.
    pub fn hold(&self, file: &Path) -> bool {
        let ends = [resolve(file), resolve(&without_dots(file))];
        ends.iter().all(|end| {
            let folder = end.as_deref().and_then(Path::parent);
            folder.is_some_and(|folder| self.include_resolved(folder))
        })
    }

    /// Whether this folder is a workspace, or is in one.
    pub fn include(&self, folder: &Path) -> bool {
        resolve(folder).is_some_and(|folder| self.include_resolved(&folder))
    }

    fn include_resolved(&self, folder: &Path) -> bool {
        let is_below = |inner: &Path, outer: &Path| inner != outer && inner.starts_with(outer);
        // A home or a checkout that has the temporary folder inside it does not protect that.
        let is_free = |temporary: &PathBuf| {
            let protects = |it: &PathBuf| folder.starts_with(it) && !is_below(temporary, it);
            is_below(folder, temporary) && !self.protected.iter().any(protects)
        };
        self.named.iter().any(|named| folder.starts_with(named))
            || self.temporary.iter().any(is_free)
    }
}

fn resolve_all(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    paths.filter_map(|path| resolve(&path)).collect()
}

/// `path` with each `..` taken out by its text alone.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Where a path ends up once it is made. Unlike `canonicalize`, it need not exist, nor need the
/// target of a link on its way.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MAX_LINKS {
        let known = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
        let rest = path.strip_prefix(known).ok()?;
        path = match dunce::canonicalize(known) {
            Ok(real) if rest.components().all(|it| it != Component::ParentDir) => {
                return Some(real.components().chain(rest.components()).collect());
            }
            Ok(real) => without_dots(&real.join(rest)),
            Err(_) => known.parent()?.join(fs::read_link(known).ok()?).join(rest),
        };
    }
    None
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_new_file("tmp/case/new/a.txt", true)]
    #[case::named("home/named/a.txt", true)]
    #[case::through_a_link_inward("home/inward/a.txt", true)]
    #[case::in_the_temporary_folder_itself("tmp/a.txt", false)]
    #[case::where_the_tests_started("tmp/checkout/src/a.txt", false)]
    #[case::elsewhere("home/a.txt", false)]
    #[case::dots("tmp/case/new/../../checkout/a.txt", false)]
    #[case::a_linked_folder("tmp/case/outward/a.txt", false)]
    #[case::a_link_to_a_new_file("tmp/case/dangling", false)]
    #[case::dots_after_a_link("tmp/case/outward/../a.txt", false)]
    #[case::dots_before_a_link("tmp/case/new/../outward/a.txt", false)]
    #[case::a_loop("tmp/case/loop/a.txt", false)]
    fn a_path_counts_by_where_it_ends_up(#[case] path: &str, #[case] held: bool) {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().canonicalize().unwrap().join(path);
        for folder in ["tmp/case", "tmp/checkout/src", "home/named"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        symlink(at("tmp/checkout/src"), at("tmp/case/outward")).unwrap();
        symlink("../checkout/new.txt", at("tmp/case/dangling")).unwrap();
        symlink("loop", at("tmp/case/loop")).unwrap();
        symlink(at("tmp/case"), at("home/inward")).unwrap();
        let workspaces = Workspaces {
            named: vec![at("home/named")],
            temporary: vec![at("tmp")],
            protected: vec![at("tmp/checkout"), at("home"), at("")],
        };
        assert_eq!(workspaces.hold(&at(path)), held);
    }
}
