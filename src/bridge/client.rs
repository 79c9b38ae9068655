//! A typed client of the bridge.

mod connection;
mod find;

use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::bridge::method::{Hello, Method};
use ompkit_protocol::bridge::{Event, PROTOCOL, Refusal, Token};
use serde_json::json;
use tokio::net::UnixStream;
use tokio::sync::broadcast;

use self::connection::Connection;
pub use self::find::find_socket;

/// Why the bridge gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bridge said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing listens in the directory.
    #[error("no bridge listens in {}; start omp with the extension, as `ompkit launch` does", .0.display())]
    NoSocket(PathBuf),
    /// More than one omp listens in the directory. These are their process ids.
    #[error("several omp processes have a bridge there; choose one of the pids {0:?}")]
    SeveralSockets(Vec<u32>),
    /// The socket or its directory cannot be opened.
    #[error("cannot open {}", path.display())]
    Open {
        /// The socket or the directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The connection has ended. A request under way may have taken effect.
    #[error("the bridge closed the connection; omp may have exited")]
    Closed,
    /// So many events went unread that this many were dropped. Later ones still come.
    #[error("{0} events were missed; list the agents again")]
    Lagged(u64),
    /// The other side does not speak protocol 1.
    #[error("the bridge's answer is not understood: {0}")]
    Protocol(String),
}

fn misread(error: impl ToString) -> Error {
    Error::Protocol(error.to_string())
}

/// One connection to the bridge, bound to the session that was current when it was made.
///
/// Requests may run side by side, and beside [`event`](Self::event). After `stale_session`, or an
/// event of another session, connect again. Dropping the client closes the connection.
#[derive(Debug)]
pub struct Client {
    connection: Connection,
    hello: Hello,
}

impl Client {
    /// Connects and says `hello`. It needs a tokio runtime.
    ///
    /// # Errors
    ///
    /// [`Error::Open`] if nothing listens, and [`Error::Refused`] for a wrong token.
    pub async fn connect(socket: impl AsRef<Path>, token: &Token) -> Result<Self, Error> {
        let path = socket.as_ref();
        let stream = UnixStream::connect(path)
            .await
            .map_err(|source| Error::Open {
                path: path.to_owned(),
                source,
            })?;
        let hello = json!({ "method": "hello", "params": { "token": token.expose() } });
        let (connection, hello) = Connection::open::<Hello>(stream, hello).await?;
        if hello.protocol != PROTOCOL {
            return Err(Error::Protocol(format!(
                "it speaks protocol {}",
                hello.protocol
            )));
        }
        Ok(Self { connection, hello })
    }

    /// The session, omp's process id, and the capabilities as they were on connecting.
    pub fn hello(&self) -> &Hello {
        &self.hello
    }

    /// Sends one of the requests in [`method`](super::method). Dropping the future abandons the
    /// answer, not the request.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] with the bridge's error code, or [`Error::Closed`].
    pub async fn request<M: Method>(&self, params: &M) -> Result<M::Output, Error> {
        let params = serde_json::to_value(params).map_err(misread)?;
        self.connection
            .call(
                json!({ "method": M::NAME, "sessionId": self.hello.session_id, "params": params }),
            )
            .await
    }

    /// The next event since `hello`. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`] after the last event, or [`Error::Lagged`].
    pub async fn event(&self) -> Result<Event, Error> {
        match self.connection.events.lock().await.recv().await {
            Ok(event) => Ok(*event),
            Err(broadcast::error::RecvError::Lagged(missed)) => Err(Error::Lagged(missed)),
            Err(broadcast::error::RecvError::Closed) => Err(Error::Closed),
        }
    }
}
