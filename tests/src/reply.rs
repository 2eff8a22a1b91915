//! Builds the responses that an origin's handler gives.

use std::convert::Infallible;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderName};
use tokio::sync::mpsc;

pub type Reply = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Gives an origin's default answer, once the whole request is read. That is `hello from HOST` and
/// a line end or, for `/bytes/N`, that many bytes.
pub async fn hello(request: hyper::Request<Incoming>) -> Reply {
    let (head, mut body) = request.into_parts();
    while let Some(Ok(_)) = body.frame().await {}
    match head.uri.path().strip_prefix("/bytes/") {
        Some(count) => text(200, vec![b'x'; count.parse().unwrap()]),
        None => text(200, format!("hello from {}\n", crate::serve::host(&head))),
    }
}

pub fn text(status: u16, body: impl Into<Bytes>) -> Reply {
    hyper::Response::builder().status(status).body(Full::new(body.into()).boxed_unsync()).unwrap()
}

/// Adds a header to `reply`.
pub fn with(
    mut reply: Reply,
    name: impl TryInto<HeaderName, Error: std::fmt::Debug>,
    value: &str,
) -> Reply {
    reply.headers_mut().append(name.try_into().unwrap(), value.parse().unwrap());
    reply
}

/// Makes a 200 whose body is what is sent on the channel, piece by piece, until the sender is
/// dropped.
pub fn stream() -> (mpsc::Sender<Bytes>, Reply) {
    let (sender, mut receiver) = mpsc::channel(1);
    let frames = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|piece| piece.map(|bytes| Ok(Frame::data(bytes))))
    });
    (sender, hyper::Response::new(StreamBody::new(frames).boxed_unsync()))
}

/// Answers with the file at `path` under `root`, with a folder's `index.html`, or with a 404.
pub fn file(root: &Path, path: &str) -> Reply {
    let mut file = root.join(path.trim_start_matches('/'));
    if file.is_dir() {
        file.push("index.html");
    }
    match fs::read(&file) {
        Ok(bytes) if file.extension().is_some_and(|ending| ending == "html") => {
            with(text(200, bytes), CONTENT_TYPE, "text/html")
        }
        Ok(bytes) => text(200, bytes),
        Err(error) => text(404, error.to_string()),
    }
}
