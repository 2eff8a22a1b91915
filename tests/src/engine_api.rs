//! Calls the engine's API directly. Every project is made and cleared up this way, because starting
//! the `docker` program costs more than most of its calls.

use std::env;
use std::os::unix::net::UnixStream;

use serde_json::Value;

use crate::exchange;

/// Gives the variable that chooses the engine, if it is set, for a program in a cleared environment.
pub fn engine_variable() -> Option<(&'static str, String)> {
    const NAME: &str = "DOCKER_HOST";
    env::var(NAME).ok().map(|host| (NAME, host))
}

/// Gives the path of the engine's socket.
pub(crate) fn socket() -> String {
    let (_, chosen) = engine_variable().unwrap_or_default();
    chosen.strip_prefix("unix://").unwrap_or("/var/run/docker.sock").to_owned()
}

/// Gives the engine's answer, or its complaint. `request` is a method and a path.
pub(crate) fn call(request: &str, body: &Value) -> Result<Value, String> {
    let engine = UnixStream::connect(socket()).map_err(|error| format!("{}: {error}", socket()))?;
    let body = if body.is_null() { String::new() } else { body.to_string() };
    // An answer in HTTP/1.0 has no chunks, and ends with its connection.
    let head = format!("{request} HTTP/1.0\r\nContent-Type: application/json");
    let reply = exchange(engine, format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.0 2") => {
            Ok(serde_json::from_str(body).unwrap_or_default())
        }
        _ => Err(format!("{request}: {reply}")),
    }
}
