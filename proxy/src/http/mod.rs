//! Serves the connections whose requests are judged one by one: plain HTTP, and inspected TLS.
//!
//! Each request and response is parsed and written anew, so the origin cannot frame it otherwise
//! than the proxy did. Bodies stream through, and each end is passed on as the kind that it was.
//!
//! | File | Job |
//! |---|---|
//! | `inspect.rs` | Terminates TLS. |
//! | `server/` | Reads the cell's requests and writes their responses, in each version of HTTP. |
//! | `request.rs` | Judges a request, and has its secrets put in. |
//! | `git.rs`, `model/` | Read the bodies of pushes and of calls to models, for that judgement. |
//! | `explain.rs` | Answers a request that is refused. |
//! | `forward.rs` | Sends it, on a connection that it takes from `pool.rs` or opens. |
//! | `origin/` | Opens a connection to an origin, and speaks each version of HTTP on it. |
//! | `response.rs` | Makes the origin's response ready for the cell. |

mod body;
mod cell_request;
mod explain;
mod forward;
mod git;
mod inspect;
mod interims;
mod limits;
mod model;
mod origin;
mod pool;
mod record;
mod request;
mod response;
mod server;
mod session;
mod unanswered;

pub(crate) use self::forward::Forwarder;
pub(crate) use self::inspect::{Inspection, Inspector};
pub(crate) use self::model::{Meter, ModelGate};
pub(crate) use self::origin::OriginOpener;
pub(crate) use self::request::RequestJudge;
pub(crate) use self::server::HttpServer;
