//! Puts secrets into requests, refuses other people's credentials, and keeps secrets and the tokens
//! that they buy out of responses.
//!
//! A secret goes only where it is a credential. Anywhere else, the origin might store it or show it.
//!
//! | File | Job |
//! |---|---|
//! | `values.rs` | Holds each secret's value and settings. |
//! | `inject.rs` | Takes one request through the files below. |
//! | `host.rs` | Says what a placeholder stands for at one host. |
//! | `headers.rs`, `fields.rs`, `path.rs` | Each swaps placeholders, and refuses other credentials, in one part of a request. |
//! | `misplaced.rs` | Explains a placeholder that is where its secret does not go. |
//! | `aws/` | Signs a request again with AWS keys. |
//! | `exchange.rs`, `tokens.rs` | Recognise a request for a token, and remember the tokens that are issued. |
//! | `upload.rs` | Refuses a stranger's upload session at a model's provider. |
//! | `mask.rs`, `messages.rs` | Mask what an origin echoes. |

mod aws;
mod exchange;
mod fields;
mod headers;
mod host;
mod inject;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod invariants;
mod mask;
mod messages;
mod misplaced;
mod path;
#[cfg(test)]
mod tests;
mod tokens;
mod upload;
mod values;

pub(crate) use self::exchange::Exchange;
pub(crate) use self::host::HostSecrets;
pub(crate) use self::inject::{Injection, MAX_DOCUMENT_BYTES};
pub(crate) use self::mask::{Masks, Redactor};
pub(crate) use self::tokens::IssuedTokens;
pub(crate) use self::values::{MAX_SECRET_BYTES, SecretValue, SecretValues};
