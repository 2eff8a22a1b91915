//! Signs a request again with the real AWS keys, after an SDK has signed it with a placeholder.
//!
//! The SDK's own signature proves nothing, since anyone in the sandbox could make it. Only its scope
//! and its list of headers are read.

mod issuing;

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    self, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4;
use bytes::Bytes;
use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use ringwall_protocol::aws::AwsKeys;

use super::fields::parameters;
use super::headers::sensitive;
use super::host::HostSecrets;
use super::mask::Masks;
use super::values::{SecretValue, Value};
use crate::wire::error::WireError;
use crate::wire::head;

/// A body that must be hashed may have this many bytes. Bedrock takes 25 MB, and Lambda 70 MB.
const MAX_SIGNED_BYTES: usize = 80 << 20;

/// A signed URL may have this many bytes, which is what AWS takes. The signer panics if escaping makes
/// one longer than 64 KiB.
const MAX_URL_BYTES: usize = 16 << 10;

/// S3's clients give the hash of the body in this header, so that body can stream.
const BODY_HASH: &str = "x-amz-content-sha256";

const SESSION_TOKEN: &str = "x-amz-security-token";

/// A presigned URL has one of these parameters.
const PRESIGNED: [&str; 4] =
    ["x-amz-signature", "x-amz-credential", "awsaccesskeyid", SESSION_TOKEN];

/// This is what an SDK's signature says, if it was made with the placeholder of `secret`.
pub(super) struct Signature<'a> {
    pub(super) secret: &'a SecretValue,
    keys: &'a AwsKeys,
    region: String,
    service: String,
    headers: Vec<String>,
}

/// Takes a placeholder's signature out of a request. At a host with AWS keys, this also refuses the
/// forms of credential that are AWS's own.
pub(super) fn take_signature<'a>(
    host: &HostSecrets<'a>,
    head: &mut Parts,
) -> Result<Option<Signature<'a>>, WireError> {
    if !host.secrets.iter().any(|secret| secret.settings.is_aws()) {
        return Ok(None);
    }
    let mut query = parameters(head.uri.query().unwrap_or_default());
    if query.any(|(name, _)| PRESIGNED.contains(&name.as_str())) {
        return Err(not_signed("it is a presigned URL, which would work outside the sandbox too"));
    }
    head.headers.remove(SESSION_TOKEN);
    let signature = Signature::read(host, head);
    if signature.is_some() {
        head.headers.remove(header::AUTHORIZATION);
    } else if head
        .headers
        .get(header::AUTHORIZATION)
        .is_some_and(|value| value.as_bytes().starts_with(b"AWS"))
    {
        return Err(WireError::ForeignCredential {
            place: "its AWS signature".to_owned(),
            remedy: "Sign with SigV4 and the placeholder in $AWS_ACCESS_KEY_ID, which a secret \
                with `aws_services` gives this sandbox"
                .to_owned(),
        });
    }
    Ok(signature)
}

impl<'a> Signature<'a> {
    pub(super) fn read(host: &HostSecrets<'a>, head: &Parts) -> Option<Self> {
        let text = head.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
        let parts = text.strip_prefix("AWS4-HMAC-SHA256 ")?.split(',').map(str::trim);
        let part = |name| parts.clone().find_map(|part| part.strip_prefix(name));
        let scope: Vec<_> = part("Credential=")?.rsplitn(5, '/').collect();
        let ["aws4_request", service, region, _, key] = scope[..] else { return None };
        let secret = host.given().find(|secret| secret.placeholder == key)?;
        let Value::Aws(keys) = &secret.value else { return None };
        let headers = part("SignedHeaders=")?.split(';').map(str::to_owned).collect();
        Some(Self { secret, keys, region: region.to_owned(), service: service.to_owned(), headers })
    }

