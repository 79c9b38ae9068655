//! Follows a bridge until omp ends, through session switches and restarts of the sidecar.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use ompkit_protocol::bridge::method::ListAgents;
use ompkit_protocol::bridge::{Agent, ErrorCode, Event};
use ompkit_protocol::text::inert_json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{ANSWER_LIMIT, Endpoint, view};
use crate::bridge::{self, Client};
use ompkit_protocol::columns::clip;
use ompkit_protocol::process::table::process;

/// Ages move on, and protocol 1 has no event for a removed row or a session switch.
const REFRESH: Duration = Duration::from_secs(1);
/// A burst of events is drawn once.
const SETTLE: Duration = Duration::from_millis(50);

/// How the changes are shown on stdout.
pub enum Display {
    /// A line for each event. Each connection begins with an `agent.changed` for every row.
    Lines,
    /// The tree, drawn over the lines that the last one took.
    InPlace { drawn: usize },
}

/// Why one connection ended.
#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error(transparent)]
    Bridge(#[from] bridge::Error),
    #[error("cannot write to stdout: {0}")]
    Stdout(#[from] io::Error),
}

/// Returns when omp, or the reader of stdout, is gone.
pub async fn watch(endpoint: &Endpoint, mut display: Display) -> Result<()> {
    let mut client = endpoint.connect().await?;
    loop {
        match follow(&client, &mut display).await {
            Err(Interruption::Stdout(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(());
            }
            Err(failed @ Interruption::Stdout(_)) => return Err(failed.into()),
            Err(Interruption::Bridge(bridge::Error::Refused(refusal)))
                if !matches!(refusal.code, ErrorCode::StaleSession | ErrorCode::NotReady) =>
            {
                return Err(bridge::Error::Refused(refusal).into());
            }
            Ok(()) | Err(Interruption::Bridge(_)) => {}
        }
        match reconnect(endpoint, client.hello().pid).await? {
            Some(next) => client = next,
            None => return Ok(()),
        }
    }
}

/// Shows one session. `Ok` means that another has taken its place.
async fn follow(client: &Client, display: &mut Display) -> Result<(), Interruption> {
    let session_id = &client.hello().session_id;
    let agents = client.request(&ListAgents::default()).await?.agents;
    display.draw(&agents)?;
    for agent in agents {
        let session_id = session_id.clone();
        display.event(&Event::AgentChanged { session_id, agent })?;
    }
    let mut due = Instant::now() + REFRESH;
    loop {
        tokio::select! {
            event = client.event() => {
                let event = event?;
                if event.session_id() != session_id {
                    return Ok(());
                }
                display.event(&event)?;
                if matches!(display, Display::InPlace { .. }) {
                    due = due.min(Instant::now() + SETTLE);
                }
            }
            () = sleep_until(due) => {
                display.draw(&client.request(&ListAgents::persisted(false)).await?.agents)?;
                due = Instant::now() + REFRESH;
            }
        }
    }
}

/// `None` if omp has ended.
async fn reconnect(endpoint: &Endpoint, omp: u32) -> Result<Option<Client>> {
    let deadline = Instant::now() + ANSWER_LIMIT;
    while process(omp).is_some() {
        ensure!(
            Instant::now() < deadline,
            "omp ({omp}) still runs, but its bridge has not come back; omp's notices say why"
        );
        sleep(SETTLE).await;
        if let Ok(client) = endpoint.connect().await {
            return Ok(Some(client));
        }
    }
    Ok(None)
}

impl Display {
    fn event(&self, event: &Event) -> io::Result<()> {
        #[derive(serde::Serialize)]
        #[serde(tag = "type", rename = "event")]
        struct Frame<'a> {
            #[serde(flatten)]
            event: &'a Event,
        }
        match self {
            Self::Lines => {
                let frame = serde_json::to_string(&Frame { event })?;
                writeln!(io::stdout(), "{}", inert_json(&frame))
            }
            Self::InPlace { .. } => Ok(()),
        }
    }

    fn draw(&mut self, agents: &[Agent]) -> io::Result<()> {
        let Self::InPlace { drawn } = self else {
            return Ok(());
        };
        let lines = fit(view::tree(agents), view::screen().unwrap_or((80, 24)));
        let mut frame = match std::mem::replace(drawn, lines.len()) {
            0 => String::new(),
            up => format!("\r\x1b[{up}A"),
        };
        for line in lines {
            frame += &format!("\x1b[2K{line}\n");
        }
        let mut stdout = io::stdout().lock();
        write!(stdout, "{frame}\x1b[J")?;
        stdout.flush()
    }
}

/// The cursor cannot go back up to a line that has scrolled away or wrapped.
fn fit(mut lines: Vec<String>, (columns, rows): (usize, usize)) -> Vec<String> {
    let room = rows.saturating_sub(1).max(1);
    if lines.len() > room {
        let hidden = lines.drain(room - 1..).count();
        lines.push(format!("… and {hidden} more: see `ompkit children list`"));
    }
    let clipped = lines.iter().map(|line| clip(line, columns));
    clipped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tall_tree_leaves_a_row_for_the_cursor() {
        let lines = ["a", "b", "c", "d"].map(String::from).to_vec();
        assert_eq!(fit(lines.clone(), (13, 5)), lines);
        assert_eq!(fit(lines, (13, 4)), ["a", "b", "… and 2 more…"]);
    }
}
