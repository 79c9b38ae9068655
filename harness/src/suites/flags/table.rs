//! The flags, their effects, and which of them share a run.
//!
//! In arguments, effects and files, `{n}` is 1 on the first turn and 2 on the resume, `{id}` and
//! `{file}` name the first turn's session, and `{root}` is the sandbox.

use Effect::{All, Loads, Model, Prints, SameSession, Saves, SavesIn, Sends, Unseen, Writes};

/// How the second run names the session, unless a flag replaces it.
pub(super) const RESUME: &str = "--resume";

/// What a flag must bring about. With `false`, what it must prevent.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// Nothing that a scripted turn can show. The flag must be taken, and the turn must run.
    Unseen,
    All(&'static [Effect]),
    /// This model answers.
    Model(&'static str),
    /// A request to the model holds this text.
    Sends(bool, &'static str),
    Prints(bool, &'static str),
    /// The model's `write`, or omp itself, makes this file.
    Writes(bool, &'static str),
    /// An extension makes this file as it loads.
    Loads(bool, &'static str),
    /// The session is saved under this folder, or not at all.
    SavesIn(Option<&'static str>),
    /// The saved session holds this text.
    Saves(bool, &'static str),
    SameSession(bool),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    Both,
    First,
    Resume,
}

pub(super) struct Flag {
    /// The flag and then its value, with spaces between. Or a variable, as `NAME=value`.
    pub(super) arguments: &'static str,
    pub(super) effect: Effect,
    shows: &'static str,
    pub(super) turns: Turns,
    /// Which of the usual arguments it stands in for.
    pub(super) replaces: &'static [&'static str],
    /// More arguments, without which real omp does not show the effect.
    pub(super) shown_by: &'static str,
    /// In place of the one that makes the model write a file.
    pub(super) prompt: Option<&'static str>,
    pub(super) from_home: bool,
    /// Not every release has it, so its absence is observed and is no failure.
    pub(super) optional: bool,
    /// Tells it from another case for the same flag.
    suffix: &'static str,
}

const fn flag(arguments: &'static str, effect: Effect, shows: &'static str) -> Flag {
    Flag {
        arguments,
        effect,
        shows,
        turns: Turns::Both,
        replaces: &[],
        shown_by: "",
        prompt: None,
        from_home: false,
        optional: false,
        suffix: "",
    }
}

/// The name and the value, if a word sets a variable.
pub(super) fn variable(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|_| word.starts_with(char::is_uppercase))
}

const fn taken(arguments: &'static str) -> Flag {
    flag(arguments, Unseen, "is taken; its effect is not looked at")
}

const fn resumer(arguments: &'static str) -> Flag {
    let resumes = flag(arguments, SameSession(true), "goes on in the same session");
    resumes.on(Turns::Resume).replacing(&[RESUME])
}

const fn role(arguments: &'static str, shown_by: &'static str) -> Flag {
    flag(arguments, Model("mock/pick{n}"), "gives its role a model").with(shown_by)
}

const fn deadline(turns: Turns, suffix: &'static str) -> Flag {
    let ends = flag(
        "--max-time 2",
        Prints(false, "Too late."),
        "ends a turn whose model is slow",
    );
    Flag {
        prompt: Some("Take your time."),
        suffix,
        ..ends.on(turns)
    }
}

impl Flag {
    const fn on(self, turns: Turns) -> Self {
        Self { turns, ..self }
    }

    const fn replacing(self, replaces: &'static [&'static str]) -> Self {
        Self { replaces, ..self }
    }

    const fn with(self, shown_by: &'static str) -> Self {
        Self { shown_by, ..self }
    }

    const fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    pub(super) fn spelling(&self) -> &'static str {
        self.arguments.split([' ', '=']).next().unwrap_or_default()
    }

    pub(super) fn case(&self) -> String {
        format!(
            "flags/{}{}",
            self.spelling().trim_start_matches('-'),
            self.suffix
        )
    }

    pub(super) fn summary(&self) -> String {
        format!("{} {}", self.spelling(), self.shows)
    }

    pub(super) fn is_for(&self, number: u8) -> bool {
        self.turns
            != if number == 1 {
                Turns::Resume
            } else {
                Turns::First
            }
    }

    pub(super) fn needs_real_omp(&self) -> bool {
        !self.shown_by.is_empty() || self.effect.needs_real_omp()
    }
}

impl Effect {
    fn needs_real_omp(self) -> bool {
        match self {
            All(effects) => effects.iter().any(|effect| effect.needs_real_omp()),
            Sends(..) | Loads(..) => true,
            Unseen | Model(_) | Prints(..) | Writes(..) | Saves(..) | SavesIn(_)
            | SameSession(_) => false,
        }
    }
}

const MODEL: &[&str] = &["--model=mock/m1"];
const APPROVAL: &[&str] = &["--auto-approve"];
const MODE: &[&str] = &["--mode=json"];

const WRITES: Effect = Writes(true, "work/written{n}");
const READ_ONLY: Effect = Writes(false, "work/written{n}");

/// Each row of flags shares its runs.
#[rustfmt::skip]
pub(super) const TRIALS: &[&[Flag]] = &[
    &[
        flag("--model mock/pick{n}", Model("mock/pick{n}"), "chooses the model").replacing(MODEL),
        flag("--thinking {level}", Sends(true, r#""reasoning_effort":"{level}""#), "sets the effort").with("--model=mock/pick{n}"),
        flag("--tools read,grep,glob", READ_ONLY, "keeps the model from writing"),
        flag("--api-key made-up-{n}", Sends(true, "Bearer made-up-{n}"), "is sent to the provider"),
        flag("--add-dir {root}/extra{n}", Sends(true, "/extra{n}"), "is told to the model"),
        flag("--append-system-prompt APPENDED-{n}", Sends(true, "APPENDED-{n}"), "adds to the system prompt"),
        flag("--skills skill{n}", All(&[Sends(true, "SKILL-{n}"), Sends(false, "SKILL-OTHER")]), "keeps only those skills"),
        flag("--no-rules", Sends(false, "THE-RULE"), "leaves the project's rules out"),
        flag("-e {root}/short{n}.js", Loads(true, "work/loaded-short{n}"), "loads an extension"),
        flag("--hook {root}/hook{n}.js", Loads(true, "work/loaded-hook{n}"), "loads an extension"),
        flag("--no-extensions", Loads(false, "work/loaded-found"), "loads none of the project's"),
        taken("--no-lsp"), taken("--no-pty"), taken("--no-title"), taken("--no-prewalk"), taken("--hide-thinking"),
        resumer("--resume {id}"),
    ],
    &[
        flag("--provider spare{n} --model gpt-5", Model("spare{n}/gpt-5"), "chooses among models of one name").replacing(MODEL),
        flag("--service-tier flex", Sends(true, r#""service_tier":"flex""#), "is sent to OpenAI's models").with("--provider=spare{n} --model=gpt-5"),
        flag("--prompt-cache-key CACHE-{n}", Sends(true, "CACHE-{n}"), "is sent to the provider").with("--provider=spare{n} --model=gpt-5"),
        flag("--system-prompt SYSTEM-{n}", Sends(true, "SYSTEM-{n}"), "replaces the system prompt"),
        flag("--plugin-dir {root}/plugin{n}", Sends(true, "PLUGIN-{n}"), "adds a plugin's skills"),
        flag("--extension {root}/long{n}.js", Loads(true, "work/loaded-long{n}"), "loads an extension"),
        flag("--yolo", WRITES, "runs a tool that would need approval").replacing(APPROVAL),
        taken("--print").replacing(&["-p"]),
        resumer("-r {id}"),
    ],
    &[
        role("--smol mock/pick{n}", "--model=@smol"),
        flag("--approval-mode yolo", WRITES, "overrides the setting").replacing(APPROVAL),
        flag("--config {root}/config{n}.yml", Sends(true, r#""top_p":0.{n}5"#), "adds settings"),
        flag("--trusted-extension {root}/trusted{n}.js", Loads(true, "work/loaded-trusted{n}"), "loads an extension"),
        flag("--no-skills", Sends(false, "SKILL-OTHER"), "leaves the skills out"),
        taken("--advisor"),
        resumer("--session {id}"),
    ],
    &[
        flag("--models mock/pick2,mock/pick1", Model("mock/pick2"), "starts on the first of them").on(Turns::First).replacing(MODEL),
        flag("--plan-yolo", READ_ONLY, "starts in a plan, where nothing is written").on(Turns::First),
        taken("--plan-yolo-into mock/pick1 --plan-yolo").on(Turns::First),
        resumer("--continue"),
    ],
    &[
        role("--plan mock/pick{n}", "--model=@plan"),
        flag("--auto-approve", WRITES, "runs a tool that would need approval").replacing(APPROVAL),
        flag("--prewalk", Prints(true, "prewalk-plan"), "asks for a plan first").on(Turns::First).with("--prewalk-into=mock/m1"),
        taken("--prewalk-into mock/m1").on(Turns::First),
        resumer("-c"),
    ],
    &[
        role("--slow mock/pick{n}", "--model=@slow"),
        flag("--no-tools", READ_ONLY, "keeps the model from writing"),
        flag("--session-dir {root}/work/seats", SavesIn(Some("work/seats/")), "is where the session is saved and found"),
        flag("--fork {id}", All(&[SameSession(false), Prints(true, "parentSession")]), "goes on in a copy").on(Turns::Resume).replacing(&[RESUME]),
    ],
    &[
        flag("--cwd {root}/work/elsewhere", Writes(true, "work/elsewhere/written{n}"), "is where tools run"),
        flag("--provider-session-id THREAD-{n}", Sends(true, "THREAD-{n}"), "is sent to the provider").with("--model=spare1/gpt-5"),
        flag("--external-thinking", Sends(true, r#""name":"think""#), "offers a tool to think with").with("--model=spare1/gpt-5"),
    ],
    &[
        flag("--no-session", SavesIn(None), "saves nothing").on(Turns::First),
        Flag { from_home: true, ..flag("--allow-home", Writes(true, "home/written1"), "stays in the home folder").on(Turns::First) },
    ],
    &[
        flag("--mode text", Prints(false, "agent_end"), "prints no events").on(Turns::First).replacing(MODE),
        flag("--print-thoughts", Prints(true, "A private thought.\n"), "prints the thinking in text mode").on(Turns::First).replacing(MODE),
        flag("--profile seat", SavesIn(Some("home/.omp/profiles/seat/")), "keeps a home of its own").on(Turns::First),
    ],
    &[
        flag("PI_CODING_AGENT_SESSION_DIR={root}/work/seats", SavesIn(Some("work/seats/")), "is where the session is saved").on(Turns::First),
        flag("PI_CONFIG_FILES={root}/allow.yml", WRITES, "adds settings").on(Turns::First).replacing(APPROVAL),
    ],
    &[flag("PI_CODING_AGENT_DIR={root}/home/other", All(&[SavesIn(Some("home/other/")), SameSession(true)]), "has the sessions and the settings, here `autoResume`").replacing(&[RESUME])],
    &[Flag { prompt: Some("Make a list."), ..flag("PI_NO_TITLE=1", Saves(false, "replan"), "keeps a new list of todos from giving a title").on(Turns::First) }],
    &[flag("OMP_PROFILE=seat", SavesIn(Some("home/.omp/profiles/seat/")), "keeps a home of its own").on(Turns::First)],
    &[flag("PI_PROFILE=seat", SavesIn(Some("home/.omp/profiles/seat/")), "keeps a home of its own").on(Turns::First)],
    &[deadline(Turns::First, "")],
    &[deadline(Turns::Resume, "-on-resume")],
    &[flag("--export {root}/{file} page.html", Writes(true, "work/page.html"), "writes a saved session as a page").on(Turns::Resume).replacing(&[RESUME])],
    &[flag("--system-prompt-template {root}/template{n}.md", Sends(true, "TEMPLATE-{n}"), "replaces the system prompt").optional()],
    &[flag("--no-ui --mode rpc", Prints(false, "extension_ui_request"), "keeps extensions from the client").on(Turns::First).replacing(MODE).optional()],
];

macro_rules! extension {
    ($name:literal) => {
        concat!(
            r#"import { writeFileSync } from "node:fs"; "#,
            r#"export default () => writeFileSync("{root}/work/loaded-"#,
            $name,
            r#"", "");"#
        )
    };
}

/// What the sandbox holds for the flags to name or to leave out.
#[rustfmt::skip]
pub(super) const FILES: &[(&str, &str)] = &[
    ("extra{n}/notes.txt", ""),
    ("work/elsewhere/notes.txt", ""),
    ("home/tmp/notes.txt", ""),
    ("config{n}.yml", r#"{"topP": 0.{n}5}"#),
    ("allow.yml", r#"{"tools": {"approvalMode": "yolo"}}"#),
    ("template{n}.md", "TEMPLATE-{n}"),
    ("short{n}.js", extension!("short{n}")),
    ("long{n}.js", extension!("long{n}")),
    ("hook{n}.js", extension!("hook{n}")),
    ("trusted{n}.js", extension!("trusted{n}")),
    ("work/.omp/extensions/found.js", extension!("found")),
    ("work/.omp/rules/rule.md", "---\nalwaysApply: true\n---\nTHE-RULE\n"),
    ("work/.omp/skills/skill{n}/SKILL.md", "---\nname: skill{n}\ndescription: SKILL-{n}\n---\n"),
    ("work/.omp/skills/other/SKILL.md", "---\nname: other\ndescription: SKILL-OTHER\n---\n"),
    ("plugin{n}/.claude-plugin/plugin.json", r#"{"name": "plugin{n}"}"#),
    ("plugin{n}/skills/added{n}/SKILL.md", "---\nname: added{n}\ndescription: PLUGIN-{n}\n---\n"),
];
