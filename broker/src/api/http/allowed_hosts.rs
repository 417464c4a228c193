//! The `Host` and `Origin` values that the endpoint answers to. Any web page can reach loopback, so others are refused.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use tokio::sync::watch;

use super::Origin;

pub const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct AllowedHosts {
    /// The host in the address that the owner gave.
    pub own_host: String,
    pub origins: watch::Receiver<Vec<Origin>>,
}

impl AllowedHosts {
    /// `local_ip` is our own end of the connection.
    pub fn check(&self, headers: &HeaderMap, local_ip: IpAddr) -> Result<(), &'static str> {
        let origins = self.origins.borrow();
        let ours = |host: &str| {
            let mut names =
                LOOPBACK.into_iter().chain([&*self.own_host]).chain(origins.iter().map(|origin| &*origin.host));
            names.any(|name| name.eq_ignore_ascii_case(host)) || host.trim_matches(['[', ']']).parse() == Ok(local_ip)
        };
        if !only_host(headers).map(without_port).is_some_and(ours) {
            return Err("This Host is not allowed. The owner can allow its URL with `crewline config set origins`.");
        }
        let listed = |origin: &str| origin.parse().is_ok_and(|origin| origins.contains(&origin));
        if !headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(listed)) {
            return Err("This Origin is not allowed. The owner can allow it with `crewline config set origins`.");
        }
        Ok(())
    }
}

/// None unless the request has exactly one.
pub fn only_host(headers: &HeaderMap) -> Option<&str> {
    let mut hosts = headers.get_all(HOST).iter();
    hosts.next().filter(|_| hosts.next().is_none())?.to_str().ok()
}

/// A tunnel changes the port, so any will do.
pub fn without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name)
}
