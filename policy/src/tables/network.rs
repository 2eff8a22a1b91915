//! This module defines `[network]`.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use ringwall_rules::{
    Decision, Entry, Index, Mode, Pattern, Protocol, Question, Refusal, Rule, forbidden_range,
    reserved,
};

use super::rule::{RULE, RuleKeys};
use super::upstream::{PROXY_URL, UpstreamProxy};
use crate::error::Error;
use crate::keys::forms::{DURATION, ENTRY, FLAG, HOSTS, LINE, SIZE, VARIABLE};
use crate::keys::shapes::{defined, text};
use crate::keys::{Choice, Keys, List, Plain, read_empty_table, table};
use crate::presets;
use crate::reader::{Value, nearest};

table! {
    /// These settings say what may leave the sandbox.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Network;
    NetworkKeys for "network";

    key presets: Vec<String> {
        about: "Maintained sets of hosts for harnesses and forges.",
        form: List(Plain(|| defined("preset"), read_preset)),
        examples: [["claude"]],
    }
    part allow: Vec<Entry> {
        about: "What the agent may connect to.",
        form: List(ENTRY),
        examples: [[
            "docs.example.com",
            "*.cdn.example.com",
            "api.example.com:8443",
            "http://mirror.example.com",
            "tcp://git.example.com:22",
        ]],
    }
    /// These are the rules of the presets, of `allow` and of `[[network.rule]]`, in that order.
    field allow: Vec<Arc<Rule>> = read_rules;
    key deny: Vec<Pattern> {
        about: "Hosts that are refused on every port, whatever allows them.",
        form: List(HOSTS),
        examples: [["up.cdn.example.com"]],
    }
    part rule: Vec<Rule> {
        about: "Allow entries with restrictions.",
        form: List(RULE),
    }
    key mode: Mode {
        about: "Refuse a host that no rule lists, or hold it until `ringwall inbox` answers.",
        form: Choice(&[("enforce", Mode::Enforce), ("ask", Mode::Ask)]),
        default: "enforce",
    }
    key ask_timeout: Duration {
        about: "How long a connection is held for an answer.",
        form: DURATION,
        // This is long enough to change windows and read, and within the patience of most clients.
        default: "2m",
    }
    key ech as refuse_ech: bool {
        about: "What to do with a TLS hello that has an ECH extension. Chromium always sends one.",
        form: Choice(&[("allow", false), ("refuse", true)]),
        default: "allow",
    }
    key hide_tokens: bool {
        about: "Give the agent a placeholder for every token that is issued for a secret. Such a token then works only at that secret's hosts.",
        form: FLAG,
        default: false,
    }
    key private_ranges: Vec<IpNet> {
        about: "Private addresses that allowed names may lead to.",
        form: List(Plain(text, read_private_range)),
        examples: [["10.20.0.0/16"]],
    }
    key resolvers: Vec<SocketAddr> {
        about: "DNS servers for allowed names, in place of the proxy's resolv.conf.",
        form: List(Plain(text, read_resolver)),
        examples: [["10.20.0.53:53"]],
    }
    key extra_roots: Vec<String> {
        about: "PEM files of root certificates, trusted upstream and in the sandbox.",
        form: List(LINE),
        examples: [["certs/corp.pem"]],
    }
    part upstream_proxy: Option<(String, u16)> {
        about: "An HTTP proxy through which connections leave.",
        form: PROXY_URL,
        examples: ["http://proxy.corp.example:3128"],
    }
    part upstream_login: Option<String> {
        about: "The secret that holds user:password for the upstream proxy.",
        form: VARIABLE,
        examples: ["PROXY_LOGIN"],
    }
    part upstream_except: Vec<Pattern> {
        about: "Hosts that are dialled directly.",
        form: List(HOSTS),
        examples: [["*.corp.example"]],
    }
    part upstream_resolves: bool {
        about: "Give the upstream proxy names in place of vetted addresses.",
        form: FLAG,
        default: false,
    }
    field upstream: Option<UpstreamProxy> = read_upstream;
    key upload_limit: Option<u64> {
        about: "The most that one sandbox may send in all.",
        form: SIZE,
        examples: ["1 GiB"],
    }
    key synthetic_range: Ipv4Net {
        about: "Where the addresses that the sandbox's DNS gives out come from.",
        form: Plain(text, read_synthetic_range),
        // RFC 2544 sets this range aside for benchmarks, so no real host is there.
        default: "198.18.0.0/15",
    }
}

impl Default for Network {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

/// Refuses a `tcp://` rule for a name that is inspected. `index` holds all of the policy's rules.
pub(crate) fn check_tcp_rules(keys: NetworkKeys, index: &Index) -> Result<(), Error> {
    let mut entries = keys.allow().members()?;
    for rule in keys.rule().members()? {
        entries.push(RuleKeys::open(rule, keys.declared)?.host().require()?);
    }
    for value in entries {
        let Some(target) = value.parse::<Entry>()?.target() else { continue };
        if target.protocol == Protocol::Tcp
            && let Decision::Deny(Refusal::Inspected(pattern)) =
                index.decide(Question::Connection(&target))
        {
            return Err(value.error(
                format!("\"{target}\" would go around the inspection of \"{pattern}\", which has a secret, `requests` or `inspect`"),
                "remove the tcp:// rule and use HTTPS, or stop inspecting that name",
            ));
        }
    }
    Ok(())
}

fn read_rules(keys: NetworkKeys) -> Result<Vec<Arc<Rule>>, Error> {
    let presets = keys.presets().read()?;
    let mut rules = keys.declared.accepted_preset_rules.clone().unwrap_or_else(|| {
        presets.iter().filter_map(|name| presets::rules(name)).flatten().cloned().collect()
    });
    rules.extend(keys.allow().read()?.into_iter().map(Rule::plain));
    rules.extend(keys.rule().read()?);
    Ok(rules.into_iter().map(Arc::new).collect())
}

fn read_upstream(keys: NetworkKeys) -> Result<Option<UpstreamProxy>, Error> {
    let login = keys.upstream_login();
    let except = keys.upstream_except();
    let resolves = keys.upstream_resolves();
    let Some((host, port)) = keys.upstream_proxy().read()? else {
        return match login.written().or(except.written()).or(resolves.written()) {
            Some(stray) => Err(stray.error(
                format!("`{}` has no proxy to apply to", stray.key),
                "add upstream_proxy = \"http://proxy.example.com:3128\"",
            )),
            None => Ok(None),
        };
    };
    Ok(Some(UpstreamProxy {
        host,
        port,
        login: login.read()?,
        except: except.read()?,
        resolves: resolves.read()?,
    }))
}

fn read_preset(value: Value) -> Result<String, Error> {
    let name = value.line()?.to_lowercase();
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
