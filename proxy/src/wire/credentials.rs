//! Swaps placeholders for secrets in credential headers, and refuses any other credential.
//!
//! A secret's value is put only where it is the whole credential. Anywhere else, such as in a URL
//! or a body, the origin might store it or show it.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use ringwall_protocol::page::PLACEHOLDER_PREFIX;

use super::error::WireError;
use super::redact::Redactor;
use super::secrets::SecretValue;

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

/// The same APIs also take a key in these query parameters.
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

/// An API that takes its key as a Basic user name asks for one of these as the password.
const DUMMY_PASSWORDS: [&str; 5] = ["", "x", "X", "x-oauth-basic", "api_token"];

/// Forges also take a token as the user name. Tokens are at least this long, and few names are.
const TOKEN_LENGTH: usize = 20;

/// An injection says which secrets were put into a request.
#[derive(Default)]
pub(crate) struct Injection {
    /// The secrets with these names were put in.
    pub(crate) used: Vec<String>,
    /// The redactor knows each form in which the origin could echo a secret.
    pub(crate) redactor: Redactor,
}

/// Refuses a request that carries a credential other than a placeholder. `secrets` are those of
/// the request's host.
pub(crate) fn check(head: &Parts, secrets: &[&SecretValue]) -> Result<(), WireError> {
    if head.method == Method::TRACE {
        return Err(WireError::Override("TRACE, which echoes a request's headers,".to_owned()));
    }
    for (name, value) in head.headers.iter().filter(|(name, _)| carries_key(name, secrets)) {
        if !Credential::read(name, value).is_some_and(|credential| credential.is_harmless()) {
            return Err(WireError::ForeignCredential(format!("its {name} header")));
        }
    }
    for (name, value) in pairs(head.uri.query().unwrap_or_default()) {
        let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
        // Rails reads `token[]` as `token`, and Google reads `$key` as `key`.
        let name = name.trim_start_matches('$').split('[').next().unwrap_or_default();
        if KEY_PARAMETERS.contains(&name) && !is_placeholder_or_empty(value) {
            return Err(WireError::ForeignCredential(format!("its query's {name} parameter")));
        }
    }
    // The cookies of a host with a secret never reach the agent, so any cookie that the agent sends
    // came from elsewhere.
    let is_harmless = |cookies: &HeaderValue| {
        cookies
            .to_str()
            .is_ok_and(|text| pairs(text).all(|(_, value)| is_placeholder_or_empty(value)))
    };
    match head.headers.get_all(header::COOKIE).iter().all(is_harmless) {
        true => Ok(()),
        false => Err(WireError::ForeignCredential("a cookie".to_owned())),
    }
}

/// Puts the values of `secrets` in place of their placeholders. Call this only for a request
/// that will go over verified TLS.
pub(crate) fn inject(head: &mut Parts, secrets: &[&SecretValue]) -> Injection {
    let mut injection = Injection::default();
    for secret in secrets {
        injection.redactor.hide(secret.value.as_bytes(), secret.placeholder.as_bytes());
    }
    for (name, value) in &mut head.headers {
        let swapped =
            secrets.iter().filter(|secret| carries_key(name, &[secret])).find_map(|secret| {
                let credential = Credential::read(name, value)?;
                Some((secret, credential.token(), credential.with(secret)?))
            });
        let Some((secret, sent, real)) = swapped else { continue };
        let Ok(mut new) = HeaderValue::try_from(format!("{}{}", real.scheme, real.token())) else {
            continue;
        };
        // A sensitive value stays out of HTTP/2's compression table, where lengths could reveal it.
        new.set_sensitive(true);
        *value = new;
        injection.redactor.hide(real.token().trim_end_matches('=').as_bytes(), sent.as_bytes());
        if !injection.used.contains(&secret.name) {
            injection.used.push(secret.name.clone());
        }
    }
    // An echo of the secret could not be found in a compressed body.
    head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    injection
}

fn carries_key(name: &HeaderName, secrets: &[&SecretValue]) -> bool {
    // CGI and its heirs read an underscore as a hyphen.
    let is_same = |known: &str| {
        known.len() == name.as_str().len()
            && known.replace('_', "-") == name.as_str().replace('_', "-")
    };
    KEY_HEADERS
        .into_iter()
        .chain(secrets.iter().filter_map(|secret| Some(secret.header.as_ref()?.as_str())))
        .any(is_same)
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(['&', ';']).map(|pair| pair.trim().split_once('=').unwrap_or((pair, "")))
}

fn is_placeholder_or_empty(text: &str) -> bool {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    text.is_empty() || text.strip_prefix(PLACEHOLDER_PREFIX).is_some_and(is_name)
}

struct Credential {
    /// The scheme includes its space, as in `Bearer `. It is empty if the header has none.
    scheme: String,
    key: Key,
}

enum Key {
    Token(String),
    Basic { user: String, password: String },
}

