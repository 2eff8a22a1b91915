//! This module describes the upstream proxy that `[network]` may name, and reads its URL.

use std::net::IpAddr;

use ringwall_rules::{HostName, Pattern};

use crate::error::Error;
use crate::keys::{Plain, shapes};
use crate::reader::Value;

/// An upstream proxy is an HTTP proxy through which connections leave, by CONNECT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamProxy {
    /// The host is a name or an address.
    pub host: String,
    pub port: u16,
    /// This names the secret that holds `user:password`. The agent gets no placeholder for it.
    pub login: Option<String>,
    /// These names are dialled directly.
    pub except: Vec<Pattern>,
    /// An upstream proxy that resolves is given names, so no address is vetted.
    pub resolves: bool,
}

/// This form reads the upstream proxy's URL as a host and a port.
pub(super) const PROXY_URL: Plain<(String, u16)> = Plain(shapes::text, read_url);

fn read_url(value: Value) -> Result<(String, u16), Error> {
    let url = value.text()?.trim().to_ascii_lowercase();
    if url.contains('@') {
        return Err(value.error(
            "`upstream_proxy` has a login in it, and this file is no place for a password",
            "remove it, write upstream_login = \"PROXY_LOGIN\", and set that variable to user:password",
        ));
    }
    split_url(&url).ok_or_else(|| {
        value.expected("an http:// URL with no path", "\"http://proxy.example.com:3128\"")
    })
}

fn split_url(url: &str) -> Option<(String, u16)> {
    let authority = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => {
            (host, port.parse().ok().filter(|&port| port != 0)?)
        }
        _ => (authority, 80),
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => Some((ip.to_string(), port)),
        Err(_) => Some((host.parse::<HostName>().ok()?.to_string(), port)),
    }
}
