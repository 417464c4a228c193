//! Notices the end of stdin, which rmcp reports only after every call has finished.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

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
