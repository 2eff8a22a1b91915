//! This module adds the services that bring the checkout's commits to the agent's clone, and its work back.
//!
//! ```text
//! checkout -> fetch -> given  -> clone -> workspace
//! checkout <- land  <- outbox <- clone <- workspace
//! ```
//!
//! `fetch` and `land` run as the checkout's owner, and never have the clone. `clone` runs git where an
//! agent has written, and never has the checkout. None of them has a network.
//!
//! `clone` fills the outbox at every start. A service that only `land` waited for would be left behind by
//! `down`, and would keep the volumes from being removed.

use std::path::Path;

use ringwall_docker::Mount;
use ringwall_docker::containers::POLICY;
use ringwall_policy::Policy;
use ringwall_policy::without_runner::containers_digest;
use ringwall_protocol::compose::{CHECKOUT, STEPS, exit};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::engine::Access::{self, Read, Write};
use ringwall_sandbox::paths::{INIT, PROXY};

use crate::compose::sandboxes::Sandboxes;
use crate::compose::service::{Service, ServiceNames, StepKind, volume};

pub(super) const SCRIPT: &str = include_str!("clone.sh");
pub(super) const SCRIPT_PATH: &str = "/ringwall/git/clone.sh";

/// This volume has a bare copy of the checkout's repository, and its owner's name for commits.
pub(super) const GIVEN: &str = "/ringwall/given";
pub(super) const IDENTITY: &str = "/ringwall/given/identity";
pub(super) const OUTBOX: &str = "/ringwall/outbox";
pub(super) const VOLUMES: [&str; 3] = ["workspace", "given", "outbox"];

const SETUP_POLICY: &str = "/setup-policy";

/// Most machines with one user give them these ids.
const OWNER: &str = "${RINGWALL_USER:-1000:1000}";

pub(super) fn volume_name(part: &str) -> String {
    format!("ringwall-{part}")
}

pub(super) struct CloneServices<'a> {
    pub(super) names: &'a ServiceNames<'a>,
    pub(super) policy: &'a Policy,
    /// This is the project's folder, from the top of its repository.
    pub(super) below_top: &'a Path,
}

impl CloneServices<'_> {
    pub(super) fn steps(&self) -> [String; 3] {
        ["prepare", "fetch", "clone"].map(|part| self.names.of(part))
    }

    /// `compose` is the command with which the user reaches the file.
    pub(super) fn add_to(&self, all: &mut Sandboxes, compose: &str) {
        let prepare = self.prepare(all);
        let given = shown("given", GIVEN, Read);
        let run = |part| format!("{compose} run --rm {}", self.names.of(part));

        let mut fetch = self.of_owner(all, "fetch", &prepare);
        fetch.container.mounts.extend([self.checkout("", Read), shown("given", GIVEN, Write)]);
        fetch.container.env.insert("RINGWALL_LAND".to_owned(), run("land"));
        fetch.make_step(StepKind::Telling, exit::CHECKOUT, &all.steps);

        let mut clone = self.script(all, "clone", &[INIT, "confine", "--"], &fetch);
        let written = [shown("workspace", WORKSPACE, Write), shown("outbox", OUTBOX, Write)];
        clone.container.mounts.extend(written.into_iter().chain([given.clone()]));
        clone.container.env.insert("RINGWALL_WRITABLE".to_owned(), OUTBOX.to_owned());
        clone.container.env.insert("RINGWALL_AGENT".to_owned(), run("agent"));
        clone.make_step(StepKind::Telling, exit::CHECKOUT, &all.steps);

        let mut land = self.of_owner(all, "land", &clone);
        land.add_arguments([self.steps().join(" ")].into_iter().chain(self.named_files()));
        let read = [shown("outbox", OUTBOX, Read), volume(&all.steps, STEPS, Read)];
        land.container.mounts.extend(read.into_iter().chain([self.checkout("/.git", Write)]));

        for trio in [&mut all.agent].into_iter().chain(&mut all.setup) {
            trio.proxy.after.push(prepare.name.clone());
            // No runner would tell the user that the proxy has kept an earlier policy.
            trio.proxy.add_arguments(["--exit-on-refusal"]);
            trio.command.container.mounts.push(given.clone());
        }
        all.others.extend([prepare, fetch, clone, Service { is_tool: true, ..land }]);
    }

    fn prepare(&self, all: &Sandboxes) -> Service {
        let name = self.names.of("prepare");
        let command = [PROXY, "compose", "committed", &name];
        let mut prepare = Service::like(name.clone(), &all.agent.proxy.container, &command);
        prepare.user = Some(OWNER);
        prepare.add_arguments([
            format!("--project={}", Path::new(".").join(self.below_top).display()),
            format!("--digest={}", containers_digest(self.policy)),
        ]);
        let steps = volume(&all.steps, STEPS, Write);
        prepare.container.mounts.extend([
            self.checkout("", Read),
            shown("policy", POLICY, Write),
            steps,
        ]);
        if all.setup.is_some() {
            prepare.add_arguments([format!("--setup={SETUP_POLICY}")]);
            prepare.container.mounts.push(shown("setup-policy", SETUP_POLICY, Write));
        }
        prepare
    }

    fn of_owner(&self, all: &Sandboxes, part: &str, after: &Service) -> Service {
        Service { user: Some(OWNER), ..self.script(all, part, &[], after) }
    }

    fn script(&self, all: &Sandboxes, part: &str, under: &[&str], after: &Service) -> Service {
        let command = [under, &["sh", SCRIPT_PATH, part]].concat();
        let mut service =
            Service::like(self.names.of(part), &all.agent.command.container, &command);
        service.container.mounts.push(Mount::tmpfs("/tmp", "mode=1777"));
        service.container.env.insert("HOME".to_owned(), "/tmp".to_owned());
        Service { after: vec![after.name.clone()], ..service }
    }

    /// Mounts the top of the repository, or the part of it at `below`.
    fn checkout(&self, below: &str, access: Access) -> Mount {
        let top: String = self.below_top.iter().map(|_| "/..").collect();
        Mount::bind(format!(".{top}{below}"), format!("{CHECKOUT}{below}"), access)
    }

    /// Lists the files that the policy names, from the top of the repository.
    fn named_files(&self) -> impl Iterator<Item = String> {
        let sandbox = &self.policy.sandbox;
        let files = self
            .policy
            .network
            .extra_roots
            .iter()
            .chain(&sandbox.dockerfile)
            .chain(&sandbox.compose_files);
        files.map(|file| self.below_top.join(file).display().to_string())
    }
}

fn shown(part: &str, target: &str, access: Access) -> Mount {
    volume(&volume_name(part), target, access)
}
