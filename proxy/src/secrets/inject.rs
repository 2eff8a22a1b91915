//! Takes one request to a host with a secret through each place where a credential can be.

use std::slice;

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Uri};
use ringwall_policy::Secret;

use super::exchange::{self, Exchange};
use super::fields::{self, Field};
use super::host::{HostSecrets, Place, Swaps};
use super::mask::Masks;
use super::values::SecretValue;
use super::{aws, headers, misplaced, path, upload};
use crate::wire::error::WireError;
use crate::wire::{head, lfs};

/// A form, or a message of OAuth or Git LFS, may have this many bytes. The largest of them, the
/// answer to a batch of a hundred LFS uploads, takes about a fifth of that.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// An injection says which secrets were put into a request, and what its response needs.
#[derive(Default)]
pub(crate) struct Injection {
    /// The secrets with these names were put in.
    pub(crate) used: Vec<String>,
    /// These cover each form in which the origin could echo a secret.
    pub(crate) masks: Masks,
    pub(crate) exchange: Option<Exchange>,
}

impl<'a> HostSecrets<'a> {
    /// If [`Self::put_into`] needs the request's whole body, returns the most bytes that it may have.
    pub(crate) fn body_limit(&self, head: &Parts) -> Option<usize> {
        if let Some(signature) = aws::Signature::read(self, head) {
            return signature.body_limit(head);
        }
        if self.given().next().is_some() && lfs::is_batch(head) {
            return Some(MAX_DOCUMENT_BYTES);
        } else if !self.is_tls || self.secrets.is_empty() || !fields::is_form(&head.headers) {
            return None;
        }
        // A form can override the method of a request whose URL has the secret, so that is read too.
        let has_place = |secret: &SecretValue| {
            let Secret { query, form, path, .. } = &secret.settings;
            query.values().chain(form.values()).any(|requests| fields::lists(requests, head))
                || path.iter().any(|place| fields::lists(slice::from_ref(&place.request), head))
        };
        let is_needed = self.given().any(has_place) || exchange::is_token_endpoint(self, head);
        // Any other form is read only to find a stray credential, and only if that costs nothing.
        let has_key = |secret| head.headers.keys().any(|name| headers::carries(name, secret));
        let is_of_use = !self.given().any(has_key)
            || self.secrets.iter().any(|secret| !secret.settings.form.is_empty());
        let is_cheap = !head.headers.contains_key(header::EXPECT)
            && head::content_length(&head.headers)
                .is_some_and(|length| length <= MAX_DOCUMENT_BYTES);
        (is_needed || is_of_use && is_cheap).then_some(MAX_DOCUMENT_BYTES)
    }

    /// Puts the secrets in place of their placeholders, or refuses the request. `body` is the whole
    /// body, if [`Self::body_limit`] asked for it.
    pub(crate) fn put_into(
        &self,
        head: &mut Parts,
        authority: &Authority,
        mut body: Option<&mut Bytes>,
    ) -> Result<Injection, WireError> {
        if self.secrets.is_empty() {
            return Ok(Injection::default());
        }
        if head.method == Method::TRACE {
            return Err(WireError::Override("TRACE, which echoes a request's headers,".to_owned()));
        }
        let signature = aws::take_signature(self, head)?;
        let mut swaps = Swaps::default();
        for secret in self.given() {
            secret.hidden().for_each(|value| swaps.masks.hide(value, &secret.placeholder));
        }
        headers::swap(self, &mut head.headers, &mut swaps)?;

        let in_headers = swaps.made.len();
        let uri = self.swap_uri(head, &mut swaps)?;
        let is_form = signature.is_none() && fields::is_form(&head.headers);
        let mut form = body.as_ref().filter(|_| is_form).map(|body| fields::read_form(body));
        if let Some(form) = &mut form {
            fields::swap_form(
                self,
                head,
                exchange::is_token_endpoint(self, head),
                form,
                &mut swaps,
            )?;
        }
        let exchange = Exchange::recognise(self, head, body.as_deref(), form.as_deref(), &swaps)?;
        let is_bound_to_request =
            swaps.made.len() > in_headers || exchange.as_ref().is_some_and(Exchange::issues_tokens);
        if is_bound_to_request {
            check_method_stays(head, form.as_deref().unwrap_or_default())?;
            if let Some((body, form)) = body.as_deref_mut().zip(form.as_deref()) {
                *body = fields::write_form(form).into();
                // In another character set, the same bytes could spell other fields.
                head.headers
                    .insert(header::CONTENT_TYPE, HeaderValue::from_static(fields::FORM_TYPE));
            }
        } else if swaps.made.is_empty() && signature.is_none() {
            misplaced::check(self, head, form.as_deref().unwrap_or_default())?;
        }
        head.uri = uri;

        if self.given().next().is_some() {
            ask_for_no_compression(head);
        }
        if let Some(body) = &body
            && (!body.is_empty() || head.headers.contains_key(header::CONTENT_LENGTH))
        {
            head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        if let Some(signature) = signature {
            signature.sign_again(head, authority, body.as_deref(), &mut swaps.masks)?;
            swaps.made.push((signature.secret, Place::Other));
        }
        let mut used: Vec<_> = swaps.made.iter().map(|(secret, _)| secret.name.clone()).collect();
        used.sort();
        used.dedup();
        Ok(Injection { used, masks: swaps.masks, exchange })
    }

    /// Returns the URI that the origin gets.
    fn swap_uri(&self, head: &Parts, swaps: &mut Swaps<'a>) -> Result<Uri, WireError> {
        let before = swaps.made.len();
        let mut whole = path::swap(self, head, swaps)?;
        if let Some(query) = head.uri.query() {
            upload::check(self, query)?;
            whole = format!("{whole}?{}", fields::swap_query(self, head, query, swaps)?);
        }
        if swaps.made.len() == before {
            return Ok(head.uri.clone());
        }
        whole.try_into().map_err(|_| WireError::Malformed("its URL is too long"))
    }
}

/// A secret's place is safe only for the method that the policy names.
fn check_method_stays(head: &Parts, form: &[Field]) -> Result<(), WireError> {
    head::check_overrides(&head.headers)?;
    match form.iter().any(|field| fields::lenient_name(&field.name) == "_method") {
        true => Err(WireError::Override("the form's _method field".to_owned())),
        false => Ok(()),
    }
}

/// An echo of a secret could not be found in a compressed body.
fn ask_for_no_compression(head: &mut Parts) {
    let identity = HeaderValue::from_static("identity");
    for name in ["grpc-accept-encoding", "connect-accept-encoding"] {
        if let Some(value) = head.headers.get_mut(name) {
            *value = identity.clone();
        }
    }
    head.headers.insert(header::ACCEPT_ENCODING, identity);
}
