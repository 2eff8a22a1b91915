//! This module answers a reviewer's first question: where can data go, and under whose account?

use ringwall_policy::{Mode, Policy, Web, receivers, wording};
use serde::Serialize;

use super::egress::WayOut;

#[derive(Serialize)]
pub(super) struct Destination {
    reach: Reach,
    /// This is an allow entry, or words for the places behind one.
    place: String,
    /// This says who gets what the agent sends.
    receiver: String,
    account: &'static str,
}

/// The widest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Reach {
    /// A stranger can arrange to get the data.
    Anyone,
    /// Ringwall does not know who can get what is sent there.
    Unknown,
    /// Only parties that the policy names get it.
    Named,
    /// The agent can only ask for things.
    Reading,
}

const ANY_ACCOUNT: &str = "any";
const NO_ACCOUNT: &str = "none";
const OWN_ACCOUNT: &str = "yours only";

pub(super) fn list(policy: &Policy, ways_out: &[WayOut]) -> Vec<Destination> {
    let mut all: Vec<_> = ways_out.iter().map(|way| of_way(policy, way)).collect();
    let mut add = |reach, place: String, receiver: &str, account| {
        all.push(Destination { reach, place, receiver: receiver.to_owned(), account });
    };
    if policy.snapshot.learn {
        add(
            Reach::Anyone,
            "every public host".into(),
            "anyone, while hosts are learned",
            ANY_ACCOUNT,
        );
    } else if policy.network.mode == Mode::Ask {
        add(Reach::Unknown, "any host that a person allows".into(), "whoever runs it", ANY_ACCOUNT);
    }
    for way in ways_out.iter().filter(|way| way.is_model_api) {
        let entry = &way.entry;
        match way.web(policy) {
            Web::Any => {
                let receiver = "anyone, since the provider fetches for the agent";
                add(Reach::Anyone, format!("any host, through {entry}"), receiver, ANY_ACCOUNT);
            }
            Web::Search => {
                let receiver = "the provider's search engine gets the words of each search";
                add(Reach::Named, format!("web search, through {entry}"), receiver, NO_ACCOUNT);
            }
            Web::None => {}
        }
    }
    all.sort_by_key(|destination| destination.reach);
    all
}

fn of_way(policy: &Policy, way: &WayOut) -> Destination {
    let rules = way.rules.as_deref();
    let pushes: Vec<_> = wording::pushes(rules.unwrap_or_default()).collect();
    let only_reads = rules.is_some_and(|rules| rules.iter().all(|rule| rule.only_reads()));
    let is_open = way.service.is_none() && receivers::is_open(&way.parsed.pattern, policy.index());
    let only_pushes =
        || rules.into_iter().flatten().all(|rule| rule.only_reads() || rule.right().is_some());
    let (reach, receiver) = if only_reads {
        (Reach::Reading, "whoever runs it sees what is asked for".to_owned())
    } else if is_open || way.is_open_to_any_account() {
        (Reach::Anyone, "anyone with an account, a repository or a page there".to_owned())
    } else if !pushes.is_empty() && only_pushes() {
        let mut names: Vec<_> = pushes.iter().map(|right| right.repository.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        (Reach::Named, format!("whoever can read {}", names.join(", ")))
    } else if way.is_model_api && (way.own_account || way.service.is_some()) {
        (Reach::Named, "whoever runs the model".to_owned())
    } else {
        (Reach::Unknown, "whoever runs it, and whoever it passes data on to".to_owned())
    };
    let account = if way.own_account { OWN_ACCOUNT } else { ANY_ACCOUNT };
    Destination { reach, place: way.entry.clone(), receiver, account }
}
