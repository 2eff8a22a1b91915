//! Runs git's own `http-backend` as an origin.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use tokio::io::AsyncWriteExt;

use crate::reply::{self, Reply};
use crate::{NewOrigin, Origin, Program};

impl NewOrigin<'_> {
    /// Serves the repositories under `root`, for fetch and push, to whoever has `password`.
    pub fn git(self, root: impl AsRef<Path>, password: &'static str) -> Origin {
        let root = root.as_ref().to_owned();
        self.serve(move |request| answer(request, root.clone(), password))
    }
}

async fn answer(request: hyper::Request<Incoming>, root: PathBuf, password: &str) -> Reply {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let login = header(AUTHORIZATION.as_str()).strip_prefix("Basic ").unwrap_or_default();
    if !BASE64_STANDARD.decode(login).unwrap().ends_with(format!(":{password}").as_bytes()) {
        return reply::with(reply::text(401, "who?\n"), WWW_AUTHENTICATE, "Basic realm=\"git\"");
    }
    let backend = Program::new("git").args(["-c", "safe.directory=*", "http-backend"]).envs([
        ("GIT_PROJECT_ROOT", root.to_str().unwrap()),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "lab"),
        ("REQUEST_METHOD", head.method.as_str()),
        ("PATH_INFO", head.uri.path()),
        ("QUERY_STRING", head.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut backend = tokio::process::Command::from(backend.interactive().into_command());
    let mut backend = backend.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let body = body.collect().await.unwrap().to_bytes();
    backend.stdin.take().unwrap().write_all(&body).await.unwrap();
    from_cgi(&backend.wait_with_output().await.unwrap().stdout)
}

fn from_cgi(output: &[u8]) -> Reply {
    let end = output.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
    let mut reply = reply::text(200, output[end + 4..].to_vec());
    for line in str::from_utf8(&output[..end]).unwrap().lines() {
        match line.split_once(": ").unwrap() {
            ("Status", status) => *reply.status_mut() = status[..3].parse().unwrap(),
            (name, value) => reply = reply::with(reply, name, value),
        }
    }
    reply
}
