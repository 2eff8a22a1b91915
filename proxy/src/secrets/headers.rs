//! Swaps placeholders for secrets in credential headers, and refuses any other credential there.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};

use super::fields::pairs;
use super::host::{HostSecrets, Place, Real, Swaps};
use super::tokens;
use super::values::SecretValue;
use crate::wire::error::WireError;
use crate::wire::head::is_same_name;

/// These headers carry a key at the model providers, the forges and most other APIs.
const KEY_HEADERS: [&str; 12] = [
    "authorization",
    "x-api-key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "x-api-token",
    "x-auth-token",
    "x-access-token",
    "private-token",
    "job-token",
    "deploy-token",
    "ocp-apim-subscription-key",
];

/// An API that takes its key as a Basic user name asks for one of these as the password.
const DUMMY_PASSWORDS: [&str; 5] = ["", "x", "X", "x-oauth-basic", "api_token"];

/// Forges also take a token as the user name. Tokens are at least this long, and few names are.
const TOKEN_LENGTH: usize = 20;

const TOKEN_KEYS: &str = "give any fixed text around the placeholder as template = \"Token token={}\", \
    or list the request that issued this token under `token_requests`";

/// This is one header that is being read, with what its reading needs.
struct Header<'a, 'b> {
    name: &'b HeaderName,
    host: &'b HostSecrets<'a>,
    swaps: &'b mut Swaps<'a>,
}

pub(super) fn swap<'a>(
    host: &HostSecrets<'a>,
    headers: &mut HeaderMap,
    swaps: &mut Swaps<'a>,
) -> Result<(), WireError> {
    check_cookies(host, headers)?;
    check_subprotocols(host, headers)?;
    for (name, value) in headers {
        if !host.secrets.iter().any(|secret| carries(name, secret)) {
            continue;
        }
        let mut header = Header { name, host, swaps };
        let text = value.to_str().map_err(|_| header.foreign(TOKEN_KEYS))?.trim();
        let swapped = header.swap(text)?;
        if swapped != text {
            *value = sensitive(swapped)?;
        }
    }
    Ok(())
}

/// A browser cannot give a WebSocket a header, so OpenAI also takes a key as a subprotocol.
fn check_subprotocols(host: &HostSecrets, headers: &HeaderMap) -> Result<(), WireError> {
    let mut offers = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    let is_key = |offer: &HeaderValue| {
        String::from_utf8_lossy(offer.as_bytes())
            .to_ascii_lowercase()
            .contains("openai-insecure-api-key")
    };
    match offers.any(is_key) {
        true => Err(host.foreign("a subprotocol of its WebSocket".into(), "name its `header`")),
        false => Ok(()),
    }
}

