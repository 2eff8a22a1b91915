//! After its set-up, the wall keeps the listeners open and lends them to one proxy at a time.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, poll};
use tracing::{info, warn};

use crate::handover::{self, Request, send_answer, send_error};
use crate::listeners::Listeners;
use crate::rejected::RejectedPackets;

/// The wall's end of the hand-over.
pub(crate) struct Server {
    /// Proxies connect to this socket.
    socket: UnixListener,
    listeners: Listeners,
    /// This is `None` on a kernel that cannot report rejected packets.
    rejected: Option<RejectedPackets>,
    /// This is the connection of the proxy that has the listeners, if one has them.
    proxy: Option<UnixStream>,
}

impl Server {
    pub(crate) fn new(
        socket: UnixListener,
        listeners: Listeners,
        rejected: Option<RejectedPackets>,
    ) -> Self {
        Self { socket, listeners, rejected, proxy: None }
    }

    /// Serves until the wall itself fails. Nothing that a proxy does counts as such a failure.
    pub(crate) fn serve(mut self) -> io::Result<()> {
        loop {
            let [has_packets, has_request, has_caller] = self.wait()?;
            if has_packets && let Some(rejected) = &mut self.rejected {
                rejected.read()?;
            }
            // The present proxy is heard before a new one is accepted, so that a proxy that has
            // ended makes room for the next.
            if has_request && let Some(proxy) = self.proxy.take() {
                match self.answer(&proxy) {
                    Ok(()) => self.proxy = Some(proxy),
                    Err(_) => info!("the proxy has left; connections wait for the next one"),
                }
            }
            if has_caller && let Err(error) = self.accept() {
                warn!("a hand-over failed: {error}");
            }
        }
    }

    /// Waits, and tells which of the packet log, the present proxy and the socket can be read.
    fn wait(&self) -> io::Result<[bool; 3]> {
        let sources = [
            self.rejected.as_ref().map(AsFd::as_fd),
            self.proxy.as_ref().map(AsFd::as_fd),
            Some(self.socket.as_fd()),
        ];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let mut ready = polled.iter().map(|source| !source.revents().is_empty());
        Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
    }

    /// Accepts a caller and gives it the listeners, unless another proxy has them.
    fn accept(&mut self) -> io::Result<()> {
        let (caller, _) = self.socket.accept()?;
        if self.proxy.is_some() {
            return send_error(&caller, &io::Error::from_raw_os_error(libc::EBUSY));
        }
        caller.set_read_timeout(Some(handover::TIMEOUT))?;
        caller.set_write_timeout(Some(handover::TIMEOUT))?;
        send_answer(&caller, handover::VERSION, &self.listeners.captured())?;
        self.proxy = Some(caller);
        info!("a proxy has the listeners");
        Ok(())
    }

    fn answer(&mut self, proxy: &UnixStream) -> io::Result<()> {
        match Request::read(proxy)? {
            Request::ListenLocal(port) => match self.listeners.local(port) {
                Ok(listeners) => send_answer(proxy, 0, &listeners),
                Err(error) => send_error(proxy, &error),
            },
            Request::ReleaseLocal(port) => {
                self.listeners.release(port);
                send_answer(proxy, 0, &[])
            }
            Request::TakeRejected => {
                send_answer(proxy, self.rejected.as_mut().map_or(0, RejectedPackets::take), &[])
            }
        }
    }
}
