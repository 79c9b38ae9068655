//! What omp reads from disk in answer to a launch or a command, as text. A recording fits only while
//! that text is the same, so it errs on the side of naming too much.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use fake_omp::shared::scenario::Tool;
use fake_omp::shared::stand_in::OVERLAYS;
use fake_omp::shared::{journal, staging};
use ignore::WalkBuilder;
use serde_json::Value;
use xxhash_rust::xxh64::xxh64;

use super::launch::CallStart;
use super::renames::{Renames, starts_like};

/// What omp looks for in the folder in which it works, and in each above it.
const CONTEXT: &str = "AGENTS.md CLAUDE.md GEMINI.md WATCHDOG.md WATCHDOG.yml .agent .agents .claude \
    .clinerules .codex .cursor .cursorrules .env .env.local .gemini .github/copilot-instructions.md \
    .github/instructions .github/prompts .github/skills .mcp.json .omp .opencode .pi .vscode/mcp.json \
    .windsurf .windsurfrules mcp.json opencode.json opencode.jsonc";

/// What stands in a home, and is no part of its settings.
const NOT_SETTINGS: &str = "blobs custom-session-files logs positions.jsonl sessions worktrees";

/// Beyond either, looking at the files would take about as long as real omp.
const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;

pub(super) struct DiskInputs<'a> {
    launch: &'a CallStart<'a>,
    places: &'a Renames,
    /// The folders of this call's sessions.
    cwds: &'a BTreeSet<PathBuf>,
    pub(super) text: String,
    pub(super) unfit: Option<String>,
    pub(super) transcripts: Vec<PathBuf>,
    files: usize,
    bytes: u64,
}

impl<'a> DiskInputs<'a> {
    pub(super) fn new(
        launch: &'a CallStart,
        places: &'a Renames,
        cwds: &'a BTreeSet<PathBuf>,
    ) -> Self {
        Self {
            launch,
            places,
            cwds,
            text: String::new(),
            unfit: None,
            transcripts: Vec::new(),
            files: 0,
            bytes: 0,
        }
    }

    pub(super) fn of_launch(&mut self) {
        let launch = self.launch;
        for path in settings_files(launch) {
            self.configuration(&path, &path.display().to_string());
        }
        for overlay in launch.environment.paths(OVERLAYS) {
            self.configuration(&launch.cwd.join(overlay), "overlay");
        }
        self.project(&launch.cwd);
        for (flag, value) in launch.line.flags() {
            match flag {
                "continue" => self.sessions(&launch.session_folder(&launch.cwd), "", 1),
                "resume" | "session" | "fork" => self.session(value),
                "add-dir" => self.project(&launch.cwd.join(value)),
                "config" => self.configuration(&launch.cwd.join(value), flag),
                _ => self.file(&launch.cwd.join(value), flag),
            }
        }
        for arg in launch.args {
            let arg = arg.to_string_lossy();
            if let Some(path) = arg.strip_prefix('@') {
                self.file(&launch.cwd.join(path), "attached");
            }
            self.mentions(&arg);
        }
    }

    pub(super) fn of_prompt(&mut self, prompt: &str) {
        self.mentions(prompt);
        for cwd in self.cwds {
            for tool in self.launch.tools() {
                self.tool(tool, cwd);
            }
        }
    }

