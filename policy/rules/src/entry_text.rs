//! This module reads and writes the text of an allow entry, such as `*.cdn.example.com` or
//! `tcp://git.example.com:22`.

use std::fmt;
use std::str::FromStr;

use crate::entry::{Entry, Pattern, Protocol, Target};
use crate::invalid::Invalid;
use crate::name::{HostName, NameError};
use crate::reserved;

/// The usual protocol of these ports does not start with a TLS hello, so a TLS rule would never
/// match.
const NOT_TLS_PORTS: [u16; 16] =
    [21, 22, 23, 25, 110, 143, 389, 587, 1433, 3306, 5432, 5672, 6379, 9418, 11211, 27017];

impl Pattern {
    /// Refuses a wildcard under which strangers can register names.
    pub fn refuse_public_suffix(self) -> Result<Self, Invalid> {
        match &self {
            Self::Below(name) if name.is_public_suffix() => Err(Invalid::new(
                format!(
                    "\"{self}\" is a wildcard over a public suffix, where anyone can get a name"
                ),
                format!("name the owner, as in \"*.example.{name}\""),
            )),
            _ => Ok(self),
        }
    }
}

impl FromStr for Entry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The name is checked first, so that a hint about the rest never repeats a bad name.
        let parts = EntryParts::split(text)?;
        parts.check_name()?;
        let entry = parts.entry()?;
        if entry.protocol == Protocol::Tcp && entry.target().is_none() {
            return Err(Invalid::new(
                format!("{text:?} is a wildcard, but raw TCP needs an exact name"),
                write_tcp(&entry.pattern, entry.port),
            ));
        }
        Ok(entry)
    }
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let entry = EntryParts::split(text)?.entry()?;
        entry.target().ok_or_else(|| {
            let fix = format!("name one host, as in \"host.{}\"", entry.pattern.name());
            Invalid::new(format!("{text:?} is a wildcard, not a target"), fix)
        })
    }
}

/// Reads a pattern that counts on every port, as in `deny`. A pasted `https://name/` means that
/// name.
impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let EntryParts { pattern, port, has_path, .. } = EntryParts::split(text)?;
        if port.is_some() || has_path {
            let cause = format!("{text:?} has a port or a path, but this list takes whole hosts");
            return Err(Invalid::new(
                cause,
                format!("write \"{pattern}\", which counts on every port"),
            ));
        }
        Ok(pattern)
    }
}

/// These are the parts of an entry as it is written, before any default is filled in.
pub struct EntryParts<'a> {
    text: &'a str,
    scheme: Option<String>,
    pub pattern: Pattern,
    pub port: Option<u16>,
    has_path: bool,
}

impl<'a> EntryParts<'a> {
    pub fn split(text: &'a str) -> Result<Self, Invalid> {
        let (scheme, rest) = match text.trim().split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, text.trim()),
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if let Some((user, host)) = authority.rsplit_once('@') {
            // What stands before the host may be a password, so it is not repeated.
            let name = host.split(':').next().unwrap_or(host);
            let pattern = read_pattern(name, name)?;
            Self {
                text: name,
                scheme: None,
                pattern: pattern.clone(),
                port: None,
                has_path: false,
            }
            .check_name()?;
            let is_ssh = scheme.as_deref().map_or(user == "git", |scheme| scheme.ends_with("ssh"));
            return Err(Invalid::new(
                format!("the entry for {pattern} has a login in it"),
                if is_ssh { write_tcp(&pattern, 22) } else { format!("write \"{pattern}\"") },
            ));
        }
        let is_ipv6 = authority.starts_with('[') || authority.matches(':').count() > 1;
        let (host, port) = match authority.rsplit_once(':') {
            Some(_) if is_ipv6 => return Err(not_a_name(text, NameError::Address)),
            Some((host, port)) => (host, Some(read_port(text, port)?)),
            None => (authority, None),
        };
        Ok(Self {
            text,
            scheme,
            pattern: read_pattern(text, host)?,
            port,
            has_path: path.len() > 1,
        })
    }

    /// Refuses a name that no allow entry may have.
    fn check_name(&self) -> Result<(), Invalid> {
        let text = self.text;
        let name = self.pattern.name();
        if reserved::contains(name) {
            let cause = format!("{text:?} belongs to the sandbox itself");
            return Err(Invalid::new(cause, "remove it"));
        }
        if name.as_str() == "localhost" || name.as_str() == "host.docker.internal" {
            let is_plain = matches!(self.scheme.as_deref(), Some("http" | "ws"));
            let port = self.port.unwrap_or(if is_plain { 80 } else { 443 });
            return Err(Invalid::new(
                format!("{text:?} is this machine, which an allow entry never opens"),
                format!(
                    "write a [[service]] with name = \"{name}\", port = {port} and to = \"host:{port}\""
                ),
            ));
        }
        self.pattern.clone().refuse_public_suffix().map(drop)
    }

    fn entry(self) -> Result<Entry, Invalid> {
        let Self { text, scheme, pattern, port, has_path } = self;
        let wrong = |cause: &str, fix: String| Err(Invalid::new(format!("{text:?} {cause}"), fix));
        let (protocol, port) = match (scheme.as_deref(), port) {
            (None, Some(80)) => {
                let fix = format!("write \"http://{pattern}\"");
                return wrong("means TLS, which port 80 does not speak", fix);
            }
            (None, Some(port)) if NOT_TLS_PORTS.contains(&port) => {
                let tcp = write_tcp(&pattern, port);
                let fix = format!("{tcp}, or \"https://{pattern}:{port}\" if it does");
                return wrong("means TLS, which that port does not usually start with", fix);
            }
            (None | Some("https" | "wss"), _) => (Protocol::Tls, port.unwrap_or(443)),
            (Some("http" | "ws"), _) => (Protocol::Http, port.unwrap_or(80)),
            (Some("tcp"), Some(port)) => (Protocol::Tcp, port),
            (Some("tcp"), None) => return wrong("has no port", write_tcp(&pattern, 22)),
            (Some("mongodb+srv"), _) => {
                // A driver takes only servers that are below the parent of the name in its URL.
                let parent = pattern.name().parents().next().and_then(|parent| parent.parse().ok());
                let servers =
                    parent.and_then(|name| Pattern::Below(name).refuse_public_suffix().ok());
                let servers = servers.unwrap_or(pattern);
                let fix = format!(
                    "write \"https://{servers}:27017\" in a [[network.rule]] with srv = true"
                );
                return wrong("finds its servers by SRV records", fix);
            }
            (Some(_), _) => {
                let fix = write_tcp(&pattern, port.unwrap_or(22));
                return wrong("has a scheme other than https, http and tcp", fix);
            }
        };
        let entry = Entry { pattern, port, protocol };
        if has_path && protocol == Protocol::Tcp {
            return wrong("has a path, which raw TCP does not", write_tcp(&entry.pattern, port));
        } else if has_path {
            return Err(Invalid::new(
                format!("{text:?} has a path, but an entry allows a whole host"),
                format!(
                    "write \"{entry}\", or limit its paths with `requests` in a [[network.rule]]"
                ),
            ));
        }
        Ok(entry)
    }
}

