//! This module finds out, for `ringwall init`, what a project needs from the network.

mod ecosystem;
mod registries;
mod upstream;

pub use self::registries::{Registry, registries};
pub use self::upstream::{UpstreamProxy, upstream_proxy};
