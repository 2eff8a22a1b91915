//! Applies `[models]` to the requests that go to a model's host. `crate::models` does the reading.
//!
//! | File | Job |
//! |---|---|
//! | `gate.rs` | Refuses a call, or admits it. |
//! | `call.rs` | Charges an admitted call for its reply, and records that. |
//! | `socket.rs` | Does both for each message of a WebSocket. |
//! | `frames.rs` | Reads and writes those messages. |

mod call;
mod frames;
mod gate;
mod socket;

pub(crate) use self::call::Meter;
pub(super) use self::call::Metered;
pub(super) use self::gate::ModelExchange;
pub(crate) use self::gate::ModelGate;
pub(super) use self::socket::ModelSocket;
