//! This module compares the keys of `[network]` that are not rules.

use std::collections::BTreeSet;

use humantime::format_duration;
use ringwall_rules::Effect::Neutral;
use ringwall_rules::RuleChange;

use super::changes::{Changes, Size, list};
use crate::tables::network::Network;
use crate::tables::upstream::UpstreamProxy;

impl Changes {
    /// The changes to `mode` and `private_ranges` are passed in, to be shown in the table's order.
    pub(super) fn network(
        &mut self,
        old: &Network,
        new: &Network,
        mode: &[RuleChange],
        private_ranges: &[RuleChange],
    ) {
        let Network {
            presets,
            allow: _,
            deny: _,
            mode: _,
            ask_timeout,
            refuse_ech,
            hide_tokens,
            private_ranges: _,
            resolvers,
            extra_roots,
            upstream,
            upload_limit,
            synthetic_range,
        } = new;
        self.grants("network.presets", (&old.presets, presets), |name| {
            format!("uses the preset {name}")
        });
        self.rules(mode);
        if old.ask_timeout != *ask_timeout {
            let text = format!("waits {} for an answer", format_duration(*ask_timeout));
            self.note(Neutral, "network.ask_timeout", text);
        }
        self.switch(
            "network.ech",
            (!old.refuse_ech, !refuse_ech),
            "accepts TLS hellos with ECH, which can hide the real host",
            "refuses TLS hellos with ECH",
        );
        self.switch(
            "network.hide_tokens",
            (!old.hide_tokens, !hide_tokens),
            "lets the agent read tokens that are issued for a secret",
            "hides every token that is issued for a secret",
        );
        self.rules(private_ranges);
        let [was, now] = [&old.resolvers, resolvers]
            .map(|servers| (!servers.is_empty()).then(|| list(BTreeSet::from_iter(servers))));
        self.any_change(
            "network.resolvers",
            "the resolvers, which say where names lead,",
            (was, now),
        );
        self.grants("network.extra_roots", (&old.extra_roots, extra_roots), |path| {
            format!("trusts the certificates in {path:?}")
        });
        self.upstream(old.upstream.as_ref(), upstream.as_ref());
        let limits = (Size::from(old.upload_limit), Size::from(*upload_limit));
        self.limit("network.upload_limit", "the sandbox's uploads", limits);
        if old.synthetic_range != *synthetic_range {
            let text = format!("gives out addresses in the cell from {synthetic_range}");
            self.note(Neutral, "network.synthetic_range", text);
        }
    }

    /// A company's proxy filters too, so going around it widens as much as choosing another.
    fn upstream(&mut self, old: Option<&UpstreamProxy>, new: Option<&UpstreamProxy>) {
        let [was, now] =
            [old, new].map(|proxy| proxy.map(|proxy| format!("{}:{}", proxy.host, proxy.port)));
        self.any_change("network.upstream_proxy", "the upstream proxy", (was, now));
        let Some(UpstreamProxy { host: _, port: _, login, except, resolves }) = new else { return };
        let logins = (old.and_then(|old| old.login.as_ref()), login.as_ref());
        self.any_change("network.upstream_login", "the upstream proxy's login", logins);
        let exceptions = (old.map_or(&[][..], |old| &old.except), &except[..]);
        self.grants("network.upstream_except", exceptions, |pattern| {
            format!("goes around the upstream proxy for {pattern}")
        });
        self.switch(
            "network.upstream_resolves",
            (old.is_some_and(|old| old.resolves), *resolves),
            "lets the upstream proxy resolve names, so addresses are not vetted",
            "vets addresses before it asks the upstream proxy",
        );
    }
}
