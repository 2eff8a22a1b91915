//! Recognises the standard exchanges in which a host issues a token for a secret, and gives the
//! agent a placeholder for that token.
//!
//! A token that is learned is let through at the secret's hosts. If the agent could have a
//! stranger's token learned, it could send data to that stranger's account. So nothing is learned
//! from a request with another credential in it, or from what may be stored content.

use std::slice;
use std::sync::LazyLock;

use bytes::Bytes;
use hyper::http::{request, response};
use hyper::{Method, StatusCode, Uri, header};
use ringwall_policy::{HostName, Pattern, RequestRule};
use serde_json::Value;

use super::fields::{Field, decode_text, lenient_name, lists, parameters};
use super::headers::{is_key_header, split_scheme};
use super::host::{HostSecrets, Place, Swaps};
use super::tokens::{IssuedTokens, Realm};
use super::upload;
use super::values::{MAX_SECRET_BYTES, SecretValue};
use crate::wire::error::WireError;
use crate::wire::{head, lfs};

/// OAuth fixes no path for its token endpoint. These are the ones that the common servers use.
const OAUTH_PATHS: [&str; 14] = [
    "/token",
    "/api/token",
    "/connect/token",
    "/oauth/token",
    "/oauth/v*/token",
    "/oauth2/token",
    "/oauth2/v*/token",
    "/oauth2/*/v1/token",
    "/v*/oauth/token",
    "/v*/oauth2/token",
    "/*/oauth2/v2.0/token",
    "/login/oauth/access_token",
    "/realms/*/protocol/openid-connect/token",
    "/auth/realms/*/protocol/openid-connect/token",
];

/// The common registries issue tokens at these paths. A stored file could be there too, so nothing is
/// learned from one that no challenge has named.
const REGISTRY_PATHS: [&str; 6] =
    ["/token", "/oauth2/token", "/service/token", "/jwt/auth", "/v2/token", "/v2/auth"];

/// A request for a token may have this many bytes besides its secrets.
const MAX_SENT_BYTES: usize = 64 << 10;

/// These grants take no credential but those in [`CREDENTIAL_FIELDS`].
const GRANTS: [&str; 5] = [
    "client_credentials",
    "refresh_token",
    "password",
    "urn:ietf:params:oauth:grant-type:jwt-bearer",
    "urn:ietf:params:oauth:grant-type:token-exchange",
];

const CREDENTIAL_FIELDS: [&str; 7] = [
    "client_secret",
    "client_assertion",
    "refresh_token",
    "password",
    "assertion",
    "subject_token",
    "actor_token",
];

/// The answers of OAuth and of image registries have their tokens in these fields.
const TOKEN_FIELDS: [&str; 4] = ["access_token", "refresh_token", "id_token", "token"];

/// The response to a request has a part in one of these exchanges.
pub(crate) enum Exchange {
    /// A registry that has these secrets may say where its tokens are issued.
    Challenge { secrets: Vec<String> },
    /// An OAuth server or a registry may issue tokens.
    Tokens(Purchase),
    /// A Git LFS server may issue tokens for these hosts.
    Lfs(Purchase, Vec<Pattern>),
    /// This provider may issue an upload session.
    Upload(HostName),
}

pub(crate) struct Purchase {
    /// This is the name of the secret that pays.
    buyer: String,
    /// The agent gets placeholders, and not the tokens themselves.
    is_hidden: bool,
    /// A registry has named this endpoint. Some such endpoints do not label their JSON.
    is_realm: bool,
    /// This is all that the agent wrote in the query and the form. A token in it is only an echo.
    sent: String,
}

/// Says whether a request goes to where a secret of its host can buy tokens.
pub(super) fn is_token_endpoint(host: &HostSecrets, head: &request::Parts) -> bool {
    host.given().any(|secret| {
        is_usual_endpoint(head)
            || is_realm(host, secret, head)
            || lists(&secret.settings.token_requests, head)
            || secret.settings.form.values().any(|requests| lists(requests, head))
    })
}

fn is_usual_endpoint(head: &request::Parts) -> bool {
    static RULES: LazyLock<[RequestRule; OAUTH_PATHS.len()]> =
        LazyLock::new(|| OAUTH_PATHS.map(|path| format!("POST {path}").parse().expect("a rule")));
    lists(&*RULES, head)
}

