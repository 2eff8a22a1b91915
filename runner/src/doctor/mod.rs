//! This module checks each thing that Ringwall needs of a machine, and names the fix for what is
//! missing.

mod engine;
mod files;
mod history;
mod network;
mod probes;
mod stored;
mod tools;

use std::fmt::Display;

use ringwall_base::error;
use ringwall_base::project::Project;
use ringwall_protocol::page::Status;
use serde::Serialize;

pub use self::stored::repair;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

/// Runs every check. A check is listed as skipped if it needs something that an earlier one found
/// missing.
pub async fn examine(named_network: Option<&str>) -> Vec<Finding> {
    let project = Project::current();
    let (mut findings, policy) = files::examine(project.as_ref()).await;
    let project = project.ok();
    let has_state =
        findings.iter().any(|found| found.id == "state" && found.status == Status::Pass);
    findings.extend(stored::examine(project.as_ref().filter(|_| has_state)));
    findings.extend(tools::examine(project.as_ref()));
    let (of_engine, engine) = engine::examine().await;
    findings.extend(of_engine);
    findings.push(network::examine(engine.as_ref(), named_network).await);
    let landlock_optional = policy.is_some_and(|it| it.policy().sandbox.landlock_optional);
    findings.extend(probes::examine(engine.as_ref(), project.as_ref(), landlock_optional).await);
    findings
}

/// These constructors give every failure and every warning a fix.
impl Finding {
    fn pass(id: &'static str, detail: impl Display) -> Finding {
        Finding { id, status: Status::Pass, detail: format!("{detail:#}"), fix: None }
    }

    fn skip(id: &'static str, needs: &str) -> Finding {
        Finding { status: Status::Skip, ..Finding::pass(id, format_args!("needs {needs}")) }
    }

    /// Makes a warning, for a fault that affects only some uses of Ringwall.
    fn warn(id: &'static str, detail: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Warn, fix: Some(fix.to_string()), ..Finding::pass(id, detail) }
    }

    fn fail(id: &'static str, detail: impl Display, fix: impl Display) -> Finding {
        Finding { status: Status::Fail, ..Finding::warn(id, detail, fix) }
    }

    /// Makes a failure whose fix is the error's own hints, or `otherwise` if it has none.
    fn of_error(id: &'static str, error: &anyhow::Error, otherwise: impl Display) -> Finding {
        match error::hints(error) {
            [] => Finding::fail(id, error, otherwise),
            hints => Finding::fail(id, error, hints.join("; ")),
        }
    }
}
