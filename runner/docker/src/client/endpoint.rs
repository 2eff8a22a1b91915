//! This module finds the engine as the `docker` command does: by `DOCKER_HOST`, then the context,
//! then the usual socket.

use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::sha256;
use ringwall_base::state::read_if_present;
use serde_json::Value;

const USUAL_SOCKET: &str = "unix:///var/run/docker.sock";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Endpoint {
    Unix(PathBuf),
    Tcp(String),
}

impl Endpoint {
    pub(super) fn find() -> Result<Endpoint> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let settings = variable("DOCKER_CONFIG").map(PathBuf::from);
        let settings = settings.or_else(|| Some(env::home_dir()?.join(".docker")));
        let host = match (variable("DOCKER_HOST"), settings) {
            (Some(host), _) => Some(host),
            (None, Some(settings)) => context_host(&settings, variable("DOCKER_CONTEXT"))?,
            (None, None) => None,
        };
        let host = host.as_deref().unwrap_or(USUAL_SOCKET);
        match host.split_once("://") {
            Some(("unix", path)) => Ok(Endpoint::Unix(path.into())),
            Some(("tcp", address)) if variable("DOCKER_TLS_VERIFY").is_none() => {
                Ok(Endpoint::Tcp(address.trim_end_matches('/').to_owned()))
            }
            _ => bail!(
                Failure::usage(format!("cannot use the engine at {host}: it needs ssh or TLS"))
                    .hint("sandboxes mount this machine's folders, so run Ringwall where the engine is")
            ),
        }
    }

    /// Adds a hint on what to do to an `error` from connecting to this endpoint.
    pub(super) fn unreachable(&self, error: anyhow::Error) -> anyhow::Error {
        let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
        let hint = match cause.map(io::Error::kind) {
            Some(io::ErrorKind::PermissionDenied) => {
                "let this user use it: `sudo usermod -aG docker $USER`, then log in again"
            }
            Some(io::ErrorKind::ConnectionRefused) => "start it: `sudo systemctl start docker`",
            _ => {
                "install and start Docker Engine 20.10 or later, or point DOCKER_HOST or your \
                 Docker context at it"
            }
        };
        let failure = Failure::system(format!("cannot reach the container engine at {self}"));
        error.context(failure.because(Cause::Engine).hint(hint))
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
