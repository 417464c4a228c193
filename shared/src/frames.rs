//! One JSON value a line, with a cap on its size.

use std::io;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

#[derive(Debug, PartialEq)]
pub enum Frame {
    Line(Vec<u8>),
    /// Reported as soon as the cap is passed. The rest of that line is skipped.
    TooLong,
}

pub struct FrameReader<R> {
    source: BufReader<R>,
    line: Vec<u8>,
    skipping: bool,
    limit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self { source: BufReader::new(source), line: Vec::new(), skipping: false, limit }
    }

    /// The next frame, or `None` at the end of the stream. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Option<Frame>> {
        loop {
            let bytes = self.source.fill_buf().await?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', bytes);
            let part = &bytes[..end.unwrap_or(bytes.len())];
            let skipped = self.skipping;
            let too_long = !skipped && self.line.len() + part.len() > self.limit;
            if !skipped && !too_long {
                self.line.extend_from_slice(part);
            }
            let used = part.len() + usize::from(end.is_some());
            self.source.consume(used);
            self.skipping = (skipped || too_long) && end.is_none();
            if too_long {
                self.line = Vec::new();
                return Ok(Some(Frame::TooLong));
            }
            if end.is_some() && !skipped {
                return Ok(Some(Frame::Line(std::mem::take(&mut self.line))));
            }
        }
    }
}

pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_overlong_line_is_reported_once_and_the_next_is_read() {
        let input = format!("12345\n{}\n123456\nok\ncut", "x".repeat(50_000));
        let mut reader = FrameReader::new(input.as_bytes(), 5);
        let mut frames = Vec::new();
        while let Some(frame) = reader.next().await.unwrap() {
            frames.push(frame);
        }
        assert_eq!(frames, [Frame::Line(b"12345".into()), Frame::TooLong, Frame::TooLong, Frame::Line(b"ok".into())]);
    }
}
