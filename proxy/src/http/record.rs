//! Makes the audit record of a request's outcome.

use hyper::StatusCode;
use ringwall_protocol::audit::ResponseFields;

use crate::admission::{Decided, Recorded};

/// `outcome` is the origin's status, or the reason why there is none.
pub(super) fn response_fields(
    decided: &Decided,
    recorded: Recorded,
    outcome: Result<StatusCode, String>,
) -> ResponseFields {
    let notes = &decided.notes;
    let request = notes.request.as_ref();
    ResponseFields {
        target: decided.permit().target().to_string(),
        proof: notes.is_from_proof,
        address: notes.address,
        status: outcome.as_ref().ok().map(StatusCode::as_u16),
        error: outcome.err(),
        inspected: notes.is_inspected,
        method: request.map(|line| line.method.clone()).unwrap_or_default(),
        path: request.map(|line| line.path.clone()).unwrap_or_default(),
        secret: notes.secrets.clone(),
        of: recorded.seq(),
        duration_ms: 0,
        spend: None,
    }
}
