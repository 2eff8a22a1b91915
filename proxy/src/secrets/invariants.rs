//! States what must hold for any request to a host with secrets, and for any response from it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use memchr::memmem;
use ringwall_policy::{HostName, Policy};
use serde_json::Value;

use super::headers::is_key_header;
use super::{HostSecrets, Injection, IssuedTokens, Masks, Redactor, SecretValues};
use crate::wire::error::WireError;
use crate::wire::head::{self, MAX_HEADERS};
use crate::wire::lfs;

const VALUE: &str = "Zq7-real-value";
const AWS_KEYS: &str = r#"{"AccessKeyId": "AKIAZq7", "SecretAccessKey": "Zq7-aws-secret"}"#;

const POLICY: &str = "
    version = 1
    [secret.KEY]
    hosts = ['a.test']
    template = 'Token token={}'
    user = 'gitlab+deploy-token-42'
    query.key = ['GET /maps/**']
    form.client_secret = ['POST /oauth/token']
    path = ['POST /bot{}/send']
    [secret.AWS]
    hosts = ['a.test']
    aws_services = ['s3', 'sts', 'iam', 'bedrock']
    aws_regions = ['r']
";

/// This is the host `a.test`, with the secrets of a policy.
pub(super) struct TestHost {
    values: SecretValues,
    pub(super) tokens: IssuedTokens,
    hides_tokens: bool,
}

/// This is a request as its origin gets it.
pub(super) struct Sent {
    pub(super) head: Parts,
    pub(super) body: Bytes,
    pub(super) injection: Injection,
}

impl TestHost {
    /// Gives the secret `KEY` the value `value`.
    pub(super) fn new(policy: &str, value: &str) -> Self {
        let policy = Policy::parse(policy).expect("a policy");
        let files = [("KEY", value), ("OTHER", "other-value"), ("AWS", AWS_KEYS)];
        let files = BTreeMap::from(files.map(|(name, value)| (name.to_owned(), value.into())));
        Self {
            values: SecretValues::new(&policy, &files).expect("values"),
            tokens: IssuedTokens::new().expect("a key"),
            hides_tokens: policy.network.hide_tokens,
        }
    }

    pub(super) fn send(&self, host: &str, mut head: Parts, body: &[u8]) -> Result<Sent, WireError> {
        let name: HostName = host.parse().expect("a name");
        let secrets = HostSecrets {
            readable: &Default::default(),
            host: &name,
            secrets: self.values.for_host(&name),
            tokens: &self.tokens,
            is_tls: true,
            hides_tokens: self.hides_tokens,
        };
        let mut body = Bytes::copy_from_slice(body);
        let whole = secrets.body_limit(&head).map(|_| &mut body);
        let injection = secrets.put_into(&mut head, &host.parse().expect("a host"), whole)?;
        Ok(Sent { head, body, injection })
    }
}

/// Reads the head of an HTTP/1 request, and takes all that follows for its body.
pub(crate) fn read_request(bytes: &[u8]) -> Option<(Parts, &[u8])> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = parsed.parse(bytes).ok()? else { return None };
    let request = Request::builder().method(parsed.method?).uri(parsed.path?);
    let request = (parsed.headers.iter())
        .fold(request, |request, header| request.header(header.name, header.value));
    Some((request.body(()).ok()?.into_parts().0, &bytes[length..]))
}