    pub(super) fn of_command(&mut self, command: &Value) {
        let params = &command["params"];
        let name = command["method"].as_str().or(command["type"].as_str());
        if let Some(cwd) = params["cwd"].as_str() {
            self.project(Path::new(cwd));
        }
        if params["mcpServers"].get(0).is_some() {
            self.unfit = Some("it starts an MCP server".into());
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match name.unwrap_or_default() {
            "export_html" => self.unfit = Some("it exports a session".into()),
            "switch_session" => self.session(&text(&command["sessionPath"])),
            "session/load" | "session/resume" | "session/fork" => {
                self.session(&text(&params["sessionId"]));
            }
            "session/prompt" => {
                let blocks = params["prompt"].as_array().into_iter().flatten();
                let texts: Vec<_> = blocks.map(|block| text(&block["text"])).collect();
                self.of_prompt(&texts.join("\n"));
            }
            name if name == "session/list" || name.starts_with("_omp/") => {
                self.sessions(&self.all_sessions(), "", usize::MAX);
            }
            _ if command["message"].is_string() => self.of_prompt(&text(&command["message"])),
            _ => {}
        }
    }

    fn mentions(&mut self, prompt: &str) {
        if ["/export", "/move"]
            .iter()
            .any(|it| prompt.trim_start().starts_with(it))
        {
            self.unfit = Some("it has a slash command that writes files".into());
        }
        for after in prompt.split('@').skip(1) {
            let quote = after.chars().next().filter(|it| "\"'".contains(*it));
            let name = match quote {
                Some(quote) => after[1..].split(quote).next(),
                None => after.split(char::is_whitespace).next(),
            };
            let name = name.unwrap_or_default();
            let name = name.trim_end_matches(|c| ".,;:!?)]}>\"'`".contains(c));
            for cwd in self.cwds.iter().filter(|_| !name.is_empty()) {
                self.tree(&cwd.join(name), true);
            }
        }
    }

    fn tool(&mut self, tool: &Tool, cwd: &Path) {
        for path in staging::paths_changed(tool) {
            let path = cwd.join(path);
            let _ = writeln!(
                self.text,
                "may change: {}",
                self.launch.workspaces.hold(&path)
            );
            self.file(&path, "before");
        }
        for path in staging::paths_read(tool) {
            let mut path = cwd.join(path);
            // What follows a colon may choose lines, or a member of an archive.
            while let (false, Some((start, _))) =
                (path.exists(), path.to_string_lossy().rsplit_once(':'))
            {
                path = start.into();
            }
            self.tree(&path, !tool.args.contains_key("gitignore"));
        }
    }

    fn project(&mut self, cwd: &Path) {
        let _ = writeln!(
            self.text,
            "workspace: {}",
            self.launch.workspaces.include(cwd)
        );
        // The user's home is hidden from omp.
        let is_seen = |(_, it): &(usize, &Path)| Some(*it) != self.launch.settings.home.as_deref();
        let folders: Vec<_> = cwd.ancestors().enumerate().filter(is_seen).collect();
        for (height, folder) in folders {
            for name in CONTEXT.split(' ') {
                for path in files_below(&folder.join(name)) {
                    let name = path.strip_prefix(folder).unwrap_or(&path).display();
                    self.configuration(&path, &format!("{height} up, {name}"));
                }
            }
        }
        if journal::is_with("requests") {
            // The system prompt lists those further down.
            let walk = walk(cwd, true).max_depth(Some(5)).build();
            for entry in walk.flatten().filter(|it| it.file_name() == "AGENTS.md") {
                let _ = writeln!(self.text, "{}", entry.path().display());
            }
        }
    }

    fn configuration(&mut self, path: &Path, label: &str) {
        let has = |names: &[&str]| label.split(['/', ' ']).any(|it| names.contains(&it));
        let suffix = path
            .extension()
            .and_then(|it| it.to_str())
            .unwrap_or_default();
        let is_code = ["ts", "js", "mjs", "cjs"].contains(&suffix) && !has(&["skills"]);
        let starts_servers = self
            .launch
            .scenario
            .settings
            .project_mcp
            .unwrap_or_else(|| {
                let is_of_home = label.starts_with('/');
                is_of_home
                    || self
                        .cwds
                        .iter()
                        .any(|it| self.launch.workspaces.include(it))
            });
        let names_code = || {
            let text = fs::read_to_string(path).unwrap_or_default();
            text.contains("\"extensions\"") || text.lines().any(|it| it.starts_with("extensions:"))
        };
        let is_settings = ["yml", "yaml", "json"].contains(&suffix);
        if is_code || has(&["plugins"]) || is_settings && names_code() {
            self.unfit = Some("omp would load an extension".into());
        } else if starts_servers && has(&["mcp.json", ".mcp.json"]) {
            self.unfit = Some("it starts an MCP server".into());
        }
        self.file(path, label);
    }

    fn tree(&mut self, path: &Path, obeys_gitignore: bool) {
        let (tapes, mut walk) = (
            self.launch.asked.folder.clone(),
            walk(path, obeys_gitignore),
        );
        walk.filter_entry(move |it| it.path() != tapes && it.file_name() != ".git");
        for entry in walk.build().flatten() {
            let name = entry.path().strip_prefix(path).unwrap_or(entry.path());
            let _ = writeln!(self.text, "read {}", name.display());
            self.file(entry.path(), "");
            if self.unfit.is_some() {
                break;
            }
        }
    }

    fn file(&mut self, path: &Path, label: &str) {
        let Some(file) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
            return;
        };
        (self.files, self.bytes) = (self.files + 1, self.bytes + file.len());
        if self.files > MAX_FILES || self.bytes > MAX_BYTES {
            self.unfit = Some("omp may read more files than can be compared".into());
        } else {
            let digest = xxh64(&self.places.bytes(&fs::read(path).unwrap_or_default()), 0);
            let _ = writeln!(self.text, "{label} {digest}");
        }
    }

