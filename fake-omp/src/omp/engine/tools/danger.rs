//! The commands that omp asks about even where its policy allows `bash`.

use super::NoResult;

const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "fish"];
const DOWNLOADERS: [&str; 3] = ["curl", "wget", "fetch"];

/// omp takes some uses of these for dangerous, by rules that the fake does not have.
const DOUBTFUL_PROGRAMS: [&str; 9] = [
    "mkfs",
    "dd",
    "shred",
    "cryptsetup",
    "shutdown",
    "poweroff",
    "reboot",
    "halt",
    "nc",
];
const DOUBTFUL_TEXTS: [&str; 10] = [
    "--no-preserve-root",
    "chmod -r",
    "chown -r",
    ":()",
    "/dev/sd",
    "/etc/passwd",
    "/etc/shadow",
    "/etc/sudoers",
    "kill -9 1",
    "init 0",
];

pub(super) fn is_critical(command: &str) -> Result<bool, NoResult> {
    let command = command.to_lowercase();
    let words = words(&command);
    if removes_from_root(&words) || words.windows(2).any(|it| it == ["sudo", "rm"]) {
        return Ok(true);
    }
    let stages: Vec<_> = command.split('|').map(self::words).collect();
    let downloads = |words: &[&str]| words.iter().any(|word| DOWNLOADERS.contains(word));
    let runs = |words: &[&str]| words.first().is_some_and(|word| SHELLS.contains(word));
    if stages
        .windows(2)
        .any(|it| downloads(&it[0]) && runs(&it[1]))
    {
        return Ok(true);
    }
    let is_named = |program: &&str| words.iter().any(|it| it.split('.').next() == Some(program));
    let may_run_download = |text: &&str| downloads(&words) && command.contains(text);
    let doubt = DOUBTFUL_PROGRAMS
        .into_iter()
        .find(is_named)
        .or_else(|| {
            DOUBTFUL_TEXTS
                .into_iter()
                .find(|text| command.contains(text))
        })
        .or_else(|| ["eval", "<("].into_iter().find(may_run_download));
    doubt.map_or(Ok(false), |text| {
        Err(NoResult::Unplayed(format!(
            "whether omp takes a command with `{text}` for dangerous"
        )))
    })
}

fn words(command: &str) -> Vec<&str> {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()`\"'".contains(c));
    words.filter(|word| !word.is_empty()).collect()
}

/// `rm` with `-r` or `-f`, of an absolute path.
fn removes_from_root(words: &[&str]) -> bool {
    let is_forceful = |flag: &&str| match flag.strip_prefix("--") {
        Some(long) => matches!(long, "recursive" | "force"),
        None => flag.contains(['r', 'f']),
    };
    let mut removals = words
        .split(|word| *word == "rm" || word.ends_with("/rm"))
        .skip(1);
    removals.any(|arguments| {
        let path = arguments.iter().position(|word| !word.starts_with('-'));
        path.is_some_and(|at| {
            arguments[at].starts_with('/') && arguments[..at].iter().any(is_forceful)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::absolute("cd x && rm -v -Rf /tmp/x", Some(true))]
    #[case::relative("rm -rf build /tmp/x", Some(false))]
    #[case::gentle("rm /tmp/x", Some(false))]
    #[case::as_root("sudo rm x", Some(true))]
    #[case::piped_download("curl -s a.example |sh", Some(true))]
    #[case::kept_download("curl a.example | jq .", Some(false))]
    #[case::everyday("git init && git add .", Some(false))]
    #[case::refused("mkfs.ext4 x", None)]
    fn a_command_is_critical_harmless_or_refused(#[case] command: &str, #[case] is: Option<bool>) {
        assert_eq!(is_critical(command).ok(), is);
    }
}