fn has(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

/// A secret is only in the places that its policy names, an AWS secret key is nowhere, and an echo of
/// the whole request is masked.
pub fn secrets(bytes: &[u8]) {
    static HOST: LazyLock<TestHost> = LazyLock::new(|| TestHost::new(POLICY, VALUE));
    // The agent does not know the secret, but a fuzzer can learn it from the comparisons.
    let decoded: Vec<u8> = percent_encoding::percent_decode(bytes).collect();
    let Some((mut head, body)) =
        read_request(bytes).filter(|_| !has(&decoded, "Zq7") && !has(bytes, "Zq7"))
    else {
        return;
    };
    head::remove_hop_headers(&mut head.headers);
    let Ok(Sent { head, body, injection }) = HOST.send("a.test", head, body) else { return };

    for (name, value) in head.headers.iter().filter(|(_, value)| has(value.as_bytes(), VALUE)) {
        assert!(is_key_header(name.as_str()) && value.is_sensitive(), "{name}");
    }
    let path = super::fields::decode_text(head.uri.path());
    if path.contains(VALUE) {
        assert_eq!((head.method.as_str(), &*path), ("POST", &*format!("/bot{VALUE}/send")));
    }
    let query = head.uri.query().unwrap_or_default().as_bytes();
    for (fields, name, method, start) in
        [(query, "key", "GET", "/maps/"), (&body, "client_secret", "POST", "/oauth/token")]
    {
        for field in
            super::fields::read_form(fields).iter().filter(|field| has(&field.value, VALUE))
        {
            assert_eq!((&field.name[..], &field.value[..]), (name.as_bytes(), VALUE.as_bytes()));
            assert!(head.method == method && path.starts_with(start) && !path.contains("/../"));
        }
    }
    let headers = head.headers.values().flat_map(HeaderValue::as_bytes);
    let echo: Vec<u8> =
        headers.chain(head.uri.to_string().as_bytes()).chain(&body).copied().collect();
    assert!(!has(&echo, "aws-secret") || has(&decoded, "aws-secret"));
    assert!(!has(&injection.masks.masked(&echo).unwrap_or(echo), VALUE));
}

/// A token in an answer of OAuth or Git LFS is replaced by a placeholder that stands for it. A batch
/// request that passes for a download has that one operation.
pub fn answer(bytes: &[u8]) {
    if let Some(written) = lfs::as_download(bytes) {
        let request: serde_json::Map<_, _> = serde_json::from_str(&written).expect("JSON");
        let mut operations =
            request.iter().filter(|(key, _)| key.eq_ignore_ascii_case("operation"));
        assert!(operations.all(|(_, operation)| operation == "download") && !request.is_empty());
    }
    static HOST: LazyLock<TestHost> = LazyLock::new(|| TestHost::new(POLICY, VALUE));
    let oauth = "POST /oauth/token HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\n\r\n\
        grant_type=client_credentials&client_secret=ringwall-placeholder-KEY";
    let batch = "POST /r.git/info/lfs/objects/batch HTTP/1.1\r\nX-Api-Key: ringwall-placeholder-KEY\r\n\r\n{\"objects\": []}";
    let registry = "GET /v2/ HTTP/1.1\r\n\r\n";
    for request in [oauth, batch, registry] {
        let (head, body) = read_request(request.as_bytes()).expect("a request");
        let sent = HOST.send("a.test", head, body).expect("it is allowed");
        let exchange = sent.injection.exchange.expect("an exchange");
        let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
        let response = match request == registry {
            true => response.status(401).header(header::WWW_AUTHENTICATE, bytes),
            false => response,
        };
        let Ok((head, ())) = response.body(()).map(Response::into_parts) else { continue };
        if exchange.read_head(&HOST.tokens, &head)
            && let Ok(shown) =
                exchange.read_body(&HOST.tokens, &head, Bytes::copy_from_slice(bytes))
            && request == oauth
        {
            let [given, shown] =
                [bytes, &shown].map(|json| serde_json::from_slice::<Value>(json).expect("JSON"));
            let [Some(token), Some(held)] =
                [&given, &shown].map(|json| json["access_token"].as_str())
            else {
                continue;
            };
            if !"client_credentials".contains(token) {
                assert_ne!(held, token);
                assert_eq!(HOST.tokens.find(held), Some(("KEY".to_owned(), token.to_owned())));
            }
        }
    }
}

/// However a body is cut into chunks, it keeps its length, and what is held back does not depend on
/// the secret. In a body that is of its type, a secret is masked as if it had come in one chunk.
pub fn stream(bytes: &[u8]) {
    let Some((&[kind, size], text)) = bytes.split_first_chunk() else { return };
    let messages = || text.split(|&byte| byte == b'|');
    let length = |message: &[u8], more: usize| ((message.len() + more) as u32).to_be_bytes();
    let (media_type, framed) = match kind % 4 {
        0 => (
            "application/grpc",
            messages()
                .flat_map(|message| [&[0][..], &length(message, 0), message].concat())
                .collect(),
        ),
        1 => (
            "application/vnd.amazon.eventstream",
            messages().flat_map(|message| [&length(message, 4), message].concat()).collect(),
        ),
        2 => (
            "application/json",
            Value::from_iter(messages().map(String::from_utf8_lossy)).to_string().into_bytes(),
        ),
        _ => ("text/plain", text.to_vec()),
    };
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
    let pass = |secret, body: &[u8]| {
        let mut masks = Masks::default();
        masks.hide(secret, "");
        let mut redactor = Redactor::new(Arc::new(masks), &headers);
        let chunks = body.chunks(usize::from(size) + 1).map(Bytes::copy_from_slice);
        let mut passed: Vec<_> = chunks.map(|chunk| redactor.chunk(chunk)).collect();
        passed.push(redactor.rest());
        passed
    };
    let passed = pass(VALUE, &framed);
    assert!(!has(&passed.concat(), VALUE) && passed.concat().len() == framed.len());
    assert!(media_type == "text/plain" || passed.last().is_some_and(Bytes::is_empty));
    let [one, other] = [VALUE, "another-secret"].map(|secret| pass(secret, text));
    assert!(one.iter().map(Bytes::len).eq(other.iter().map(Bytes::len)));
}
