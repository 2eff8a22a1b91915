//! This module is the runner's end of one attached terminal.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::wire::{Connection, Frame};

/// The command is held up this long at most by a terminal that reads nothing, as on a lost connection.
const PATIENCE: Duration = Duration::from_secs(1);

/// Ctrl-\ detaches. A terminal sends it in one of these forms, as the command has asked.
const DETACH_KEYS: [&[u8]; 3] = [b"\x1c", b"\x1b[92;5u", b"\x1b[27;5;92~"];

pub(super) struct Viewer {
    connection: Connection,
    /// The terminal has been sent the screen, and all output since.
    pub(super) is_current: bool,
    /// The terminal has said what its size is.
    has_size: bool,
}

impl Viewer {
    pub(super) fn new(socket: UnixStream) -> Viewer {
        Viewer { connection: Connection::new(socket), is_current: false, has_size: false }
    }

    /// Gives the next frame of `viewer`, or none once it has left. Without one, it waits for ever.
    pub(super) async fn next(viewer: &mut Option<Viewer>) -> Option<Frame> {
        let Some(viewer) = viewer else { return std::future::pending().await };
        let frame = viewer.connection.incoming.next().await?;
        viewer.has_size |= matches!(frame, Frame::Size(..));
        Some(frame).filter(
            |frame| !matches!(frame, Frame::Bytes(keys) if DETACH_KEYS.contains(&&keys[..])),
        )
    }

    pub(super) fn needs_redraw(&self) -> bool {
        let queue = &self.connection.outgoing;
        self.has_size && !self.is_current && queue.capacity() == queue.max_capacity()
    }

    /// Sends `frame`, unless the terminal has fallen behind.
    pub(super) async fn send(&mut self, frame: Frame) {
        if self.is_current {
            self.is_current = self.connection.outgoing.send_timeout(frame, PATIENCE).await.is_ok();
        }
    }

    /// Lets the terminal have what was sent, and then closes the connection.
    pub(super) async fn close(self) {
        let Connection { incoming, outgoing, mut writer } = self.connection;
        drop((incoming, outgoing));
        let _ = timeout(PATIENCE, &mut writer).await;
        writer.abort();
    }
}
