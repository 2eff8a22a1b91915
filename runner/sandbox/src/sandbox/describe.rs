//! The three containers of a sandbox. The runner and the Compose file both take them from here.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ringwall_base::state::SandboxFolder;
use ringwall_policy::{Destination, Policy};

use super::supplies::Supplies;
use super::{Launcher, Plan, labels};
use crate::engine::{Access, Container, Labels, Limits, Mount, Names, Network, Stdio};
use crate::secrets;

pub const WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/home/agent";
/// Where init is, in the appliance image and in every agent's container.
pub const INIT: &str = "/ringwall/ringwall-init";
pub const PROXY: &str = "/ringwall/ringwall-proxy";
pub(super) const CONTROL_SOCKET: &str = "/run/control/control.sock";
const WALL_FOLDER: &str = "/run/wall";
const WALL_SOCKET: &str = "/run/wall/wall.sock";
const HOSTNAME: &str = "ringwall";

/// Port 53 of any address is the cell's DNS. This one stays harmless if the rules are ever lost.
const CELL_RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 53));

/// Above what the proxy needs at its own limit on connections, so that only a fault meets it.
const APPLIANCE_MEMORY: u64 = 1 << 30;
/// A thread for each CPU of a large machine, and room to spare.
const APPLIANCE_PIDS: u64 = 1024;
/// Chromium crashes on large pages with the engine's default of 64 MiB.
const SHARED_MEMORY: u64 = 1 << 30;

pub struct Description {
    /// What the names of the containers and volumes start with.
    pub name: String,
    pub wall: Container,
    pub proxy: Container,
    pub agent: Container,
    pub volumes: Vec<Volume>,
}

/// A volume that lives as long as the sandbox.
pub struct Volume {
    pub name: String,
    pub labels: Labels,
    /// For the engine's local driver.
    pub options: Labels,
}

/// Everything that a description depends on.
pub(super) struct Inputs<'a> {
    pub(super) launcher: &'a Launcher,
    pub(super) plan: &'a Plan,
    pub(super) policy: &'a Policy,
    pub(super) folder: &'a SandboxFolder,
    pub(super) supplies: &'a Supplies,
}

impl Description {
    /// The engine's name for one part, such as `wall`.
    pub fn name_of(&self, part: &str) -> String {
        format!("{}-{part}", self.name)
    }
}

