//! Says what kind of engine this is, and fits each container to it.
//!
//! The rest of this crate describes a container as a Docker that runs as root would take it. All that
//! differs elsewhere is in [`Platform::fit`].

mod seccomp;

use std::env;
use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::shell_word;
use ringwall_base::user::User;
use ringwall_sandbox::engine::Labels;
use ringwall_sandbox::etc::HOSTNAME;
use ringwall_sandbox::paths::{INIT, SECRETS};
use serde::Serialize;

pub use self::seccomp::profile as seccomp_profile;
use crate::client::{Container, Mount, Network};

/// With `copy` or `mount`, this chooses how Ringwall's own files reach the engine.
const SHARES_VARIABLE: &str = "RINGWALL_SHARES";

/// No machine that a sandbox runs on has more CPUs than this.
const MOST_CPUS: u64 = 1024;

/// A network in user space, as rootless engines and QEMU have, leads to the host's loopback here.
const HOST_IN_USER_NETWORKS: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);

/// Virtual machines reach their host's loopback at these addresses. The first two are Docker
/// Desktop's, the third is Lima's and Colima's, and the last is that of Podman's machine.
const HOST_IN_VIRTUAL_MACHINES: [Ipv4Addr; 4] = [
    Ipv4Addr::new(192, 168, 65, 2),
    Ipv4Addr::new(192, 168, 65, 254),
    Ipv4Addr::new(192, 168, 5, 2),
    Ipv4Addr::new(192, 168, 127, 254),
];

/// What the engine says about itself and about the computer that its containers run on.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Platform {
    pub product: Product,
    pub version: String,
    pub api: String,
    /// This is where the runner reaches the engine.
    pub endpoint: String,
    /// The `docker` command would use this engine too.
    #[serde(skip)]
    pub is_dockers_choice: bool,
    pub system: String,
    pub kernel: String,
    /// The processor is named as `uname -m` names it.
    pub architecture: String,
    pub cpus: u64,
    pub cgroups: String,
    pub storage: String,
    /// These are the engine's security options, such as `rootless`, `apparmor`, `selinux` and `userns`.
    pub security: Vec<String>,
    pub is_snap: bool,
    /// The engine has another kernel than the runner, as it has in a virtual machine.
    pub is_elsewhere: bool,
    /// Ringwall's own files are copied to the engine's volumes, and not mounted from this machine.
    pub copies_shares: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Product {
    #[default]
    Docker,
    Podman,
}

impl Platform {
    /// Describes a colleague's Docker, which may be in a virtual machine and may have SELinux. What fits a
    /// container to those does no harm elsewhere.
    pub fn of_anyone() -> Platform {
        Platform {
            is_dockers_choice: true,
            is_elsewhere: true,
            security: vec!["selinux".to_owned()],
            cpus: MOST_CPUS,
            ..Platform::default()
        }
    }

    pub fn has(&self, security_option: &str) -> bool {
        self.security.iter().any(|name| name == security_option)
    }

    pub fn is_rootless(&self) -> bool {
        self.has("rootless")
    }

    /// Under WSL 2, Docker Desktop has the runner's own kernel, and still an address for its host.
    pub(crate) fn is_virtual(&self) -> bool {
        self.is_elsewhere || self.system.contains("Docker Desktop")
    }

    /// Gives the command with which Compose reaches this engine.
    pub fn compose_command(&self) -> String {
        let podman_has_it = self.product == Product::Podman && is_at_least(&self.version, [4, 7]);
        if podman_has_it && which::which_global("podman").is_ok() {
            return "podman compose".to_owned();
        }
        match self.is_dockers_choice {
            true => "docker compose".to_owned(),
            false => format!("DOCKER_HOST={} docker compose", shell_word(&self.endpoint)),
        }
    }

    /// Docker can from version 26. Podman takes the same request, and some versions of it then mount the
    /// whole volume.
    pub(crate) fn mounts_parts_of_volumes(&self) -> bool {
        self.product == Product::Docker && is_at_least(&self.api, [1, 45])
    }

    /// Fails if no container of this engine can be the user.
    pub fn check_users(&self) -> Result<()> {
        if self.has("userns") && !self.is_rootless() {
            let message = "the engine maps user ids (userns-remap), so the sandbox could not write \
                           your files";
            bail!(
                Failure::system(message).hint("use a rootless engine, or one with no userns-remap")
            );
        }
        Ok(())
    }

    /// Gives the uid and gid under which the engine's containers own the user's files.
    pub(crate) fn owner(&self, user: User) -> (u32, u32) {
        if self.is_rootless() { (0, 0) } else { (user.uid(), user.gid()) }
    }

    /// Gives the same in the form that the engine takes.
    pub(crate) fn user_text(&self, user: User) -> String {
        let (uid, gid) = self.owner(user);
        format!("{uid}:{gid}")
    }

    /// Gives the options of a volume that stays root's. Without them, Podman gives a new volume to the user
    /// of whichever container starts first.
    pub(crate) fn options_of_roots_volume(&self) -> Labels {
        let owner = ("o".to_owned(), "uid=0,gid=0".to_owned());
        (self.product == Product::Podman).then_some(owner).into_iter().collect()
    }

    /// Lists the addresses besides the gateway at which a container may reach the runner's machine.
    pub(crate) fn addresses_of_host(&self) -> Vec<Ipv4Addr> {
        let mut addresses = Vec::new();
        if self.is_virtual() || self.is_rootless() {
            addresses.push(HOST_IN_USER_NETWORKS);
        }
        if self.is_virtual() {
            addresses.extend(HOST_IN_VIRTUAL_MACHINES);
        }
        addresses
    }

