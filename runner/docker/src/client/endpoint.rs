//! This module finds the engine. What the user has named comes first: `DOCKER_HOST`, Docker's context,
//! then `CONTAINER_HOST`. Otherwise it is the first of the usual sockets that the user may open.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, io};

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::state::read_if_present;
use ringwall_base::{sha256, ui};
use rustix::fs::{Access, access};
use rustix::process::geteuid;
use serde_json::Value;

const USUAL_SOCKET: &str = "/var/run/docker.sock";

/// Rootless Podman listens here, in the user's runtime folder.
const PODMAN_SOCKET: &str = "podman/podman.sock";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Endpoint {
    Unix(PathBuf),
    Tcp(String),
}

impl Endpoint {
    pub(super) fn find() -> Result<Endpoint> {
        let local_podman = || variable("CONTAINER_HOST").filter(|host| host.starts_with("unix://"));
        let Some(host) = named_to_docker()?.or_else(local_podman) else {
            return Ok(Endpoint::Unix(own_socket()));
        };
        match host.split_once("://") {
            Some(("unix", path)) => Ok(Endpoint::Unix(path.into())),
            Some(("tcp", address)) if variable("DOCKER_TLS_VERIFY").is_none() => {
                Ok(Endpoint::Tcp(address.trim_end_matches('/').to_owned()))
            }
            _ => bail!(
                Failure::usage(format!("cannot use the engine at {host}: it needs ssh or TLS"))
                    .hint("run Ringwall where the engine is, or forward its socket with `ssh -L`")
            ),
        }
    }

    pub(super) fn is_dockers_choice(&self) -> bool {
        named_to_docker().is_ok_and(|host| host.is_some())
            || *self == Endpoint::Unix(USUAL_SOCKET.into())
    }