impl Inputs<'_> {
    /// `init` is init's arguments.
    pub(super) fn describe(&self, init: &[&str], stdio: Stdio) -> Description {
        let name = format!("ringwall-{}-{}", self.launcher.project.key(), self.folder.id());
        let socket = Volume {
            name: format!("{name}-socket"),
            labels: self.labels("socket"),
            options: Labels::new(),
        };
        let mut description = Description {
            wall: self.wall(&socket),
            proxy: self.proxy(&socket),
            agent: Container { stdio, ..self.agent(format!("{name}-wall"), init) },
            volumes: vec![socket],
            name,
        };
        if !self.policy.secrets.is_empty() {
            self.add_secrets(&mut description);
        }
        description
    }

    /// See [`Secrets::deliver`](crate::secrets::Secrets::deliver) for why the wall has them too.
    fn add_secrets(&self, description: &mut Description) {
        let owner = format!("mode=0700,uid={}", self.launcher.user.uid());
        let options = [("type", "tmpfs"), ("device", "tmpfs"), ("o", &owner)];
        let volume = Volume {
            name: description.name_of("secrets"),
            labels: self.labels("secrets"),
            options: options.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        };
        description.wall.mounts.push(volume.at(secrets::FOLDER, Access::Write));
        description.proxy.mounts.push(volume.at(secrets::FOLDER, Access::Read));
        let arguments = description.proxy.entrypoint.get_or_insert_default();
        arguments.extend(words(&["--secrets", secrets::FOLDER]));
        description.volumes.push(volume);
    }

    fn wall(&self, socket: &Volume) -> Container {
        let copies = self.policy.services.iter().filter_map(|service| match service.to {
            Destination::Compose(_) => Some(service.name.to_string()),
            _ => None,
        });
        let mut loopback: Vec<_> = copies.chain([HOSTNAME.to_owned()]).collect();
        loopback.sort();
        loopback.dedup();
        Container {
            entrypoint: Some(words(&[PROXY, "wall", "--socket", WALL_SOCKET])),
            user: Some("0:0".to_owned()),
            capabilities: vec!["NET_ADMIN"],
            network: Network::None,
            // The agent shares these. The host's search list would only add refused look-ups.
            names: Names {
                hostname: Some(HOSTNAME.to_owned()),
                loopback,
                servers: vec![CELL_RESOLVER],
                search: words(&["."]),
            },
            mounts: vec![socket.at(WALL_FOLDER, Access::Write)],
            ..self.appliance("wall")
        }
    }

    fn proxy(&self, socket: &Volume) -> Container {
        let Launcher { user, options, .. } = self.launcher;
        let mut entrypoint = words(&[PROXY, "serve", "--socket", WALL_SOCKET]);
        entrypoint.extend(words(&["--policy", "/policy/ringwall.toml", "--state", "/state"]));
        entrypoint.extend(words(&["--control", CONTROL_SOCKET, "--never", "gateway"]));
        entrypoint.extend(words(&["--metrics", &options.metrics.to_string()]));
        entrypoint.extend(words(&["--log-format", &options.log_format]));
        // The engine sends look-ups of siblings that it does not know on to these.
        let resolvers = self.policy.network.resolvers.iter().filter(|server| server.port() == 53);
        Container {
            entrypoint: Some(entrypoint),
            user: Some(user.to_string()),
            network: Network::Named(self.launcher.network_name()),
            names: Names {
                servers: resolvers.map(|server| server.ip()).collect(),
                ..Names::default()
            },
            mounts: vec![
                socket.at(WALL_FOLDER, Access::Read),
                Mount::bind(self.folder.policy_folder(), "/policy", Access::Read),
                Mount::bind(self.folder.proxy_folder(), "/state", Access::Write),
                tmpfs("/run/control", &format!("size=1m,mode=0700,uid={}", user.uid())),
            ],
            health_check: Some(words(&[PROXY, "health", "--socket", CONTROL_SOCKET])),
            restart: true,
            ..self.appliance("proxy")
        }
    }

    fn appliance(&self, part: &str) -> Container {
        Container {
            image: self.launcher.appliance.clone(),
            labels: self.labels(part),
            limits: Some(Limits {
                memory: APPLIANCE_MEMORY,
                cpus: self.launcher.cpus,
                pids: APPLIANCE_PIDS,
            }),
            ..Container::default()
        }
    }

    /// Nothing that the image declares decides what runs first, or as whom.
    fn agent(&self, wall: String, init: &[&str]) -> Container {
        let (plan, settings) = (self.plan, &self.policy.sandbox);
        let mut mounts = self.supplies.mounts();
        mounts.extend([
            Mount::bind(&plan.home, HOME, Access::Write),
            tmpfs("/tmp", "exec,mode=1777"),
            tmpfs("/var/tmp", "exec,mode=1777"),
        ]);
        mounts.extend(plan.mounts.iter().cloned());
        Container {
            image: plan.image.clone(),
            entrypoint: Some(words(&[&[INIT], init].concat())),
            user: Some(self.launcher.user.to_string()),
            env: self.agent_env(),
            working_dir: Some(plan.working_dir.clone()),
            labels: self.labels("agent"),
            mounts,
            network: Network::Inside(wall),
            limits: Some(Limits {
                memory: settings.memory,
                // The engine refuses more CPUs than it has.
                cpus: settings.cpus.min(self.launcher.cpus),
                pids: settings.pids,
            }),
            shared_memory: Some(SHARED_MEMORY),
            ..Container::default()
        }
    }

    fn agent_env(&self) -> BTreeMap<String, String> {
        let writable = self.plan.mounts.iter().filter_map(|mount| match mount {
            Mount::Bind { access: Access::Read, .. }
            | Mount::Volume { access: Access::Read, .. } => None,
            _ => Some(mount.target()).filter(|target| !is_below(target, WORKSPACE)),
        });
        let writable = writable.collect::<Vec<_>>().join(":");
        let mut env = secrets::harness_environment(self.policy);
        env.extend(self.plan.env.clone());
        // Init's own settings are given even when empty, or the image's ENV could choose them.
        let fixed = [
            ("HOME", HOME),
            ("USER", "agent"),
            ("RINGWALL_WRITABLE", &writable),
            ("RINGWALL_POLICY_FILE", ""),
        ];
        env.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        env
    }

    pub(super) fn labels(&self, part: &str) -> Labels {
        let mut all = self.plan.labels.clone();
        all.extend(labels::of_project(&self.launcher.project));
        let own = [
            (labels::SANDBOX, self.folder.id()),
            (labels::PURPOSE, &self.plan.purpose),
            (labels::PART, part),
            (labels::METRICS_PORT, &self.launcher.options.metrics.port().to_string()),
        ];
        all.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        all
    }
}

impl Volume {
    fn at(&self, target: &str, access: Access) -> Mount {
        Mount::Volume { name: self.name.clone(), target: target.to_owned(), access }
    }
}

fn is_below(path: &str, folder: &str) -> bool {
    std::path::Path::new(path).starts_with(folder)
}

fn tmpfs(target: &str, options: &str) -> Mount {
    Mount::Tmpfs { target: target.to_owned(), options: options.to_owned() }
}

pub(super) fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}
