//! The small commands that the runner and the engine run beside a live proxy or wall.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use ringwall_confine::Profile;
use ringwall_protocol::control::{Request, Response};
use ringwall_protocol::tunnel;
use ringwall_wall::socket_path;

/// The proxy answers at once, so this passes only when it is frozen.
const PATIENCE: Duration = Duration::from_secs(30);

/// Sends `request` and prints the answer. False if the proxy refused it.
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

pub fn is_healthy(socket: &Path) -> bool {
    matches!(send(socket, &Request::Status).and_then(receive), Ok(Response::Status(status)) if status.healthy)
}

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

fn send(socket: &Path, request: &Request) -> anyhow::Result<UnixStream> {
    let mut stream = socket_path::connect(socket)
        .with_context(|| format!("no proxy answers at {}", socket.display()))?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    Ok(stream)
}

fn receive(stream: UnixStream) -> anyhow::Result<Response> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    serde_json::from_str(&line).context("the proxy did not answer")
}

fn pipe(mut stream: UnixStream) -> anyhow::Result<()> {
    let mut inward = stream.try_clone()?;
    thread::spawn(move || {
        let copied = copy(&mut io::stdin(), &mut inward);
        inward.shutdown(Shutdown::Both).and(copied)
    });
    Ok(copy(&mut stream, &mut io::stdout())?)
}

/// As `io::copy`, but flushing: standard output holds back whatever follows a line end.
fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
        to.flush()?;
    }
    Ok(())
}
