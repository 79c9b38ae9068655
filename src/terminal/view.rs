//! The bridge's answers as text for a person. Whatever came from omp is made inert.

use std::collections::{HashMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use ompkit_protocol::bridge::{
    Agent, Availability, Block, Definition, ErrorCode, Message, Refusal, Role, Usage,
};
use ompkit_protocol::columns;
use ompkit_protocol::text::{inert, inert_line};

/// The columns and rows of the terminal on stdout, if it is one.
pub fn screen() -> Option<(usize, usize)> {
    let (width, height) = terminal_size::terminal_size_of(std::io::stdout())?;
    Some((width.0.into(), height.0.into()))
}

fn width() -> Option<usize> {
    screen().map(|(columns, _)| columns)
}

/// A heading, then each agent under its parent.
pub fn tree(agents: &[Agent]) -> Vec<String> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    tree_at(agents, now.unwrap_or_default().as_millis() as u64, width())
}

fn tree_at(agents: &[Agent], now_ms: u64, width: Option<usize>) -> Vec<String> {
    let mut rows = vec![["AGENT", "STATE", "DEFINITION", "AGE", "ACTIVITY"].map(String::from)];
    rows.extend(branches(agents).into_iter().map(|(branch, agent)| {
        [
            branch + &agent.id,
            agent.state.to_string(),
            agent.definition.as_deref().unwrap_or("-").to_owned(),
            age(now_ms.saturating_sub(agent.created_at) / 1000),
            agent.activity.clone().unwrap_or_default(),
        ]
    }));
    columns::lines(&rows, width)
}

/// Each agent once, depth first, with the lines that lead to it.
fn branches(agents: &[Agent]) -> Vec<(String, &Agent)> {
    let ids: HashSet<&str> = agents.iter().map(|agent| agent.id.as_str()).collect();
    let mut children: HashMap<&str, Vec<&Agent>> = HashMap::new();
    let mut roots = Vec::new();
    for agent in agents {
        match agent.parent_id.as_deref().filter(|id| ids.contains(id)) {
            Some(parent) => children.entry(parent).or_default().push(agent),
            None => roots.push(agent),
        }
    }
    let mut seen = HashSet::new();
    let mut rows = Vec::new();
    // A reused id can close a circle of parents, which no root leads to.
    for root in roots.into_iter().chain(agents) {
        let mut stack = vec![(String::new(), String::new(), root)];
        while let Some((branch, trunk, agent)) = stack.pop() {
            if !seen.insert(&agent.id) {
                continue;
            }
            rows.push((branch, agent));
            let below = children.get(agent.id.as_str()).into_iter().flatten();
            for (from_last, child) in below.rev().enumerate() {
                let (fork, rest) = match from_last {
                    0 => ("└─ ", "   "),
                    _ => ("├─ ", "│  "),
                };
                stack.push((format!("{trunk}{fork}"), format!("{trunk}{rest}"), child));
            }
        }
    }
    rows
}

fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86_400 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

pub fn definitions(definitions: &[Definition]) -> Vec<String> {
    let mut rows = vec![["NAME", "SOURCE", "DESCRIPTION"].map(String::from)];
    rows.extend(definitions.iter().map(|each| {
        let summary = each.description.lines().next().unwrap_or_default();
        [&each.name, each.source.as_str(), summary].map(String::from)
    }));
    columns::lines(&rows, width())
}

pub fn capabilities<'a>(all: impl Iterator<Item = (&'a str, &'a Availability)>) -> Vec<String> {
    let mut rows = vec![["CAPABILITY", "STATE", "API", "DETAIL"].map(String::from)];
    rows.extend(all.map(|(name, each)| {
        let state = each.reason.map_or("on".into(), |why| format!("off: {why}"));
        [name, &state, each.api.as_str(), &each.detail].map(String::from)
    }));
    columns::lines(&rows, width())
}

/// A heading and the indented content, so that a child's text cannot pass for another message.
pub fn message(message: &Message) -> Vec<String> {
    let mut heading = format!("[{}] {}", message.index, message.role);
    if let (Role::Tool, Some(tool)) = (message.role, &message.tool) {
        heading += &format!(" {}", inert_line(tool));
    }
    if message.is_error {
        heading += " (failed)";
    }
    if message.truncated {
        heading += " (cut short)";
    }
    let mut lines = vec![heading];
    for block in &message.blocks {
        let text = match block {
            Block::Text { text } => text.clone(),
            Block::Thinking { text } => format!("(thinking) {text}"),
            Block::ToolCall { name, arguments } => format!("→ {name} {arguments}"),
            _ => "(not text)".to_owned(),
        };
        lines.extend(text.lines().map(|line| format!("    {}", inert(line))));
    }
    lines
}

