//! Lists the ways in which a request can go without a response from its origin.

use crate::admission::Stopped;
use crate::wire::response::BodyError;

pub(super) enum Unanswered {
    /// The proxy answers in the origin's place, and says why.
    Stopped(Stopped),
    /// The origin closed the connection or reset the stream. A client knows whether it can try again
    /// after that, so it sees the same, and not a 502.
    Ended(BodyError),
}

/// One try at sending a request can fail in these ways.
pub(super) enum SendError {
    /// The origin has not acted on the request, and never will.
    Unprocessed,
    /// The origin closed the connection or reset the stream, perhaps after it acted.
    Ended(BodyError),
    /// The origin does not speak TLS or HTTP as it should.
    Failed(String),
}

impl<T: Into<Stopped>> From<T> for Unanswered {
    fn from(stopped: T) -> Self {
        Self::Stopped(stopped.into())
    }
}

impl Unanswered {
    pub(super) fn reason(&self) -> String {
        match self {
            Self::Stopped(stopped) => stopped.reason(),
            Self::Ended(error) => format!("the origin did not answer it: {error}"),
        }
    }
}
