//! The flags that say how a sandbox's proxy runs.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const METRICS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
const LOG_FORMAT: &str = "text";

/// The flags of every command that starts sandboxes.
#[derive(Clone, Debug, clap::Args, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Proxy options")]
#[group(id = "proxy")]
pub struct Options {
    /// Put the proxy on this existing engine network, not the project's own
    #[arg(long, env = "RINGWALL_NETWORK", value_name = "NAME")]
    pub network: Option<String>,
    /// Where the proxy serves Prometheus metrics, in its own container
    #[arg(long, env = "RINGWALL_METRICS", value_name = "ADDR", default_value_t = METRICS)]
    pub metrics: SocketAddr,
    /// The form of the proxy's own log
    #[arg(long, env = "RINGWALL_LOG_FORMAT", value_name = "FORMAT", default_value = LOG_FORMAT)]
    #[arg(value_parser = ["text", "json"])]
    pub log_format: String,
}

impl Default for Options {
    fn default() -> Options {
        Options { network: None, metrics: METRICS, log_format: LOG_FORMAT.to_owned() }
    }
}

impl Options {
    /// The same options, for another `ringwall`.
    pub fn as_arguments(&self) -> Vec<String> {
        let network = self.network.iter().map(|network| format!("--network={network}"));
        let rest =
            [format!("--metrics={}", self.metrics), format!("--log-format={}", self.log_format)];
        network.chain(rest).collect()
    }
}
