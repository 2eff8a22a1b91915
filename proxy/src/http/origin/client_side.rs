//! Ties a connection to an origin to the cell's connection that it serves.

use std::time::Duration;

use hyper::Version;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::quota::Slot;

/// An origin has this long to take the last bytes of an upload, once the cell's connection has ended.
const LINGER_TIME: Duration = Duration::from_secs(10);

pub(crate) struct ClientSide {
    pub(crate) version: Version,
    /// This is cancelled when the client has closed its sending side.
    pub(crate) closed: CancellationToken,
    /// This is cancelled when the client's connection has ended.
    pub(crate) ended: CancellationToken,
    /// An HTTP/2 origin is taken to allow this many streams, until it has said how many.
    pub(crate) expected_streams: usize,
}

impl ClientSide {
    /// Runs `connection` in a task of its own, which holds `slot`. An origin that has stopped reading
    /// cannot keep that task alive for much longer than the client.
    pub(super) fn drive(self, connection: impl Future + Send + 'static, slot: Slot) {
        tokio::spawn(async move {
            let _slot = slot;
            let abandoned = async {
                self.ended.cancelled().await;
                sleep(LINGER_TIME).await;
            };
            tokio::select! {
                _ = connection => {}
                () = abandoned => {}
            }
        });
    }
}
