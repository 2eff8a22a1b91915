//! This module starts fresh copies of Compose services in the cell. Each is confined by init as the
//! agent is: it is never root, has no capability, and has no way out but the same proxy.

use anyhow::{Result, bail};
use futures_util::future::join_all;
use ringwall_base::error::{Cause, Failure, caused_by};
use ringwall_sandbox::compose_files::ServiceCopy;
use ringwall_sandbox::engine::Description;
use ringwall_sandbox::paths::INIT;
use ringwall_sandbox::services::copies::{self, CopyPlan, READY_WITHIN, WantedCopy};
use tokio::time::timeout;

use crate::client::{Client, Container, ContainerId, Mount, cut};
use crate::containers::Containers;
use crate::instance::bridge;
use crate::{Docker, labels};

/// Starts the policy's copies, and returns when each listens on its ports.
pub(crate) async fn start(
    docker: &Docker,
    sandbox: &Description,
    containers: &Containers,
    wall: &ContainerId,
) -> Result<()> {
    let client = docker.client().await?;
    let wanted = WantedCopy::all(sandbox.policy.policy())?;
    let starts =
        wanted.iter().enumerate().map(|(index, WantedCopy { name, service, ports })| async move {
            let container = docker.describe_copy(sandbox, &containers.agent, service).await?;
            let id = containers.create(client, &format!("copy{index}"), &container).await?;
            client.start(&id).await?;
            let fault = tokio::select! {
                ready = timeout(READY_WITHIN, listening(client, wall, ports)) => match ready {
                    Ok(listening) => return listening,
                    Err(_) => format!("did not listen on {ports:?} within {READY_WITHIN:?}"),
                },
                code = client.wait(&id) => format!("ended with code {}", code?),
            };
            bail!(failure(client, &id, &format!("the copy of `{name}` {fault}")).await?)
        });
    join_all(starts).await.into_iter().collect()
}

/// Waits until something listens on each of the cell's `ports`.
async fn listening(client: &Client, wall: &ContainerId, ports: &[u16]) -> Result<()> {
    copies::await_listeners(bridge(client, wall).await?, ports).await.map_err(cut)
}

async fn failure(client: &Client, copy: &ContainerId, fault: &str) -> Result<Failure> {
    let said = client.log_tail(copy).await?;
    Ok(copies::failure(fault, &said, client.ran_out_of_memory(copy).await?))
}

impl Docker {
    /// Gives the container of a copy in the cell of `agent`.
    pub async fn describe_copy(
        &self,
        sandbox: &Description,
        agent: &Container,
        copy: &ServiceCopy,
    ) -> Result<Container> {
        let image = self
            .builder(false)
            .await?
            .config(&copy.image)
            .await
            .map_err(caused_by(Cause::Image))?;
        let support_files = self.support_files(&sandbox.project, sandbox.user, &copy.image).await?;
        let accounts = std::fs::read_to_string(&support_files.passwd)?;
        let user = (sandbox.user.uid(), sandbox.user.gid());
        let plan = CopyPlan::of(copy, &image, &accounts, user, &sandbox.shares);

        let mut mounts = support_files.mounts();
        mounts.extend(plan.shares.iter().map(Mount::from));
        for names in crate::cell_names::mounts(agent) {
            if mounts.iter().all(|mount| mount.target() != names.target()) {
                mounts.push(names.clone());
            }
        }
        for target in &plan.scratch {
            if mounts.iter().all(|mount| mount.target() != target) {
                let options = "exec,mode=1777".to_owned();
                mounts.push(Mount::Tmpfs { target: target.to_owned(), options, is_owned: true });
            }
        }

        Ok(Container {
            image: copy.image.clone(),
            entrypoint: Some([INIT, "confine", "--"].map(str::to_owned).into()),
            command: plan.command,
            user: Some(format!("{}:{}", plan.user.0, plan.user.1)),
            working_dir: copy.working_dir.clone(),
            writable_root: true,
            network: agent.network.clone(),
            limits: agent.limits,
            shared_memory: agent.shared_memory,
            env: plan.env,
            labels: labels::of_part(&agent.labels, "copy"),
            mounts,
            ..Container::default()
        })
    }
}
