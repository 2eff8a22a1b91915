//! `[network]` and `[[network.rule]]`.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};
use ringwall_rules::forbidden_range;

use super::reader::{Table, Value, nearest};
use super::secret;
use crate::{
    Decision, Entry, Error, HostName, Mode, Network, Policy, Protocol, Question, Refusal,
    RequestRule, Rule, Upstream, presets, reserved,
};

pub(super) const KEYS: &[&str] = &[
    "presets",
    "allow",
    "deny",
    "rule",
    "mode",
    "ask_timeout",
    "ech",
    "private_ranges",
    "resolvers",
    "extra_roots",
    "upstream_proxy",
    "upstream_login",
    "upstream_except",
    "upstream_resolves",
    "upload_limit",
    "synthetic_range",
];

pub(super) const RULE_KEYS: &[&str] =
    &["host", "optional", "inspect", "requests", "repositories", "access", "upload_limit"];

/// `accepted` holds the presets' hosts as a snapshot recorded them.
pub(super) fn read(table: &Table, accepted: Option<Vec<Rule>>) -> Result<Network, Error> {
    let default = Network::default();
    let names = table.each("presets", read_preset)?;
    let mut allow = accepted.unwrap_or_else(|| {
        names.iter().filter_map(|name| presets::rules(name)).flatten().cloned().collect()
    });
    allow.extend(table.each("allow", |value| value.parse().map(Rule::plain))?);
    allow.extend(table.each("rule", |value| read_rule(&value.table("network.rule")?))?);
    Ok(Network {
        presets: names,
        allow: allow.into_iter().map(Arc::new).collect(),
        deny: table.each("deny", Value::parse)?,
        mode: table
            .read("mode", |value| value.choice(&[("enforce", Mode::Enforce), ("ask", Mode::Ask)]))?
            .unwrap_or(default.mode),
        ask_timeout: table.read("ask_timeout", Value::duration)?.unwrap_or(default.ask_timeout),
        refuse_ech: table
            .read("ech", |value| value.choice(&[("allow", false), ("refuse", true)]))?
            .unwrap_or_default(),
        private_ranges: table.each("private_ranges", read_private_range)?,
        resolvers: table.each("resolvers", read_resolver)?,
        extra_roots: table.each("extra_roots", Value::word)?,
        upstream: read_upstream(table)?,
        upload_limit: table.read("upload_limit", Value::size)?,
        synthetic_range: table
            .read("synthetic_range", read_synthetic_range)?
            .unwrap_or(default.synthetic_range),
    })
}

/// Refuses a `tcp://` rule for a name that is inspected.
pub(super) fn check_raw_rules(table: &Table, policy: &Policy) -> Result<(), Error> {
    let mut written = table.each("allow", Ok)?;
    written.extend(table.each("rule", |value| value.table("network.rule")?.require("host", ""))?);
    for value in written {
        let Some(target) = value.parse::<Entry>()?.target() else { continue };
        // A decision tries each of the host's ports, so it is asked for only where it can refuse.
        let is_inspected =
            || policy.index().covering(&Entry::from(target.clone()).pattern).inspection().is_some();
        if target.protocol == Protocol::Tcp
            && is_inspected()
            && let Decision::Deny(Refusal::Inspected(pattern)) =
                policy.decide(Question::Connection(&target))
        {
            return Err(value.error(
                format!("\"{target}\" would go around the inspection of \"{pattern}\", which has a secret, `requests` or `inspect`"),
                "remove the tcp:// rule and use HTTPS, or stop inspecting that name",
            ));
        }
    }
    Ok(())
}

fn read_preset(value: Value) -> Result<String, Error> {
    let name = value.word()?.to_lowercase();
    if presets::rules(&name).is_some() {
        return Ok(name);
    }
    let fix = match nearest(&name, presets::names()) {
        Some(near) => format!("write {near:?}"),
        None => format!(
            "use one of {}, or list hosts in `allow`",
            presets::names().collect::<Vec<_>>().join(", ")
        ),
    };
    Err(value.error(format!("there is no preset {name:?}"), fix))
}

