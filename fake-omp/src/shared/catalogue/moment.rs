//! The moments at which a flag, setting, variable or file is refused, as the classes spell them.

/// A point in a call at which something that the fake does not play would matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment<'a> {
    /// A session begins.
    Start,
    /// The same, for what may be ignored if the test says so.
    Extension,
    /// A prompt is about to reach the model.
    Prompt,
    /// A prompt begins with `/`, or a client asks for the commands.
    SlashCommand,
    /// A prompt has an image.
    Image,
    /// A prompt mentions a file.
    Mention,
    /// A reply is chosen by `when.system`.
    SystemPrompt,
    /// A request to the model has failed.
    Failure,
    /// omp compacts the thread, or tries to.
    Compaction,
    /// omp reminds the model of its todos.
    Reminder,
    /// A stream rule matches.
    Rule,
    /// The model calls this tool.
    Call(&'a str),
    /// The model calls a tool of this name, which the fake does not have.
    UnknownCall(&'a str),
}

/// The moment of a file in which another agent keeps its settings. omp takes its own keys from there,
/// each of which has its own moment, and MCP servers.
pub const FOREIGN_SETTINGS: &str =
    "As each of omp's settings in it is, or at a call of an MCP tool";

/// The moment of a `.env` file.
pub const DOTENV: &str = "As each of omp's variables in it is";

/// The moment of a variable that many machines set. omp never answers if its file is missing.
pub const MISSING_FILE: &str = "At the first prompt, if it is in a `.env` or names no file";
pub(crate) const FAILED_REQUEST: &str = "When a request to the model fails";

/// The moment of a source of commands or skills, which the fake looks into when a prompt begins with `/`.
const NAMED_BY_SLASH: &str = "If a slash command could name what it holds";

impl Moment<'_> {
    /// Whether the heading of a class names this moment.
    pub fn is(self, heading: &str) -> bool {
        match self {
            Self::Start => heading == "At the start",
            Self::Extension => heading == "At the start, unless extensions are ignored",
            Self::Prompt => matches!(heading, "At the first prompt" | MISSING_FILE),
            Self::SlashCommand => heading == "At a slash command, or a request for the commands",
            Self::Image => heading == "At a prompt with an image",
            Self::Mention => heading.ends_with(", or a mention of a file"),
            Self::SystemPrompt => heading == "If its text would decide a `when.system`",
            Self::Failure => heading == FAILED_REQUEST,
            Self::Compaction => heading == "At compaction",
            Self::Reminder => heading == "At a reminder of todos",
            Self::Rule => heading == "When a stream rule matches",
            Self::Call(tool) => {
                let tools = heading.strip_prefix("At a call of `").unwrap_or_default();
                heading == "At any call of a tool"
                    || tools.split('`').step_by(2).any(|it| it == tool)
            }
            Self::UnknownCall(tool) => match heading {
                "At a call of a tool that the fake does not have" => true,
                "At a call of an MCP tool" | FOREIGN_SETTINGS => tool.starts_with("mcp_"),
                _ => false,
            },
        }
    }
}

/// Whether a heading names a moment that the fake looks out for.
pub fn is_watched(heading: &str) -> bool {
    let tool = heading.split('`').nth(1).unwrap_or("any");
    let moments = [
        Moment::Start,
        Moment::Extension,
        Moment::Prompt,
        Moment::SlashCommand,
        Moment::Image,
        Moment::SystemPrompt,
        Moment::Failure,
        Moment::Compaction,
        Moment::Reminder,
        Moment::Rule,
        Moment::Call(tool),
        Moment::UnknownCall("mcp__"),
    ];
    [DOTENV, NAMED_BY_SLASH].contains(&heading) || moments.iter().any(|moment| moment.is(heading))
}