/// Says whether a request is a batch that no other route could take for its own, and that has nothing
/// which an echo would turn into an answer.
fn is_lfs_batch(head: &request::Parts, body: Option<&Bytes>) -> bool {
    static ANY_PLAIN: LazyLock<RequestRule> = LazyLock::new(|| "POST /**".parse().expect("a rule"));
    let has_no_actions = |request: Value| {
        request["objects"]
            .as_array()
            .is_some_and(|objects| objects.iter().all(|object| object["actions"].is_null()))
    };
    lfs::is_batch(head)
        && lists(slice::from_ref(&ANY_PLAIN), head)
        && body.is_some_and(|body| serde_json::from_slice(body).is_ok_and(has_no_actions))
}

fn is_realm(host: &HostSecrets, secret: &SecretValue, head: &request::Parts) -> bool {
    [Method::GET, Method::POST].contains(&head.method)
        && host.tokens.is_realm(&secret.name, host.host.as_str(), head.uri.path())
}

impl Exchange {
    /// Finds the exchange that a request belongs to, once its placeholders have been swapped.
    pub(super) fn recognise(
        host: &HostSecrets,
        head: &request::Parts,
        body: Option<&Bytes>,
        form: Option<&[Field]>,
        swaps: &Swaps,
    ) -> Result<Option<Self>, WireError> {
        if let Some(buyer) = swaps.narrowest().filter(|_| is_lfs_batch(head, body)) {
            let purchase = Purchase::new(buyer, head, &[]);
            return Ok(Some(Self::Lfs(purchase, buyer.settings.hosts.clone())));
        }
        if let Some(purchase) = Purchase::recognise(host, head, form, swaps)? {
            return Ok(Some(Self::Tokens(purchase)));
        }
        if upload::may_begin(host.host, head) {
            return Ok(Some(Self::Upload(host.host.clone())));
        }
        let secrets = || host.given().map(|secret| secret.name.clone()).collect();
        Ok(head.uri.path().starts_with("/v2/").then(|| Self::Challenge { secrets: secrets() }))
    }

    pub(super) fn issues_tokens(&self) -> bool {
        matches!(self, Self::Tokens(_) | Self::Lfs(..))
    }

    /// Learns what the head of the response says, and says whether [`Self::read_body`] must follow.
    pub(crate) fn read_head(&self, tokens: &IssuedTokens, head: &response::Parts) -> bool {
        if let Self::Challenge { secrets } = self
            && let Some((host, path)) = realm_of(head)
        {
            for secret in secrets.iter().cloned() {
                tokens.learn_realm(Realm { secret, host: host.to_string(), path: path.clone() });
            }
        }
        if let Self::Upload(host) = self {
            upload::learn(tokens, host, head);
        }
        self.issues_tokens() && head.status.is_success()
    }

    /// Learns the tokens in the whole body of the response, and returns the body that the agent
    /// gets. The error says why it gets none.
    pub(crate) fn read_body(
        &self,
        tokens: &IssuedTokens,
        head: &response::Parts,
        body: Bytes,
    ) -> Result<Bytes, &'static str> {
        let (Self::Tokens(purchase) | Self::Lfs(purchase, _)) = self else { return Ok(body) };
        // A server says when a file was last changed, and never says that of a new token.
        let is_standard = !head.headers.contains_key(header::LAST_MODIFIED)
            && (purchase.is_realm || head::is_json(&head.headers));
        let answer = serde_json::from_slice(&body).ok().filter(|_| is_standard);
        let Some(mut answer) = answer.filter(Value::is_object) else {
            return match self {
                Self::Tokens(Purchase { is_hidden: true, .. }) => {
                    Err("its answer is not OAuth's JSON, so a token in it could not be hidden")
                }
                _ => Ok(body),
            };
        };
        if let Self::Lfs(_, hosts) = self {
            for (_, value) in
                lfs::action_headers(&mut answer, hosts).filter(|(name, _)| is_key_header(name))
            {
                let (scheme, token) = split_scheme(value);
                *value = format!("{scheme}{}", purchase.learn(tokens, token)?);
            }
        } else {
            for field in TOKEN_FIELDS {
                if let Some(Value::String(token)) = answer.get_mut(field) {
                    *token = purchase.learn(tokens, token)?;
                }
            }
        }
        Ok(if purchase.is_hidden { answer.to_string().into() } else { body })
    }
}

impl Purchase {
    fn new(buyer: &SecretValue, head: &request::Parts, form: &[Field]) -> Self {
        let mut sent = decode_text(head.uri.query().unwrap_or_default()).into_owned();
        for field in form.iter().filter(|field| !field.is_ours) {
            sent.push_str(&String::from_utf8_lossy(&field.value));
        }
        Self { buyer: buyer.name.clone(), is_hidden: true, is_realm: false, sent }
    }