    /// If signing needs the request's whole body, returns the most bytes that it may have.
    pub(super) fn body_limit(&self, head: &Parts) -> Option<usize> {
        let for_hash = (!head.headers.contains_key(BODY_HASH)).then_some(MAX_SIGNED_BYTES);
        let for_check = issuing::reads_body(&self.service).then_some(issuing::MAX_BODY_BYTES);
        for_check.or(for_hash).filter(|_| self.check_scope().is_ok())
    }

    pub(super) fn sign_again(
        &self,
        head: &mut Parts,
        authority: &Authority,
        body: Option<&Bytes>,
        masks: &mut Masks,
    ) -> Result<(), WireError> {
        self.check_scope()?;
        head::check_overrides(&head.headers)?;
        issuing::check(&self.service, head, body.map_or(&[], |body| body))?;
        let hash = head.headers.get(BODY_HASH).map(|hash| hash.to_str().unwrap_or_default());
        let body = match (hash, body) {
            (Some(hash), _) if hash.starts_with("STREAMING-AWS4") => {
                return Err(not_signed(
                    "each chunk of its body is signed; turn payload signing off",
                ));
            }
            (Some(hash), _) => SignableBody::Precomputed(hash.to_owned()),
            (None, body) => SignableBody::Bytes(body.map_or(&[], |body| body)),
        };
        let (headers, signature) = self
            .sign(head, authority, body)
            .ok_or(WireError::Malformed("its path or its headers cannot be signed"))?;
        // AWS repeats a signature that it rejects, and the agent could replay it from elsewhere.
        masks.hide(&signature, "");
        for (name, value) in headers {
            head.headers.insert(name, sensitive(value)?);
        }
        Ok(())
    }

    fn check_scope(&self) -> Result<(), WireError> {
        let SecretValue { name, settings, .. } = self.secret;
        for (key, listed, asked) in [
            ("aws_services", &settings.aws_services, &self.service),
            ("aws_regions", &settings.aws_regions, &self.region),
        ] {
            if !listed.contains(asked) {
                let asked = format!("{asked:.64}");
                return Err(not_signed(format!(
                    "{asked:?} is not among the `{key}` of [secret.{name}]"
                )));
            }
        }
        Ok(())
    }

    /// Returns the headers that make the request a signed one, and the signature by itself.
    fn sign(
        &self,
        head: &Parts,
        authority: &Authority,
        body: SignableBody,
    ) -> Option<(Vec<(HeaderName, String)>, String)> {
        let mut settings = SigningSettings::default();
        // S3 alone signs a path exactly as it is sent, since any text can be an object's key.
        if self.service.starts_with("s3") && !["s3tables", "s3vectors"].contains(&&*self.service) {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        let AwsKeys { access_key_id, secret_access_key, session_token } = self.keys.clone();
        let identity =
            Credentials::new(access_key_id, secret_access_key, session_token, None, "").into();
        let signer = v4::SigningParams::builder().identity(&identity).settings(settings);
        let signer = signer.region(&self.region).name(&self.service).time(SystemTime::now());

        let mut signed = vec![("host", authority.as_str())];
        for (name, value) in head.headers.iter().filter(|(name, _)| *name != header::HOST) {
            if name.as_str().starts_with("x-amz-")
                || self.headers.iter().any(|own| own == name.as_str())
            {
                signed.push((name.as_str(), str::from_utf8(value.as_bytes()).ok()?));
            }
        }
        let path = head::whole_path(&head.uri)
            .strip_prefix('/')
            .filter(|path| path.len() <= MAX_URL_BYTES)?;
        let uri = format!("https://{authority}/{path}");
        let request =
            SignableRequest::new(head.method.as_str(), uri, signed.into_iter(), body).ok()?;
        let output = http_request::sign(request, &signer.build().ok()?.into()).ok()?;
        let (instructions, signature) = output.into_parts();
        let headers = instructions.into_parts().0.into_iter();
        let headers = headers
            .map(|header| (HeaderName::from_static(header.name()), header.value().to_owned()));
        Some((headers.collect(), signature))
    }
}

fn not_signed(reason: impl Into<String>) -> WireError {
    WireError::NotSigned(reason.into())
}
