//! Swaps placeholders in the fields of a query or a form, and refuses any other credential there.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_decode_str, percent_encode,
};
use ringwall_policy::{RequestRule, Secret};

use super::host::{HostSecrets, Place, Real, Swaps};
use super::mask;
use super::values::SecretValue;
use crate::wire::error::WireError;
use crate::wire::head;

/// The model providers, the forges and most other APIs take a key in these query parameters.
const KEY_PARAMETERS: [&str; 10] = [
    "key",
    "api_key",
    "api-key",
    "apikey",
    "token",
    "access_token",
    "private_token",
    "job_token",
    "bearer_token",
    "oauth_token",
];

/// All but RFC 3986's unreserved characters are escaped.
pub(super) const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// This is one field of a form, decoded.
pub(super) struct Field {
    pub(super) name: Vec<u8>,
    pub(super) value: Vec<u8>,
    /// The proxy has put this value in.
    pub(super) is_ours: bool,
}

/// Splits a query or a cookie as any server might, without decoding it.
pub(super) fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(['&', ';']).map(|pair| pair.trim().split_once('=').unwrap_or((pair, "")))
}

/// Returns a decoded name as the most lenient server reads it. Rails reads `token[]` and `[token]` as
/// `token`, Google reads `$key` as `key`, and PHP reads `api.key` and `api[key` as `api_key`.
pub(super) fn lenient_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let name = name.trim_start_matches(['$', '[', ']', ' ']).trim_end_matches(['[', ' ']);
    let name = match name.contains(']') {
        true => name.split(['[', ']']).next().unwrap_or_default(),
        false => name,
    };
    name.trim().replace(['.', ' ', '+', '['], "_")
}

/// Returns the lenient name and the decoded value of each parameter of a query.
pub(super) fn parameters(query: &str) -> impl Iterator<Item = (String, Cow<'_, str>)> {
    pairs(query).map(|(name, value)| (lenient_name(&decode(name.as_bytes())), decode_text(value)))
}

pub(super) fn decode_text(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

fn decode(bytes: &[u8]) -> Vec<u8> {
    let spaced: Vec<_> = bytes.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

/// Says whether a request's body is a form that can be read as it is.
pub(super) fn is_form(headers: &HeaderMap) -> bool {
    head::media_type(headers).as_deref() == Some(FORM_TYPE)
        && !headers.contains_key(header::CONTENT_ENCODING)
}

pub(super) fn read_form(body: &[u8]) -> Vec<Field> {
    let fields = body.split(|&byte| byte == b'&').filter(|field| !field.is_empty());
    let read = |field: &[u8]| {
        let mut halves = field.splitn(2, |&byte| byte == b'=').map(decode);
        let name = halves.next().unwrap_or_default();
        Field { name, value: halves.next().unwrap_or_default(), is_ours: false }
    };
    fields.map(read).collect()
}

/// Writes a form with every special character escaped. The agent's own bytes could also be valid
/// JSON, in which a server that guesses at formats would find the secret inside some other field.
pub(super) fn write_form(fields: &[Field]) -> String {
    let write = |Field { name, value, .. }: &Field| {
        format!("{}={}", percent_encode(name, ESCAPED), percent_encode(value, ESCAPED))
    };
    fields.iter().map(write).collect::<Vec<_>>().join("&")
}

/// Returns the query that the origin gets.
pub(super) fn swap_query<'a>(
    host: &HostSecrets<'a>,
    head: &Parts,
    query: &str,
    swaps: &mut Swaps<'a>,
) -> Result<String, WireError> {
    let mut swapped = Vec::new();
    for pair in query.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let sent = decode_text(value);
        if let Some(real) =
            place_of(host, head, |secret| &secret.query, &decode(name.as_bytes()), &sent)
        {
            let value = swaps.put(real, &sent, Place::Other);
            swapped.push(format!("{name}={}", percent_encode(value.as_bytes(), ESCAPED)));
            continue;
        }
        for (name, _) in parameters(pair).filter(|(_, value)| host.may_be_credential(value)) {
            let is_same = |listed: &String| lenient_name(listed.as_bytes()) == name;
            let settings = || host.secrets.iter().map(|secret| &secret.settings);
            let is_key = KEY_PARAMETERS.contains(&name.as_str())
                || settings().any(|secret| secret.query.keys().any(is_same));
            if is_key && !settings().any(|secret| secret.plain_query.iter().any(is_same)) {
                let keys = format!("say that this is no credential, with plain_query = [{name:?}]");
                return Err(host.foreign(format!("its query's {name} parameter"), &keys));
            }
        }
        swapped.push(pair.to_owned());
    }
    Ok(swapped.join("&"))
}

/// Swaps the placeholders in a form. At a token endpoint, that includes an issued refresh token.
pub(super) fn swap_form<'a>(
    host: &HostSecrets<'a>,
    head: &Parts,
    is_token_endpoint: bool,
    form: &mut [Field],
    swaps: &mut Swaps<'a>,
) -> Result<(), WireError> {
    for field in form {
        let sent = String::from_utf8_lossy(&field.value).into_owned();
        let is_refresh = is_token_endpoint && field.name == b"refresh_token";
        let real = place_of(host, head, |secret| &secret.form, &field.name, &sent)
            .or_else(|| host.issued(&sent).filter(|_| is_refresh));
        let name = lenient_name(&field.name);
        let mut listed = host.secrets.iter().flat_map(|secret| secret.settings.form.keys());
        if let Some(real) = real {
            let before = swaps.made.len();
            field.value = swaps.put(real, &sent, Place::Form).into_bytes();
            field.is_ours = swaps.made.len() > before;
        } else if host.may_be_credential(&sent)
            && listed.any(|own| lenient_name(own.as_bytes()) == name)
        {
            return Err(
                host.foreign(format!("its form's {name} field"), "remove that field from `form`")
            );
        }
    }
    Ok(())
}

/// Says whether `requests` has this request.
pub(super) fn lists(requests: &[RequestRule], head: &Parts) -> bool {
    requests
        .iter()
        .any(|rule| rule.matches_exactly(head.method.as_str(), head::whole_path(&head.uri)))
}

/// Returns the secret that `sent` stands for, if its `places` have this field of this request.
fn place_of<'a>(
    host: &HostSecrets<'a>,
    head: &Parts,
    places: impl Fn(&Secret) -> &BTreeMap<String, Vec<RequestRule>>,
    name: &[u8],
    sent: &str,
) -> Option<Real<'a>> {
    host.given().find_map(|secret| {
        let requests = places(&secret.settings).get(str::from_utf8(name).ok()?)?;
        stands_for(sent, secret).filter(|_| lists(requests, head))
    })
}

/// Returns the secret's value if `sent` is its placeholder or its mask. A client sends the mask when
/// it follows a link or a redirect in which the origin echoed the secret.
pub(super) fn stands_for<'a>(sent: &str, secret: &'a SecretValue) -> Option<Real<'a>> {
    let value = secret.text()?;
    let is_meant = sent == secret.placeholder || mask::is_mask(sent, &secret.placeholder);
    is_meant.then(|| Real { secret, value: value.to_owned() })
}
