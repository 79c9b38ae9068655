//! Gives out equal calls in the order in which they were recorded. Each call is a process of its
//! own, so which ones have been replayed is kept on disk, and never in the recording's folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::setup::caller;
use crate::shared::os::variable;

pub(super) struct Order {
    /// One line for each call that has been replayed: its name, and the fixture that got it.
    file: PathBuf,
    /// The caller named the home, so it belongs to one run. The default outlives runs, and there the
    /// order starts again after its last call.
    is_for_one_run: bool,
}

impl Order {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        let named = variable("FAKE_OMP_HOME");
        let is_for_one_run = named.is_some();
        let home = named
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("fake-omp")));
        let home = home.ok_or_else(|| io::Error::other("there is no cache folder"))?;
        let mut hasher = DefaultHasher::new();
        folder.canonicalize()?.hash(&mut hasher);
        Ok(Self {
            file: home.join(format!("replays/{:016x}", hasher.finish())),
            is_for_one_run,
        })
    }

    /// Takes one of `best` that has not been replayed, and gives its index. `callers` has the fixture
    /// that made each, and `alike` is every call that could have been meant. Calls at the same
    /// moment get one each.
    pub(super) fn take(
        &self,
        best: &[&str],
        callers: &[Option<&str>],
        alike: &[&str],
    ) -> io::Result<Option<usize>> {
        fs::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
        let mut options = File::options();
        let mut file = options
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.file)?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let lines = text
            .lines()
            .map(|line| line.split_once('\t').unwrap_or((line, "")));
        let mut replayed: BTreeMap<&str, &str> = lines.collect();
        self.start_again_after(best, &mut replayed);
        // Tests may run side by side, and a fixture's second call needs a recorded second call.
        let caller = caller().unwrap_or_default();
        let is_own = |call: &&&str| replayed.get(*call) == Some(&&*caller);
        let (own_turn, turns) = (best.iter().filter(is_own).count(), turns(callers));
        let free = (0..best.len()).filter(|&index| !replayed.contains_key(best[index]));
        let next = free.min_by_key(|&index| turns[index] != Some(own_turn));
        replayed.extend(next.map(|next| (best[next], &*caller)));
        self.start_again_after(alike, &mut replayed);
        let lines = replayed
            .iter()
            .map(|(call, caller)| format!("{call}\t{caller}\n"));
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(lines.collect::<String>().as_bytes())?;
        Ok(next)
    }

    fn start_again_after(&self, calls: &[&str], replayed: &mut BTreeMap<&str, &str>) {
        if !self.is_for_one_run && calls.iter().all(|call| replayed.contains_key(call)) {
            replayed.retain(|call, _| !calls.contains(call));
        }
    }
}

/// For each call of a fixture, how many that fixture had made before it.
fn turns(callers: &[Option<&str>]) -> Vec<Option<usize>> {
    let mut counts = BTreeMap::new();
    let turn = |caller: &Option<_>| {
        let count = counts.entry((*caller)?).or_insert(0);
        Some(std::mem::replace(count, *count + 1))
    };
    callers.iter().map(turn).collect()
}
