//! Serves the connections whose requests are judged one by one: plain HTTP, and inspected TLS.
//!
//! Each request and response is parsed and written anew, so the origin cannot frame it otherwise
//! than the proxy did. Bodies stream through.
//!
//! `inspect` terminates TLS, `server` reads requests from the cell, `request` judges each one, and
//! `forward` sends it on a connection that it takes from `pool` or opens with `origin`.

mod body;
mod forward;
mod inspect;
mod limits;
mod origin;
mod pool;
mod request;
mod server;
mod session;

pub(crate) use self::forward::Forwarder;
pub(crate) use self::inspect::{Inspection, Inspector};
pub(crate) use self::origin::OriginOpener;
pub(crate) use self::request::RequestJudge;
pub(crate) use self::server::HttpServer;
