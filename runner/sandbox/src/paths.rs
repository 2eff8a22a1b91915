//! Where things are inside a sandbox, on every engine.

pub const WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/home/agent";
/// Init is here in the appliance image, and in every agent's container.
pub const INIT: &str = "/ringwall/ringwall-init";
/// The program of the wall and the proxy is here in the appliance image.
pub const PROXY: &str = "/ringwall/ringwall-proxy";
/// The proxy reads each secret from a file in this folder. Compose puts its secrets there too.
pub const SECRETS: &str = "/run/secrets";
