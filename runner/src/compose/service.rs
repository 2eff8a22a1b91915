//! This module holds one Compose service: a container, and what only Compose needs to know of it.

use std::collections::BTreeMap;
use std::path::Path;

use ringwall_docker::{Container, Mount, Network, labels};
use ringwall_protocol::compose::STEPS;
use ringwall_sandbox::compose_files::has_service;
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::paths::INIT;

#[derive(Default)]
pub(super) struct Service {
    pub(super) name: String,
    /// If this is inside another's network, that is named as its service is.
    pub(super) container: Container,
    /// These steps must have ended before this starts.
    pub(super) after: Vec<String>,
    /// These services are started with this one, and before it.
    pub(super) needs: Vec<String>,
    /// Compose works these variables out from the user's own.
    pub(super) passed: BTreeMap<String, String>,
    /// Compose works this out too, and it replaces the container's user.
    pub(super) user: Option<&'static str>,
    /// Each of these secrets is the file at this path.
    pub(super) secret_files: BTreeMap<String, String>,
    pub(super) ports: Vec<u16>,
    /// Only `run` starts this service.
    pub(super) is_tool: bool,
}

/// This is how a service's command counts for the agent's start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StepKind {
    /// It must succeed.
    Quiet,
    /// It must succeed, and the agent's container shows what it prints.
    Telling,
    /// It must not end.
    Lasting,
}

impl Service {
    pub(super) fn new(name: String, container: Container) -> Service {
        Service { name, container, ..Service::default() }
    }

    /// Makes a service of `like`'s image, user and limits that runs `entrypoint`, and has no network and no
    /// mount yet.
    pub(super) fn like(name: String, like: &Container, entrypoint: &[&str]) -> Service {
        let container = Container {
            image: like.image.clone(),
            entrypoint: Some(entrypoint.iter().map(ToString::to_string).collect()),
            user: like.user.clone(),
            limits: like.limits,
            labels: labels::of_part(&like.labels, &name),
            ..Container::default()
        };
        Service::new(name, container)
    }

    pub(super) fn add_arguments(&mut self, arguments: impl IntoIterator<Item: ToString>) {
        let arguments = arguments.into_iter().map(|argument| argument.to_string());
        self.container.entrypoint.get_or_insert_default().extend(arguments);
    }

    pub(super) fn join(&mut self, wall: &Service) {
        self.container.network = Network::Inside(wall.name.clone());
        self.needs.push(wall.name.clone());
    }

    /// Has init run the command only if the steps before it went well, and leave its outcome in the
    /// volume `steps`. If it fails, the agent's container exits with `code`.
    pub(super) fn make_step(&mut self, kind: StepKind, code: u8, steps: &str) {
        let mut step = [INIT, "compose", "step", &self.name].map(str::to_owned).to_vec();
        step.push(format!("--code={code}"));
        step.extend(self.after.iter().map(|earlier| format!("--after={earlier}")));
        step.extend((kind == StepKind::Telling).then(|| "--tell".to_owned()));
        step.extend((kind == StepKind::Lasting).then(|| "--lasting".to_owned()));
        step.push("--".to_owned());
        self.container.entrypoint.get_or_insert_default().splice(..0, step);
        self.container.mounts.push(volume(steps, STEPS, Access::Write));
    }
}

pub(super) fn volume(name: &str, target: &str, access: Access) -> Mount {
    Mount::Volume { name: name.to_owned(), part: None, target: target.to_owned(), access }
}

/// This keeps the names of Ringwall's Compose services apart from the project's own.
pub(super) struct ServiceNames<'a> {
    root: &'a Path,
    are_all_prefixed: bool,
}

impl<'a> ServiceNames<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        ServiceNames { root, are_all_prefixed: has_service(root, &["wall", "proxy", "agent"]) }
    }

    pub(super) fn of(&self, part: &str) -> String {
        let is_prefixed = self.are_all_prefixed || has_service(self.root, &[part]);
        format!("{}{part}", if is_prefixed { "ringwall-" } else { "" })
    }
}
