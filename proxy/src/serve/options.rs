//! Defines the flags of `ringwall-proxy serve`. The comment on each field is the flag's help text.

use std::net::SocketAddr;
use std::path::PathBuf;

use ringwall_policy::without_runner::PresetKey;

use crate::admission::NeverAddress;

#[derive(clap::Args)]
pub struct Options {
    /// The wall's socket. Either of the two may start first.
    #[arg(long, value_name = "PATH")]
    pub(super) socket: PathBuf,
    /// The policy to follow. Changes to it apply at once.
    #[arg(long, value_name = "FILE")]
    pub(super) policy: PathBuf,
    /// Where to keep the audit log, the CA and all else that outlives a restart.
    #[arg(long, value_name = "DIR")]
    pub(super) state: PathBuf,
    /// A folder with one file for each secret, named after it.
    #[arg(long, value_name = "DIR")]
    pub(super) secrets: Option<PathBuf>,
    /// Where to serve /metrics and /healthz [default: 127.0.0.1:9464].
    #[arg(long, value_name = "ADDR")]
    pub(super) metrics: Option<SocketAddr>,
    /// The control socket [default: control.sock in the state folder].
    #[arg(long, value_name = "PATH")]
    pub(super) control: Option<PathBuf>,
    /// An address that no rule opens, or `gateway` for the gateways of this container's networks.
    #[arg(long, value_name = "ADDR")]
    pub(super) never: Vec<NeverAddress>,
    /// Also take each secret from the variable RINGWALL_SECRET_NAME, and wait for a policy that can be used.
    #[arg(long)]
    pub(super) without_runner: bool,
    /// A key that becomes a secret of the policy, if it has a value.
    #[arg(long, value_name = "PRESET:NAME:HOST", requires = "without_runner")]
    pub(super) preset_key: Vec<PresetKey>,
    /// A folder that may have such a key as PRESET/NAME. It is read once, and a variable wins.
    #[arg(long, value_name = "DIR", requires = "without_runner")]
    pub(super) logins: Option<PathBuf>,
    /// Exit when a changed policy is refused, and do not keep the last good one.
    #[arg(long)]
    pub(super) exit_on_refusal: bool,
}

impl Options {
    pub(super) fn control_socket(&self) -> PathBuf {
        self.control.clone().unwrap_or_else(|| self.state.join("control.sock"))
    }
}