    fn all_sessions(&self) -> PathBuf {
        let usual = || self.launch.agent.join("sessions");
        self.launch.session_dir.clone().unwrap_or_else(usual)
    }

    /// By its path, or by the start of its id.
    fn session(&mut self, name: &str) {
        if name.contains('/') || name.ends_with(".jsonl") {
            self.transcript(&self.launch.cwd.join(name));
        } else {
            self.sessions(&self.all_sessions(), name, usize::MAX);
        }
    }

    fn sessions(&mut self, folder: &Path, name: &str, newest: usize) {
        let walk = walk(folder, false).max_depth(Some(2)).build().flatten();
        let is_wanted = |file: &str| file.ends_with(".jsonl") && file.contains(name);
        let is_childs = |path: &Path| {
            path.parent()
                .is_some_and(|it| it.with_added_extension("jsonl").exists())
        };
        let mut found: Vec<_> = walk
            .filter(|it| is_wanted(&it.file_name().to_string_lossy()) && !is_childs(it.path()))
            .map(|it| {
                (
                    it.metadata().ok().and_then(|it| it.modified().ok()),
                    it.into_path(),
                )
            })
            .collect();
        found.sort();
        for (_, path) in found.iter().rev().take(newest) {
            self.transcript(path);
        }
    }

    fn transcript(&mut self, path: &Path) {
        self.transcripts.push(path.into());
        let children = files_below(&path.with_extension(""));
        for path in [path.to_owned()].into_iter().chain(children) {
            let content = without_times(&fs::read(&path).unwrap_or_default());
            let _ = writeln!(self.text, "{}\n{content}", path.display());
        }
    }
}

/// The files of the call's home that a later call would read.
pub(super) fn settings_files(launch: &CallStart) -> BTreeSet<PathBuf> {
    [&launch.home, &launch.agent]
        .into_iter()
        .flat_map(|it| files_below(it))
        .collect()
}

/// The file itself, or those in the folder that are not the leavings of earlier calls.
pub(super) fn files_below(path: &Path) -> Vec<PathBuf> {
    if !path.exists() {
        return Vec::new();
    }
    let mut walk = walk(path, false);
    walk.follow_links(true).filter_entry(|entry| {
        let name = entry.file_name();
        name != "node_modules" && !NOT_SETTINGS.split(' ').any(|it| name == it)
    });
    let entries = walk.build().flatten();
    let files = entries.filter(|it| it.file_type().is_some_and(|it| it.is_file()));
    files.map(ignore::DirEntry::into_path).collect()
}

fn walk(path: &Path, obeys_gitignore: bool) -> WalkBuilder {
    let mut walk = WalkBuilder::new(path);
    walk.standard_filters(obeys_gitignore)
        .hidden(false)
        .git_global(false)
        .sort_by_file_name(Ord::cmp);
    walk
}

/// A transcript without its dates and durations, and the padding that depends on them.
pub(super) fn without_times(text: &[u8]) -> String {
    const DATE: &[u8] = b"9999-99-99T99:99:99.999Z";
    const KEYS: [&[u8]; 6] = [
        b"timestamp\":",
        b"duration\":",
        b"ttft\":",
        b"At\":",
        b"Ms\":",
        b"\"pad\":\"",
    ];
    let (mut kept, mut at) = (Vec::with_capacity(text.len()), 0);
    while let Some(&byte) = text.get(at) {
        let is_figure = |byte: &&u8| b"0123456789. ".contains(byte);
        if starts_like(&text[at..], DATE) {
            at += DATE.len();
        } else if is_figure(&&byte) && KEYS.iter().any(|key| kept.ends_with(key)) {
            at += text[at..].iter().take_while(is_figure).count();
        } else {
            kept.push(byte);
            at += 1;
        }
    }
    String::from_utf8_lossy(&kept).into()
}
