//! A role's share of a policy. Whatever the role says, the result allows no more than the whole.

use crate::{Entry, GATES_ROLE, Overlaps, Pattern, Settings};

impl Settings {
    /// The allow entries, cut down to the ceiling and without those that a deny rule covers.
    pub fn allowed_entries(&self) -> Vec<Entry> {
        let entries = self.network.allow.iter().map(|rule| &rule.entry);
        let mut within = self.under_ceiling(entries);
        let denials = Overlaps::of(self.network.deny.iter().map(|pattern| (pattern, ())));
        within.retain(|entry| denials.covering(&entry.pattern).next().is_none());
        within
    }

    /// What the ceiling leaves of `entries`.
    fn under_ceiling<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Vec<Entry> {
        let Some(ceiling) = &self.snapshot.ceiling else { return entries.cloned().collect() };
        let ceiling = Overlaps::of_entries(ceiling);
        let left = |entry: &'a Entry| {
            ceiling.sharing(&entry.pattern).filter_map(move |above| common(above, entry))
        };
        entries.flat_map(left).collect()
    }

    pub(crate) fn narrow_to(&mut self, name: &str) {
        let role = self.work.roles.get(name).cloned().unwrap_or_default();
        self.network.deny.extend(role.deny);
        if let Some(names) = &role.services {
            self.services.retain(|service| names.contains(&service.name));
        }
        if let Some(kept) = if name == GATES_ROLE { Some(Vec::new()) } else { role.secrets } {
            self.keep_secrets(&kept);
        }
        if let Some(entries) = role.allow {
            self.keep_hosts(entries);
        }
        if name == GATES_ROLE {
            // Gates run the agent's code and no harness, so a model's host would only be a way out.
            self.network
                .allow
                .retain(|rule| rule.preset.as_deref().is_none_or(crate::presets::is_forge));
        }
        // Many steps run at once, and nobody is there to look at a port.
        self.sandbox.publish.clear();
    }

    pub(crate) fn keep_secrets(&mut self, kept: &[String]) {
        // A secret with no hosts is the upstream proxy's login, which no agent can use.
        let dropped = self
            .secrets
            .extract_if(.., |name, secret| !kept.contains(name) && !secret.hosts.is_empty());
        self.withheld.extend(dropped.map(|(_, secret)| secret));
    }

    fn keep_hosts(&mut self, entries: Vec<Entry>) {
        // A rule on another port stays, since its `requests` bind the name on every port.
        let kept = Overlaps::of_entries(&entries);
        self.network.allow.retain(|rule| kept.sharing(&rule.entry.pattern).next().is_some());
        self.snapshot.ceiling = Some(self.under_ceiling(entries.iter()));
    }
}

/// What both entries allow.
pub(crate) fn common(a: &Entry, b: &Entry) -> Option<Entry> {
    let pattern = narrower(&a.pattern, &b.pattern)?.clone();
    ((a.port, a.protocol) == (b.port, b.protocol)).then_some(Entry { pattern, ..*a })
}

/// Two patterns share no name, or one covers the other.
fn narrower<'a>(a: &'a Pattern, b: &'a Pattern) -> Option<&'a Pattern> {
    a.covers(b).then_some(b).or(b.covers(a).then_some(a))
}

#[cfg(test)]
mod tests {
    use crate::{Decision, Policy, Question, Target};

    const FILE: &str = r#"
        version = 1
        [network]
        presets = ["claude"]
        allow = ["*.a.test", "x.b.test", "c.test"]
        mode = "ask"
        [[network.rule]]
        host = "*.b.test:8443"
        requests = ["GET /**"]
        [[service]]
        name = "db"
        port = 5432
        to = "host:5432"
        [secret.ONE]
        hosts = ["api.a.test"]
        [secret.TWO]
        hosts = ["c.test"]
        [role.reviewer]
        allow = ["api.a.test", "no.a.test", "x.b.test"]
        deny = ["no.a.test"]
        secrets = ["TWO"]
        services = []
    "#;

    fn policy(snapshot: &str) -> Policy {
        Policy::parse_snapshot(&format!("{FILE}\n[snapshot]\n{snapshot}")).unwrap()
    }

    fn allows(policy: &Policy, target: &str, method: &str) -> bool {
        let target: Target = target.parse().unwrap();
        let decision = policy.decide(Question::Request { target: &target, method, path: "/" });
        !matches!(decision, Decision::Deny(_))
    }

    #[test]
    fn a_role_reaches_only_what_it_lists_and_is_not_asked_about_the_rest() {
        let (whole, role) = (policy(""), policy("role = 'reviewer'"));
        assert!(allows(&role, "api.a.test", "GET"));
        for target in ["y.a.test", "no.a.test", "api.anthropic.com", "tcp://db:5432", "new.test"] {
            assert!(allows(&whole, target, "GET") && !allows(&role, target, "GET"), "{target}");
        }
        assert_eq!(role.secrets.keys().collect::<Vec<_>>(), ["TWO"]);
    }

    #[test]
    fn what_restricts_a_host_still_binds_a_role() {
        let role = policy("role = 'reviewer'");
        assert!(allows(&role, "x.b.test", "GET") && !allows(&role, "x.b.test", "POST"));
        let target = "api.a.test".parse().unwrap();
        let decision = role.decide(Question::Connection(&target));
        assert!(matches!(decision, Decision::Allow(permit) if permit.is_inspected()));

        let capped = policy("role = 'reviewer'\nceiling = ['*.b.test']");
        assert!(allows(&capped, "x.b.test", "GET") && !allows(&capped, "api.a.test", "GET"));
    }

    #[test]
    fn gates_keep_the_hosts_and_lose_every_secret() {
        let gates = policy("role = 'gates'");
        assert!(gates.secrets.is_empty() && allows(&gates, "c.test", "GET"));
    }
}
