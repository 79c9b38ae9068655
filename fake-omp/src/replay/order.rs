//! Gives out equal calls in the order in which they were recorded. Each call is a process of its
//! own, so which ones have been replayed is kept on disk, and never in the recording's folder.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub(super) struct Order {
    /// It holds the name of each call that has been replayed, one on a line.
    file: PathBuf,
    /// The caller named the home, so it belongs to one run. The default outlives runs, and there the
    /// order starts again after its last call.
    is_for_one_run: bool,
}

impl Order {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        let named = std::env::var_os("FAKE_OMP_HOME").filter(|home| !home.is_empty());
        let is_for_one_run = named.is_some();
        let home = (named.map(PathBuf::from)).or_else(|| Some(dirs::cache_dir()?.join("fake-omp")));
        let home = home.ok_or_else(|| io::Error::other("there is no cache folder"))?;
        let mut hasher = DefaultHasher::new();
        folder.canonicalize()?.hash(&mut hasher);
        Ok(Self {
            file: home.join(format!("replays/{:016x}", hasher.finish())),
            is_for_one_run,
        })
    }

    /// Takes the first of `best` that has not been replayed, and gives its index. `alike` is every
    /// call that could have been meant. Calls at the same moment get one each.
    pub(super) fn take(&self, best: &[&str], alike: &[&str]) -> io::Result<Option<usize>> {
        fs::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
        let mut options = File::options();
        let mut file =
            (options.read(true).write(true).create(true).truncate(false)).open(&self.file)?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let mut replayed: Vec<&str> = text.lines().collect();
        let are_replayed =
            |calls: &[&str], replayed: &[&str]| calls.iter().all(|call| replayed.contains(call));
        if !self.is_for_one_run && are_replayed(best, &replayed) {
            replayed.retain(|call| !best.contains(call));
        }
        let next = best.iter().position(|call| !replayed.contains(call));
        replayed.extend(next.map(|next| best[next]));
        if !self.is_for_one_run && are_replayed(alike, &replayed) {
            replayed.retain(|call| !alike.contains(call));
        }
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(replayed.join("\n").as_bytes())?;
        Ok(next)
    }
}
