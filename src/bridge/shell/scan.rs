//! Finds the transcripts under a root's artifact directory, by the rules of omp's own scan (18.2.3).

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Instant;

use crate::bridge::core::Transcript;

pub(super) fn transcripts(root: &Path) -> io::Result<Vec<Transcript>> {
    let mut found = Vec::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        let entries = match directory.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries?,
        };
        let mut nests = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                nests.push(name);
            } else if let Some(id) = name.to_str().and_then(child_id)
                // It may have gone since the directory was read.
                && let Ok(file) = entry.metadata()
                && file.is_file()
            {
                let (modified, now) = (file.modified().ok(), Instant::now());
                found.push(Transcript {
                    id: id.to_owned(),
                    stamp: (file.len(), modified),
                    written: modified.and_then(|time| now.checked_sub(time.elapsed().ok()?)),
                });
            }
        }
        // omp looks in `<id>/` only beside `<id>.jsonl`.
        for nest in nests.iter().filter_map(|name| name.to_str()) {
            let transcript = format!("{nest}.jsonl");
            if child_id(&transcript).is_some() && directory.join(transcript).is_file() {
                directories.push(directory.join(nest));
            }
        }
    }
    Ok(found)
}

fn child_id(file_name: &str) -> Option<&str> {
    let candidate = !file_name.contains(".bak") && !file_name.starts_with("__advisor.");
    file_name
        .strip_suffix(".jsonl")
        .filter(|id| candidate && !id.is_empty())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_childrens_transcripts_are_found() {
        let root = tempfile::tempdir().unwrap();
        let files = "Alpha.jsonl Alpha.md Alpha.jsonl.tombstone Alpha/Alpha.Kid.jsonl 子.jsonl \
            __advisor.jsonl __advisor.x.jsonl __advisor/Hidden.jsonl __advisory.jsonl \
            Alpha.jsonl.1.bak Old.bak.jsonl orphan/Lost.jsonl Folder.jsonl/x";
        for file in files.split(' ').map(|name| root.path().join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "{}").unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("子")).unwrap();
        let mut ids: Vec<String> = transcripts(root.path())
            .unwrap()
            .into_iter()
            .map(|found| found.id)
            .collect();
        ids.sort();
        assert_eq!(ids, ["Alpha", "Alpha.Kid", "__advisory", "子"]);
        assert_eq!(transcripts(&root.path().join("absent")).unwrap(), []);
        assert!(transcripts(&root.path().join("Alpha.md")).is_err());
    }
}
