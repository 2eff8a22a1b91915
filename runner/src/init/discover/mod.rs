//! This module finds out, for `ringwall init`, what a project needs from the network.

mod cargo;
mod ecosystem;
mod registries;
mod upstream;

pub(super) use self::registries::{Registries, Registry, UserEnvironment, fit_to_commit};
pub(super) use self::upstream::{UpstreamProxy, upstream_proxy};
