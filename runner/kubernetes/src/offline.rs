//! A pod for Ringwall's own scripts. Its wall takes the link as any does, and no proxy ever starts.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use ringwall_base::state::random_id;
use ringwall_protocol::pod::Lease;
use ringwall_sandbox::engine::{
    Command, Finished, Labels, Limits, Offline, Process, Resumable, Share,
};

use crate::instance::InAgent;
use crate::job::{AGENT, CellContainer};
use crate::launch::Launch;
use crate::pod::Pod;
use crate::record::Record;
use crate::{Kubernetes, job_of};

pub(crate) struct OfflinePod {
    pub(crate) engine: Kubernetes,
    pub(crate) pod: Arc<Pod>,
}

impl Kubernetes {
    pub(crate) async fn describe_offline(
        &self,
        labels: Labels,
        image: &str,
        limits: Limits,
        shares: &[Share],
    ) -> Result<Launch> {
        let lease = self.lease()?;
        // No runner adopts such a pod, so it need not wait long for one.
        let lease = Lease { life_seconds: lease.network_seconds, ..lease };
        let job = job_of(&format!("read-{}", random_id()?));
        let record = Record::new(job, self.cluster().await?.place, labels, lease, image, shares);
        let mut launch = Launch::new(record, shares);
        launch.cell.push(CellContainer {
            env: ["HOME", "TMPDIR"].map(|name| (name.into(), "/tmp".into())).into(),
            working_dir: Some("/".to_owned()),
            ..launch.container(AGENT, image, limits, shares)?
        });
        Ok(launch)
    }

    pub(crate) async fn launch_offline(&self, launch: Launch) -> Result<OfflinePod> {
        let pod = self.launch(launch).await?;
        self.keep(&pod);
        Ok(OfflinePod { engine: self.clone(), pod })
    }
}

#[async_trait]
impl Offline for OfflinePod {
    async fn run(&self, command: Command, limit: u64) -> Result<Finished> {
        let mut process = Resumable::new(InAgent(self.pod.clone()), "confine", command);
        self.pod.while_there(AGENT, <dyn Process>::finish(&mut process, limit)).await
    }

    async fn stop(self: Box<Self>) -> Result<()> {
        self.engine.finish(&self.pod.record).await
    }
}
