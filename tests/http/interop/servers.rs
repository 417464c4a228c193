//! Servers that a test starts on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

/// Keeps the body of every request. It stands in for a model's API, and for a proxy to the outside.
pub struct Sink {
    pub url: String,
    bodies: Arc<Mutex<String>>,
}

impl Sink {
    /// Refuses every request.
    pub fn start() -> Self {
        Self::scripted(|_| None)
    }

    /// Answers a request with the events that the script gives for its body, or else refuses it.
    pub fn scripted(script: fn(&str) -> Option<Vec<Value>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sink = Self { url: format!("http://{}", listener.local_addr().unwrap()), bodies: Arc::default() };
        let bodies = sink.bodies.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let length =
                    head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).last();
                let mut body = String::new();
                let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut body);
                bodies.lock().unwrap().push_str(&body);
                let (status, events) =
                    script(&body).map_or(("400 Bad Request", Vec::new()), |events| ("200 OK", events));
                let events: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
                let head = format!("content-type: text/event-stream\r\ncontent-length: {}", events.len());
                let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n{head}\r\n\r\n{events}");
            }
        });
        sink
    }

    pub fn bodies(&self) -> String {
        self.bodies.lock().unwrap().clone()
    }
}