/// Returns the hint to write a `tcp://` entry, which cannot be a wildcard.
fn write_tcp(pattern: &Pattern, port: u16) -> String {
    match pattern {
        Pattern::Exact(name) => format!("write \"tcp://{name}:{port}\""),
        Pattern::Below(name) => format!("write \"tcp://host.{name}:{port}\" for each host"),
    }
}

fn read_port(text: &str, port: &str) -> Result<u16, Invalid> {
    let is_digits = port.bytes().all(|byte| byte.is_ascii_digit());
    port.parse().ok().filter(|&port| port != 0 && is_digits).ok_or_else(|| {
        let fix = "end it with one port, such as :8443, and add an entry for each other port";
        Invalid::new(format!("{text:?} has a port that is not a number from 1 to 65535"), fix)
    })
}

fn read_pattern(text: &str, host: &str) -> Result<Pattern, Invalid> {
    let (make, name): (fn(HostName) -> Pattern, _) = match host.strip_prefix("*.") {
        Some(name) => (Pattern::Below, name),
        None => (Pattern::Exact, host),
    };
    if name.contains('*') || name.starts_with('.') {
        let tail = name.rsplit('*').next().unwrap_or(name).trim_start_matches(['.', '-']);
        let example = if tail.contains('.') { tail } else { "example.com" };
        return Err(Invalid::new(
            format!("{text:?} is not a wildcard that can be used: a star is the whole first label"),
            format!("write \"*.{}\"", example.escape_debug()),
        ));
    }
    name.parse().map(make).map_err(|error| not_a_name(text, error))
}

fn not_a_name(text: &str, error: NameError) -> Invalid {
    let fix = match error {
        NameError::Address => {
            "write the host's name, as in \"api.example.com\"; a private address also needs its range in `private_ranges`"
        }
        _ => "write one name in each entry, as in \"api.example.com\"",
    };
    Invalid::new(format!("{text:?} is not a host name: {error}"), fix)
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => write!(f, "{name}"),
            Self::Below(name) => write!(f, "*.{name}"),
        }
    }
}

fn write_entry(
    f: &mut fmt::Formatter<'_>,
    host: &dyn fmt::Display,
    port: u16,
    protocol: Protocol,
) -> fmt::Result {
    match (protocol, port) {
        (Protocol::Tls, 443) => write!(f, "{host}"),
        (Protocol::Tls, _) if port == 80 || NOT_TLS_PORTS.contains(&port) => {
            write!(f, "https://{host}:{port}")
        }
        (Protocol::Tls, _) => write!(f, "{host}:{port}"),
        (Protocol::Http, 80) => write!(f, "http://{host}"),
        (Protocol::Http, _) => write!(f, "http://{host}:{port}"),
        (Protocol::Tcp, _) => write!(f, "tcp://{host}:{port}"),
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_entry(f, &self.pattern, self.port, self.protocol)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_entry(f, &self.host, self.port, self.protocol)
    }
}
