//! How values reach the proxy: through a pipe, into a volume that is only ever memory.
//!
//! A tmpfs volume is emptied when its last container stops, so the wall mounts it too, and the
//! values outlast a restart of the proxy. The wall cannot read them: they belong to the user's uid,
//! and it has no capability left.

use anyhow::{Context, Result, ensure};
use ringwall_base::user::User;
use tokio::io::AsyncWriteExt;

use super::Secrets;
use crate::engine::{ContainerId, Engine, Exec, Stdio};

/// Where the wall and the proxy have the volume. Compose puts its secrets there too.
pub const FOLDER: &str = "/run/secrets";

/// Room for whatever tar says when it fails.
const MAX_COMPLAINT_BYTES: usize = 64 << 10;

impl Secrets {
    /// Writes a file for each secret into [`FOLDER`] of the running `wall`, which keeps the volume
    /// alive while the proxy restarts.
    pub async fn deliver(&self, engine: &Engine, wall: &ContainerId, user: User) -> Result<()> {
        let command = ["tar", "-x", "-m", "-C", FOLDER].map(str::to_owned).into();
        let unpack =
            Exec { command, user: Some(user.to_string()), stdio: Stdio::Pipes, ..Exec::default() };
        let deliver = async {
            let (id, mut streams) = engine.exec(wall, &unpack).await?;
            streams.input.write_all(&self.archive()?).await?;
            streams.input.shutdown().await?;
            let (_, complaint) = streams.output.collect(MAX_COMPLAINT_BYTES).await?;
            ensure!(engine.wait_exec(&id).await? == 0, "{}", String::from_utf8_lossy(&complaint));
            Ok(())
        };
        deliver.await.context("cannot hand the secrets to the proxy")
    }

    fn archive(&self) -> std::io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, value) in &self.values {
            let mut header = tar::Header::new_gnu();
            header.set_size(value.expose().len() as u64);
            header.set_mode(0o400);
            archive.append_data(&mut header, name, value.expose().as_bytes())?;
        }
        archive.into_inner()
    }
}
