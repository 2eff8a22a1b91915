//! The lab runs the real binaries on a real kernel and engine, against hosts that the test starts
//! itself.
//!
//! There are two labs, with the same [`Hosts`]. A [`Cell`] is the wall and the proxy in network
//! namespaces. A [`Project`] is a git checkout and the `ringwall` command on an internal engine
//! network. Neither has a route to anything else, and both remove what they made when dropped.

#![expect(clippy::unwrap_used, reason = "a fault in the lab fails the test that met it")]

mod api;
mod binary;
mod browser;
mod ca;
mod cell;
mod client;
mod cluster;
mod colleague;
mod container;
mod dns;
mod engine_api;
mod engine_relay;
mod git_host;
mod gitea;
mod github_description;
mod handover;
pub mod hosted;
mod hosts;
pub mod image;
mod installation;
mod leaky;
pub mod load;
mod meter;
pub mod model;
mod namespace;
mod network;
mod origin;
mod program;
mod project;
mod registry;
pub mod reply;
mod rig;
mod serve;
mod site;
mod small_disk;
mod team;
mod terminal;
mod wait;

pub use api::{Answer, Api, Call};
pub use binary::{binary, build_tool, repository};
pub use browser::Browser;
pub use ca::Ca;
pub use cell::Cell;
pub use client::{TlsStream, ask_dns, exchange, tls_client};
pub use cluster::Cluster;
pub use colleague::Colleague;
pub use container::{Container, docker};
pub use dns::Dns;
pub use engine_api::engine_variable;
pub use engine_relay::EngineRelay;
pub use gitea::Gitea;
pub use github_description::check_against_github_description;
pub use handover::WallPeer;
pub use hosts::Hosts;
pub use meter::{Connection, Metered};
pub use namespace::Namespace;
pub use origin::{NewOrigin, Origin};
pub use program::{Program, Ran, Running};
pub use project::{Compose, Project};
pub use rig::{Agent, Rig};
pub use serve::{Request, Stream};
pub use site::{PYTHON, Site};
pub use small_disk::SmallDisk;
pub use team::Team;
pub use terminal::Terminal;
pub use wait::{PATIENCE, wait_for, wait_until};
