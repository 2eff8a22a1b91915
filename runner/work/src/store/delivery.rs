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
    /// The forge has cost the run this many rounds. The latest such fact counts.
    Rounds {
        all: u32,
        /// No person asked for the last this many.
        unasked: u32,
    },
    /// The run has put this commit into the merge queue, or it has left. The latest such fact
    /// counts.
    Queue {
        commit: Commit,
        place: QueuePlace,
    },
    Merged,
    Closed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueuePlace {
    Entered,
    /// The run took it out, and will put it back when nothing stands in the way.
    Withdrawn,
    /// It left without a merge, and only a person's command puts it back.
    Dropped,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_of_rounds_and_of_a_place_in_the_queue_are_still_read() {
        let read = |text: &str| serde_json::from_str::<Delivery>(text).unwrap();
        let rounds = Delivery::Rounds { all: 2, unasked: 1 };
        assert_eq!(read(r#"{"type": "rounds", "all": 2, "unasked": 1}"#), rounds);
        let commit: Commit = "a".repeat(40).parse().unwrap();
        for (name, place) in [
            ("entered", QueuePlace::Entered),
            ("withdrawn", QueuePlace::Withdrawn),
            ("dropped", QueuePlace::Dropped),
        ] {
            let text = format!(r#"{{"type": "queue", "commit": "{commit}", "place": "{name}"}}"#);
            assert_eq!(read(&text), Delivery::Queue { commit: commit.clone(), place });
        }
    }
}
