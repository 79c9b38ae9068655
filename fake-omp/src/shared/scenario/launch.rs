//! Counting the launches of a scenario, for `when.launch`. Each is a process, so the count is on disk.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::Scenario;

impl Scenario {
    /// Which launch of this scenario is asking, from 1. A process's first request counts it in `home`,
    /// and leaves the number in `counted`.
    pub fn launch_number(
        &self,
        counted: &Cell<Option<u32>>,
        home: Option<&Path>,
    ) -> Result<u32, String> {
        if counted.get().is_none() && self.every_reply().any(|reply| reply.when.launch.is_some()) {
            let home =
                home.ok_or("`when.launch` needs FAKE_OMP_HOME, a new folder for each test")?;
            let why = |error| format!("cannot count launches in FAKE_OMP_HOME: {error}");
            counted.set(Some(self.count_launch(home).map_err(why)?));
        }
        Ok(counted.get().unwrap_or(1))
    }

    /// Launches in parallel get different numbers.
    fn count_launch(&self, home: &Path) -> io::Result<u32> {
        let folder = home.join(format!("launches/{:016x}", self.identity));
        fs::create_dir_all(&folder)?;
        let mut number = 1;
        loop {
            match File::create_new(folder.join(number.to_string())) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                made => return made.map(|_| number),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scenario_file_has_a_count_of_its_own() {
        let home = tempfile::tempdir().unwrap();
        let launch = |folder: &str, text: &str| {
            let file = home.path().join(folder).join("scenario.toml");
            fs::create_dir_all(home.path().join(folder)).unwrap();
            fs::write(&file, text).unwrap();
            let scenario = Scenario::find(file).unwrap();
            scenario.count_launch(home.path()).unwrap()
        };
        let launches = [("a", ""), ("a", ""), ("b", ""), ("a", "# new"), ("a", "")];
        assert_eq!(launches.map(|(at, text)| launch(at, text)), [1, 2, 1, 1, 3]);
    }
}
