//! One TCP connection, and what hyper does not tell: whether its replies got through.

use std::io::{self, IoSlice};
use std::net::{IpAddr, Shutdown};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::lock;
use crate::api::mcp::TrackedReply;

/// The limit for a request's headers, for its body, and for the pause before the next request.
pub const READ_TIME: Duration = Duration::from_secs(15);
/// How long the other machine may stay silent, as when it sleeps, before the kernel gives it up.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Connection {
    pub local_ip: IpAddr,
    stream: Mutex<TcpStream>,
    authenticated: AtomicBool,
    /// The replies that the client may not have read yet.
    replies: Mutex<Vec<TrackedReply>>,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Arc<Self>> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        socket.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(SILENCE / 2).with_interval(SILENCE / 6).with_retries(3),
        )?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(SILENCE))?;
        let local_ip = stream.local_addr()?.ip().to_canonical();
        Ok(Arc::new(Self { local_ip, stream: stream.into(), authenticated: false.into(), replies: Mutex::default() }))
    }

    /// Whether any of its requests has had a bot's token, or a browser's session.
    pub fn is_authenticated(&self) -> bool {
        self.authenticated.load(Ordering::Relaxed)
    }

    pub fn set_authenticated(&self) {
        self.authenticated.store(true, Ordering::Relaxed);
    }

    /// Call it just before hyper is given the reply, because the next flush counts as its writing.
    pub fn track(&self, reply: TrackedReply) {
        lock(&self.replies).push(reply);
    }

    /// From now on a reset may be about the new request's reply. Mail stays in doubt until a tool call confirms it.
    pub fn request_began(&self) {
        lock(&self.replies).retain(|reply| !reply.is_written() || reply.carries_mail());
    }

    pub fn tool_call_began(&self) {
        lock(&self.replies).retain(|reply| !reply.is_written());
    }

    /// Lets the client close last. Closing on a body that we refused unread would reset the connection
    /// and destroy the refusal, and only the client's way of closing shows whether it read the reply.
    pub async fn linger(self: Arc<Self>, closing: CancellationToken) {
        let _ = SockRef::from(&*lock(&self.stream)).shutdown(Shutdown::Write);
        // With mail at stake, stay long enough to hear from the kernel that it never arrived.
        let has_mail = lock(&self.replies).iter().any(TrackedReply::carries_mail);
        let limit = if has_mail { SILENCE + READ_TIME } else { READ_TIME };
        let (mut rest, mut nowhere) = (WatchedStream(self.clone()), tokio::io::sink());
        closing.run_until_cancelled(tokio::time::timeout(limit, tokio::io::copy(&mut rest, &mut nowhere))).await;
        // A read does not report a reset that came after the client's orderly close.
        if let Ok(Some(error)) | Err(error) = lock(&self.stream).take_error() {
            self.failed(&error);
        }
    }

    fn failed(&self, error: &io::Error) {
        lock(&self.replies).drain(..).for_each(|reply| reply.connection_failed(error));
    }
}

/// The connection's stream, watched for the moment that a reply has left and for any failure.
pub struct WatchedStream(pub Arc<Connection>);

impl WatchedStream {
    fn watch<T>(&self, step: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let outcome = step(Pin::new(&mut lock(&self.0.stream)));
        if let Poll::Ready(Err(error)) = &outcome {
            self.0.failed(error);
        }
        outcome
    }
}

impl AsyncRead for WatchedStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.watch(|stream| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for WatchedStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.watch(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.watch(|stream| stream.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all that it holds.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.0.replies).iter_mut().for_each(TrackedReply::written);
        Poll::Ready(Ok(()))
    }

    /// `Connection::linger` shuts the stream down, because hyper does not after an error.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
