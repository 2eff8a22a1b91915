//! Starts init in a running container, for a [`Resumable`] command.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use ringwall_sandbox::engine::{self, Command, Execs, Fault, Resumable, Stdio, Streams};
use ringwall_sandbox::paths::INIT;

use crate::client::{Client, ContainerId, Exec, ExecId, fault_of, strings};

struct InContainer(Client, ContainerId);

struct Started(Client, ExecId);

/// `action` is init's, and is `enter` or `confine`.
pub(crate) fn resumable(
    client: &Client,
    container: &ContainerId,
    action: &'static str,
    command: Command,
) -> Resumable {
    Resumable::new(InContainer(client.clone(), container.clone()), action, command)
}

#[async_trait]
impl Execs for InContainer {
    async fn start_init(
        &self,
        arguments: Vec<String>,
        env: BTreeMap<String, String>,
    ) -> Result<(Box<dyn engine::Exec>, Streams)> {
        let command = [strings(&[INIT]), arguments].concat();
        let exec = Exec { command, env, stdio: Stdio::Pipes, user: None };
        let (id, streams) = self.0.exec(&self.1, &exec).await?;
        Ok((Box::new(Started(self.0.clone(), id)), streams))
    }

    async fn outlasts(&self, error: &anyhow::Error) -> bool {
        fault_of(error) == Some(Fault::Cut) && self.0.reconnect().await
    }
}

#[async_trait]
impl engine::Exec for Started {
    async fn code(&self) -> Option<u8> {
        self.0.exec_code(&self.1).await.ok().flatten()
    }

    async fn wait(&self) -> Result<u8> {
        self.0.wait_exec(&self.1).await
    }
}
