//! All that real omp would act on around a call, and the fake does not play: flags, variables,
//! settings and files. Each is kept with the moment at which it would matter, and refused only then.

mod project;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::omp::cli::Args;
use crate::shared::catalogue::moment::{MISSING_FILE, Moment};
use crate::shared::catalogue::{Class, FLAGS, VARIABLES};
use crate::shared::origin::omp_variable;
use crate::shared::release::Release;
use crate::shared::words::listed;

/// One thing that is there and is not played.
pub(crate) struct Unplayed {
    /// Its name in a refusal.
    pub(crate) what: String,
    pub(crate) class: Class,
    /// The file or folder that it is.
    pub(crate) path: Option<PathBuf>,
}

impl Unplayed {
    pub(crate) fn new(what: String, class: Class) -> Self {
        let path = None;
        Self { what, class, path }
    }

    /// What has no class, or is played only in another form, matters from the start.
    fn matters_at(&self, moment: Moment<'_>) -> bool {
        match self.class {
            Class::Refused(heading) => moment.is(heading),
            Class::Unclassed | Class::Played(_) => moment == Moment::Start,
            Class::NoEffect(_) => false,
        }
    }
}

pub(crate) struct Surroundings(RefCell<Vec<Unplayed>>);

impl Surroundings {
    /// `settings` are those that omp's own configuration has and the fake does not play.
    pub(crate) fn new(args: &Args, release: &Release, settings: Vec<Unplayed>) -> Self {
        let flag = |name: &&str| Unplayed::new(format!("`--{name}`"), FLAGS.class(name));
        let mut unplayed: Vec<_> = args.flags.iter().map(flag).collect();
        unplayed.extend(variables(release));
        unplayed.retain(|it| !it.class.is_allowed());
        unplayed.extend(settings);
        Self(RefCell::new(unplayed))
    }

    /// Takes in what omp would find in a folder, whose entries in the catalogue begin with `prefix`.
    pub(crate) fn look_in(&self, folder: &Path, prefix: &str, args: &Args, release: &Release) {
        let mut found = project::unplayed(folder, prefix, release);
        if args.flags.contains(&"no-extensions") {
            found.retain(|it| !it.matters_at(Moment::Extension));
        }
        self.0.borrow_mut().extend(found);
    }

    /// The first thing that matters at this moment.
    pub(crate) fn unplayed_at(&self, moment: Moment<'_>) -> Option<String> {
        let unplayed = self.0.borrow();
        // A file that is refused for what it holds is judged by whoever asks for `paths`.
        let is_by_content = matches!(moment, Moment::Rule | Moment::SystemPrompt);
        let mut certain = unplayed
            .iter()
            .filter(|it| !is_by_content || it.path.is_none());
        Some(certain.find(|it| it.matters_at(moment))?.what.clone())
    }

    /// The files that may matter at this moment, in `cwd`, in the home and in the folders above.
    pub(crate) fn files(&self, moment: Moment<'_>, cwd: &Path, release: &Release) -> Vec<PathBuf> {
        let unplayed = self.0.borrow();
        let near = unplayed.iter().filter(|it| it.matters_at(moment));
        let near = near.filter_map(|it| it.path.clone());
        let paths = near.chain(project::above(cwd, moment, release));
        paths.flat_map(project::files_below).collect()
    }
}

/// Those of omp's variables that this call has.
fn variables(release: &Release) -> Vec<Unplayed> {
    let present: BTreeSet<OsString> = env::vars_os().map(|(name, _)| name).collect();
    let profile = release.profile();
    let read = VARIABLES.rows().filter(|entry| {
        present.contains(OsStr::new(entry.name)) && listed(entry.profiles, &profile)
    });
    let unplayed = |name: &str| {
        let (class, value) = (VARIABLES.class(name), omp_variable(name)?);
        let is_harmless = class == Class::Refused(MISSING_FILE) && Path::new(&value).is_file();
        (!is_harmless).then(|| Unplayed::new(format!("the variable {name}"), class))
    };
    read.filter_map(|entry| unplayed(entry.name)).collect()
}
