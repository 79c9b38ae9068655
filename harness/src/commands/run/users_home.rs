//! Keeps one call of real omp away from the user's own home.

use std::path::{Path, PathBuf};
use std::{env, io};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::workspace::resolve;

use crate::host::sandbox::{Confinement, private_files};
use crate::host::target::Target;

pub(super) struct UsersHome {
    /// Resolved, as is `cwd`.
    home: PathBuf,
    /// The folder in which omp works.
    cwd: PathBuf,
}

impl UsersHome {
    pub(super) fn new(home: &Path, cwd: &Path) -> Option<Self> {
        let (home, cwd) = resolve(home).zip(resolve(cwd))?;
        Some(Self { home, cwd })
    }

    /// Whether a path is in their `~/.omp`, as written or through a link. Neither need exist.
    fn is_in_omps_folder(&self, path: &Path) -> bool {
        let both = resolve(path).zip(resolve(&self.home.join(".omp")));
        both.is_some_and(|(path, folder)| path.starts_with(folder))
    }

    /// Refuses a call that names something there, in an argument or as one of `folders`.
    pub(super) fn refuse_if_named(
        &self,
        line: &CommandLine,
        folders: [&Path; 2],
    ) -> io::Result<()> {
        let values = line.words.iter().map(|word| match word.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') => value,
            _ => word.trim_start_matches('@'),
        });
        let mut paths = values.map(Path::new).chain(folders);
        match paths.find(|path| self.is_in_omps_folder(path)) {
            Some(path) => Err(io::Error::other(format!(
                "{} is in your own ~/.omp, which `ompkit run` never touches; name a copy",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// omp looks for a project's plugins in the nearest `.omp` above its folder, and would take the
    /// user's for that (18.3.4).
    pub(super) fn has_nearest_omp_folder(&self) -> bool {
        let mut candidates = self.cwd.ancestors().map(|folder| folder.join(".omp"));
        let nearest = candidates.find(|folder| folder.is_dir());
        nearest.is_some_and(|found| self.is_in_omps_folder(&found))
    }

    /// Hides what agents read there, but for what the call cannot do without. `private` is ours.
    pub(super) fn hide(&self, target: &Target, private: &Path) -> Confinement {
        let repository = ompkit_protocol::file::repositories(&self.cwd).next();
        let project = repository.filter(|it| !self.home.starts_with(it));
        let project = project.unwrap_or(&self.cwd);
        let mut hidden = private_files::in_home(&self.home);
        // A skill that the user has linked into their home is still the project's own.
        hidden.retain(|path| !path.starts_with(project) || self.home.starts_with(project));
        let program = resolve(&target.program).unwrap_or_default();
        let packages = program
            .ancestors()
            .filter(|it| it.ends_with("node_modules"));
        let installed = packages.last().unwrap_or(&program);
        let search_path = env::var_os("PATH").unwrap_or_default();
        let needed = [project, installed, private, &target.cache].map(Path::to_owned);
        let needed = needed.into_iter().chain(env::split_paths(&search_path));
        Confinement {
            ports: None,
            needed: needed.filter_map(|folder| resolve(&folder)).collect(),
            hidden,
        }
    }

    /// For a system that cannot hide files: why omp must not start here, if it would read them.
    pub(super) fn exposure(&self, hidden: &[PathBuf]) -> Option<io::Error> {
        let is_reached = private_files::search_reaches(&self.cwd, &self.home);
        let exposed = hidden.first().filter(|_| is_reached)?;
        Some(io::Error::other(format!(
            "{} is in no git repository, so omp would take your own files, such as {}, for the \
             project's, and this system cannot hide them; run `git init` there, or call omp in a \
             temporary folder",
            self.cwd.display(),
            exposed.display()
        )))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::below_the_home("home/notes", true)]
    #[case::in_a_repository("home/project/src", false)]
    #[case::elsewhere("tmp", false)]
    fn without_landlock_a_folder_from_which_omp_finds_the_home_is_refused(
        #[case] cwd: &str,
        #[case] refused: bool,
    ) {
        let root = tempfile::tempdir().unwrap();
        for folder in ["home/.claude/skills", "home/project/.git", "home/.git", cwd] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let home = UsersHome::new(&root.path().join("home"), &root.path().join(cwd)).unwrap();
        let exposure = home.exposure(&private_files::in_home(&home.home));
        assert_eq!(exposure.is_some(), refused);
    }
}
