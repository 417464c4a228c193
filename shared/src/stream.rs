//! A Unix socket that wakes its process only when there is something to do.
//!
//! tokio's own always listens for room to write, which Linux announces each time the other end reads.
//! That wakes both processes twice a call, so this one listens for room only while a write is blocked.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe;

/// How often a blocked write is tried when there is no descriptor to listen with.
const RETRY: Duration = Duration::from_millis(10);

pub struct Reader(Arc<pipe::Receiver>);

pub struct Writer {
    socket: Arc<pipe::Receiver>,
    blocked: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

pub fn split(socket: UnixStream) -> io::Result<(Reader, Writer)> {
    socket.set_nonblocking(true)?;
    // A pipe's ends are the only types in tokio's safe interface that listen in one direction.
    let socket = Arc::new(pipe::Receiver::from_owned_fd_unchecked(socket.into())?);
    Ok((Reader(socket.clone()), Writer { socket, blocked: None }))
}

impl AsyncRead for Reader {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            match self.0.try_read_buf(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Writer {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            if let Some(blocked) = &mut self.blocked {
                ready!(blocked.as_mut().poll(context));
                self.blocked = None;
            }
            match rustix::io::write(&self.socket, bytes).map_err(io::Error::from) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.blocked = Some(Box::pin(room_in(self.socket.clone())));
                }
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket closes when both halves have been dropped.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

async fn room_in(socket: Arc<pipe::Receiver>) {
    match socket.as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked) {
        Ok(copy) => drop(copy.writable().await),
        Err(_) => tokio::time::sleep(RETRY).await,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn pair() -> [(Reader, Writer); 2] {
        <[UnixStream; 2]>::from(UnixStream::pair().unwrap()).map(|socket| split(socket).unwrap())
    }

    #[tokio::test]
    async fn far_more_than_the_socket_holds_arrives_whole() {
        let [mut near, mut far] = pair();
        let (sent, mut received) = ((0..4_000_000u32).map(|n| n as u8).collect::<Vec<_>>(), Vec::new());
        let write = async {
            near.1.write_all(&sent).await.unwrap();
            drop(near);
        };
        tokio::join!(write, far.0.read_to_end(&mut received)).1.unwrap();
        assert!(sent == received);
    }

    #[tokio::test]
    async fn a_blocked_write_fails_when_the_other_end_goes() {
        let ([mut near, far], sent) = (pair(), vec![0; 4_000_000]);
        let (written, ()) = tokio::join!(biased; near.1.write_all(&sent), async { drop(far) });
        assert!(written.is_err());
    }
}
