//! Copies bytes both ways between the cell and an origin, untouched.
//!
//! An orderly end is passed on as an end, and a reset as a reset. Each arrives after all the bytes
//! that came before it.

mod direction;
mod pipe;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::OptionFuture;
use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use self::direction::{Broken, Direction, Received, Sent};
use crate::admission::Flow;
use crate::client::Client;
use crate::dial::{Link, Metered};
use crate::pace::Pace;
use crate::policy::{PolicyChanges, REVOKED};
use crate::socket;

/// Keepalives are turned on after this long. Most connections are over sooner, and are spared those
/// system calls.
const KEEPALIVE_DELAY: Duration = Duration::from_secs(5);

/// When one side of a connection breaks, the other has this long to take what was on its way.
const DRAIN_TIME: Duration = Duration::from_secs(30);
const DRAIN_POLL: Duration = Duration::from_millis(10);

/// A relay holds no buffer while it is idle.
pub(crate) struct Relay {
    client: TcpStream,
    origin: TcpStream,
    up: Direction,
    down: Direction,
    is_broken: bool,
    flow: Flow,
    pace: Pace,
}

/// Returns the relay for a TCP link. A link through the runner's tunnel needs no relay, and is
/// copied to its end here.
pub(crate) async fn start(client: Client, link: Link, mut flow: Flow) -> Option<Box<Relay>> {
    let origin = match link {
        Link::Tcp(origin) => origin,
        Link::Tunnel(stream) => {
            Box::pin(copy_tunnelled(client, Metered::new(stream, flow))).await;
            return None;
        }
    };
    if flow.charge(client.unread.len()).is_err() {
        socket::reset(client.stream);
        return None;
    }
    let up = Direction::starting_with(client.unread);
    let down = Direction::default();
    Some(Box::new(Relay {
        client: client.stream,
        origin,
        up,
        down,
        is_broken: false,
        flow,
        pace: Pace::new(),
    }))
}

async fn copy_tunnelled(
    mut client: Client,
    mut origin: Metered<Box<ringwall_protocol::tunnel::Stream>>,
) {
    let revoked = origin.flow.revoked();
    let outcome = tokio::select! {
        copied = tokio::io::copy_bidirectional(&mut client, &mut origin) => copied.map(drop),
        () = revoked => Err(io::Error::other(REVOKED)),
    };
    if let Err(error) = outcome {
        origin.flow.fail(&error);
        socket::reset(client.stream);
    }
}

impl Relay {
    /// Relays to the connection's end. `changes` must have been subscribed before it was judged.
    pub(crate) async fn run(&mut self, changes: &mut PolicyChanges) {
        let is_cut = self.copy_while_allowed(changes).await;
        if self.is_broken && !is_cut {
            Box::pin(self.drain()).await;
        }
        if self.is_broken || is_cut {
            // Both sides are reset. If the option cannot be set, that side is closed already.
            let _ = (self.client.set_zero_linger(), self.origin.set_zero_linger());
        }
    }

    /// Copies, and returns true if a change of policy or an upload limit cut the connection.
    async fn copy_while_allowed(&mut self, changes: &mut PolicyChanges) -> bool {
        let mut keepalive_delay = Some(Box::pin(sleep(KEEPALIVE_DELAY)));
        loop {
            tokio::select! {
                biased;
                // This branch comes first, so that no byte moves once the policy has changed.
                _ = changes.changed() => {}
                is_cut = self.copy() => return is_cut,
                Some(()) = OptionFuture::from(keepalive_delay.as_mut()) => {
                    keepalive_delay = None;
                    // If the option cannot be set, the connection is closed already.
                    let _ = socket::keep_alive(&self.origin);
                }
            }
            if !self.flow.is_still_allowed() {
                self.flow.fail(&REVOKED);
                return true;
            }
        }
    }

    /// Runs until both directions have ended. Returns true if they were cut short.
    async fn copy(&mut self) -> bool {
        while !self.up.has_ended() && !self.down.has_ended() {
            if self.step().await {
                return true;
            }
        }
        while !(self.up.has_ended() && self.down.has_ended()) {
            if Box::pin(self.finish()).await {
                return true;
            }
        }
        false
    }

    /// Runs the one direction that is left, and returns true if it was cut short. Nothing reads the
    /// side that has ended, so that side is checked for an error at intervals. Its failure would
    /// otherwise go unseen for as long as the other side stayed silent.
    async fn finish(&mut self) -> bool {
        if self.is_broken {
            return timeout(DRAIN_TIME, self.step()).await.unwrap_or(true);
        }
        loop {
            if let Ok(is_cut) = timeout(DRAIN_TIME, self.step()).await {
                return is_cut;
            }
            let ended = if self.up.has_ended() { &self.client } else { &self.origin };
            let mut failure = pin!(ended.ready(Interest::ERROR));
            if poll_fn(|cx| Poll::Ready(failure.as_mut().poll(cx).is_ready())).await {
                return true;
            }
        }
    }

    /// Moves bytes until one more direction has ended. Returns true if an upload limit ended it.
    fn step(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| {
            let Self { client, origin, up, down, flow, is_broken, pace } = self;
            let upward = up.poll(cx, client, origin, &mut Sent(flow), pace);
            let (outcome, other, sink) = match upward {
                Poll::Ready(outcome) => (outcome, down, origin),
                Poll::Pending => (
                    std::task::ready!(down.poll(cx, origin, client, &mut Received(flow), pace)),
                    up,
                    client,
                ),
            };
            let error = match outcome {
                // Closing the last direction's socket passes its end on.
                Ok(()) if other.has_ended() || *is_broken => return Poll::Ready(false),
                Ok(()) => match SockRef::from(&*sink).shutdown(std::net::Shutdown::Write) {
                    Ok(()) => return Poll::Ready(false),
                    Err(error) => error,
                },
                Err(Broken::Limit) => return Poll::Ready(true),
                // The sink may have answered before it closed, so the other direction goes on.
                Err(Broken::Sink(error)) => error,
                Err(Broken::Source(error)) => {
                    other.end();
                    error
                }
            };
            *is_broken = true;
            flow.fail(&error);
            Poll::Ready(false)
        })
    }

    /// Waits for the kernel to send what it holds, which a reset would throw away.
    async fn drain(&self) {
        let drained = async {
            while !(has_sent_all(&self.client) && has_sent_all(&self.origin)) {
                sleep(DRAIN_POLL).await;
            }
        };
        // A peer that does not read loses the rest, as it would without a proxy.
        let _ = timeout(DRAIN_TIME, drained).await;
    }
}

/// Says whether a socket has nothing left to send. With a low-water mark of one byte, a socket is
/// writable only then. A dead socket counts too, since it will send no more.
fn has_sent_all(stream: &TcpStream) -> bool {
    SockRef::from(stream).set_tcp_notsent_lowat(1).is_err()
        || rustix::event::poll(
            &mut [PollFd::new(stream, PollFlags::OUT)],
            Some(&Timespec::default()),
        ) != Ok(0)
}