impl Credential {
    fn read(name: &HeaderName, value: &HeaderValue) -> Option<Self> {
        let text = value.to_str().ok()?.trim();
        let is_scheme = |word: &str| {
            word.len() < TOKEN_LENGTH
                && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
        };
        let (scheme, token) = match text.split_once(' ') {
            Some((scheme, token)) if is_scheme(scheme) => (format!("{scheme} "), token.trim()),
            // A client sends a bare `Bearer` when the variable with its key is empty.
            None if name == header::AUTHORIZATION && text.eq_ignore_ascii_case("bearer") => {
                (text.to_owned(), "")
            }
            _ => (String::new(), text),
        };
        if !scheme.eq_ignore_ascii_case("basic ") || is_placeholder_or_empty(token) {
            return Some(Self { scheme, key: Key::Token(token.to_owned()) });
        }
        let login = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
        let (user, password) = login.split_once(':')?;
        Some(Self {
            scheme,
            key: Key::Basic { user: user.to_owned(), password: password.to_owned() },
        })
    }

    fn is_harmless(&self) -> bool {
        match &self.key {
            Key::Token(token) => is_placeholder_or_empty(token),
            Key::Basic { user, password } if DUMMY_PASSWORDS.contains(&password.as_str()) => {
                is_placeholder_or_empty(user)
            }
            Key::Basic { user, password } => {
                let may_be_token = user.len() >= TOKEN_LENGTH
                    && !user.contains('@')
                    && user.contains(|letter: char| {
                        letter.is_ascii_digit() || letter.is_ascii_uppercase()
                    });
                is_placeholder_or_empty(password)
                    && (is_placeholder_or_empty(user) || !may_be_token)
            }
        }
    }

    /// Returns this credential with the value of `secret`, if it has that secret's placeholder.
    fn with(&self, secret: &SecretValue) -> Option<Self> {
        let key = match &self.key {
            Key::Token(token) if *token == secret.placeholder => Key::Token(secret.value.clone()),
            Key::Basic { user, password } if *password == secret.placeholder => {
                Key::Basic { user: user.clone(), password: secret.value.clone() }
            }
            Key::Basic { user, password } if *user == secret.placeholder => {
                Key::Basic { user: secret.value.clone(), password: password.clone() }
            }
            _ => return None,
        };
        Some(Self { scheme: self.scheme.clone(), key })
    }

    fn token(&self) -> String {
        match &self.key {
            Key::Token(token) => token.clone(),
            Key::Basic { user, password } => BASE64_STANDARD.encode(format!("{user}:{password}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    const HOLDER: &str = "ringwall-placeholder-KEY";

    fn basic(login: &str) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(login))
    }

    /// Returns the header as the origin gets it, or `None` if the request is refused.
    fn sent(uri: &str, name: &str, value: &str) -> Option<String> {
        let mut secret = SecretValue::new("KEY", "real-value");
        secret.header = "x-own".parse().ok();
        let (mut head, ()) = Request::get(uri).header(name, value).body(()).unwrap().into_parts();
        check(&head, &[&secret]).ok()?;
        inject(&mut head, &[&secret]);
        assert_eq!(head.uri, uri);
        Some(head.headers[name].to_str().unwrap().to_owned())
    }

    #[test]
    fn a_placeholder_is_swapped_where_it_is_a_whole_credential() {
        for (name, template) in [
            ("authorization", "Bearer {}"),
            ("authorization", "token {}"),
            ("x-api-key", "{}"),
            ("x-own", "{}"),
        ] {
            assert_eq!(
                sent("/", name, &template.replace("{}", HOLDER)),
                Some(template.replace("{}", "real-value"))
            );
        }
        for login in [
            "x-access-token:{}",
            "somebody.with.a.long.name.1@a.test:{}",
            "{}:",
            "{}:x-oauth-basic",
        ] {
            assert_eq!(
                sent("/", "authorization", &basic(&login.replace("{}", HOLDER))),
                Some(basic(&login.replace("{}", "real-value")))
            );
        }
    }

    #[test]
    fn anywhere_else_it_stays_as_it_is() {
        let cookie = format!("session={HOLDER}");
        for (name, value) in [
            ("user-agent", HOLDER),
            ("cookie", &cookie),
            ("x-api-key", "ringwall-placeholder-OTHER"),
            ("x-api-key", ""),
        ] {
            assert_eq!(
                sent(&format!("/{HOLDER}?key={HOLDER}"), name, value).as_deref(),
                Some(value)
            );
        }
    }

    #[test]
    fn another_credential_is_refused_wherever_an_api_would_take_it() {
        for (name, value) in [
            ("authorization", "Bearer theirs".to_owned()),
            ("authorization", format!("Bearer theirs {HOLDER}")),
            ("authorization", format!("Bearer {HOLDER},theirs")),
            ("authorization", basic("them:theirs")),
            ("authorization", basic("theirs:")),
            ("authorization", basic(&format!("{HOLDER}:theirs"))),
            ("authorization", basic(&format!("tok_0123456789abcdefghij:{HOLDER}"))),
            ("x_api_key", "theirs".to_owned()),
            ("x-own", "theirs".to_owned()),
            ("cookie", "session=theirs".to_owned()),
        ] {
            assert_eq!(sent("/", name, &value), None, "{name}: {value}");
        }
        for query in
            ["key=theirs", "a=1&ACCESS%5Ftoken=theirs", "$key=theirs", "private_token[]=theirs"]
        {
            assert_eq!(sent(&format!("/?{query}"), "x-api-key", HOLDER), None, "{query}");
        }
        assert!(sent("/?beta=true&page=2", "x-api-key", HOLDER).is_some());
    }
}
