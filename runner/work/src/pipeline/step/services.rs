//! The services that the policy lists as `exclusive` are used by one step at a time.

use std::fs::File;

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_policy::{Destination, Service};
use tokio::time::sleep;

use crate::pipeline::run::CHECK_INTERVAL;
use crate::pipeline::{Halts, ProjectContext, RunLog};
use crate::store::Event;

/// Waits until a role has its exclusive services to itself, and returns their locks. It takes all
/// of them or none, so that two steps cannot each wait for the other.
pub(super) async fn lock_all(
    context: &ProjectContext,
    role: &str,
    log: &RunLog,
    halts: Halts<'_>,
) -> Result<Vec<File>> {
    let share = context.roles().share(role)?;
    let mut services: Vec<&Service> = Vec::new();
    for service in &share.policy().services {
        let is_exclusive = context.pipeline().exclusive.contains(&service.name);
        if is_exclusive && services.iter().all(|other| other.to != service.to) {
            services.push(service);
        }
    }
    let try_all = || -> Result<Option<Vec<File>>> {
        services.iter().map(|service| try_lock(&context.project, service)).collect()
    };
    if let Some(locks) = try_all()? {
        return Ok(locks);
    }
    let names: Vec<_> = services.iter().map(|service| service.name.as_str()).collect();
    let reason = format!("its turn at {}", names.join(", "));
    log.record(Event::Waiting { reason, until: None })?;
    let locked = halts.unless_halted(async {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Some(locks) = try_all()? {
                return Ok(locks);
            }
        }
    });
    let locks = locked.await?;
    log.record(Event::Working).map(|()| locks)
}

/// Locks a service, unless another step has it. A port of this machine, or of a sibling container,
/// has one lock for all projects.
fn try_lock(project: &Project, service: &Service) -> Result<Option<File>> {
    let name = match &service.to {
        Destination::Host(port) => format!("host-{port}"),
        Destination::Sibling(name, port) => format!("{name}-{port}"),
        Destination::Compose(_) => format!("{}-{}", project.key(), service.name),
    };
    let folder = state::state_home()?.join("services");
    state::make_private_folder(&folder)?;
    state::lock_if_free(File::create(folder.join(name))?).context("cannot lock a service")
}
