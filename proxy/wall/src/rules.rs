//! The cell's one nftables table. It steers traffic to the proxy and makes the rest fail at once.

use anyhow::anyhow;
use nftables::helper::{NftablesError, apply_ruleset};
use serde_json::{Value, json};

use crate::addresses::CellAddresses;

const TABLE: &str = "ringwall";

/// Replaces the table in one transaction. Rejected packets are reported to `log_group`.
pub(crate) fn install(addresses: CellAddresses, log_group: Option<u16>) -> anyhow::Result<()> {
    let ruleset = serde_json::from_value(json!({ "nftables": commands(addresses, log_group) }))?;
    apply_ruleset(&ruleset).map_err(|error| match error {
        NftablesError::NftFailed { stderr, .. } => {
            anyhow!("nft refused the rules (the kernel needs nftables with NAT): {}", stderr.trim())
        }
        other => anyhow!("the wall needs the nft program on its PATH: {other}"),
    })
}

fn commands(addresses: CellAddresses, log_group: Option<u16>) -> Vec<Value> {
    let CellAddresses { own, tcp_port, dns_port } = addresses;
    let ipv4 = || is(meta("nfproto"), json!("ipv4"));
    let tcp = || is(meta("l4proto"), json!("tcp"));
    let port_53 = |protocol| is(field(protocol, "dport"), json!(53));
    let loopback = json!({ "prefix": { "addr": "127.0.0.0", "len": 8 } });
    // The cell's own addresses are two rules and not one set, because every packet meets them and
    // two comparisons cost less.
    let own_loopback = || is(field("ip", "daddr"), loopback.clone());
    let own_address = || is(field("ip", "daddr"), json!(own));
    let own_ipv6 = is(field("ip6", "daddr"), json!("::1"));
    let redirect = |port| json!({ "redirect": { "port": port } });
    let accept = || json!({ "accept": null });
    let log = log_group.map(|group| json!({ "log": { "group": group } }));
    let reset = json!({ "reject": { "type": "tcp reset" } });
    let prohibit = json!({ "reject": { "type": "icmpx", "expr": "admin-prohibited" } });

    let table = json!({ "table": { "family": "inet", "name": TABLE } });
    vec![
        // Deleting a table that does not exist is an error, so it is added first.
        json!({ "add": table }),
        json!({ "delete": table }),
        json!({ "add": table }),
        chain("capture", "nat", -100, "accept"),
        rule("capture", "DNS to any address", [ipv4(), port_53("udp"), redirect(dns_port)]),
        rule("capture", "DNS to any address", [ipv4(), port_53("tcp"), redirect(dns_port)]),
        rule("capture", "the cell's own servers", [own_loopback(), accept()]),
        rule("capture", "the cell's own servers", [own_address(), accept()]),
        rule("capture", "all other TCP", [ipv4(), tcp(), redirect(tcp_port)]),
        // A captured packet is addressed to loopback by the time that it reaches this chain.
        chain("confine", "filter", 0, "drop"),
        rule("confine", "stays in the cell", [own_loopback(), accept()]),
        rule("confine", "stays in the cell", [own_address(), accept()]),
        rule("confine", "stays in the cell", [own_ipv6, accept()]),
        rule("confine", "counted", [json!({ "counter": null })].into_iter().chain(log)),
        rule("confine", "fails at once", [tcp(), reset]),
        rule("confine", "fails at once", [prohibit]),
    ]
}

fn chain(name: &str, kind: &str, priority: i32, policy: &str) -> Value {
    json!({ "add": { "chain": {
        "family": "inet", "table": TABLE, "name": name,
        "type": kind, "hook": "output", "prio": priority, "policy": policy,
    } } })
}

fn rule(chain: &str, comment: &str, steps: impl IntoIterator<Item = Value>) -> Value {
    json!({ "add": { "rule": {
        "family": "inet", "table": TABLE, "chain": chain,
        "comment": comment, "expr": Value::from_iter(steps),
    } } })
}

fn is(left: Value, right: Value) -> Value {
    json!({ "match": { "op": "==", "left": left, "right": right } })
}

fn meta(key: &str) -> Value {
    json!({ "meta": { "key": key } })
}

fn field(protocol: &str, name: &str) -> Value {
    json!({ "payload": { "protocol": protocol, "field": name } })
}
