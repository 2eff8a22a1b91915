//! What became of a run's work on the forge. This is a stored format.

use ringwall_base::git::Commit;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delivery {
    /// The forge's branch is at this commit, by the runner's push or with its knowledge.
    Pushed {
        commit: Commit,
    },
    /// The run's pull request, whoever opened it.
    Opened {
        number: u64,
        url: String,
    },
    /// From now on the pull request does not merge until this check has reported again.
    CheckFailed {
        name: String,
    },
    /// A comment asked for this review.
    Requested {
        comment: u64,
    },
    Merged,
    Closed,
    #[serde(other)]
    Unknown,
}
