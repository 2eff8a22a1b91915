//! The labels on containers, volumes and networks: those of every sandbox, and two more.

use ringwall_sandbox::engine::Labels;
pub(crate) use ringwall_sandbox::labels::{PROJECT, SANDBOX, of_project};

/// This says which part of its sandbox a container or volume is, such as `wall`, `proxy` or `agent`.
pub const PART: &str = "ringwall.part";
/// On a network, this holds the state folder of the user who made it.
pub(crate) const STATE: &str = "ringwall.state";

pub fn of_part(labels: &Labels, part: &str) -> Labels {
    let mut labels = labels.clone();
    labels.insert(PART.to_owned(), part.to_owned());
    labels
}