    /// Adds a hint on what to do to an `error` from connecting to this endpoint.
    pub(super) fn unreachable(&self, error: anyhow::Error) -> anyhow::Error {
        let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
        let address = self.to_string();
        let is_users = address.starts_with(&format!("unix://{}", runtime_folder().display()));
        let hint = match (cause.map(io::Error::kind), address.contains("podman"), is_users) {
            (Some(io::ErrorKind::PermissionDenied), ..) => {
                "install rootless Podman or rootless Docker, which need no privilege; or let this user \
                 use it, and so act as root: `sudo usermod -aG docker $USER`, then log in again"
            }
            _ if cfg!(target_os = "macos") => {
                "start Docker Desktop, `colima start` or `podman machine start`"
            }
            (_, true, true) => "start it: `systemctl --user enable --now podman.socket`",
            (_, true, false) => "start it: `sudo systemctl enable --now podman.socket`",
            (Some(io::ErrorKind::ConnectionRefused), _, true) => {
                "start it: `systemctl --user start docker`"
            }
            (Some(io::ErrorKind::ConnectionRefused), ..) => {
                "start it: `sudo systemctl start docker`"
            }
            _ => {
                "install and start Docker Engine 20.10 or Podman 4.3 or later, or point DOCKER_HOST or \
                 your Docker context at it"
            }
        };
        let failure = Failure::system(format!("cannot reach the container engine at {self}"));
        error.context(failure.because(Cause::Engine).hint(hint))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the address that `DOCKER_HOST` or Docker's context names.
fn named_to_docker() -> Result<Option<String>> {
    let settings = variable("DOCKER_CONFIG").map(PathBuf::from);
    let settings = settings.or_else(|| Some(env::home_dir()?.join(".docker")));
    match (variable("DOCKER_HOST"), settings) {
        (None, Some(settings)) => context_host(&settings, variable("DOCKER_CONTEXT")),
        (host, _) => Ok(host),
    }
}

/// Returns the socket of the engine that the user has, or else the one that says most about why not.
///
/// An engine that is stopped is not passed over while its socket is there, because its sandboxes would
/// then be taken for gone.
fn own_socket() -> PathBuf {
    let runtime = runtime_folder();
    let sockets = usual_sockets(&runtime, &env::home_dir().unwrap_or_default());
    if let Some(socket) = sockets.iter().find(|socket| access(*socket, Access::WRITE_OK).is_ok()) {
        return socket.clone();
    }
    if cfg!(target_os = "linux") && which::which_global("podman").is_ok() {
        if geteuid().is_root() {
            return Path::new("/run").join(PODMAN_SOCKET);
        }
        start_podman();
        return runtime.join(PODMAN_SOCKET);
    }
    USUAL_SOCKET.into()
}

fn usual_sockets(runtime: &Path, home: &Path) -> [PathBuf; 8] {
    [
        USUAL_SOCKET.into(),
        runtime.join("docker.sock"),
        runtime.join(PODMAN_SOCKET),
        Path::new("/run").join(PODMAN_SOCKET),
        home.join(".docker/run/docker.sock"),
        home.join(".colima/default/docker.sock"),
        home.join(".orbstack/run/docker.sock"),
        // On a Mac this folder is the user's own. On Linux anyone could put a socket in it.
        if cfg!(target_os = "macos") { env::temp_dir() } else { runtime.to_owned() }
            .join("podman/podman-machine-default-api.sock"),
    ]
}

fn runtime_folder() -> PathBuf {
    let named = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| format!("/run/user/{}", geteuid().as_raw()).into())
}

/// Podman has no daemon, and as it is installed, nothing answers for it. The user's own unit does, until
/// they log out. If this fails, the error of the connection says what to run.
fn start_podman() {
    let mut start = Command::new("systemctl");
    start.args(["--user", "start", "podman.socket"]).stdin(Stdio::null());
    if start.output().is_ok_and(|ran| ran.status.success()) {
        ui::note("Started Podman's socket, with `systemctl --user start podman.socket`.");
    }
}

/// Returns the address in the named context, or else in the current one. The default context has
/// none.
fn context_host(settings: &Path, named: Option<String>) -> Result<Option<String>> {
    let name = match named {
        Some(name) => Some(name),
        None => text_at(&settings.join("config.json"), "/currentContext")?,
    };
    let Some(name) = name.filter(|name| !name.is_empty() && name != "default") else {
        return Ok(None);
    };
    let folder = settings.join("contexts/meta").join(sha256::hex(&name));
    let host = text_at(&folder.join("meta.json"), "/Endpoints/docker/Host")?;
    host.map(Some).with_context(|| {
        Failure::usage(format!("there is no Docker context called `{name}`"))
            .hint("`docker context ls` lists them")
    })
}

fn text_at(file: &Path, pointer: &str) -> Result<Option<String>> {
    let Some(text) = read_if_present(file)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    let json: Value =
        serde_json::from_str(&text).with_context(|| format!("{} is not JSON", file.display()))?;
    Ok(json.pointer(pointer).and_then(Value::as_str).map(str::to_owned))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::Unix(path) => write!(f, "unix://{}", path.display()),
            Endpoint::Tcp(address) => write!(f, "tcp://{address}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_current_context_gives_the_address_unless_another_is_named() {
        let settings = tempfile::tempdir().unwrap();
        let host = |name: Option<&str>| context_host(settings.path(), name.map(str::to_owned));
        assert_eq!(host(None).unwrap(), None);

        let hash = sha256::hex(b"desk");
        let meta = settings.path().join("contexts/meta").join(hash);
        fs::create_dir_all(&meta).unwrap();
        fs::write(meta.join("meta.json"), r#"{"Endpoints":{"docker":{"Host":"unix:///d"}}}"#)
            .unwrap();
        fs::write(settings.path().join("config.json"), r#"{"currentContext":"desk"}"#).unwrap();
        assert_eq!(host(None).unwrap().as_deref(), Some("unix:///d"));
        assert_eq!(host(Some("default")).unwrap(), None);
        assert!(host(Some("gone")).unwrap_err().to_string().contains("`gone`"));
    }
}
