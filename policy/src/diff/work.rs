//! This module compares roles, harnesses, gates and the pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use humantime::format_duration;
use ringwall_rules::Effect::{Narrows, Neutral, Widens};

use super::changes::{Changes, list};
use crate::tables::gate::Gate;
use crate::tables::harness::Harness;
use crate::tables::pipeline::Pipeline;
use crate::tables::role::Role;
use crate::work::Work;

impl Changes {
    pub(super) fn work(&mut self, old: &Work, new: &Work) {
        let Work { roles, harnesses, gates, pipeline } = new;
        let plain = Role::default();
        for name in old.roles.keys().chain(roles.keys()).collect::<BTreeSet<_>>() {
            let [was, now] = [&old.roles, roles].map(|roles| roles.get(name).unwrap_or(&plain));
            self.role(name, was, now);
        }
        for name in old.harnesses.keys().chain(harnesses.keys()).collect::<BTreeSet<_>>() {
            let [was, now] =
                [&old.harnesses, harnesses].map(|harnesses| harnesses.get(name).map(describe));
            self.any_change("harness", &format!("the harness {name}"), (was, now));
        }
        self.gates(&old.gates, gates);
        self.pipeline(&old.pipeline, pipeline);
    }

    fn role(&mut self, name: &str, old: &Role, new: &Role) {
        let Role {
            harness,
            model,
            tools,
            deny_tools,
            prompt,
            skill,
            writes,
            allow,
            deny,
            secrets,
            services,
            time,
            silence,
            cost,
        } = new;
        let its = |what| format!("the {what} of the role {name}");
        self.any_change("role.harness", &its("harness"), (old.harness.as_ref(), harness.as_ref()));
        self.any_change("role.prompt", &its("prompt"), (old.prompt.as_ref(), prompt.as_ref()));
        self.any_change("role.skill", &its("skill"), (old.skill.as_ref(), skill.as_ref()));
        // Without `writes` a role has its built-in scope, which may be wider or narrower.
        let [was, now] = [&old.writes, writes].map(|paths| paths.as_deref().map(bracketed));
        self.any_change("role.writes", &its("writable paths"), (was, now));
        self.share("role.tools", &its("tools"), &old.tools, tools);
        self.share("role.allow", &its("hosts"), &old.allow, allow);
        self.share("role.secrets", &its("secrets"), &old.secrets, secrets);
        self.share("role.services", &its("services"), &old.services, services);
        let withholds = |what: &dyn Display| format!("denies {what} to the role {name}");
        let restriction = (Narrows, Widens);
        self.members("role.deny", (&old.deny, deny), |hosts| withholds(hosts), restriction);
        self.members(
            "role.deny_tools",
            (&old.deny_tools, deny_tools),
            |tool| withholds(tool),
            restriction,
        );
        // Without a cost of its own a role has the pipeline's, which may be higher or lower.
        match (old.cost, *cost) {
            (Some(was), Some(now)) => self.limit("role.cost", &its("dollars"), (was, now)),
            costs => self.any_change("role.cost", &its("dollars"), costs),
        }
        self.harmless("role.model", &its("model"), (old.model.as_ref(), model.as_ref()));
        self.time("role.time", &its("time limit"), (old.time, *time));
        self.time("role.silence", &its("longest silence"), (old.silence, *silence));
    }

    fn gates(&mut self, old: &[Gate], new: &[Gate]) {
        let mut gone: BTreeMap<_, _> = old.iter().map(|gate| (&gate.name, gate)).collect();
        for Gate { name, run, owner, time } in new {
            let Some(was) = gone.remove(name) else {
                self.note(Widens, "gate.name", format!("runs {run:?} as the gate {name:?}"));
                continue;
            };
            let its = |what| format!("the {what} of the gate {name:?}");
            let [before, after] = [&was.run, run].map(|run| Some(format!("{run:?}")));
            self.any_change("gate.run", &its("command"), (before, after));
            self.any_change("gate.owner", &its("owner"), (was.owner.as_ref(), owner.as_ref()));
            self.time("gate.time", &its("time limit"), (was.time, *time));
        }
        for name in gone.keys() {
            self.note(Widens, "gate.run", format!("no longer runs the gate {name:?}"));
        }
    }

