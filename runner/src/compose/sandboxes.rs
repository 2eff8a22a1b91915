//! This module turns the runner's containers into Compose services, and adds the services that do the
//! runner's own work.

use std::collections::BTreeMap;

use anyhow::Result;
use ringwall_base::sha256;
use ringwall_base::state::SandboxFolder;
use ringwall_docker::containers::{Containers, STATE, Volume};
use ringwall_docker::{Container, Docker, Mount, Network, labels};
use ringwall_policy::Setup;
use ringwall_policy::without_runner::containers_digest;
use ringwall_protocol::compose::{COPY, STEPS, exit};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::engine::{Access, Description, Stdio};
use ringwall_sandbox::paths::{INIT, PROXY};
use ringwall_sandbox::services::copies::WantedCopy;
use ringwall_sandbox::{Launcher, Plan};

use super::secret;
use super::service::{Service, ServiceNames, StepKind, volume};

/// The two ends of `publish` meet in this folder.
const PUBLISH_FOLDER: &str = "/run/publish";

/// This network has only the container with the published ports, so that no sibling reaches those.
pub(super) const PUBLISH_NETWORK: &str = "ringwall-publish";

/// This is the agent's sandbox or setup's, as the runner would start it.
pub(super) struct Described {
    pub(super) description: Description,
    pub(super) containers: Containers,
}

/// Describes the agent's sandbox.
pub(super) fn of_agent(
    launcher: &Launcher,
    plan: &Plan,
    policy: &Snapshot,
    folder: &SandboxFolder,
) -> Result<Description> {
    launcher.describe(plan, policy, folder, &["wait"], Stdio::Logged)
}

/// Describes the sandbox in which `setup` runs.
pub(super) fn of_setup(
    launcher: &Launcher,
    plan: &Plan,
    setup: &Setup,
    folder: &SandboxFolder,
) -> Result<Description> {
    let policy = plan.accepted.edit(|text| text["snapshot"]["setup"] = toml_edit::value(true))?;
    let mut init = vec!["run", "--quiet", "--"];
    let key = sha256::short(format!("{} {}", plan.image, containers_digest(policy.policy())), 32);
    let patterns =
        setup.inputs.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    if setup.inputs.is_some() {
        init.extend(["sh", "-c", include_str!("setup.sh"), "setup", &key, &patterns]);
    }
    init.extend(setup.command.iter().map(String::as_str));
    launcher.describe(plan, &policy.bound()?, folder, &init, Stdio::Logged)
}

/// These are the three services of one sandbox.
pub(super) struct Trio {
    pub(super) wall: Service,
    pub(super) proxy: Service,
    pub(super) command: Service,
}

/// These are all of Ringwall's services in one Compose file.
pub(super) struct Sandboxes {
    pub(super) agent: Trio,
    pub(super) setup: Option<Trio>,
    pub(super) copies: Vec<Service>,
    pub(super) others: Vec<Service>,
    pub(super) volumes: Vec<Volume>,
    /// This volume has the steps' outcomes.
    pub(super) steps: String,
}

impl Trio {
    fn new(containers: &Containers, [wall, proxy, command]: [String; 3]) -> Trio {
        let mut trio = Trio {
            wall: Service::new(wall, containers.wall.clone()),
            proxy: Service::new(proxy, containers.proxy.clone()),
            command: Service::new(command, containers.agent.clone()),
        };
        trio.wall.add_arguments(["--linger"]);
        trio.proxy.add_arguments(["--without-runner"]);
        trio.command.join(&trio.wall);
        trio.command.needs.push(trio.proxy.name.clone());
        trio
    }
}

impl Sandboxes {
    /// `first` names the steps that come before all else, in their order. The caller adds their services.
    pub(super) async fn new(
        docker: &Docker,
        names: &ServiceNames<'_>,
        agent: &Described,
        setup: Option<&Described>,
        first: &[String],
    ) -> Result<Sandboxes> {
        let named = |parts: [&str; 3]| parts.map(|part| names.of(part));
        let of_setup = named(["setup-wall", "setup-proxy", "setup"]);
        let both = [agent].into_iter().chain(setup);
        let mut all = Sandboxes {
            agent: Trio::new(&agent.containers, named(["wall", "proxy", "agent"])),
            setup: setup.map(|setup| Trio::new(&setup.containers, of_setup)),
            copies: Vec::new(),
            others: Vec::new(),
            volumes: both.flat_map(|one| one.containers.volumes.clone()).collect(),
            steps: String::new(),
        };
        all.steps = all.add_volume(&agent.containers, "steps", &[]);
        secret::remove_volumes(&mut all);

        let mut steps = first.to_vec();
        if let Some(Trio { proxy, command, .. }) = &mut all.setup {
            // This proxy stays when setup has ended, and should then cost nothing.
            proxy.container.health_check = None;
            command.after = steps.clone();
            command.make_step(StepKind::Quiet, exit::SETUP, &all.steps);
            steps.push(command.name.clone());
        }
        all.add_copies(docker, names, &agent.description, &steps).await?;
        all.add_publish(names, agent);
        all.add_audit(names);

        let Trio { command, .. } = &mut all.agent;
        command.add_arguments(steps.iter().map(|step| format!("--after={step}")));
        command.after = steps;
        command.container.mounts.push(volume(&all.steps, STEPS, Access::Read));
        command.container.health_check = Some([INIT, "compose", "ready"].map(str::to_owned).into());
        command.container.env.insert("RINGWALL_SERVICE".to_owned(), command.name.clone());
        Ok(all)
    }

