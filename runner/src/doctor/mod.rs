//! This module checks each thing that Ringwall needs of a machine, and names the fix for what is
//! missing.

mod advice;
mod audit_logs;
mod cluster;
mod damage;
mod engine;
mod files;
mod history;
mod network;
mod probes;
mod proof;
mod stored;
mod tools;
mod units;

use std::fmt::Display;

use ringwall_base::error;
use ringwall_base::project::Project;
use ringwall_base::user::User;
use ringwall_docker::Platform;
use ringwall_policy::EngineKind;
use ringwall_protocol::page::{Report, Status};
use serde::Serialize;

use self::engine::FoundEngine;
pub use self::stored::repair;

/// This is all that a bug report needs to say of a machine.
#[derive(Debug, Serialize)]
pub struct Examination {
    pub ok: bool,
    pub checks: Vec<DoctorCheck>,
    runner: Runner,
    engine: Option<Platform>,
    proof: Option<Report>,
}

#[derive(Debug, Serialize)]
struct Runner {
    version: &'static str,
    system: &'static str,
    kernel: String,
    architecture: &'static str,
    /// Sandboxes run as this `UID:GID`.
    user: String,
}

#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    pub id: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

/// Runs every check. A check is listed as skipped if it needs something that an earlier one found
/// missing.
pub async fn examine(named_network: Option<&str>) -> Examination {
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
    let landlock_optional =
        policy.is_some_and(|snapshot| snapshot.policy().sandbox.landlock_optional);
    let (platform, report) = match crate::engine::kind() {
        EngineKind::Docker => {
            examine_docker(&mut checks, project.as_ref(), named_network, landlock_optional).await
        }
        EngineKind::Kubernetes => {
            checks.extend(tools::of_git(project.as_ref()));
            (None, cluster::examine(&mut checks, landlock_optional).await)
        }
    };
    Examination {
        ok: checks.iter().all(|check| check.status != Status::Fail),
        checks,
        runner: Runner {
            version: env!("CARGO_PKG_VERSION"),
            system: std::env::consts::OS,
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            architecture: std::env::consts::ARCH,
            user: User::current().to_string(),
        },
        engine: platform,
        proof: report,
    }
}

/// Adds the checks of Docker or Podman. It gives what that says of itself, and the proof's report.
async fn examine_docker(
    checks: &mut Vec<DoctorCheck>,
    project: Option<&Project>,
    named_network: Option<&str>,
    landlock_optional: bool,
) -> (Option<Platform>, Option<Report>) {
    checks.extend(tools::examine(project));
    let (of_engine, engine) = engine::examine().await;
    checks.extend(of_engine);
    checks
        .push(network::examine(engine.as_ref().map(|engine| &*engine.docker), named_network).await);
    let mut report = None;
    match appliance(engine.as_ref(), checks).await {
        Err(needs) => {
            let untried = probes::CHECKS.into_iter().chain(["proof"]);
            checks.extend(untried.map(|id| DoctorCheck::skip(id, needs)));
        }
        Ok((engine, image)) => {
            checks.extend(probes::examine(engine, &image, project, landlock_optional).await);
            let check;
            (check, report) = match checks.iter().find(|check| stops_every_sandbox(check)) {
                Some(failed) => {
                    (DoctorCheck::skip("proof", &format!("`{}` to pass", failed.id)), None)
                }
                None => {
                    let fix = advice::fix(advice::Trial::Proof, &engine.platform);
                    proof::examine(
                        engine.docker.clone(),
                        &image,
                        named_network,
                        landlock_optional,
                        fix,
                    )
                    .await
                }
            };
            checks.push(check);
        }
    }
    (engine.map(|engine| engine.platform), report)
}

/// Adds the check `images`. It gives the appliance's image, or else names what is missing.
async fn appliance<'a>(
    engine: Option<&'a FoundEngine>,
    checks: &mut Vec<DoctorCheck>,
) -> Result<(&'a FoundEngine, String), &'static str> {
    let Some(engine) = engine else {
        checks.push(DoctorCheck::skip("images", "the engine"));
        return Err("the engine");
    };
    let image = async { engine.docker.builder(false).await?.appliance().await }.await;
    let fix = "mend the cause, and try it with `ringwall image build appliance`";
    checks.push(match &image {
        Ok(image) => DoctorCheck::pass("images", image),
        Err(error) => DoctorCheck::of_error("images", error, fix),
    });
    image.map(|image| (engine, image)).map_err(|_| "the appliance image")
}

fn stops_every_sandbox(check: &DoctorCheck) -> bool {
    let mut needed = ["state", "baseline", "network"].into_iter().chain(probes::CHECKS);
    check.status == Status::Fail && needed.any(|id| id == check.id)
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
