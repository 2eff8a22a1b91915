//! What a step leaves in the log: the agent's word, and what the runner made of it.

use std::collections::BTreeMap;

use ringwall_base::git::Commit;
use ringwall_policy::Severity;
use serde::{Deserialize, Serialize};

use super::Cause;

/// The block that ends an agent's answer. None of it is trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub outcome: Claim,
    pub summary: String,
    pub questions: Vec<String>,
    /// What a person should do once the work has landed.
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

/// What an agent picked where the spec was unclear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub summary: String,
    /// The agent thinks that a person should know.
    pub flagged: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decline {
    pub finding: String,
    pub reason: String,
}

/// The implementer cannot build on the plan, or on a test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    pub to: String,
    pub reason: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// Once judged, no other finding of the run has it.
    pub id: String,
    pub blocking: bool,
    pub summary: String,
    #[serde(with = "severity")]
    pub severity: Option<Severity>,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The id of an earlier finding that this one raises again.
    pub repeats: Option<String>,
    /// The stage, or the source outside the pipeline, that raised it.
    pub source: String,
    /// The stage that must deal with it.
    pub owner: String,
    pub standing: Standing,
    /// Why it has that standing.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    #[default]
    Open,
    /// Its owner will not act on it.
    Declined,
    /// It came back, so a person must decide.
    Disputed,
    /// The next review no longer raised it.
    Closed,
    /// A person let the work go on in spite of it.
    Waived,
    /// The runner did not count it.
    Dropped,
}

/// How a step ended, by the runner's own observation.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepReport {
    pub verdict: StepVerdict,
    pub summary: String,
    /// The work's last commit, if this step's commits were taken.
    pub head: Option<Commit>,
    /// The tests that the tester wrote, which no other role may change.
    pub tests: Vec<String>,
    pub gates: Vec<GateResult>,
    /// Findings that are new, or whose standing this step changed.
    pub findings: Vec<Finding>,
    pub choices: Vec<Choice>,
    pub afterwards: Vec<String>,
    /// It left changes that it did not commit, and they were not taken.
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
    /// The agent cannot go on. It takes an answer in words.
    Question,
    /// Findings that agents cannot settle. It takes a yes or a no.
    Dispute,
    /// A change to protected paths. It takes a yes or a no.
    Protected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub run: String,
    /// Absent if the runner had to stop it.
    pub exit: Option<u8>,
    pub seconds: f64,
    /// The end of what a failed gate printed.
    pub output: String,
}

impl GateResult {
    pub fn passed(&self) -> bool {
        self.exit == Some(0)
    }
}

/// What one sandbox's audit log shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EgressSummary {
    pub sandbox: String,
    /// It ran the project's `setup`, and not the step's own work.
    pub setup: bool,
    /// The first proof's result. Absent if there was none.
    pub proof: Option<ringwall_protocol::page::Report>,
    pub policy_digest: Option<String>,
    /// Each host, with its number of connections and requests.
    pub contacted: BTreeMap<String, u64>,
    pub refused: BTreeMap<String, u64>,
    /// Bytes to and from each host, on connections that have ended.
    pub sent: BTreeMap<String, u64>,
    pub received: BTreeMap<String, u64>,
    pub audit_head: Option<ringwall_protocol::audit::Head>,
}

mod severity {
    use ringwall_policy::Severity;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        it: &Option<Severity>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        it.map(Severity::name).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Severity>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.as_deref().and_then(Severity::named))
    }
}