    /// Adds a volume with these options of the engine's local driver, and gives its name.
    pub(super) fn add_volume(
        &mut self,
        of: &Containers,
        part: &str,
        options: &[(&str, &str)],
    ) -> String {
        let options = options.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        let labels = labels::of_part(&of.agent.labels, part);
        self.volumes.push(Volume { name: of.name_of(part), labels, options: options.collect() });
        of.name_of(part)
    }

    pub(super) fn services(&mut self) -> impl Iterator<Item = &mut Service> {
        let trios = [&mut self.agent].into_iter().chain(&mut self.setup);
        let trios = trios.flat_map(|trio| [&mut trio.wall, &mut trio.proxy, &mut trio.command]);
        trios.chain(&mut self.copies).chain(&mut self.others)
    }

    /// Tells each of Ringwall's own processes how the user reaches Compose.
    pub(super) fn set_command(&mut self, compose: &str) {
        for Service { container, .. } in self.services() {
            if container.starts_with(INIT) {
                container.env.insert("RINGWALL_COMPOSE".to_owned(), compose.to_owned());
            }
        }
    }

    /// Copies start before the agent, and no untrusted code starts before a proof.
    async fn add_copies(
        &mut self,
        docker: &Docker,
        names: &ServiceNames<'_>,
        description: &Description,
        steps: &[String],
    ) -> Result<()> {
        let wanted = WantedCopy::all(description.policy.policy())?;
        if wanted.is_empty() {
            return Ok(());
        }
        let Trio { wall, command: agent, .. } = &mut self.agent;
        let container = Container {
            entrypoint: Some([INIT, "prove"].map(str::to_owned).into()),
            labels: labels::of_part(&agent.container.labels, "prover"),
            ..agent.container.clone()
        };
        let mut prover = Service::new(names.of("prover"), container);
        (prover.after, prover.needs) = (steps.to_vec(), agent.needs.clone());
        prover.make_step(StepKind::Quiet, exit::PROOF, &self.steps);
        for WantedCopy { name, service, ports } in wanted {
            let container = docker.describe_copy(description, &agent.container, &service).await?;
            let mut copy = Service::new(names.of(&format!("{COPY}{name}")), container);
            let listening = [INIT, "compose", "listening"].map(str::to_owned).into_iter();
            copy.container.health_check =
                Some(listening.chain(ports.iter().map(u16::to_string)).collect());
            copy.join(wall);
            copy.after.push(prover.name.clone());
            copy.make_step(StepKind::Lasting, exit::COPY, &self.steps);
            agent.add_arguments(ports.iter().map(|port| format!("--copy={}:{port}", copy.name)));
            agent.needs.push(copy.name.clone());
            self.copies.push(copy);
        }
        self.others.push(prover);
        Ok(())
    }

    fn add_publish(&mut self, names: &ServiceNames, agent: &Described) {
        let ports = &agent.description.policy.policy().sandbox.publish;
        if ports.is_empty() {
            return;
        }
        let in_memory = [("type", "tmpfs"), ("device", "tmpfs"), ("o", "mode=0777")];
        let meeting = self.add_volume(&agent.containers, "publish", &in_memory);
        let [mut publish, mut bridge] =
            [("publish", Access::Write), ("bridge", Access::Read)].map(|(part, access)| {
                let socket = format!("--socket={PUBLISH_FOLDER}/publish.sock");
                let command = [PROXY, "compose", part, &socket];
                let mut end = Service::like(names.of(part), &self.agent.proxy.container, &command);
                end.add_arguments(ports);
                end.container.mounts.push(volume(&meeting, PUBLISH_FOLDER, access));
                end.container.restart = true;
                self.agent.command.needs.push(end.name.clone());
                end
            });
        publish.ports = ports.clone();
        publish.container.network = Network::Named(PUBLISH_NETWORK.to_owned());
        bridge.join(&self.agent.wall);
        self.others.extend([publish, bridge]);
    }

    fn add_audit(&mut self, names: &ServiceNames) {
        let command = [PROXY, "compose", "audit"];
        let mut audit = Service::like(names.of("audit"), &self.agent.proxy.container, &command);
        let logs =
            BTreeMap::from([("state", Some(&self.agent)), ("setup-state", self.setup.as_ref())]);
        for (flag, trio) in logs {
            for mount in trio.iter().flat_map(|trio| &trio.proxy.container.mounts) {
                if let Mount::Bind { source, target, .. } = mount
                    && target == STATE
                {
                    audit.container.mounts.push(Mount::bind(
                        source,
                        format!("/logs/{flag}"),
                        Access::Read,
                    ));
                    audit.add_arguments([format!("--{flag}=/logs/{flag}")]);
                }
            }
        }
        self.others.push(Service { is_tool: true, ..audit });
    }
}