    fn recognise(
        host: &HostSecrets,
        head: &request::Parts,
        form: Option<&[Field]>,
        swaps: &Swaps,
    ) -> Result<Option<Self>, WireError> {
        let login = swaps.made.iter().rfind(|(_, place)| *place != Place::Other);
        let Some(&(buyer, place)) = login else { return Ok(None) };
        let fields = form.unwrap_or_default();
        let is_realm = is_realm(host, buyer, head);
        let has_grant = fields.iter().any(|field| lenient_name(&field.name) == "grant_type");
        let is_known = is_realm
            || lists(&buyer.settings.token_requests, head)
            || place == Place::Form && has_grant;
        let may_be_realm = head.method == Method::GET && REGISTRY_PATHS.contains(&head.uri.path());
        if !is_known && may_be_realm && host.hides_tokens {
            return Err(WireError::Misplaced {
                secret: buyer.name.clone(),
                place: "a request for a token that no registry has asked for".to_owned(),
                remedy: format!(
                    "Add the registry to the `hosts` of [secret.{}], or add token_requests = [\"GET {}\"]",
                    buyer.name,
                    head.uri.path()
                ),
            });
        } else if !is_known && !is_usual_endpoint(head) {
            return Ok(None);
        }
        // OAuth does not say which host a token is for. A policy that says nothing of this request
        // may rely on the agent taking its token to a host that has no secret.
        let is_hidden = is_known || host.hides_tokens;
        let purchase = swaps.narrowest().map(|owner| Self::new(owner, head, fields));
        let purchase = purchase.filter(|purchase| purchase.sent.len() <= MAX_SENT_BYTES);
        if let Some(purchase) = purchase.filter(|_| has_only_our_credentials(head, form)) {
            return Ok(Some(Self { is_hidden, is_realm, ..purchase }));
        } else if !is_hidden {
            return Ok(None);
        }
        Err(WireError::ForeignCredential {
            place: "its request for a token".to_owned(),
            remedy: "That must be a form with a standard grant_type, and each credential in it \
                must be a secret with the same hosts, whose `form` names its field. See also `hide_tokens`"
                .to_owned(),
        })
    }

    /// Learns `token`, and returns what the agent gets for it.
    fn learn(&self, tokens: &IssuedTokens, token: &str) -> Result<String, &'static str> {
        if self.sent.contains(token) {
            return Ok(token.to_owned());
        } else if token.len() > MAX_SECRET_BYTES || token.contains(char::is_control) {
            return Err("its answer has a token that is longer than 16 KiB, or than one line");
        }
        let held =
            if self.is_hidden { tokens.placeholder(&self.buyer, token) } else { token.to_owned() };
        tokens.learn(&self.buyer, &held, token);
        Ok(held)
    }
}

/// Says whether a token that this request brings can belong only to the secret's own account.
fn has_only_our_credentials(head: &request::Parts, form: Option<&[Field]>) -> bool {
    let in_query = parameters(head.uri.query().unwrap_or_default());
    let in_query = in_query.map(|(name, value)| (name, value.as_bytes().to_vec()));
    let in_form = form.into_iter().flatten().filter(|field| !field.is_ours);
    let in_form = in_form.map(|field| (lenient_name(&field.name), field.value.clone()));
    let mut grants = 0;
    for (name, value) in in_query.chain(in_form).filter(|(_, value)| !value.is_empty()) {
        let is_grant = name == "grant_type";
        grants += usize::from(is_grant);
        if CREDENTIAL_FIELDS.contains(&name.as_str())
            || is_grant && !GRANTS.iter().any(|grant| grant.as_bytes() == value)
        {
            return false;
        }
    }
    match (&head.method, form) {
        (&Method::POST, Some(_)) => grants == 1,
        (method, _) => method == Method::GET && !head::has_body(&head.headers),
    }
}

/// Returns the host and the path of the `realm` in a registry's Bearer challenge.
fn realm_of(head: &response::Parts) -> Option<(HostName, String)> {
    let challenges = head.headers.get_all(header::WWW_AUTHENTICATE).iter();
    let mut challenges = challenges.filter(|_| head.status == StatusCode::UNAUTHORIZED);
    let uri: Uri = challenges.find_map(|challenge| {
        let (scheme, rest) = challenge.to_str().ok()?.split_once(' ')?;
        let realm = rest.split(',').find_map(|part| part.trim().strip_prefix("realm=\""))?;
        realm.strip_suffix('"').filter(|_| scheme.eq_ignore_ascii_case("bearer"))?.parse().ok()
    })?;
    Some((uri.host()?.parse().ok()?, uri.path().to_owned()))
}
