//! Stdin and stdout, without threads where that can be had.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Claude Code and Node give their children sockets, which rmcp would serve from blocking threads.
pub fn open() -> (Input, Output) {
    if let (Ok(stdin), Ok(stdout)) = (socket(io::stdin().as_fd()), socket(io::stdout().as_fd()))
        && let (Ok(stdin), Ok(stdout)) = (without_blocking(stdin), without_blocking(stdout))
    {
        return (Box::new(stdin), Box::new(stdout));
    }
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    (Box::new(stdin), Box::new(stdout))
}

fn socket(stream: BorrowedFd) -> io::Result<std::os::unix::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.try_clone_to_owned()?);
    socket.local_addr().map(|_| socket)
}

fn without_blocking(socket: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Notices the end of stdin, which rmcp reports only after every call has finished.
pub struct Watched<R> {
    source: R,
    ended: CancellationToken,
}

impl<R> Watched<R> {
    pub fn new(source: R, ended: CancellationToken) -> Self {
        Self { source, ended }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Watched<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let outcome = ready!(Pin::new(&mut self.source).poll_read(cx, buffer));
        if room > 0 && buffer.remaining() == room {
            self.ended.cancel();
        }
        Poll::Ready(outcome)
    }
}
