//! This module compares `[sandbox]`, `[proof]` and `[snapshot]`.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest::{SHA256, digest};
use ringwall_rules::Effect::Widens;
use ringwall_rules::RuleChange;

use super::changes::{Changes, Size, list};
use super::work::bracketed;
use crate::tables::proof::Proof;
use crate::tables::sandbox::Sandbox;
use crate::tables::setup::Setup;
use crate::tables::snapshot::Snapshot;

impl Changes {
    pub(super) fn sandbox(&mut self, old: &Sandbox, new: &Sandbox) {
        let Sandbox {
            image,
            dockerfile,
            browser,
            packages,
            harnesses,
            memory,
            cpus,
            pids,
            env,
            publish,
            compose_files,
            landlock_optional,
            covers_optional,
        } = new;
        self.any_change("sandbox.image", "the image", (old.image.as_ref(), image.as_ref()));
        self.any_change(
            "sandbox.dockerfile",
            "the Dockerfile, whose steps run outside the wall,",
            (old.dockerfile.as_ref(), dockerfile.as_ref()),
        );
        self.switch(
            "sandbox.browser",
            (old.browser, *browser),
            "installs a browser",
            "no longer installs a browser",
        );
        self.grants("sandbox.packages", (&old.packages, packages), |package| {
            format!("installs the Debian package {package}")
        });
        let [was, now] = [&old.harnesses, harnesses].map(|pins| pins.as_ref().map(pinned));
        self.any_change("sandbox.harnesses", "the installed harnesses", (was, now));
        self.limit("sandbox.memory", "memory", (Size::Bytes(old.memory), Size::Bytes(*memory)));
        self.limit("sandbox.cpus", "the number of CPUs", (old.cpus, *cpus));
        self.limit("sandbox.pids", "the number of processes", (old.pids, *pids));
        // A variable can switch a tool's safeguard on as well as off, so its removal counts too.
        for name in old.env.keys().chain(env.keys()).collect::<BTreeSet<_>>() {
            let [was, now] =
                [&old.env, env].map(|env| env.get(name).map(|value| format!("{value:?}")));
            self.any_change("sandbox.env", &format!("the variable {name}"), (was, now));
        }
        self.grants("sandbox.publish", (&old.publish, publish), |port| {
            format!("shows the agent's port {port} on this machine")
        });
        let [was, now] = [&old.compose_files, compose_files]
            .map(|files| (!files.is_empty()).then(|| bracketed(files)));
        self.any_change("sandbox.compose_files", "the Compose files of copies", (was, now));
        self.switch(
            "sandbox.landlock",
            (old.landlock_optional, *landlock_optional),
            "may start without Landlock",
            "requires Landlock",
        );
        self.switch(
            "sandbox.covers",
            (old.covers_optional, *covers_optional),
            "works in place where the agent can read .env files and change git's settings",
            "works in place only where covers hold",
        );
    }

    /// The changes to `setup_allow` are passed in, to be shown in the table's order.
    pub(super) fn setup(&mut self, old: Option<&Setup>, new: Option<&Setup>, allow: &[RuleChange]) {
        let [was, now] = [old, new].map(|setup| setup.map(|setup| format!("{:?}", setup.command)));
        self.any_change("sandbox.setup", "the setup command", (was, now));
        // With other inputs, a step may get a result that was made from other files than its own.
        let [was, now] = [old, new].map(|setup| setup?.inputs.as_deref().map(bracketed));
        self.any_change("sandbox.setup_inputs", "the inputs of setup", (was, now));
        self.rules(allow);
        let no_setup = Setup::default();
        let Setup { command: _, inputs: _, allow: _, secrets } = new.unwrap_or(&no_setup);
        self.secrets("setup", &old.unwrap_or(&no_setup).secrets, secrets);
    }

    pub(super) fn proof(&mut self, old: &Proof, new: &Proof) {
        let Proof { blocked: _, hosts_warn } = new;
        self.switch(
            "proof.hosts",
            (old.hosts_warn, *hosts_warn),
            "starts even when an allowed host does not answer",
            "starts only when the allowed hosts answer",
        );
    }

    /// The changes to `learn` are passed in, to be shown in the table's order.
    pub(super) fn snapshot(&mut self, old: &Snapshot, new: &Snapshot, learn: &[RuleChange]) {
        // The file's digest and the proof's warnings describe a policy, and permit nothing.
        // The other keys that are skipped bear only on the rules, which are compared apart.
        let Snapshot {
            source: _,
            warnings: _,
            dockerfile_digest,
            learn: _,
            setup,
            ceiling: _,
            roots,
            copies,
            role,
            own_accounts: _,
            closed: _,
            role_deny: _,
            login: _,
            login_secrets: _,
            any_account,
            step_budget,
        } = new;
        self.grants("snapshot.any_account", (&old.any_account, any_account), |host| {
            format!("lets the agent send any credential to {host}")
        });
        self.any_change(
            "snapshot.step_budget",
            "the step's budget",
            (old.step_budget, *step_budget),
        );
        self.any_change("snapshot.role", "the role", (old.role.as_ref(), role.as_ref()));
        let [was, now] = [&old.roots, roots].map(|roots| roots.as_deref().unwrap_or_default());
        self.grants("snapshot.roots", (was, now), |pem| {
            let start = hex::encode(&digest(&SHA256, pem.as_bytes()).as_ref()[..8]);
            format!("trusts a file of root certificates whose SHA-256 starts with {start}")
        });
        for (name, copy) in copies.iter().filter(|(name, copy)| old.copies.get(*name) != Some(copy))
        {
            self.note(
                Widens,
                "snapshot.copies",
                format!("starts \"{name}\" in the cell as {copy}"),
            );
        }
        if dockerfile_digest.is_some() && old.dockerfile_digest != *dockerfile_digest {
            let text = "builds from a Dockerfile with new contents, outside the wall";
            self.note(Widens, "snapshot.dockerfile_digest", text);
        }
        self.rules(learn);
        self.switch("snapshot.setup", (old.setup, *setup), "runs setup", "does not run setup");
    }
}

fn pinned(harnesses: &BTreeMap<String, Option<String>>) -> String {
    let each = harnesses.iter().map(|(name, version)| match version {
        Some(version) => format!("{name} {version}"),
        None => name.clone(),
    });
    format!("[{}]", list(each))
}
