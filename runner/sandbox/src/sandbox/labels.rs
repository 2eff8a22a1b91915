//! The labels on all that a sandbox makes in the engine. They find it again after a crash.

use ringwall_base::project::Project;

use crate::engine::Labels;

/// The project's key.
pub const PROJECT: &str = "ringwall.project";
/// The project's path, for people.
pub const ROOT: &str = "ringwall.root";
/// The sandbox's id, which names its folder.
pub const SANDBOX: &str = "ringwall.sandbox";
pub const PURPOSE: &str = "ringwall.purpose";
/// Such as `wall`, `proxy` or `agent`.
pub const PART: &str = "ringwall.part";
/// Where the proxy serves metrics.
pub const METRICS_PORT: &str = "ringwall.metrics-port";
/// On a network: the state folder of the user who made it.
pub const STATE: &str = "ringwall.state";

pub fn of_project(project: &Project) -> Labels {
    Labels::from([
        (PROJECT.to_owned(), project.key().to_owned()),
        (ROOT.to_owned(), project.root().display().to_string()),
    ])
}
