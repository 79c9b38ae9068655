//! The system's table of processes: `/proc` on Linux, and `ps` elsewhere. Zombies are left out.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// Grows with the time of its start, in a unit that depends on the system.
    pub started: u64,
}

#[cfg(target_os = "linux")]
pub use proc::{has_argument, marked, process, processes};
#[cfg(not(target_os = "linux"))]
pub use ps::{has_argument, marked, process, processes};

#[cfg(target_os = "linux")]
mod proc {
    use super::Process;

    pub fn processes() -> Vec<Process> {
        let Ok(entries) = std::fs::read_dir("/proc") else {
            return Vec::new();
        };
        let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        ids.filter_map(process).collect()
    }

    pub fn process(pid: u32) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in parentheses, which the process chooses.
        let after_name = memchr::memrchr(b')', &stat)? + 1;
        let mut fields = str::from_utf8(&stat[after_name..]).ok()?.split_whitespace();
        fields.next().filter(|state| !["Z", "X"].contains(state))?;
        Some(Process {
            pid,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            started: fields.nth(16)?.parse().ok()?,
        })
    }

    pub fn has_argument(pid: u32, any_of: &[&str]) -> bool {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let mut arguments = line.split(|&byte| byte == 0);
        arguments.any(|argument| any_of.iter().any(|one| one.as_bytes() == argument))
    }

    /// Those of `among` that have `mark` in their environment.
    pub fn marked(among: &[Process], mark: &str) -> Vec<u32> {
        let has_mark = |pid: &u32| {
            let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment
                .split(|&byte| byte == 0)
                .any(|entry| entry.starts_with(mark.as_bytes()))
        };
        among
            .iter()
            .map(|process| process.pid)
            .filter(has_mark)
            .collect()
    }
}

// Built for tests on Linux too, so that its parsing is checked there.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, unreachable_pub))]
mod ps {
    use super::Process;

    const COLUMNS: &str = "-o stat= -o pid= -o ppid= -o pgid= -o lstart=";

    fn ps(arguments: &str) -> String {
        let mut ps = std::process::Command::new("/bin/ps");
        let output = ps
            .args(arguments.split(' '))
            .env("LC_ALL", "C")
            .env("TZ", "UTC")
            .output();
        output.map_or_else(
            |_| String::new(),
            |output| String::from_utf8_lossy(&output.stdout).into(),
        )
    }

    pub fn processes() -> Vec<Process> {
        ps(&format!("-A {COLUMNS}"))
            .lines()
            .filter_map(parse)
            .collect()
    }

    pub fn process(pid: u32) -> Option<Process> {
        parse(&ps(&format!("-p {pid} {COLUMNS}")))
    }

    /// `ps` joins the arguments with spaces, so a word of a longer one counts too.
    pub fn has_argument(pid: u32, any_of: &[&str]) -> bool {
        let line = ps(&format!("-ww -o command= -p {pid}"));
        line.split_whitespace().any(|word| any_of.contains(&word))
    }

    /// Those of `among` that have `mark` in their environment, which `-E` adds to the command. Under
    /// System Integrity Protection it adds nothing for Apple's own programs, such as `/bin/sh`.
    pub fn marked(among: &[Process], mark: &str) -> Vec<u32> {
        let ids: Vec<String> = among
            .iter()
            .map(|process| process.pid.to_string())
            .collect();
        let listing = ps(&format!("-E -ww -o pid= -o command= -p {}", ids.join(",")));
        let entry = format!(" {mark}=1");
        let lines = listing.lines().filter(|line| line.contains(&entry));
        lines
            .filter_map(|line| line.split_whitespace().next()?.parse().ok())
            .collect()
    }

    /// Reads a line such as `Ss 41 1 41 Fri Dec 25 18:49:33 2026`.
    fn parse(line: &str) -> Option<Process> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [state, pid, parent, group, _, month, day, time, year] = fields[..] else {
            return None;
        };
        let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month)? / 3;
        let started = format!("{year}{month:02}{day:0>2}{}", time.replace(':', ""));
        (!state.starts_with('Z')).then_some(Process {
            pid: pid.parse().ok()?,
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            started: started.parse().ok()?,
        })
    }

    #[test]
    fn start_times_are_ordered_and_zombies_left_out() {
        let december = parse("Ss  41  1 40 Thu Dec 31 23:59:59 2026").unwrap();
        let january = parse("R+  42 41 40 Fri Jan  1 00:00:00 2027").unwrap();
        assert_eq!((december.pid, december.parent, december.group), (41, 1, 40));
        assert!(december.started < january.started);
        assert_eq!(parse("Z   43 41 40 Fri Jan  1 00:00:00 2027"), None);
    }
}
