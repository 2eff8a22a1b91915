//! What the forge can send back to the implementer.

use std::fmt;

use ringwall_base::excerpt::Tail;
use ringwall_base::git::Commit;

use super::threads::{self, Request};
use crate::forge::{CiCheck, Forge};
use crate::pipeline::step::MAX_OUTPUT_BYTES;
use crate::store::Finding;

/// Each part has the id of its finding, which names the code that it was seen on.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trouble {
    Conflict { id: String, base: Commit },
    Checks(Vec<(String, CiCheck)>),
    Threads(Vec<Request>),
}

impl Trouble {
    pub(super) fn source(&self) -> &'static str {
        match self {
            Trouble::Conflict { .. } => "conflict",
            Trouble::Checks(_) => crate::store::FAILED_CHECKS,
            Trouble::Threads(_) => threads::SOURCE,
        }
    }

    pub(super) fn ids(&self) -> Vec<String> {
        match self {
            Trouble::Conflict { id, .. } => vec![id.clone()],
            Trouble::Checks(failed) => failed.iter().map(|(id, _)| id.clone()).collect(),
            Trouble::Threads(requests) => requests.iter().map(|it| it.id.clone()).collect(),
        }
    }

    pub(super) fn findings(self, forge: &Forge) -> Vec<Finding> {
        let finding = |id, summary| Finding { id, summary, blocking: true, ..Finding::default() };
        match self {
            Trouble::Conflict { id, base } => {
                let onto = &forge.base;
                let what = format!(
                    "The work conflicts with {onto}. Run `git merge {base}`, resolve each conflict so that both sides keep their purpose, and commit."
                );
                vec![finding(id, what)]
            }
            Trouble::Checks(failed) => {
                let told = |(id, check): (String, CiCheck)| {
                    let log = forge
                        .log(&check)
                        .unwrap_or_else(|error| Some(format!("(no log: {error})")));
                    let mut output = Tail::new(MAX_OUTPUT_BYTES);
                    output
                        .push(format!("{}\n{}", check.detail, log.unwrap_or_default()).as_bytes());
                    finding(
                        id,
                        format!(
                            "The forge's check {:?} failed:\n{}",
                            check.name,
                            output.text().trim()
                        ),
                    )
                };
                failed.into_iter().map(told).collect()
            }
            Trouble::Threads(requests) => requests.into_iter().map(Request::finding).collect(),
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trouble::Conflict { .. } => f.write_str("it conflicts with its base"),
            Trouble::Checks(failed) => {
                let names: Vec<_> = failed.iter().map(|(_, check)| check.name.as_str()).collect();
                write!(f, "the check {} fails", names.join(", "))
            }
            Trouble::Threads(_) => f.write_str("it has review threads"),
        }
    }
}
