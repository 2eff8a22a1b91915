//! This module is a client of Docker's API, which Podman has too. No other module names bollard or that API.

mod build;
mod buildkit;
mod container;
mod description;
mod endpoint;
mod lifecycle;
mod output;
mod reconnect;
mod request;
mod resources;
mod stream;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use bollard::{ClientVersion, Docker};
use ringwall_base::error::Failure;
use tokio::sync::OnceCell;

pub(crate) use self::build::Build;
pub(crate) use self::container::NameResolution;
pub use self::container::{Container, Mount, Network};
use self::endpoint::Endpoint;
pub(crate) use self::lifecycle::ListedContainer;
pub(crate) use self::reconnect::{cut, fault_of};
pub(crate) use self::stream::{Exec, ExecId};
use crate::platform::Platform;

/// This is the API of Docker Engine 20.10, the oldest that Ringwall is tested on.
const OLDEST_API: ClientVersion = ClientVersion { major_version: 1, minor_version: 41 };

#[derive(Clone, Debug)]
pub(crate) struct Client {
    docker: Docker,
    endpoint: Endpoint,
    platform: Arc<OnceCell<Platform>>,
    /// If the engine is not answering, this holds the time at which it stopped.
    silent_since: Arc<Mutex<Option<tokio::time::Instant>>>,
}

/// This is the engine's own id of a container. It is hexadecimal, so it is safe in a request's
/// path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ContainerId(String);

impl Client {
    /// Connects to the engine that [`Endpoint::find`] names.
    pub(crate) async fn connect() -> Result<Client> {
        let endpoint = Endpoint::find()?;
        let unreachable = |error| endpoint.unreachable(anyhow::Error::new(error));
        let docker = Docker::connect_with_host(&endpoint.to_string()).map_err(unreachable)?;
        let docker = docker.negotiate_version().await.map_err(unreachable)?;
        let api = docker.client_version();
        if api < OLDEST_API {
            let message = format!("the engine speaks API {api}, and Ringwall needs {OLDEST_API}");
            bail!(
                Failure::system(message)
                    .hint("upgrade to Docker Engine 20.10, Podman 4.3 or later")
            );
        }
        Ok(Client { docker, endpoint, platform: Arc::default(), silent_since: Arc::default() })
    }
}

impl ContainerId {
    /// The engine takes a container's name wherever it takes its id.
    pub(crate) fn named(name: &str) -> Result<ContainerId> {
        Ok(ContainerId(path_safe(name)?.to_owned()))
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Checks a name that goes into a request's path, because bollard does not escape it.
fn path_safe(name: &str) -> Result<&str> {
    let plain = |character: char| character.is_ascii_alphanumeric() || "_.-:@".contains(character);
    let sound = |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(plain);
    if !name.split('/').all(sound) {
        bail!(Failure::usage(format!("`{name}` is not a name that the engine can have")));
    }
    Ok(name)
}

/// Turns a command line into the owned strings that the API takes.
pub(crate) fn strings(command_line: &[&str]) -> Vec<String> {
    command_line.iter().map(ToString::to_string).collect()
}

/// Turns the engine's "no such thing" into `None`.
fn found<T>(result: Result<T, bollard::errors::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if status(&error) == Some(404) => Ok(None),
        result => Ok(Some(result?)),
    }
}

fn status(error: &bollard::errors::Error) -> Option<u16> {
    match error {
        bollard::errors::Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// Returns a filter for things that have all of `labels`.
fn label_filter(labels: &[(&str, &str)]) -> Option<HashMap<String, Vec<String>>> {
    let wanted = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    Some(HashMap::from([("label".to_owned(), wanted)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_which_request_is_made() {
        for name in ["node:22", "registry.test:5000/team/app@sha256:ab", "app_default"] {
            assert!(path_safe(name).is_ok(), "{name}");
        }
        for name in ["", "../containers/x", "a/../b", "a?force=1", "a#b", "a b", "%2e", "/a"] {
            assert!(path_safe(name).is_err(), "{name}");
        }
    }
}
