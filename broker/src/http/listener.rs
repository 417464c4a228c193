//! One open port, and the number of its connections.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::connection::{self, Connection};
use super::site::Site;
use super::{Address, Origin, routes};
use crate::service::Service;

const CONNECTIONS: usize = 2048;
/// How long last replies may take to reach clients that have stopped reading.
const FAREWELL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

pub struct Listener {
    address: Address,
    bound: SocketAddr,
    closing: CancellationToken,
    accepting: JoinHandle<()>,
}

impl Listener {
    pub async fn open(address: &Address, service: &Service, origins: watch::Receiver<Vec<Origin>>) -> io::Result<Self> {
        let port = TcpListener::bind(address.to_string()).await?;
        let bound = port.local_addr()?;
        // The usual backlog of 128 would cost a large crew a second whenever it connects all at once.
        socket2::SockRef::from(&port).listen(CONNECTIONS as i32)?;
        tracing::info!("HTTP listens on {bound}");
        if !bound.ip().is_loopback() {
            tracing::warn!("other machines can reach {bound}, and their tokens travel unencrypted");
        }
        let closing = CancellationToken::new();
        let router = routes::router(service.clone(), Site { host: address.host.clone(), origins }, closing.clone());
        let accepting = tokio::spawn(accept(port, router, closing.clone()));
        Ok(Self { address: address.clone(), bound, closing, accepting })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// One that works on this machine.
    pub fn url(&self) -> String {
        let mut reachable = self.bound;
        if reachable.ip().is_unspecified() {
            reachable.set_ip(if reachable.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{reachable}/mcp")
    }

    pub async fn close(self) {
        self.closing.cancel();
        let _ = self.accepting.await;
    }
}

async fn accept(port: TcpListener, router: Router, closing: CancellationToken) {
    let mut tasks = JoinSet::new();
    // By order of arrival.
    let mut open: BTreeMap<u64, (Arc<Connection>, AbortHandle)> = BTreeMap::new();
    for number in 0.. {
        let accepted = tokio::select! {
            biased;
            () = closing.cancelled() => break,
            Some(ended) = tasks.join_next() => {
                match ended {
                    Ok(number) => drop(open.remove(&number)),
                    Err(_) => open.retain(|_, (_, task)| !task.is_finished()),
                }
                continue;
            }
            accepted = port.accept() => accepted,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::error!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        // It fails only if the client has already gone.
        let Ok(connection) = Connection::over(&stream) else { continue };
        if open.len() >= CONNECTIONS {
            // Those without a token cannot keep a bot out: the oldest of them makes room.
            let Some((_, (_, stranger))) = open.extract_if(.., |_, (other, _)| !other.has_shown_token()).next() else {
                turn_away(stream);
                continue;
            };
            stranger.abort();
        }
        let serving = connection::serve(stream, connection.clone(), router.clone(), closing.clone());
        let task = tasks.spawn(async move {
            serving.await;
            number
        });
        open.insert(number, (connection, task));
    }
    drop(port);
    let _ = tokio::time::timeout(FAREWELL, async { while tasks.join_next().await.is_some() {} }).await;
}

fn turn_away(stream: TcpStream) {
    let head = "HTTP/1.1 503 Service Unavailable\r\ncache-control: no-store\r\nconnection: close\r\nretry-after: 1";
    let reply = format!("{head}\r\n\r\nThe broker already has {CONNECTIONS} HTTP connections, which is its limit.");
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(reply.as_bytes()));
}