pub fn usage(usage: &Usage) -> String {
    let tokens = usage.tokens;
    format!(
        "requests {}, tool calls {}, tokens {} (in {}, out {}, cache read {}, cache write {}), cost ${:.4}",
        usage.requests,
        usage.tool_calls,
        tokens.total,
        tokens.input,
        tokens.output,
        tokens.cache_read,
        tokens.cache_write,
        usage.cost,
    )
}

/// What to do about a refusal.
pub fn advice(refusal: &Refusal) -> &'static str {
    match refusal.code {
        ErrorCode::Unauthorized => {
            "Set NOLI_BRIDGE_TOKEN to the value that omp was started with, or unset it if `ompkit launch` made the token."
        }
        ErrorCode::StaleSession => {
            "omp has switched sessions. Look at `ompkit children list`, then try again."
        }
        ErrorCode::UnknownAgent => "`ompkit children list` shows the ids of this session.",
        ErrorCode::UnknownDefinition | ErrorCode::DefinitionRequired => {
            "Give `--agent` one of the names in `ompkit children definitions`."
        }
        ErrorCode::ForbiddenKind => "Name a child: omp's own prompt controls the main agent.",
        ErrorCode::Parked => "`ompkit children turn` revives a parked child.",
        ErrorCode::AlreadyTerminal => "`ompkit children output` still shows what it did.",
        ErrorCode::Busy | ErrorCode::NotReady => "Try again in a moment.",
        ErrorCode::CapabilityUnavailable => {
            "`ompkit children capabilities` shows what is off, and why."
        }
        ErrorCode::BadRequest | ErrorCode::FrameTooLarge => {
            "See `--help` for what the command takes."
        }
        ErrorCode::UnknownMethod => "This bridge is not ompkit's. Start omp with `ompkit launch`.",
        _ => "omp's stderr and log may say more.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    fn agent(id: &str, parent: Option<&str>) -> Agent {
        serde_json::from_value(json!({
            "id": id, "name": id, "kind": "sub", "parentId": parent, "state": "idle", "live": true,
            "streaming": false, "activity": null, "definition": null, "createdAt": 0, "lastActivity": 0,
        }))
        .unwrap()
    }

    #[test]
    fn children_stand_under_their_parents() {
        let mut agents = [
            agent("Main", None),
            agent("調査", Some("Main")),
            agent("Beta", Some("Main")),
            agent("Kid", Some("調査")),
            agent("Stray", Some("Gone")),
        ];
        agents[1].activity = Some("\x1b[2J".into());
        agents[1].definition = Some("task".into());
        assert_eq!(
            tree_at(&agents, 125_000, None),
            [
                "AGENT      STATE  DEFINITION  AGE  ACTIVITY",
                "Main       idle   -           2m",
                r"├─ 調査    idle   task        2m   \u{1b}[2J",
                "│  └─ Kid  idle   -           2m",
                "└─ Beta    idle   -           2m",
                "Stray      idle   -           2m",
            ]
        );
    }

    #[test]
    fn a_circle_of_parents_loses_nobody() {
        let agents = [agent("A", Some("B")), agent("B", Some("A"))];
        let ids: Vec<_> = branches(&agents).iter().map(|row| &row.1.id).collect();
        assert_eq!(ids, ["A", "B"]);
    }

    #[rstest]
    #[case(59, "59s")]
    #[case(60, "1m")]
    #[case(7200, "2h")]
    #[case(86_400, "1d")]
    fn an_age_is_short(#[case] seconds: u64, #[case] shown: &str) {
        assert_eq!(age(seconds), shown);
    }

    #[test]
    fn a_message_cannot_forge_a_heading() {
        let forged = serde_json::from_value(json!({
            "index": 3, "role": "tool", "timestamp": null, "tool": "bash\n", "isError": true,
            "truncated": false, "blocks": [{ "type": "text", "text": "a\r\n[4] user\r\x1b]0;x\x07" }],
        }));
        assert_eq!(
            message(&forged.unwrap()),
            [
                r"[3] tool bash\n (failed)",
                "    a",
                r"    [4] user\r\u{1b}]0;x\u{7}"
            ]
        );
    }
}
