//! Makes load for the benchmark and the reliability tests. Its origin and its client cost little,
//! so that what is measured is the proxy between them.
//!
//! The client sends a recorded hello and the origin answers with [`FLIGHT`] bytes, as a TLS
//! handshake would, but neither does any cryptography. Then the client gives one [`Order`].

mod soak;
mod usage;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

pub use self::soak::{Soak, soak};
pub use self::usage::Usage;
use crate::{Cell, Namespace, PATIENCE, Program};

/// [`HELLO`] asks for this name.
pub const NAME: &str = "allowed.test";
pub const HELLO: &[u8] = include_bytes!("../../../proxy/src/wire/hello/recorded/rustls-pq.bin");

/// A server's first flight has this many bytes, with a short certificate chain.
pub const FLIGHT: usize = 3000;

/// The origin and the client move this many bytes in one call.
pub const CHUNK: usize = 256 << 10;

/// Tells the origin what to do after its flight.
#[derive(Clone, Copy)]
pub enum Order {
    /// The origin sends this many bytes and closes.
    Send(u64),
    /// The origin reads this many bytes and closes.
    Take(u64),
    /// The origin sends back all that it gets.
    Echo,
    /// The origin sends this many bytes, and resets the connection at the next byte that it gets.
    SendAndReset(u64),
}

pub struct LoadOrigin {
    pub address: SocketAddr,
    strays: Arc<AtomicU64>,
}

impl LoadOrigin {
    /// Starts on port 443 of a new address, as [`NAME`], and readies the lab for many connections.
    pub fn start(cell: &Cell) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current: limit.maximum, ..limit },
        )
        .unwrap();
        for namespace in [&cell.inside, &cell.outside, &cell.hosts.namespace] {
            // Without these settings, closed connections would use up the ports and the connection
            // table.
            let script = "cd /proc/sys/net && echo 2000 > ipv4/tcp_max_tw_buckets && echo 10000 60000 > ipv4/ip_local_port_range \
                          && for state in time_wait close; do echo 1 > netfilter/nf_conntrack_tcp_timeout_$state; done";
            namespace.enter(|| Program::new("sh").args(["-c", script]).ok());
        }
        let address = SocketAddr::new(cell.hosts.new_address().into(), 443);
        cell.hosts.dns.set(NAME, [address.ip()]);
        let socket = cell.hosts.namespace.enter(TcpSocket::new_v4).unwrap();
        socket.bind(address).unwrap();
        socket.set_nodelay(true).unwrap();
        let strays = Arc::<AtomicU64>::default();
        let counter = strays.clone();
        let listener = cell.hosts.runtime.block_on(async { socket.listen(8192) }).unwrap();
        cell.hosts.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(follow_order(stream, counter.clone()));
            }
        });
        Self { address, strays }
    }

    /// Counts the connections that began with anything but [`HELLO`].
    pub fn strays(&self) -> u64 {
        self.strays.load(Ordering::Relaxed)
    }
}

async fn follow_order(mut stream: tokio::net::TcpStream, strays: Arc<AtomicU64>) -> io::Result<()> {
    static ZEROS: [u8; CHUNK] = [0; CHUNK];
    let mut buffer = Vec::with_capacity(HELLO.len());
    while buffer.len() < HELLO.len() {
        if stream.read_buf(&mut buffer).await? == 0 {
            return Ok(());
        }
        if !HELLO.starts_with(&buffer) {
            strays.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
    }
    stream.write_all(&ZEROS[..FLIGHT]).await?;
    let mut order = [0; 9];
    stream.read_exact(&mut order).await?;
    let [kind, count @ ..] = order;
    let mut left = u64::from_be_bytes(count) as usize;
    match kind {
        b'E' => {
            let (mut reader, mut writer) = stream.split();
            tokio::io::copy(&mut reader, &mut writer).await?;
        }
        b'T' => {
            buffer.resize(CHUNK, 0);
            while left > 0
                && let taken @ 1.. = stream.read(&mut buffer).await?
            {
                left -= taken;
            }
        }
        _ => {
            while left > 0 {
                left -= stream.write(&ZEROS[..left.min(CHUNK)]).await?;
            }
            if kind == b'R' {
                stream.read_u8().await?;
                stream.set_zero_linger()?;
            }
        }
    }
    Ok(())
}

/// Describes one route from a client to the origin.
#[derive(Clone)]
pub struct Way {
    pub namespace: Namespace,
    pub address: SocketAddr,
    /// The client's packets carry this mark, by which a redirect chooses a proxy.
    pub mark: u32,
}

impl Way {
    /// Gives the route from inside a cell, whose proxy must be running.
    pub fn through(cell: &Cell) -> Self {
        Self {
            namespace: cell.inside.clone(),
            address: (cell.resolve(NAME).unwrap(), 443).into(),
            mark: 0,
        }
    }

    /// Runs `work` for each number below `count`, on `threads` threads in the client's namespace.
    pub fn each<T: Send>(
        &self,
        count: usize,
        threads: usize,
        work: impl Fn(usize) -> T + Sync,
    ) -> Vec<T> {
        self.namespace.enter(|| {
            thread::scope(|scope| {
                let work = &work;
                let workers: Vec<_> = (0..threads)
                    .map(|first| {
                        scope.spawn(move || {
                            (first..count).step_by(threads).map(work).collect::<Vec<_>>()
                        })
                    })
                    .collect();
                workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
            })
        })
    }

    /// Connects to the origin. Call this from the client's namespace, as [`Way::each`] does.
    pub fn connect(&self) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_mark(self.mark)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.connect(&self.address.into())?;
        Ok(socket.into())
    }

    /// Connects, goes through the handshake and gives `order`.
    pub fn open(&self, order: Order) -> io::Result<TcpStream> {
        let mut stream = self.connect()?;
        stream.write_all(HELLO)?;
        stream.read_exact(&mut [0; FLIGHT])?;
        let (kind, count) = match order {
            Order::Send(count) => (b'S', count),
            Order::Take(count) => (b'T', count),
            Order::Echo => (b'E', 0),
            Order::SendAndReset(count) => (b'R', count),
        };
        stream.write_all(&[&[kind][..], &count.to_be_bytes()].concat())?;
        Ok(stream)
    }
}

/// Tells whether an [`Order::Echo`] connection gives `payload` back, byte for byte.
pub fn echoes(mut stream: &TcpStream, payload: &[u8]) -> bool {
    let mut back = vec![0; payload.len()];
    stream.write_all(payload).and_then(|()| stream.read_exact(&mut back)).is_ok() && back == payload
}

/// Reads to the end of the stream, and gives the number of bytes and how the stream ended.
pub fn swallow(mut stream: &TcpStream, buffer: &mut [u8]) -> (u64, io::Result<()>) {
    let mut total = 0;
    loop {
        match stream.read(buffer) {
            Ok(count @ 1..) => total += count as u64,
            end => return (total, end.map(drop)),
        }
    }
}
