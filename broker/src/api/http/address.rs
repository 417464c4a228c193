//! Addresses and origins, as people write them.

use std::fmt;
use std::str::FromStr;

use axum::http::Uri;
use axum::http::uri::Authority;

use crate::text::quoted;

/// Where to listen. A port alone means loopback.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// In lower case; an IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower.trim_start_matches("http://").trim_end_matches('/').trim_end_matches("/mcp");
        let (host, port) = bare.rsplit_once(':').unwrap_or(("", bare));
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        match port.parse() {
            Ok(port) if host.parse::<Authority>().is_ok_and(|parsed| parsed.host() == host) => {
                Ok(Self { host: host.into(), port })
            }
            _ => Err(format!("{} is not an address to listen on. Write it as 8787 or 127.0.0.1:8787.", quoted(text))),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The scheme, host and port of a URL. Any path is dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub secure: bool,
    pub host: String,
    port: u16,
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let uri: Uri = text.trim().to_ascii_lowercase().parse().ok()?;
            let (secure, usual_port) = match uri.scheme_str()? {
                "http" => (false, 80),
                "https" => (true, 443),
                _ => return None,
            };
            let host = uri.host().filter(|host| !host.is_empty() && !host.contains(['*', ',']))?;
            let port = match uri.authority()?.as_str().strip_prefix(host)? {
                "" => usual_port,
                port => port.strip_prefix(':')?.parse().ok()?,
            };
            Some(Self { secure, host: host.into(), port })
        };
        read().ok_or_else(|| format!("{} is not an origin. Write it as https://crew.example.com.", quoted(text)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.secure, self.port) {
            (true, 443) => write!(f, "https://{}", self.host),
            (false, 80) => write!(f, "http://{}", self.host),
            (true, port) => write!(f, "https://{}:{port}", self.host),
            (false, port) => write!(f, "http://{}:{port}", self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        let read = |text: &str| text.parse::<Address>().map(|address| address.to_string());
        for text in ["8787", ":8787", " 127.0.0.1:8787\n", "http://127.0.0.1:8787", "HTTP://127.0.0.1:8787/mcp/"] {
            assert_eq!(read(text).unwrap(), "127.0.0.1:8787");
        }
        assert_eq!(read("[::1]:0").unwrap(), "[::1]:0");
        assert_eq!(read("LocalHost:80").unwrap(), "localhost:80");
        for text in ["", "localhost", "127.0.0.1", "::1", "70000", "https://a:1", "a b:1", "u@a:1", "a:1:2", "a:1/x"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn origins_are_equal_however_they_are_spelled() {
        let read = |text: &str| text.parse::<Origin>().map(|origin| origin.to_string());
        for text in ["https://crew.test", "HTTPS://Crew.Test:443/", " https://crew.test/mcp "] {
            assert_eq!(read(text).unwrap(), "https://crew.test");
        }
        assert_eq!(read("http://[::1]:443").unwrap(), "http://[::1]:443");
        for text in ["", "*", "null", "crew.test", "ftp://a", "https://*.a", "https://u@a", "https://a:99999"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
