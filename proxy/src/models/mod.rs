//! Reads calls to a model's API and their replies, for `[models]`. Nothing here does I/O.
//!
//! | File | Job |
//! |---|---|
//! | `headers.rs` | Removes the headers that the proxy does not know. |
//! | `json.rs` | Parses a body. |
//! | `grammar.rs`, `grammars/` | Say what each field of each API means. |
//! | `judge.rs` | Holds a body to its grammar and to the policy, and yields what it [`Asked`]. |
//! | `fetch.rs` | Puts to the policy what a provider would fetch. |
//! | `reply.rs`, `usage.rs` | Read a reply's usage, and charge a reply that lacks it. |
//! | `prices.rs` | Turns usage into money. |
//! | `refusal.rs` | Words a refusal, in each API's form of error. |

mod fetch;
mod grammar;
mod headers;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod invariants;
mod json;
mod judge;
mod prices;
mod refusal;
mod reply;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use ringwall_policy::{Billing, Inference, ModelRoute};

pub(crate) use self::headers::keep_known_headers;
pub(crate) use self::judge::{Asked, judge};
pub(crate) use self::prices::{Tariff, microdollars};
pub(crate) use self::refusal::{ModelRefusal, error_body};
pub(crate) use self::reply::{ReplyReader, Stage};
pub(crate) use self::usage::Usage;

/// A request, or one message on a WebSocket, may have this many bytes. That is Anthropic's own limit.
pub(crate) const MAX_BODY_BYTES: usize = 32 << 20;
