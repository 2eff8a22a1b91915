//! Makes an internal engine network, and later removes everything that bears its name.

use std::hash::{BuildHasher, RandomState};

use crate::hosts::Subnet;
use crate::{Namespace, Program, docker};

/// A subnet is drawn from 16,384, so this many clashes in a row mean another fault.
const TRIES: usize = 5;

pub(crate) struct Network {
    /// The network's bridge has this name too, so it has at most 15 characters.
    pub(crate) name: String,
    pub(crate) subnet: Subnet,
}

impl Network {
    pub(crate) fn create() -> Self {
        let mut refusal = String::new();
        for _ in 0..TRIES {
            let [high, low, id @ ..] = RandomState::new().hash_one(()).to_be_bytes();
            let name = format!("lab{}", hex::encode(&id[..5]));
            let subnet = Subnet(128 + high % 64, low);
            let ran = docker(["network", "create", "--internal", &name])
                .arg(format!("--subnet={}/24", subnet.host(0)))
                .arg(format!("--gateway={}", subnet.host(1)))
                .arg(format!("--ip-range={}/25", subnet.host(128)))
                .arg(format!("--opt=com.docker.network.bridge.name={name}"))
                .run();
            if ran.code == 0 {
                return Self { name, subnet };
            }
            refusal = ran.stderr;
        }
        panic!("the lab needs a running Docker engine on this machine: {refusal}");
    }

    /// Joins `namespace` to the network as the engine would join a container, which spares starting
    /// one.
    pub(crate) fn attach(&self, namespace: &Namespace) {
        Program::new("ip")
            .args(["link", "add", &format!("v{}", self.name), "up", "master", &self.name])
            .args(["type", "veth", "peer", "name", "eth0", "netns", &namespace.path()])
            .ok();
    }

    /// Lists each object of this `kind` that has the network's name in any of its `fields`.
    pub(crate) fn owned(&self, kind: &[&str], id: &str, fields: &str) -> Vec<String> {
        let listing = docker(kind).arg(format!("--format={id} {fields}")).run().stdout;
        let ours = listing.lines().filter(|line| line.contains(&self.name));
        ours.filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
    }

    pub(crate) fn containers(&self) -> Vec<String> {
        self.owned(
            &["ps", "--all", "--no-trunc"],
            "{{.Names}}",
            "{{.Labels}} {{.Mounts}} {{.Networks}}",
        )
    }

    pub(crate) fn volumes(&self) -> Vec<String> {
        self.owned(&["volume", "ls"], "{{.Name}}", "{{.Labels}}")
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        remove(&["rm", "--force", "--volumes"], self.containers());
        remove(&["volume", "rm"], self.volumes());
        remove(&["network", "rm"], self.owned(&["network", "ls"], "{{.Name}}", "{{.Labels}}"));
        remove(&["image", "rm"], self.owned(&["image", "ls"], "{{.Repository}}:{{.Tag}}", ""));
    }
}

fn remove(command: &[&str], names: Vec<String>) {
    if !names.is_empty() {
        // A panic here would abort a test that is already failing.
        let ran = docker(command).args(names).run();
        eprint!("{}", ran.stderr);
    }
}
