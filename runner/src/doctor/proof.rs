//! This module starts a whole sandbox, and has it prove itself. Its policy allows no host, and its
//! project is a new one, which is deleted afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::removal::remove_all;
use ringwall_protocol::page::{Report, Status};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::engine::{Access, Labels, Share, Stdio};
use ringwall_sandbox::{Engine, Launcher, Options, Plan, WORKSPACE, remove_abandoned};

use super::DoctorCheck;
use super::probes::fresh_state_folder;

const ID: &str = "proof";

/// A report is some twenty short lines.
const MAX_REPORT_BYTES: usize = 1 << 20;

/// Proves a sandbox of the appliance's `image`, and also returns its report.
pub(super) async fn examine(
    engine: Arc<dyn Engine>,
    image: &str,
    network: Option<&str>,
    landlock_optional: bool,
    fix: &str,
) -> (DoctorCheck, Option<Report>) {
    let report = match in_new_project(engine, image, network, landlock_optional).await {
        Ok(report) => report,
        Err(error) => return (DoctorCheck::of_error(ID, &error, fix), None),
    };
    let failed = report.checks.iter().filter(|check| check.status == Status::Fail);
    let failed: Vec<_> = failed.map(|check| format!("{}: {}", check.id, check.detail)).collect();
    let check = match report.ok {
        true => DoctorCheck::pass(ID, "a sandbox started, and is proven"),
        false => DoctorCheck::fail(ID, failed.join("\n"), fix),
    };
    (check, Some(report))
}

async fn in_new_project(
    engine: Arc<dyn Engine>,
    image: &str,
    network: Option<&str>,
    landlock_optional: bool,
) -> Result<Report> {
    let folder = fresh_state_folder()?;
    let project = Project::at(folder.path())?;
    let options = Options { network: network.map(str::to_owned), ..Options::default() };
    let launcher = Launcher::new(engine, &project, options);
    let report = prove(&launcher, image, landlock_optional).await;
    remove_abandoned(launcher.engine(), &project).await?;
    launcher.engine().clean_up(&project).await?;
    let removed = remove_all(project.state().path());
    report.and_then(|report| Ok(removed.map(|()| report)?))
}

async fn prove(launcher: &Launcher, image: &str, landlock_optional: bool) -> Result<Report> {
    let project = launcher.project();
    let landlock = if landlock_optional { "optional" } else { "required" };
    let policy = format!("version = 1\nsandbox.landlock = '{landlock}'\n");
    let workspace = project.state().folder("workspace")?;
    launcher.user().own(&workspace)?;
    let plan = Plan {
        purpose: "doctor".to_owned(),
        accepted: Snapshot::of(project, Some(&policy))?,
        adjust: Arc::new(Ok),
        image: image.to_owned(),
        home: project.state().path().join("home"),
        home_links: Vec::new(),
        shares: vec![Share::new(workspace, WORKSPACE, Access::Write)],
        working_dir: WORKSPACE.to_owned(),
        env: BTreeMap::new(),
        labels: Labels::new(),
    };
    let (_sandbox, streams) = launcher.start(plan, &["prove", "--json"], Stdio::Pipes).await?;
    let (stdout, stderr) = streams.output.collect(MAX_REPORT_BYTES).await?;
    let said = || format!("init gave no report: {}", String::from_utf8_lossy(&stderr).trim());
    serde_json::from_slice(&stdout).with_context(said)
}
