//! Implements the small commands that the runner and the engine run beside a live proxy or wall.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use ringwall_confine::{Files, Profile};
use ringwall_protocol::control::{Request, Response};
use ringwall_protocol::{pod, tunnel};
use ringwall_wall::socket_path;

/// The proxy answers at once, so this time runs out only if the proxy is frozen.
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// Sends `request` and prints the answer. Returns false if the proxy refused it.
pub fn control(socket: &Path, request: &str) -> anyhow::Result<bool> {
    let request: Request =
        serde_json::from_str(request).context("this is not a control request")?;
    let stream = send(socket, &request)?;
    if request == Request::Tunnel {
        return pipe(stream).map(|()| true);
    }
    let response = receive(stream)?;
    writeln!(io::stdout(), "{}", serde_json::to_string(&response)?)?;
    Ok(!matches!(response, Response::Error { .. }))
}

/// Says whether the proxy at `socket` answers, and calls itself healthy.
pub fn is_healthy(socket: &Path) -> bool {
    matches!(send(socket, &Request::Status).and_then(receive), Ok(Response::Status(status)) if status.healthy)
}

/// Joins a tunnel on the standard streams to this namespace's loopback, for `publish`.
#[expect(
    clippy::disallowed_methods,
    reason = "the runner chooses the ports, and they are on loopback"
)]
pub fn bridge() -> anyhow::Result<()> {
    ringwall_confine::drop_capabilities()?;
    ringwall_confine::filter_syscalls(Profile::Proxy)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime
        .block_on(tunnel::serve(tokio::io::join(tokio::io::stdin(), tokio::io::stdout()), |_| {
            true
        }));
    // A read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    Ok(served?)
}

/// Serves the files of `volume` to the runner, on the standard streams.
pub fn ferry(volume: &Path) -> anyhow::Result<()> {
    // Rust's own stdout would look for line ends in every byte.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(ringwall_ferry::serve(volume, io::stdin(), output)?)
}

/// Serves a pod's files. It reads what an agent wrote, so it can reach no other file and no socket.
pub fn pod_ferry() -> anyhow::Result<()> {
    let top = Path::new(pod::TOP);
    // Whether Landlock is needed is the policy's choice, which the proof enforces.
    let _ = Files { read: Vec::new(), write: vec![top.to_owned()] }.enforce()?;
    ringwall_confine::filter_syscalls(Profile::Wall)?;
    ferry(top)
}

#[expect(clippy::disallowed_methods, reason = "the command line names the proxy's Unix socket")]
fn send(socket: &Path, request: &Request) -> anyhow::Result<UnixStream> {
    let mut stream = socket_path::connect(socket)
        .with_context(|| format!("no proxy answers at {}", socket.display()))?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    Ok(stream)
}

fn receive(stream: UnixStream) -> anyhow::Result<Response> {
    stream.set_read_timeout(Some(ANSWER_TIME))?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    serde_json::from_str(&line).context("the proxy did not answer")
}

/// Copies between the standard streams and `stream`, until the proxy closes it.
fn pipe(mut stream: UnixStream) -> anyhow::Result<()> {
    let mut inward = stream.try_clone()?;
    thread::spawn(move || {
        let copied = copy(&mut io::stdin(), &mut inward);
        inward.shutdown(Shutdown::Both).and(copied)
    });
    Ok(copy(&mut stream, &mut io::stdout())?)
}

/// Copies like `io::copy`, but flushes each write, because standard output holds back whatever
/// follows a line end.
fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
        to.flush()?;
    }
    Ok(())
}
