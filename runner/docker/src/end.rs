//! Ends a sandbox as quickly as is safe, and leaves the slow part of its removal for later.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_protocol::audit::{Fields, LogEvent, LogFields};
use ringwall_sandbox::audit::AuditReader;
use tokio::time::{sleep, timeout};

use crate::client::{Client, ContainerId, ListedContainer};
use crate::find::PROXY_GRACE;
use crate::{labels, transfer};

/// The proxy's last record is waited for at every end, so it is looked for often.
const LOG_POLL: Duration = Duration::from_millis(2);

pub(crate) async fn end(client: &Client, project: &Project, folder: &SandboxFolder) -> Result<()> {
    let ours = [(labels::PROJECT, project.key()), (labels::SANDBOX, folder.id())];
    let containers = client.containers(&ours).await?;
    let ends = containers.iter().map(|ListedContainer { id, labels, running, .. }| async move {
        match (labels.get(labels::PART).map(String::as_str), running) {
            (Some("proxy"), true) if stop_proxy(client, id, folder).await? => Ok(()),
            // The wall runs no untrusted code and writes no share, so nothing waits for its end.
            (Some("wall"), _) => client.signal(id, "SIGTERM").await,
            (Some("agent"), false) => Ok(()),
            (Some("agent"), true) => {
                client.signal(id, "SIGKILL").await?;
                client.wait(id).await.map(drop)
            }
            // A copy of a service, or a proxy that has failed, could be started again.
            _ => client.remove(id).await,
        }
    });
    join_all(ends).await.into_iter().collect::<Result<()>>()?;
    transfer::finish(client, &transfer::volume_name(project, folder.id())).await
}

/// Says whether the proxy stopped in good order. Its last record shows that well before the engine
/// has taken its network down and says so.
async fn stop_proxy(client: &Client, proxy: &ContainerId, folder: &SandboxFolder) -> Result<bool> {
    let mut log = AuditReader::open(&folder.audit_path());
    while log.next_line().is_ok_and(|line| line.is_some()) {}
    client.signal(proxy, "SIGTERM").await?;
    let last_record = async {
        loop {
            match log.next_record().ok().flatten().map(|record| record.fields) {
                Some(Fields::Log(LogFields { event: LogEvent::Stopped, .. })) => return,
                Some(_) => {}
                None => sleep(LOG_POLL).await,
            }
        }
    };
    tokio::select! {
        () = last_record => Ok(true),
        _ = timeout(PROXY_GRACE, client.wait(proxy)) => Ok(false),
    }
}
