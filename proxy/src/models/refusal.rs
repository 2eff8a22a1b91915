//! Lists the reasons for which `[models]` refuses a request. Each names the key that would permit it.

use hyper::StatusCode;
use ringwall_policy::{Api, RouteRefusal};
use ringwall_protocol::audit::BUDGET_REASON;
use serde_json::{Value, json};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ModelRefusal {
    #[error(transparent)]
    Route(#[from] RouteRefusal),
    #[error("[models] cannot read it: {0}")]
    Unreadable(String),
    #[error(
        "the proxy does not know what {place} would make the provider do. To permit it, add \"{name}\" to `pass` under [models]"
    )]
    Unknown { place: String, name: String },
    #[error("{what} lets the provider {does}. To permit it, set web = \"{needs}\" under [models]")]
    Web { what: String, does: &'static str, needs: &'static str },
    #[error(
        "the provider would fetch {url}, and {why}. To permit it, {remedy}set web = \"any\" under [models]"
    )]
    Fetch { url: String, why: String, remedy: String },
    #[error("the model {0} is not in `allow` under [models]")]
    Model(String),
    #[error(
        "this sandbox has a budget, and {0} has no price. Under [models], add prices.\"{0}\" = {{ input = 3.0, output = 15.0 }}, with its dollars for a million tokens"
    )]
    NoPrice(String),
    #[error("this sandbox has used up {0}")]
    Spent(String),
}

impl ModelRefusal {
    /// Returns the stable code that the audit log gives as the reason.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Route(refusal) => refusal.code(),
            Self::Unreadable(_) | Self::Unknown { .. } => "not-understood",
            Self::Web { .. } | Self::Fetch { .. } => "provider-fetch",
            Self::Model(_) => "model-not-allowed",
            Self::NoPrice(_) => "no-price",
            Self::Spent(_) => BUDGET_REASON,
        }
    }
}

/// Writes an error as `api` does. OpenAI's form is also that of an event on its WebSocket.
pub(crate) fn error_body(api: Api, status: StatusCode, code: &str, message: &str) -> Value {
    let (kind, google_kind) = match status {
        StatusCode::FORBIDDEN => ("permission_error", "PERMISSION_DENIED"),
        StatusCode::PAYLOAD_TOO_LARGE => ("request_too_large", "INVALID_ARGUMENT"),
        StatusCode::BAD_GATEWAY => ("api_error", "UNAVAILABLE"),
        _ => ("invalid_request_error", "INVALID_ARGUMENT"),
    };
    let status = status.as_u16();
    match api {
        Api::Anthropic => json!({ "type": "error", "error": { "type": kind, "message": message } }),
        Api::OpenAi => json!({
            "type": "error",
            "status": status,
            "error": { "message": message, "type": kind, "param": null, "code": code },
        }),
        Api::Gemini => {
            json!({ "error": { "code": status, "message": message, "status": google_kind } })
        }
    }
}
