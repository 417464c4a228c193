//! One TCP connection: its time limits, and whether its replies got through.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::lock;
use super::mail::Mail;

/// For a request's headers, for its body, and for the pause before the next request.
pub const READ_TIME: Duration = Duration::from_secs(15);
const HEADER_BYTES: usize = 32 * 1024;
/// How long the other machine may stay silent, as when it sleeps, before the kernel probes it or gives it up.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Connection {
    pub reached_at: IpAddr,
    shown_token: AtomicBool,
    /// The mail in the latest reply that had any.
    mail: Mutex<Option<Mail>>,
}

impl Connection {
    pub fn over(stream: &TcpStream) -> io::Result<Arc<Self>> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(stream);
        socket.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(SILENCE / 2).with_interval(SILENCE / 6).with_retries(3),
        )?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(SILENCE))?;
        let reached_at = stream.local_addr()?.ip().to_canonical();
        Ok(Arc::new(Self { reached_at, shown_token: false.into(), mail: Mutex::default() }))
    }

    pub fn has_shown_token(&self) -> bool {
        self.shown_token.load(Ordering::Relaxed)
    }

    pub fn shows_token(&self) {
        self.shown_token.store(true, Ordering::Relaxed);
    }

    /// The reply that is about to be written holds this mail.
    pub fn carries(&self, mail: Mail) {
        *lock(&self.mail) = Some(mail);
    }
}

pub async fn serve(stream: TcpStream, connection: Arc<Connection>, router: Router, closing: CancellationToken) {
    let mut wire = Wire { stream, connection: &connection, broken: false };
    let router = TowerToHyperService::new(router);
    let requests = service_fn(|mut request| {
        lock(&connection.mail).iter_mut().for_each(Mail::followed);
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    {
        let mut serving = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READ_TIME)
                .max_buf_size(HEADER_BYTES)
                .serve_connection(TokioIo::new(&mut wire), requests)
        );
        if closing.run_until_cancelled(&mut serving).await.is_none() {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
    // The client closes last. Closing on a body that we refused unread would reset the connection
    // and destroy the refusal, and only the client's way of closing shows whether it read the reply.
    let _ = SockRef::from(&wire.stream).shutdown(std::net::Shutdown::Write);
    // With mail at stake, stay long enough to hear from the kernel that it never arrived.
    let patience = if lock(&connection.mail).is_some() { SILENCE + READ_TIME } else { READ_TIME };
    let mut nowhere = tokio::io::sink();
    closing.run_until_cancelled(tokio::time::timeout(patience, tokio::io::copy(&mut wire, &mut nowhere))).await;
    let mail = lock(&connection.mail).take();
    // A kernel resets a connection that is closed with data unread, or that gets data once closed.
    if let Some(mail) = mail.filter(|_| wire.broken || !matches!(wire.stream.take_error(), Ok(None))) {
        mail.lost();
    }
}

/// The stream, watched for the moment that a reply has left and for any failure.
struct Wire<'a> {
    stream: TcpStream,
    connection: &'a Connection,
    broken: bool,
}

impl Wire<'_> {
    fn watch<T>(&mut self, step: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let outcome = ready!(step(Pin::new(&mut self.stream)));
        self.broken |= outcome.is_err();
        Poll::Ready(outcome)
    }
}

impl AsyncRead for Wire<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.watch(|stream| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Wire<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.watch(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.watch(|stream| stream.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all that it holds.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(mail) = lock(&self.connection.mail).as_mut() {
            mail.written();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
