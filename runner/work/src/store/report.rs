//! This module defines what a step leaves in the event log: what the agent said, and what the
//! runner concluded.

use std::collections::BTreeMap;

use ringwall_base::git::Commit;
use ringwall_policy::Severity;
use serde::{Deserialize, Serialize};

use super::Cause;

/// An outcome is the JSON block that ends an agent's reply. None of it is trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub outcome: Claim,
    pub summary: String,
    pub questions: Vec<String>,
    /// These are the things that a person should do once the work has landed.
    pub afterwards: Vec<String>,
    pub decisions: Vec<Choice>,
    pub findings: Vec<Finding>,
    pub declines: Vec<Decline>,
    pub send_back: Option<Objection>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    Done,
    NeedsHuman,
    #[default]
    Failed,
}

/// A choice is what an agent decided by itself where the spec was unclear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub summary: String,
    /// This is true if the agent thinks that a person should know.
    pub flagged: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decline {
    pub finding: String,
    pub reason: String,
}

/// With an objection, the implementer says that it cannot build on the plan or on a test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    pub to: String,
    pub reason: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// Once the runner has judged the finding, no other finding of the run has this id.
    pub id: String,
    pub blocking: bool,
    pub summary: String,
    #[serde(with = "severity")]
    pub severity: Option<Severity>,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// This is the id of an earlier finding that this one raises again.
    pub repeats: Option<String>,
    /// This names the stage, or the source outside the pipeline, that raised the finding.
    pub source: String,
    /// This names the stage that must deal with the finding.
    pub owner: String,
    pub standing: Standing,
    /// This says why the finding has its standing.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    #[default]
    Open,
    /// The finding's owner will not act on it.
    Declined,
    /// The finding was raised again, so a person must decide.
    Disputed,
    /// The next review no longer raised the finding.
    Closed,
    /// A person let the work go on in spite of the finding.
    Waived,
    /// The runner did not count the finding.
    Dropped,
}

/// A report says how a step ended, as the runner itself observed it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepReport {
    pub verdict: StepVerdict,
    pub summary: String,
    /// This is the work's last commit, if this step's commits were taken.
    pub head: Option<Commit>,
    /// This is the agent's own last commit, if the work has a signed copy in its place.
    pub unsigned: Option<Commit>,
    /// These are the tests that the tester wrote, which no other role may change.
    pub tests: Vec<String>,
    pub gates: Vec<GateResult>,
    /// These are the findings that are new, or whose standing this step changed.
    pub findings: Vec<Finding>,
    pub choices: Vec<Choice>,
    pub afterwards: Vec<String>,
    /// This is true if the agent left uncommitted changes, which were not taken.
    pub uncommitted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepVerdict {
    #[default]
    Passed,
    /// These stages must work again, which costs a round.
    SentBack {
        to: Vec<String>,
        reason: String,
    },
    Asked {
        about: QuestionTopic,
        question: String,
    },
    /// The commits could not land, and wait for a person to merge them.
    Held {
        reason: String,
    },
    Failed {
        cause: Cause,
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionTopic {
    /// The agent cannot go on without a written answer.
    Question,
    /// The agents cannot settle some findings, and need a yes or a no.
    Dispute,
    /// The work changes protected paths, and needs a yes or a no.
    Protected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub run: String,
    /// The exit code is absent if the runner had to stop the gate.
    pub exit: Option<u8>,
    pub seconds: f64,
    /// This is the end of what the gate printed, if it failed.
    pub output: String,
    /// This is a shorter end of what the gate printed, if it passed. Reviewers are shown it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub passed_output: String,
}

impl GateResult {
    pub fn passed(&self) -> bool {
        self.exit == Some(0)
    }
}

/// This sums up one sandbox's audit log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EgressSummary {
    pub sandbox: String,
    /// This is true if the sandbox ran the project's `setup`, and not the step's own work.
    pub setup: bool,
    /// This is the result of the sandbox's first proof, if it had one.
    pub proof: Option<ringwall_protocol::page::Report>,
    pub policy_digest: Option<String>,
    /// This maps each host to its number of connections and requests.
    pub contacted: BTreeMap<String, u64>,
    pub refused: BTreeMap<String, u64>,
    /// This and `received` count the bytes to and from each host, on connections that have ended.
    pub sent: BTreeMap<String, u64>,
    pub received: BTreeMap<String, u64>,
    pub audit_head: Option<ringwall_protocol::audit::Head>,
    /// The proxy has measured this of the calls to models.
    pub spent: Option<ringwall_sandbox::audit::Spent>,
}

mod severity {
    use ringwall_policy::Severity;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        severity: &Option<Severity>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        severity.map(Severity::name).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Severity>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.as_deref().and_then(Severity::named))
    }
}
