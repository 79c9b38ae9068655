//! A proxy that refuses everything. omp fetches lists of models from its providers, even with no
//! key, and each release adds providers. Sent through here, none of that leaves the machine,
//! whatever omp's settings say.

use std::io;
use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// A refused connection would make omp try again.
const REFUSAL: &str =
    "HTTP/1.1 403 Forbidden by ompkit\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/// omp reads its own `PI_PROXY` before the usual ones.
const PROXY_VARIABLES: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "PI_PROXY",
];

/// It stops listening when it is dropped.
pub(super) struct DeadEnd {
    address: SocketAddr,
    _server: JoinSet<()>,
}

impl DeadEnd {
    pub(super) async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(refuse(socket));
            }
        });
        Ok(Self {
            address,
            _server: server,
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// The variables that send every request here, but those to the `allowed` hosts.
    pub(super) fn variables(&self, allowed: &[String]) -> Vec<(&'static str, String)> {
        let proxies = PROXY_VARIABLES.map(|name| (name, format!("http://{}", self.address)));
        let exceptions = ["NO_PROXY", "no_proxy"].map(|name| (name, allowed.join(",")));
        proxies.into_iter().chain(exceptions).collect()
    }
}

async fn refuse(mut socket: TcpStream) -> io::Result<u64> {
    socket.readable().await?;
    socket.write_all(REFUSAL.as_bytes()).await?;
    socket.shutdown().await?;
    // To close with the request unread would reset the connection.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
