//! Lists the faults for which a client's message is refused, whatever the policy says of its host.

use ringwall_policy::NameError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum WireError {
    #[error("this is not a host name: {0}")]
    Name(#[from] NameError),
    #[error("the request is malformed: {0}")]
    Malformed(&'static str),
    #[error("the request names another host than its connection does")]
    OtherHost,
    #[error(
        "this host takes only the user's own credential, and the request carries another credential in {place}. {remedy}"
    )]
    ForeignCredential { place: String, remedy: String },
    #[error("the placeholder of {secret} is in {place}, where that secret does not go. {remedy}")]
    Misplaced { secret: String, place: String, remedy: String },
    #[error("the proxy will not sign it with AWS keys: {0}")]
    NotSigned(String),
    #[error("the proxy must read its whole body, which is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0} would let the request do more than it says")]
    Override(String),
}

impl WireError {
    /// Returns the stable code that the audit log gives as the reason.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Name(_) => "bad-name",
            Self::Malformed(_) => "malformed",
            Self::OtherHost => "host-mismatch",
            Self::ForeignCredential { .. } => "foreign-credential",
            Self::Misplaced { .. } => "misplaced-secret",
            Self::NotSigned(_) => "not-signed",
            Self::TooLarge(_) => "body-too-large",
            Self::Override(_) => "override",
        }
    }
}
