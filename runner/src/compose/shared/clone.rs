//! This module adds the services that bring the checkout's commits to the agent's clone, and its work back.
//!
//! ```text
//! checkout -> fetch -> given  -> clone -> workspace
//! checkout <- land  <- outbox <- pack  <- workspace
//! ```
//!
//! `fetch` and `land` run as the checkout's owner, and never have the clone. `clone` and `pack` run git
//! where an agent has written, and never have the checkout. None of them has a network.

use std::path::Path;

use ringwall_docker::Mount;
use ringwall_docker::containers::POLICY;
use ringwall_policy::Policy;
use ringwall_policy::without_runner::containers_digest;
use ringwall_protocol::compose::{STEPS, exit};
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

const CHECKOUT: &str = "/checkout";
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

    pub(super) fn add_to(&self, all: &mut Sandboxes) {
        let prepare = self.prepare(all);
        let workspace = shown("workspace", WORKSPACE, Write);
        let given = shown("given", GIVEN, Read);

        let mut fetch = self.of_owner(all, "fetch", &prepare);
        fetch.container.mounts.extend([self.checkout("", Read), shown("given", GIVEN, Write)]);
        fetch.make_step(StepKind::Telling, exit::CHECKOUT, &all.steps);

        let mut clone = self.in_clone(all, "clone", &fetch);
        clone.container.mounts.extend([workspace.clone(), given.clone()]);
        clone.make_step(StepKind::Telling, exit::CHECKOUT, &all.steps);

        let mut pack = self.in_clone(all, "pack", &prepare);
        pack.container.mounts.extend([workspace, given.clone(), shown("outbox", OUTBOX, Write)]);
        pack.container.env.insert("RINGWALL_WRITABLE".to_owned(), OUTBOX.to_owned());
        // A damaged policy must not keep work from being landed, so this does not ask how `prepare` went.
        let awaited = std::mem::take(&mut pack.after);
        pack.make_step(StepKind::Telling, exit::CHECKOUT, &all.steps);

        let mut land = self.of_owner(all, "land", &pack);
        land.add_arguments([&pack.name]);
        land.add_arguments(self.named_files());
        let outcomes = volume(&all.steps, STEPS, Read);
        land.container.mounts.extend([
            self.checkout("/.git", Write),
            shown("outbox", OUTBOX, Read),
            outcomes,
        ]);

        for trio in [&mut all.agent].into_iter().chain(&mut all.setup) {
            trio.proxy.after.push(prepare.name.clone());
            trio.command.container.mounts.push(given.clone());
        }
        all.others.extend([prepare, fetch, clone]);
        all.others.push(Service { is_tool: true, after: awaited, ..pack });
        all.others.push(Service { is_tool: true, ..land });
    }

    /// Tells the script the commands that it suggests.
    pub(super) fn advise(&self, all: &mut Sandboxes, compose: &str) {
        let fetch = self.names.of("fetch");
        for service in all.services().filter(|service| service.name == fetch) {
            let land = format!("{compose} run --rm {}", self.names.of("land"));
            service.container.env.insert("RINGWALL_LAND".to_owned(), land);
        }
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

    fn in_clone(&self, all: &Sandboxes, part: &str, after: &Service) -> Service {
        self.script(all, part, &[INIT, "confine", "--"], after)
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