    fn pipeline(&mut self, old: &Pipeline, new: &Pipeline) {
        let Pipeline {
            steps,
            rounds,
            retries,
            protected,
            tests,
            security_threshold,
            harness,
            model,
            exclusive,
            parallel_gates,
            notify,
            knowledge,
            step_time,
            step_silence,
            run_time,
            batch_time,
            step_cost,
            run_cost,
            batch_cost,
        } = new;
        let [was, now] = [&old.steps, steps].map(|steps| Some(bracketed(steps)));
        self.any_change("pipeline.steps", "the steps", (was, now));
        self.limit("pipeline.rounds", "the number of rounds", (old.rounds, *rounds));
        self.limit("pipeline.retries", "the number of retries", (old.retries, *retries));
        // A larger budget shows a step more of what earlier agents wrote, and a smaller one may
        // drop a standing rule.
        let budgets = (Some(old.knowledge), Some(*knowledge));
        self.any_change("pipeline.knowledge", "the bytes of knowledge in a prompt", budgets);
        let [was, now] = [&old.protected, protected].map(|paths| texts(paths));
        let protects = |path: &String| format!("protects {path:?}");
        self.members("pipeline.protected", (&was, &now), protects, (Narrows, Widens));
        let [was, now] = [&old.tests, tests].map(|paths| Some(bracketed(paths)));
        self.any_change("pipeline.tests", "what counts as a test", (was, now));
        if old.security_threshold != *security_threshold {
            let effect =
                if old.security_threshold < *security_threshold { Widens } else { Narrows };
            let [was, now] =
                [old.security_threshold, *security_threshold].map(|severity| severity.name());
            let text = format!("blocks on security findings from {now} up, not from {was}");
            self.note(effect, "pipeline.security_threshold", text);
        }
        self.any_change(
            "pipeline.harness",
            "the harness",
            (old.harness.as_ref(), harness.as_ref()),
        );
        let [was, now] = [&old.notify, notify]
            .map(|command| command.as_ref().map(|command| format!("{command:?}")));
        self.any_change("pipeline.notify", "the notifier, run outside the sandbox,", (was, now));
        for (key, what, was, now) in [
            ("pipeline.step_cost", "the dollars for a step", old.step_cost, step_cost),
            ("pipeline.run_cost", "the dollars for a run", old.run_cost, run_cost),
            ("pipeline.batch_cost", "the dollars for a batch", old.batch_cost, batch_cost),
        ] {
            match (was, *now) {
                (Some(was), Some(now)) => self.limit(key, what, (was, now)),
                (None, Some(now)) => self.note(Narrows, key, format!("limits {what} to {now}")),
                costs => self.any_change(key, what, costs),
            }
        }

        self.harmless("pipeline.model", "the model", (old.model.as_ref(), model.as_ref()));
        let [was, now] = [&old.exclusive, exclusive].map(|names| Some(bracketed(names)));
        self.harmless("pipeline.exclusive", "the services that steps take turns at", (was, now));
        let parallel = (Some(old.parallel_gates), Some(*parallel_gates));
        self.harmless("pipeline.parallel_gates", "whether gates run side by side", parallel);
        self.time(
            "pipeline.step_time",
            "a step's time limit",
            (Some(old.step_time), Some(*step_time)),
        );
        let silences = (Some(old.step_silence), Some(*step_silence));
        self.time("pipeline.step_silence", "a step's longest silence", silences);
        self.time("pipeline.run_time", "a run's time limit", (Some(old.run_time), Some(*run_time)));
        self.time("pipeline.batch_time", "a batch's time limit", (old.batch_time, *batch_time));
    }

    /// Compares a role's share of something that the project has. With no list, it has the whole.
    fn share<T: Ord + Display>(
        &mut self,
        key: &'static str,
        what: &str,
        old: &Option<Vec<T>>,
        new: &Option<Vec<T>>,
    ) {
        match (old, new) {
            (Some(old), Some(new)) => {
                self.grants(key, (old, new), |member| format!("has {member} among {what}"))
            }
            (Some(_), None) => self.note(Widens, key, format!("no longer limits {what}")),
            (None, Some(new)) => {
                self.note(Narrows, key, format!("limits {what} to {}", bracketed(new)))
            }
            (None, None) => {}
        }
    }

    /// Compares a value of which no change widens or narrows.
    fn harmless<T: PartialEq + Display>(
        &mut self,
        key: &'static str,
        what: &str,
        (old, new): (Option<T>, Option<T>),
    ) {
        if old != new {
            let now = new.map_or("the default".to_owned(), |new| new.to_string());
            self.note(Neutral, key, format!("sets {what} to {now}"));
        }
    }

    fn time(
        &mut self,
        key: &'static str,
        what: &str,
        (old, new): (Option<Duration>, Option<Duration>),
    ) {
        let [was, now] = [old, new].map(|time| time.map(|time| format_duration(time).to_string()));
        self.harmless(key, what, (was, now));
    }
}

fn describe(Harness { base, command, url, key }: &Harness) -> String {
    let parts = [
        base.map(|base| base.name().to_owned()),
        (!command.is_empty()).then(|| format!("{command:?}")),
        url.as_ref().map(|url| format!("at {url}")),
        key.as_ref().map(|key| format!("with the key {key}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn texts(members: &[impl Display]) -> Vec<String> {
    members.iter().map(ToString::to_string).collect()
}

/// Each member is quoted, so that two lists read the same only if they are.
pub(super) fn bracketed(members: &[impl Display]) -> String {
    format!("[{}]", list(texts(members).iter().map(|text| format!("{text:?}"))))
}
