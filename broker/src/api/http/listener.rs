//! One open port, served by hyper.
//!
//! `axum::serve` would be shorter, but it cannot set hyper's limits on the time and the size of headers.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Address;
use super::connection::{Connection, READ_TIME, WatchedStream};
use crate::api::mcp::CACHE_HEADERS;

const CONNECTIONS: usize = 2048;
const HEADER_BYTES: usize = 32 * 1024;
/// How long last replies may take to reach clients that have stopped reading.
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

pub struct Listener {
    address: Address,
    bound: SocketAddr,
    closing: CancellationToken,
    serving: JoinHandle<()>,
}

impl Listener {
    /// `router` is given a token that is cancelled when the port closes.
    pub async fn open(address: &Address, router: impl FnOnce(CancellationToken) -> Router) -> io::Result<Self> {
        let port = TcpListener::bind(address.to_string()).await?;
        let bound = port.local_addr()?;
        // The usual backlog of 128 would cost a large crew a second whenever it connects all at once.
        socket2::SockRef::from(&port).listen(CONNECTIONS as i32)?;
        tracing::info!("HTTP listens on {bound}");
        if !bound.ip().is_loopback() {
            tracing::warn!("other machines can reach {bound}, and their tokens travel unencrypted");
        }
        let closing = CancellationToken::new();
        let serving = tokio::spawn(serve(port, router(closing.clone()), closing.clone()));
        Ok(Self { address: address.clone(), bound, closing, serving })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// A URL that works on this machine, even if the port is open on every address.
    pub fn url(&self) -> String {
        let mut reachable = self.bound;
        if reachable.ip().is_unspecified() {
            reachable.set_ip(if reachable.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{reachable}")
    }

    pub async fn close(self) {
        self.closing.cancel();
        let _ = self.serving.await;
    }
}

async fn serve(port: TcpListener, router: Router, closing: CancellationToken) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIME).max_buf_size(HEADER_BYTES);
    let (graceful, mut open) = (GracefulShutdown::new(), OpenConnections::default());
    while let Some(accepted) = closing.run_until_cancelled(port.accept()).await {
        let Ok((stream, _)) =
            accepted.inspect_err(|error| tracing::error!("cannot accept an HTTP connection: {error}"))
        else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        if !open.make_room() {
            turn_away(stream);
            continue;
        }
        // It fails only if the client has already gone.
        let Ok(connection) = Connection::new(stream) else { continue };
        let (router, for_requests) = (TowerToHyperService::new(router.clone()), connection.clone());
        let service = service_fn(move |mut request| {
            for_requests.request_began();
            request.extensions_mut().insert(for_requests.clone());
            router.call(request)
        });
        let requests = graceful.watch(http.serve_connection(TokioIo::new(WatchedStream(connection.clone())), service));
        let linger = connection.clone().linger(closing.clone());
        open.spawn(&connection, async {
            let _ = requests.await;
            linger.await;
        });
    }
    drop(port);
    let _ = tokio::time::timeout(SHUTDOWN_TIME, graceful.shutdown()).await;
}

/// The connections and their tasks, oldest first. Removing one closes it.
#[derive(Default)]
struct OpenConnections(Vec<(Weak<Connection>, AbortOnDropHandle<()>)>);

impl OpenConnections {
    fn spawn(&mut self, connection: &Arc<Connection>, task: impl Future<Output = ()> + Send + 'static) {
        self.0.push((Arc::downgrade(connection), AbortOnDropHandle::new(tokio::spawn(task))));
    }

    /// At the limit it closes the oldest connection that has shown no token, so that those cannot keep a bot out.
    fn make_room(&mut self) -> bool {
        self.0.retain(|(_, task)| !task.is_finished());
        let has_token = |connection: &Weak<Connection>| connection.upgrade().is_some_and(|c| c.is_authenticated());
        self.0.len() < CONNECTIONS || self.0.extract_if(.., |(connection, _)| !has_token(connection)).next().is_some()
    }
}

/// Answers without reading, so that a connection past the limit holds nothing.
fn turn_away(stream: TcpStream) {
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1";
    let caching = CACHE_HEADERS.map(|(name, value)| format!("{name}: {value}\r\n")).concat();
    let why = format!("The broker already has {CONNECTIONS} HTTP connections, which is its limit.");
    let _ =
        stream.into_std().and_then(|mut stream| stream.write_all(format!("{head}\r\n{caching}\r\n{why}").as_bytes()));
}
