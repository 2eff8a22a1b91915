//! This module checks each thing that Ringwall needs of a machine, and names the fix for what is
//! missing.

mod audit_logs;
mod damage;
mod engine;
mod files;
mod history;
mod network;
mod probes;
mod stored;
mod tools;
mod units;

use std::fmt::Display;

use ringwall_base::error;
use ringwall_base::project::Project;
use ringwall_protocol::page::Status;
use serde::Serialize;

pub use self::stored::repair;

#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    pub id: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

/// Runs every check. A check is listed as skipped if it needs something that an earlier one found
/// missing.
pub async fn examine(named_network: Option<&str>) -> Vec<DoctorCheck> {
    let project = Project::current();
    let (mut checks, policy) = files::examine(project.as_ref()).await;
    let project = project.ok();
    let has_state = checks.iter().any(|check| check.id == "state" && check.status == Status::Pass);
    checks.extend(match project.as_ref().filter(|_| has_state) {
        Some(project) => [
            history::examine(),
            stored::examine(project),
            units::examine(project),
            audit_logs::examine(project),
        ],
        None => ["history", "stored", "units", "logs"]
            .map(|id| DoctorCheck::skip(id, "the state folder")),
    });
    checks.extend(tools::examine(project.as_ref()));
    let (of_engine, engine) = engine::examine().await;
    checks.extend(of_engine);
    checks.push(network::examine(engine.as_ref(), named_network).await);
    let landlock_optional =
        policy.is_some_and(|snapshot| snapshot.policy().sandbox.landlock_optional);
    checks.extend(probes::examine(engine.as_ref(), project.as_ref(), landlock_optional).await);
    checks
}

/// These constructors give every failure and every warning a fix.
impl DoctorCheck {
    fn pass(id: &'static str, detail: impl Display) -> DoctorCheck {
        DoctorCheck { id, status: Status::Pass, detail: format!("{detail:#}"), fix: None }
    }

    fn skip(id: &'static str, needs: &str) -> DoctorCheck {
        DoctorCheck { status: Status::Skip, ..DoctorCheck::pass(id, format_args!("needs {needs}")) }
    }

    /// Makes a warning, for a fault that affects only some uses of Ringwall.
    fn warn(id: &'static str, detail: impl Display, fix: impl Display) -> DoctorCheck {
        DoctorCheck {
            status: Status::Warn,
            fix: Some(fix.to_string()),
            ..DoctorCheck::pass(id, detail)
        }
    }

    fn fail(id: &'static str, detail: impl Display, fix: impl Display) -> DoctorCheck {
        DoctorCheck { status: Status::Fail, ..DoctorCheck::warn(id, detail, fix) }
    }

    /// Makes a failure whose fix is the error's own hints, or `otherwise` if it has none.
    fn of_error(id: &'static str, error: &anyhow::Error, otherwise: impl Display) -> DoctorCheck {
        match error::hints(error) {
            [] => DoctorCheck::fail(id, error, otherwise),
            hints => DoctorCheck::fail(id, error, hints.join("; ")),
        }
    }
}
