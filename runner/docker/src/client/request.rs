//! This module makes the requests that bollard cannot.
//!
//! bollard refuses an answer that has any value which Docker would not give, such as one of Podman's own
//! states of a container. So such answers are read here, into types with only the fields that are used.

use std::io;
use std::time::Duration;

use bollard::errors::Error;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response, header};
use hyper_util::rt::TokioIo;
use ringwall_sandbox::engine::Pipe;
use serde::de::DeserializeOwned;
use tokio::net::{TcpStream, UnixStream};

use super::{Client, Endpoint};

/// bollard gives each of its own requests this long.
const DEADLINE: Duration = Duration::from_secs(120);

impl Client {
    /// Asks for the JSON at `path`, and asks again if the connection is cut.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.repeating(|| self.get_once(path)).await
    }

    pub(super) async fn get_once<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let answer = async {
            let response = self.send(Request::get(path).body(Full::default())?).await?;
            let status = response.status();
            let body = response.collect().await.map_err(io::Error::other)?.to_bytes();
            if !status.is_success() {
                let message = String::from_utf8_lossy(&body).trim().to_owned();
                return Err(Error::DockerResponseServerError {
                    status_code: status.as_u16(),
                    message,
                });
            }
            Ok(serde_json::from_slice(&body)?)
        };
        tokio::time::timeout(DEADLINE, answer).await.map_err(|_| Error::RequestTimeoutError)?
    }

    /// Sends a request on a connection of its own.
    pub(super) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, Error> {
        request.headers_mut().insert(header::HOST, header::HeaderValue::from_static("docker"));
        let socket: Box<dyn Pipe> = match &self.endpoint {
            Endpoint::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Endpoint::Tcp(address) => Box::new(TcpStream::connect(address).await?),
        };
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(socket));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await.map_err(io::Error::other)?)
    }
}
