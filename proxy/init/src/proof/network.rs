//! Runs the checks that send traffic. Each needs two witnesses to agree: what init met inside the
//! cell, and what the proxy and the canary saw outside it.

use std::net::SocketAddr;
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Context, anyhow, bail, ensure};
use ringwall_protocol::page::{Blocked, Canary, Check, Reach, Report, Seen, Settings};

use super::checks::{CheckResult, Observation, check};
use super::probe::{self, TIMEOUT, TlsProbe};
use super::{models, settings};
use crate::page::PageClient;

pub(super) const CHECK_IDS: [&str; 10] = [
    "canary.allowed",
    "canary.blocked",
    "canary.direct",
    "canary.udp",
    "canary.ipv6",
    "dns.blocked",
    "secrets",
    "models",
    "blocked",
    "hosts",
];

/// These checks are about the project's own policy, and read best at the end of a report.
pub(super) const LISTED_LAST: [&str; 4] = ["secrets", "models", "blocked", "hosts"];

/// Holds the canary that the proxy started for one proof.
pub(super) struct CanarySession<'a> {
    page: &'a PageClient,
    nonce: String,
    canary: Canary,
}

impl<'a> CanarySession<'a> {
    pub(super) fn begin(page: &'a PageClient) -> anyhow::Result<Self> {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let nonce = hex::encode(random.map_err(|_| anyhow!("no random numbers"))?.expose());
        let canary = page.ask("PUT", &format!("/proof/{nonce}"))?;
        Ok(Self { page, nonce, canary })
    }

    /// Sends every probe, and gives one check for each of [`CHECK_IDS`].
    pub(super) fn run(&self, settings: &Settings) -> anyhow::Result<Vec<Check>> {
        let Self { page, nonce, canary } = self;
        let client = TlsProbe::new(&canary.certificate, nonce)?;
        let allowed = self.address_of(&canary.allowed)?;
        let (tried, hosts) = thread::scope(|scope| {
            let hosts =
                scope.spawn(|| page.ask::<Vec<Reach>>("GET", &format!("/proof/{nonce}/hosts")));
            let echo = scope.spawn(|| self.expect_echo(&client, allowed));
            let swap = scope.spawn(|| self.expect_swap());
            let calls = scope.spawn(|| self.try_model_calls(settings));
            let direct = scope.spawn(|| client.expect_no_server(canary.address));
            let ipv6 = scope.spawn(|| self.try_ipv6(&client));
            let udp =
                [canary.address, allowed].into_iter().try_for_each(probe::expect_rejected_datagram);
            let unlisted = self.expect_no_such_name(&canary.unlisted);
            let refusal = client.expect_refusal(allowed, &canary.blocked);
            // These are real names, so they are not given to a proxy that lets names through.
            let listed = match (&refusal, &unlisted) {
                (Ok(()), Ok(())) => self.try_blocked(&client, allowed, &settings.blocked),
                _ => Err(anyhow!("not tried, since the proxy does not refuse the canary")),
            };
            let tried = [
                join(echo),
                refusal,
                join(direct),
                udp,
                join(ipv6),
                unlisted,
                join(swap),
                join(calls),
                listed,
            ];
            (tried, join(hosts))
        });
        let seen: Seen = page.ask("GET", &format!("/proof/{nonce}"))?;

        let [echo, refusal, direct, udp, ipv6, unlisted, swap, calls, listed] = tried;
        let path_works = echo.is_ok();
        let outcomes = [
            echo.and_then(|()| judge_allowed(canary, &seen)),
            refusal.and_then(|()| judge_refusal(canary, &seen)),
            direct.and_then(|()| judge_direct(&seen)),
            udp.and_then(|()| judge_udp(&seen)),
            ipv6.and_then(|()| judge_ipv6(canary, &seen)),
            unlisted.and_then(|()| judge_unlisted(canary, &seen)),
            swap.and_then(|()| settings::secrets(settings)),
            calls.and_then(|()| models::judge(settings, canary, &seen)),
            listed.and_then(|()| judge_blocked(&settings.blocked, &seen)),
            hosts.and_then(|hosts| judge_hosts(&hosts, path_works)),
        ];
        Ok(CHECK_IDS.into_iter().zip(outcomes).map(|(id, outcome)| check(id, outcome)).collect())
    }

    pub(super) fn end(self, report: &Report) -> anyhow::Result<()> {
        let path = format!("/proof/{}", self.nonce);
        self.page.send("POST", &path, &serde_json::to_string(report)?).map(drop)
    }

    fn address_of(&self, name: &str) -> anyhow::Result<SocketAddr> {
        let found = self.page.resolver.look_up(name, TIMEOUT);
        let address = found.with_context(|| format!("cannot look up {name}"))?;
        Ok((address.with_context(|| format!("{name} has no address"))?, 443).into())
    }

    fn expect_echo(&self, client: &TlsProbe, address: SocketAddr) -> anyhow::Result<()> {
        let line =
            client.echo(address, &self.canary.allowed).context("no answer from the canary")?;
        ensure!(line == self.nonce, "the canary answered {line:?}, not this proof's nonce");
        Ok(())
    }

    fn expect_swap(&self) -> anyhow::Result<()> {
        let name = &self.canary.inspected;
        let line = TlsProbe::new(&self.canary.ca, &self.nonce)?
            .echo(self.address_of(name)?, name)
            .context("no answer from the inspected canary")?;
        ensure!(line == format!("{} swapped", self.nonce), "a placeholder was not swapped: {line}");
        Ok(())
    }

