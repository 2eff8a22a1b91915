//! What any process can ask of a running sandbox, whoever started it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::state::SandboxFolder;
use ringwall_protocol::control::{Request, Response, Status};

use crate::engine::{Instance, Labels};

/// A sandbox that an engine has started and not yet removed.
#[derive(Clone, Debug)]
pub struct Live {
    pub folder: SandboxFolder,
    pub labels: Labels,
    pub instance: Arc<dyn Instance>,
}

impl Live {
    /// Tells the proxy to do something, and fails with its reason if it will not.
    pub async fn order(&self, request: &Request) -> Result<()> {
        match self.control(request).await? {
            Response::Error { message } => bail!(Failure::no(message)),
            Response::Done | Response::Status(_) => Ok(()),
        }
    }

    pub async fn status(&self) -> Result<Status> {
        match self.control(&Request::Status).await? {
            Response::Status(status) => Ok(status),
            other => bail!("the proxy gave no status, but {other:?}"),
        }
    }

    async fn control(&self, request: &Request) -> Result<Response> {
        let silent = || format!("the proxy of sandbox {} does not answer", self.folder.id());
        self.instance.control(request).await.with_context(silent)
    }
}
