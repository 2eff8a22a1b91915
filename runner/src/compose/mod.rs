//! This module writes the Compose files that start a project's sandbox without the runner.
//!
//! Both kinds take their containers from the runner's own description, in `sandboxes`. `personal` mounts
//! what those need from this machine, and `shared` puts it in images and volumes.

mod document;
mod mount_points;
mod personal;
mod plain_exec;
mod sandboxes;
mod secret;
mod service;
mod settings;
pub mod shared;
mod yaml;

use ringwall_base::ui::note;
use ringwall_policy::{Destination, Policy};

pub use self::personal::{refresh, write};
use self::service::ServiceNames;
pub use self::settings::{REWRITE, check_settings};

/// This is what the user needs to know to start the Compose file.
pub struct StartInstructions {
    pub file: &'static str,
    /// The command is `docker compose` or `podman compose`, with the flags that make it load the file.
    pub command: String,
    /// This is the name of the agent's Compose service.
    pub agent: String,
}

/// Returns why no Compose file can give the policy's services, if one of them needs the runner.
fn needs_runner(policy: &Policy) -> Option<String> {
    let on_host = policy.services.iter().find(|service| matches!(service.to, Destination::Host(_)));
    let name = &on_host?.name;
    Some(format!("the service `{name}` on the host needs the runner; use `ringwall run`"))
}

/// Says how to find each port that `command` will publish.
fn explain_ports(policy: &Policy, command: &str, names: &ServiceNames) {
    for port in &policy.sandbox.publish {
        let service = names.of("publish");
        note(format_args!(
            "Once it runs, `{command} port {service} {port}` gives that port's address."
        ));
    }
}
