//! Turns an origin's response into the one that the cell gets.

use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::http::response::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Response, Version};
use hyper_util::rt::TokioIo;

use super::body::{Masked, Revocation, read_whole};
use super::model::ModelSocket;
use crate::admission::Stopped;
use crate::quota::Slot;
use crate::secrets::{Exchange, IssuedTokens, MAX_DOCUMENT_BYTES, Masks, Redactor};
use crate::wire::head;
use crate::wire::response::{AnyBody, whole};

/// Learns any token that the response issues, and puts a placeholder where it was.
pub(super) async fn hide_tokens(
    response: Response<AnyBody>,
    exchange: &Exchange,
    tokens: &IssuedTokens,
) -> Result<Response<AnyBody>, Stopped> {
    let (mut head, body) = response.into_parts();
    if !exchange.read_head(tokens, &head) {
        return Ok(Response::from_parts(head, body));
    }
    let withheld =
        |why: &str| Stopped::Failed(format!("the origin may have issued a token, and {why}"));
    let body = read_whole(body, MAX_DOCUMENT_BYTES).await;
    let body = body.map_err(|error| withheld(&format!("its answer cannot be read: {error}")))?;
    let body = exchange.read_body(tokens, &head, body).map_err(withheld)?;
    head.headers.remove(header::TRANSFER_ENCODING);
    head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    Ok(Response::from_parts(head, whole(body)))
}

/// Masks the secrets in a response, and removes what concerns only the origin's connection.
pub(super) fn for_cell(
    response: Response<AnyBody>,
    masks: &Arc<Masks>,
    client_version: Version,
) -> Response<AnyBody> {
    let (mut head, body) = response.into_parts();
    let is_closing = head::closes_connection(&head.headers);
    head::remove_hop_headers(&mut head.headers);
    if is_closing && client_version != Version::HTTP_2 {
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    head.version = Version::HTTP_11;
    if masks.is_empty() {
        return Response::from_parts(head, body);
    }
    mask_head(&mut head, masks);
    let redactor = Redactor::new(masks.clone(), &head.headers);
    Response::from_parts(head, Masked::new(body, redactor).boxed_unsync())
}

fn mask_head(head: &mut Parts, masks: &Masks) {
    let reason = head.extensions.get::<ReasonPhrase>();
    if reason.is_some_and(|reason| masks.masked(reason.as_bytes()).is_some()) {
        head.extensions.remove::<ReasonPhrase>();
    }
    masks.apply_to_headers(&mut head.headers);
}

/// Carries a WebSocket until it closes or the policy stops allowing it. Unless it leads to a `model`,
/// its bytes are only copied.
pub(super) async fn join_websocket(
    cell_side: OnUpgrade,
    origin_side: OnUpgrade,
    model: Option<ModelSocket>,
    revocation: Revocation,
    _slot: Slot,
) -> io::Result<()> {
    let (cell, origin) = tokio::try_join!(cell_side, origin_side).map_err(io::Error::other)?;
    let mut cell = TokioIo::new(cell);
    let mut origin = TokioIo::new(origin);
    let carried = async {
        match model {
            Some(model) => Box::pin(model.join(cell, origin)).await,
            None => tokio::io::copy_bidirectional(&mut cell, &mut origin).await.map(drop),
        }
    };
    tokio::select! {
        carried = carried => carried,
        () = revocation => Ok(()),
    }
}