    /// Gives `container` as this engine must be asked for it.
    pub fn fit(&self, container: &Container, user: User) -> Container {
        let mut container = container.clone();
        let is_podman = self.product == Product::Podman;
        let runs_init = container.starts_with(INIT);
        if self.is_rootless() && container.user == Some(user.to_string()) {
            container.user = Some(self.user_text(user));
            if runs_init {
                // Init leaves root at once, by a user namespace, which Docker's profile would refuse.
                container.env.insert("RINGWALL_USER".to_owned(), user.to_string());
                container.capabilities.push("SETFCAP");
                container.has_own_seccomp_profile = !is_podman;
            }
        }
        // With this option, Podman's crun stacks two AppArmor profiles, under which no process may
        // signal another. Ringwall's programs set the same flag on themselves as they start.
        if !(is_podman && self.has("apparmor")) {
            container.security_options.push("no-new-privileges");
        }
        // A labelled container could use neither the checkout nor the wall's socket, and the user's
        // files are not Ringwall's to relabel.
        if self.has("selinux") {
            container.security_options.push("label=disable");
        }
        if is_podman {
            fit_to_podman(&mut container);
        }
        self.fit_memory_mounts(&mut container);
        container
    }

    fn fit_memory_mounts(&self, container: &mut Container) {
        let owner = container.user.as_deref().and_then(|user| user.split_once(':'));
        for mount in &mut container.mounts {
            let Mount::Tmpfs { options, is_owned, .. } = mount else { continue };
            match (self.product, owner.filter(|_| *is_owned)) {
                (Product::Docker, None) => {}
                (Product::Docker, Some((uid, gid))) => *options += &format!(",uid={uid},gid={gid}"),
                // Podman would first fill the mount with what the image has there.
                (Product::Podman, None) => *options += ",notmpcopyup",
                (Product::Podman, Some(_)) => *options += ",notmpcopyup,U",
            }
        }
    }
}

fn is_at_least(version: &str, least: [u32; 2]) -> bool {
    version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(least)
}

fn fit_to_podman(container: &mut Container) {
    // Docker gives a container the name of the one whose network it shares.
    if matches!(container.network, Network::Inside(_)) {
        container.names.hostname = Some(HOSTNAME.to_owned());
    }
    // Where Podman is set up for Red Hat's subscriptions, it puts their keys here unless a mount is.
    if container.mounts.iter().all(|mount| mount.target() != SECRETS) {
        container.mounts.push(Mount::tmpfs(SECRETS, "mode=755,size=4k"));
    }
}

/// Tells whether an engine with this `kernel` is on another machine than the runner.
pub(crate) fn is_elsewhere(kernel: &str) -> bool {
    !cfg!(target_os = "linux") || rustix::system::uname().release().to_bytes() != kernel.as_bytes()
}

pub(crate) fn copies_shares(is_elsewhere: bool) -> Result<bool> {
    match env::var(SHARES_VARIABLE).unwrap_or_default().as_str() {
        "" => Ok(is_elsewhere),
        "copy" => Ok(true),
        "mount" => Ok(false),
        other => {
            bail!(Failure::usage(format!("{SHARES_VARIABLE} is {other:?}, not `copy` or `mount`")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::strings;

    fn platform(product: Product, security: &[&str]) -> Platform {
        Platform { product, security: strings(security), ..Platform::default() }
    }

    fn container(program: &str, user: impl ToString) -> Container {
        let entrypoint = Some(strings(&[program]));
        Container { entrypoint, user: Some(user.to_string()), ..Container::default() }
    }

    #[test]
    fn on_a_rootless_engine_only_the_users_init_gets_what_it_needs_to_leave_root() {
        let user = User::current();
        let fitted =
            |security, container| platform(Product::Docker, security).fit(&container, user);
        let agent = fitted(&["rootless"], container(INIT, user));
        assert_eq!((agent.user.as_deref(), &*agent.capabilities), (Some("0:0"), &["SETFCAP"][..]));
        assert!(agent.has_own_seccomp_profile && agent.env["RINGWALL_USER"] == user.to_string());

        for (security, other, as_user) in [
            (&["rootless"][..], container("proxy", user), "0:0".to_owned()),
            (&["rootless"], container(INIT, "70:70"), "70:70".to_owned()),
            (&[], container(INIT, user), user.to_string()),
        ] {
            let other = fitted(security, other);
            assert_eq!(other.user, Some(as_user));
            assert!(other.capabilities.is_empty() && !other.has_own_seccomp_profile);
        }
    }

    #[test]
    fn each_security_module_gets_its_options() {
        let options = |product, security| {
            platform(product, security).fit(&Container::default(), User::current()).security_options
        };
        assert_eq!(options(Product::Docker, &["apparmor"]), ["no-new-privileges"]);
        assert_eq!(options(Product::Podman, &["selinux"]), ["no-new-privileges", "label=disable"]);
        assert!(options(Product::Podman, &["apparmor"]).is_empty());
    }

    #[test]
    fn a_virtual_machines_addresses_for_its_host_are_closed_and_a_local_network_keeps_them() {
        let closed = |platform: Platform, address: &str| {
            platform.addresses_of_host().contains(&address.parse().unwrap())
        };
        for address in ["192.168.65.254", "192.168.5.2", "192.168.127.254", "10.0.2.2"] {
            assert!(closed(Platform { is_elsewhere: true, ..Platform::default() }, address));
            assert!(closed(
                Platform { system: "Docker Desktop".into(), ..Platform::default() },
                address
            ));
            assert!(!closed(Platform::default(), address));
        }
        assert!(closed(platform(Product::Docker, &["rootless"]), "10.0.2.2"));
    }
}