/// Makes a value that stays out of HTTP/2's compression table, where lengths could reveal it.
pub(super) fn sensitive(text: String) -> Result<HeaderValue, WireError> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| WireError::Malformed("its credential does not fit in a header"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Says whether a header of this name is a credential at most APIs.
pub(super) fn is_key_header(name: &str) -> bool {
    KEY_HEADERS.iter().any(|known| is_same_name(known, name))
}

pub(super) fn carries(name: &HeaderName, secret: &SecretValue) -> bool {
    let own = secret.settings.header.as_deref();
    is_key_header(name.as_str()) || own.is_some_and(|own| is_same_name(own, name.as_str()))
}

/// Splits a header's text into its scheme, with the space after it, and its token.
pub(super) fn split_scheme(text: &str) -> (&str, &str) {
    let is_scheme = |word: &str| {
        word.len() < TOKEN_LENGTH
            && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
    };
    match text.split_once(' ') {
        Some((scheme, token)) if is_scheme(scheme) => {
            text.split_at(text.len() - token.trim_start().len())
        }
        // A client sends a bare `Bearer` when the variable with its key is empty.
        None if text.eq_ignore_ascii_case("bearer") => (text, ""),
        _ => ("", text),
    }
}

/// The cookies of a host with a secret never reach the agent, so any cookie that the agent sends
/// came from elsewhere.
fn check_cookies(host: &HostSecrets, headers: &HeaderMap) -> Result<(), WireError> {
    let is_harmless = |cookies: &HeaderValue| {
        cookies.to_str().is_ok_and(|text| pairs(text).all(|(_, value)| host.is_harmless(value)))
    };
    let keys = "make a cookie the secret, with header = \"Cookie\" and template = \"session={}\"";
    match headers.get_all(header::COOKIE).iter().all(is_harmless) {
        true => Ok(()),
        false => Err(host.foreign("a cookie".to_owned(), keys)),
    }
}

impl<'a> Header<'a, '_> {
    /// Returns the text that the origin gets.
    fn swap(&mut self, text: &str) -> Result<String, WireError> {
        let templates = self.host.secrets.iter().filter(|secret| carries(self.name, secret));
        for template in templates.filter_map(|secret| secret.settings.template.as_ref()) {
            let Some(inside) = template.inside(text) else { continue };
            let real = self.real(inside);
            if let Some(real) =
                real.filter(|real| real.secret.settings.template.as_ref() == Some(template))
            {
                return Ok(template.around(&self.swaps.put(real, inside, Place::Other)));
            } else if self.host.is_harmless(inside) && self.real(inside).is_none() {
                return Ok(text.to_owned());
            }
        }
        let (scheme, token) = split_scheme(text);
        let is_basic = scheme.trim().eq_ignore_ascii_case("basic");
        let place = if is_basic && self.name == header::AUTHORIZATION {
            Place::Basic
        } else {
            Place::Other
        };
        let swapped = match self.swap_token(token, place) {
            Some(swapped) => swapped,
            None if is_basic => self.swap_login(token, place)?,
            None => return Err(self.foreign(TOKEN_KEYS)),
        };
        Ok(format!("{scheme}{swapped}"))
    }

    /// Returns what the origin gets for `token`, or `None` if that is somebody else's.
    fn swap_token(&mut self, token: &str, place: Place) -> Option<String> {
        match self.real(token) {
            Some(real) => Some(self.swaps.put(real, token, place)),
            None if self.host.is_harmless(token) => Some(token.to_owned()),
            // The origin's own refusal of a forgotten token makes the client ask for a new one.
            None => tokens::last_part(token)
                .filter(|part| self.host.is_harmless(part))
                .map(str::to_owned),
        }
    }

    fn swap_login(&mut self, encoded: &str, place: Place) -> Result<String, WireError> {
        let login =
            BASE64_STANDARD.decode(encoded).ok().and_then(|login| String::from_utf8(login).ok());
        let (user, password) = (login.as_ref().and_then(|login| login.split_once(':')))
            .ok_or_else(|| self.foreign(TOKEN_KEYS))?;
        let is_named = |secret: &&SecretValue| secret.settings.user.as_deref() == Some(user);
        let is_dummy = DUMMY_PASSWORDS.contains(&password);
        let before = self.swaps.made.len();
        let real_user = match self.swap_token(user, place) {
            Some(real_user) => real_user,
            None if is_dummy => return Err(self.foreign(TOKEN_KEYS)),
            None if !may_be_token(user) || self.host.secrets.iter().any(is_named) => {
                user.to_owned()
            }
            None => return Err(self.foreign("name this login's user with `user`")),
        };
        let real_password = match self.swap_token(password, place) {
            Some(real_password) => real_password,
            None if is_dummy => password.to_owned(),
            None => return Err(self.foreign("see `user`; the password must be a placeholder")),
        };
        // A stranger can make a placeholder's text their password, so with no secret there is no user.
        let real_user = if self.swaps.made.len() == before { "" } else { &real_user };
        let swapped = BASE64_STANDARD.encode(format!("{real_user}:{real_password}"));
        self.swaps.masks.hide(swapped.trim_end_matches('='), encoded);
        Ok(swapped)
    }

    fn real(&self, text: &str) -> Option<Real<'a>> {
        self.host.real(text).filter(|real| carries(self.name, real.secret))
    }

    fn foreign(&self, keys: &str) -> WireError {
        self.host.foreign(format!("its {} header", self.name), keys)
    }
}

fn may_be_token(user: &str) -> bool {
    user.len() >= TOKEN_LENGTH
        && !user.contains('@')
        && user.contains(|letter: char| letter.is_ascii_digit() || letter.is_ascii_uppercase())
}
