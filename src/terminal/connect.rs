//! Finds a bridge and its token, and makes the requests of one command.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use ompkit_protocol::bridge::method::{GetOutput, GetUsage, Method, Page};
use ompkit_protocol::bridge::{DIR_VARIABLE, ErrorCode, Token, Usage, limits};

use super::{ANSWER_LIMIT, handover, launch, no_answer};
use crate::bridge::{self, Client, Error};

/// Where a bridge listens, and what lets us in.
pub struct Endpoint {
    socket: PathBuf,
    token: Token,
}

impl Endpoint {
    /// The bridge that the environment names. `pid` chooses among several in one directory.
    pub fn from_env(pid: Option<u32>) -> Result<Self> {
        let Some(dir) = launch::dir_from_env() else {
            bail!("{DIR_VARIABLE} is not set. {}", launches());
        };
        let socket = bridge::find_socket(&dir, pid)?;
        let token = Token::from_env().map_or_else(|| handover::fetch(&dir), Ok)?;
        Ok(Self { socket, token })
    }

    /// A connection to whichever session is current.
    pub(super) async fn connect(&self) -> Result<Client, Error> {
        let hello = Client::connect(&self.socket, &self.token);
        tokio::time::timeout(ANSWER_LIMIT, hello)
            .await
            .map_err(|_| Error::Open {
                path: self.socket.clone(),
                source: no_answer(),
            })?
    }

    /// A request about one child. It is not repeated after a session switch, because the same id
    /// may then be another child's.
    pub async fn act<M: Method>(&self, request: &M) -> Result<M::Output, Error> {
        self.connect().await?.request(request).await
    }

    /// A request that any session may answer.
    pub async fn read<M: Method>(&self, request: &M) -> Result<M::Output, Error> {
        match self.act(request).await {
            Err(Error::Refused(refusal)) if refusal.code == ErrorCode::StaleSession => {
                self.act(request).await
            }
            answer => answer,
        }
    }

    /// At most `limit` of a child's messages as one page, and its usage, all from one session.
    pub async fn output(&self, id: &str, offset: u64, limit: u64) -> Result<(Page, Usage), Error> {
        let client = self.connect().await?;
        let page = |offset: u64, wanted: u64| {
            let limit = wanted.min(limits::PAGE_MESSAGES);
            GetOutput::new(id).offset(offset).limit(limit)
        };
        let mut all = client.request(&page(offset, limit)).await?;
        while let Some(offset) = all.next_offset
            && let wanted @ 1.. = limit.saturating_sub(all.messages.len() as u64)
        {
            let next = client.request(&page(offset, wanted)).await?;
            (all.total, all.next_offset) = (next.total, next.next_offset);
            all.messages.extend(next.messages);
        }
        Ok((all, client.request(&GetUsage::new(id)).await?))
    }
}

/// What to do next. It never picks a launch itself: a kill must not reach the wrong omp.
fn launches() -> String {
    let entries = std::fs::read_dir(launch::parent_dir());
    let mut choices: Vec<String> = entries
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| {
            let name = entry.file_name();
            name.to_string_lossy().starts_with(launch::DIR_PREFIX)
                && entry
                    .metadata()
                    .is_ok_and(|dir| dir.uid() == rustix::process::geteuid().as_raw())
                && bridge::find_socket(entry.path(), None).is_ok()
        })
        .map(|entry| format!("\n  {}", launch::export_line(&entry.path())))
        .collect();
    choices.sort();
    if choices.is_empty() {
        "Start omp with `ompkit launch`, which prints the value".to_owned()
    } else {
        format!("These launches of yours are running:{}", choices.concat())
    }
}
