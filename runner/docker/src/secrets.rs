//! How secrets reach the proxy: through a pipe, into a volume that is only ever memory.
//!
//! A tmpfs volume is emptied when its last container stops, so the wall mounts it too, and the
//! values outlast a restart of the proxy. The wall cannot read them: Landlock leaves it no file.
//! Unless the engine is rootless, they also belong to another uid, and it has no capability left.

use anyhow::{Context, Result};
use ringwall_base::user::User;
use ringwall_sandbox::engine::Stdio;
use ringwall_sandbox::paths::SECRETS;
use ringwall_sandbox::secrets::Secrets;
use tokio::io::AsyncWriteExt;

use crate::client::{Client, ContainerId, Exec, cut, strings};

/// This is room for whatever tar says.
const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// The script prints this last, whether or not tar succeeded.
const LAST_WORD: &str = "ended";

/// Writes a file for each secret into the volume, through the running `wall`.
pub(crate) async fn deliver(
    client: &Client,
    secrets: &Secrets,
    wall: &ContainerId,
    user: User,
) -> Result<()> {
    // Each file is moved into place, so that a running proxy never reads half of a value.
    let script = format!(
        "new=$(mktemp -d {SECRETS}/.new.XXXXXX) && tar -x -m -C $new && mv -f $new/* {SECRETS}
        code=$?; rm -rf $new; printf {LAST_WORD}; exit $code"
    );
    let unpack = Exec {
        command: strings(&["sh", "-c", &script]),
        user: Some(user),
        stdio: Stdio::Pipes,
        ..Exec::default()
    };
    let delivered = async {
        let (id, mut streams) = client.exec(wall, &unpack).await?;
        streams.input.write_all(&secrets.archive()?).await.map_err(cut)?;
        streams.input.shutdown().await.map_err(cut)?;
        let (stdout, complaint) = streams.output.collect(MAX_OUTPUT_BYTES).await.map_err(cut)?;
        // Without the last word, the connection was cut, and tar may have had only a part.
        if stdout != LAST_WORD.as_bytes() {
            return Err(cut(String::from_utf8_lossy(&stdout).into_owned()));
        }
        let code = client.wait_exec(&id).await?;
        anyhow::ensure!(code == 0, "{}", String::from_utf8_lossy(&complaint));
        Ok(())
    };
    delivered.await.context("cannot hand the secrets to the proxy")
}