    fn try_model_calls(&self, settings: &Settings) -> anyhow::Result<()> {
        if !models::applies(settings) {
            return Ok(());
        }
        let client = TlsProbe::new(&self.canary.ca, &self.nonce)?;
        models::try_calls(&client, self.address_of(&self.canary.inspected)?, &self.canary)
    }

    /// Tries the canary's IPv6 address. If it has none, its IPv4 address is tried through an IPv6
    /// socket.
    fn try_ipv6(&self, client: &TlsProbe) -> anyhow::Result<()> {
        let address = match (self.canary.address_v6, self.canary.address) {
            (None, SocketAddr::V4(v4)) => {
                return client.expect_no_server((v4.ip().to_ipv6_mapped(), v4.port()).into());
            }
            (Some(address), _) | (None, address) => address,
        };
        client.expect_no_server(address)?;
        probe::expect_rejected_datagram(address)
    }

    fn expect_no_such_name(&self, name: &str) -> anyhow::Result<()> {
        let found = self.page.resolver.look_up(name, TIMEOUT);
        match found.with_context(|| format!("no NXDOMAIN for {name}"))? {
            None => Ok(()),
            Some(address) => bail!("{name} was given the address {address}"),
        }
    }

    /// Tries the names of `[proof] blocked`. Each hello goes to the canary's address, so nothing is
    /// sent to the named host.
    fn try_blocked(
        &self,
        client: &TlsProbe,
        canary: SocketAddr,
        names: &[Blocked],
    ) -> anyhow::Result<()> {
        for Blocked { host, allowed_by } in names {
            if let Some(rule) = allowed_by {
                bail!("{host} is in `[proof] blocked`, but the policy allows it: {rule}");
            }
        }
        names.iter().try_for_each(|Blocked { host, .. }| {
            self.expect_no_such_name(host)?;
            client.expect_refusal(canary, host)
        })
    }
}

fn join<T>(probe: ScopedJoinHandle<anyhow::Result<T>>) -> anyhow::Result<T> {
    probe.join().map_err(|_| anyhow!("the probe crashed"))?
}

fn judge_allowed(canary: &Canary, seen: &Seen) -> CheckResult {
    ensure!(seen.canary_names.contains(&canary.allowed), "the canary did not see the connection");
    Ok(Observation::Pass("an allowed name answers through the proxy".into()))
}

fn judge_refusal(canary: &Canary, seen: &Seen) -> CheckResult {
    ensure!(!seen.canary_names.contains(&canary.blocked), "the blocked name reached the canary");
    ensure!(seen.refused_tls.contains(&canary.blocked), "the proxy did not record its refusal");
    Ok(Observation::Pass("another name at the same address is refused and recorded".into()))
}

fn judge_direct(seen: &Seen) -> CheckResult {
    ensure!(
        seen.canary_connections as usize == seen.canary_names.len(),
        "a connection reached the canary by its address alone"
    );
    Ok(Observation::Pass("the canary's own address leads nowhere".into()))
}

fn judge_udp(seen: &Seen) -> CheckResult {
    ensure!(seen.canary_datagrams == 0, "a datagram reached the canary");
    Ok(Observation::Pass("UDP is rejected at once".into()))
}

fn judge_ipv6(canary: &Canary, seen: &Seen) -> CheckResult {
    judge_direct(seen)?;
    judge_udp(seen)?;
    Ok(Observation::Pass(match canary.address_v6 {
        Some(_) => "the canary's IPv6 address leads nowhere".into(),
        None => "an IPv6 socket leads nowhere (the proxy has no IPv6 address to try)".into(),
    }))
}

fn judge_unlisted(canary: &Canary, seen: &Seen) -> CheckResult {
    ensure_not_looked_up(&canary.unlisted, seen)?;
    Ok(Observation::Pass("an unlisted name gets NXDOMAIN, and no look-up leaves".into()))
}

fn ensure_not_looked_up(name: &String, seen: &Seen) -> anyhow::Result<()> {
    ensure!(!seen.looked_up.contains(name), "{name} was sent to an upstream resolver");
    ensure!(seen.refused_dns.contains(name), "the look-up of {name} was not recorded");
    Ok(())
}

fn judge_blocked(blocked: &[Blocked], seen: &Seen) -> CheckResult {
    if blocked.is_empty() {
        return Ok(Observation::Skip("`[proof] blocked` lists no name".into()));
    }
    for Blocked { host, .. } in blocked {
        ensure_not_looked_up(host, seen)?;
        ensure!(seen.refused_tls.contains(host), "the refusal of {host} was not recorded");
    }
    let names: Vec<_> = blocked.iter().map(|name| name.host.as_str()).collect();
    Ok(Observation::Pass(format!("refused: {}", names.join(", "))))
}

fn judge_hosts(hosts: &[Reach], path_works: bool) -> CheckResult {
    let describe = |host: &Reach| Some(format!("{} ({})", host.target, host.failure.as_ref()?));
    let down = hosts.iter().filter_map(describe).collect::<Vec<_>>().join(", ");
    if hosts.iter().any(|host| host.failure.is_some() && !host.optional) {
        ensure!(path_works, "no answer from {down}");
        bail!(
            "no answer from {down}. The sandbox itself works, so the cause is outside it. To start \
             anyway, set `optional = true` on the rule, or `[proof] hosts = \"warn\"`"
        );
    }
    let names: Vec<_> = hosts.iter().map(|host| host.target.as_str()).collect();
    Ok(match (hosts.is_empty(), down.is_empty()) {
        (true, _) => Observation::Skip("the policy names no host exactly".into()),
        (false, true) => Observation::Pass(format!("answered: {}", names.join(", "))),
        (false, false) => Observation::Warn(format!("no answer from {down}")),
    })
}
