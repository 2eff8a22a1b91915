//! Reaches a port on the machine's loopback through the runner, for a `host:` service.

use std::io;
use std::time::Duration;

use ringwall_protocol::tunnel;
use tokio::sync::watch;
use tokio::time::timeout;

/// A connection waits this long for the runner, which must attach again after the proxy restarts.
const ATTACH_TIME: Duration = Duration::from_secs(5);

/// This holds the tunnel of the runner that attached last, if any has.
#[derive(Default)]
pub(crate) struct RunnerTunnel(watch::Sender<Option<tunnel::Client>>);

impl RunnerTunnel {
    pub(crate) fn attach(&self, client: tunnel::Client) {
        self.0.send_replace(Some(client));
    }

    #[expect(clippy::disallowed_methods, reason = "this is the dialler's way to a `host:` service")]
    pub(super) async fn open(&self, port: u16) -> io::Result<tunnel::Stream> {
        let mut clients = self.0.subscribe();
        let attached =
            clients.wait_for(|client| client.as_ref().is_some_and(|client| !client.is_closed()));
        let client =
            timeout(ATTACH_TIME, attached).await.ok().and_then(|client| client.ok()?.clone());
        let missing = || io::Error::other("a host: service needs the runner, and none is attached");
        client.ok_or_else(missing)?.open(port).await
    }
}
