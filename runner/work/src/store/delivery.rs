//! This module defines the facts about a run's work on the forge. They are a stored format.

use ringwall_base::git::Commit;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delivery {
    /// The forge's branch is at this commit. The runner either pushed it or saw it there.
    Pushed {
        commit: Commit,
    },
    /// The run has this pull request, whoever opened it.
    Opened {
        number: u64,
        url: String,
    },
    /// This CI check failed, so the pull request is not merged until the check has reported again.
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
