//! The labels that every sandbox has. An engine finds sandboxes by them, after a crash too.

use ringwall_base::project::Project;

use crate::engine::Labels;

/// This holds the project's key.
pub const PROJECT: &str = "ringwall.project";
/// This holds the project's path, for people who read the engine's listings.
pub const ROOT: &str = "ringwall.root";
/// This holds the sandbox's id, which names its folder.
pub const SANDBOX: &str = "ringwall.sandbox";
pub const PURPOSE: &str = "ringwall.purpose";
/// This holds the port on which the proxy serves metrics.
pub const METRICS_PORT: &str = "ringwall.metrics-port";

pub fn of_project(project: &Project) -> Labels {
    Labels::from([
        (PROJECT.to_owned(), project.key().to_owned()),
        (ROOT.to_owned(), project.root().display().to_string()),
    ])
}