fn read_rule(table: &Table) -> Result<Rule, Error> {
    let entry: Entry = table.require("host", "\"api.example.com\"")?.parse()?;
    let mut requests = read_requests(table)?;
    let push = table.read("access", |value| value.choice(&[("read", false), ("push", true)]))?;
    if table.get("repositories").is_some() {
        let expand = |value: Value| {
            RequestRule::for_repository(value.text()?, push == Some(true))
                .map_err(|invalid| value.locate(invalid))
        };
        requests
            .get_or_insert_default()
            .extend(table.each("repositories", expand)?.into_iter().flatten());
    } else if let Some(access) = table.get("access") {
        return Err(access.error(
            "`access` has no repositories to apply to",
            "add repositories = [\"owner/name\"]",
        ));
    }
    let inspect = table.read("inspect", Value::flag)?;
    if let (Some(false), Some(_), Some(value)) = (inspect, &requests, table.get("inspect")) {
        return Err(
            value.error("`requests` can only be judged by inspecting", "remove inspect = false")
        );
    }
    let inspect = inspect.unwrap_or_default();
    if entry.protocol == Protocol::Tcp && (inspect || requests.is_some()) {
        return Err(table.error(
            format!("\"{entry}\" is raw TCP, which cannot be inspected"),
            "use an https:// or http:// host",
        ));
    }
    Ok(Rule {
        optional: table.read("optional", Value::flag)?.unwrap_or_default(),
        inspect,
        requests,
        upload_limit: table.read("upload_limit", Value::size)?,
        ..Rule::plain(entry)
    })
}

/// An empty list allows no request; no list allows all.
pub(super) fn read_requests(table: &Table) -> Result<Option<Vec<RequestRule>>, Error> {
    table.read("requests", |_| table.each("requests", Value::parse))
}

fn read_private_range(value: Value) -> Result<IpNet, Error> {
    let text = value.text()?.trim();
    let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let range = range.map_err(|_| {
        value.error(
            format!("{text:?} is not a range of addresses"),
            "write it as in \"10.20.0.0/16\"",
        )
    })?;
    if let Some(what) = forbidden_range(range) {
        let fix = "remove it; for a port of this machine, write a [[service]]";
        return Err(
            value.error(format!("{text:?} is {what}, which `private_ranges` never opens"), fix)
        );
    }
    if range != range.trunc() {
        let fix = format!(
            "write \"{}\" for the range, or \"{}\" for the one address",
            range.trunc(),
            range.addr()
        );
        return Err(value.error(format!("{text:?} has bits set beyond its prefix"), fix));
    }
    Ok(range)
}

fn read_synthetic_range(value: Value) -> Result<Ipv4Net, Error> {
    let range = value.text()?.trim().parse::<Ipv4Net>().ok().map(|range| range.trunc());
    range
        .filter(|range| {
            (8..=24).contains(&range.prefix_len()) && forbidden_range((*range).into()).is_none()
        })
        .filter(|range| !range.contains(&reserved::ADDRESS))
        .ok_or_else(|| {
            value.expected(
                "an IPv4 range from /8 to /24 that is not loopback, link-local, multicast or the cell's own",
                "\"198.18.0.0/15\"",
            )
        })
}

fn read_resolver(value: Value) -> Result<SocketAddr, Error> {
    let text = value.text()?.trim();
    let address = text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 53))).ok();
    address.filter(|address| address.port() != 0).ok_or_else(|| {
        value.error(
            format!("{text:?} is not a resolver's address"),
            "write it as in \"10.20.0.53:53\"",
        )
    })
}

fn read_upstream(table: &Table) -> Result<Option<Upstream>, Error> {
    let Some(value) = table.get("upstream_proxy") else {
        return match ["upstream_login", "upstream_except", "upstream_resolves"]
            .iter()
            .find_map(|key| table.get(key))
        {
            Some(stray) => Err(stray.error(
                format!("`{}` has no proxy to apply to", stray.key),
                "add upstream_proxy = \"http://proxy.example.com:3128\"",
            )),
            None => Ok(None),
        };
    };
    let url = value.text()?.trim().to_ascii_lowercase();
    if url.contains('@') {
        return Err(value.error(
            "`upstream_proxy` has a login in it, and this file is no place for a password",
            "remove it, write upstream_login = \"PROXY_LOGIN\", and set that variable to user:password",
        ));
    }
    let (host, port) = split_proxy(&url).ok_or_else(|| {
        value.expected("an http:// URL with no path", "\"http://proxy.example.com:3128\"")
    })?;
    Ok(Some(Upstream {
        host,
        port,
        login: table.read("upstream_login", |value| secret::variable_name(value, value.text()?))?,
        except: table.each("upstream_except", Value::parse)?,
        resolves: table.read("upstream_resolves", Value::flag)?.unwrap_or_default(),
    }))
}

fn split_proxy(url: &str) -> Option<(String, u16)> {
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
