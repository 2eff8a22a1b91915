//! Lists every reason for which the proxy says no, with its message and its code.

use hyper::StatusCode;
use ringwall_policy::{NameError, Refusal, RouteRefusal, Unfit};

use crate::models::ModelRefusal;
use crate::quota::{NoSlot, UploadError};
use crate::wire::error::WireError;
use crate::wire::hello::HelloError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Policy(#[from] Refusal),
    #[error(transparent)]
    Address(#[from] Unfit),
    #[error(transparent)]
    Hello(#[from] HelloError),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    Model(#[from] ModelRefusal),
    #[error("the policy limits pushes to some `branches`, and {0}")]
    Push(String),
    #[error(transparent)]
    NoSlot(#[from] NoSlot),
    #[error(
        "it is neither TLS nor HTTP, and was not sent to the address of a name with a tcp:// rule"
    )]
    NoName,
    #[error("the client did not say in time where it was going")]
    Slow,
    #[error("its hello has an ECH extension, and the policy says ech = \"refuse\"")]
    Ech,
    #[error("a person said no")]
    Declined,
    #[error("nobody answered in time; see `ringwall inbox`")]
    Unanswered,
    #[error("too many connections already wait for a person")]
    TooManyHeld,
    #[error("the sandbox is past its limit of {0} look-ups a second")]
    TooManyLookups(u32),
    #[error("the upload_limit of {limit} bytes for {scope} is used up")]
    UploadLimit { scope: String, limit: u64 },
    /// The audit log, or another file in the state folder, cannot be written.
    #[error("the audit log cannot be written")]
    Unwritable,
    #[error("the sandbox's CA does not cover this name: restart required")]
    RestartRequired,
}

impl Cause {
    /// Returns the stable code that the audit log gives as the reason.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Policy(refusal) => refusal.code(),
            Self::Address(unfit) => unfit.code(),
            Self::Hello(error) => error.code(),
            Self::Wire(error) => error.code(),
            Self::Model(refusal) => refusal.code(),
            Self::Push(_) => "ref-not-allowed",
            Self::NoSlot(_) => "connection-limit",
            Self::NoName => "no-name",
            Self::Slow => "handshake-timeout",
            Self::Ech => "ech",
            Self::Declined => "declined",
            Self::Unanswered => "unanswered",
            Self::TooManyHeld => "held-limit",
            Self::TooManyLookups(_) => "dns-rate-limit",
            Self::UploadLimit { .. } => "upload-limit",
            Self::Unwritable => "audit-unwritable",
            Self::RestartRequired => "restart-required",
        }
    }

    /// Returns the status with which a call to a model is refused. Codex tries again after any but
    /// 400, and harnesses take 403 for a bad key.
    pub(crate) fn model_status(&self) -> StatusCode {
        match self {
            Self::Wire(WireError::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Model(ModelRefusal::Route(RouteRefusal::NotInference)) => StatusCode::FORBIDDEN,
            Self::Model(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::FORBIDDEN,
        }
    }
}

impl From<NameError> for Cause {
    fn from(error: NameError) -> Self {
        Self::Wire(error.into())
    }
}

impl From<UploadError> for Cause {
    fn from(error: UploadError) -> Self {
        match error {
            UploadError::UsedUp { scope, limit } => Self::UploadLimit { scope, limit },
            UploadError::Unwritable => Self::Unwritable,
        }
    }
}

/// Something was refused, and the refusal has been recorded.
pub(crate) struct Refused {
    /// The client is told this, if its protocol has room for a line of text.
    pub(crate) explanation: String,
    pub(crate) cause: Cause,
}

/// A connection or a request did not go through, and the reason has been recorded.
pub(crate) enum Stopped {
    Refused(Refused),
    /// The target is allowed, but cannot be reached.
    Failed(String),
}

impl From<Refused> for Stopped {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

impl Stopped {
    /// Returns the reason in words, without the name of what was stopped.
    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Refused(refused) => refused.cause.to_string(),
            Self::Failed(error) => error.clone(),
        }
    }
}
