//! Defines the value of a secret that is a set of AWS keys, as the runner hands it to the proxy.

use serde::{Deserialize, Serialize};

/// An SDK in the sandbox signs with the placeholder that it finds in these two variables.
pub const KEY_VARIABLES: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

/// These are the keys, under the names that AWS's `credential_process` gives them. They have no
/// `Debug`, so that they cannot be printed by mistake.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl AwsKeys {
    /// Reads the keys from JSON. The error follows the secret's name, and quotes nothing.
    pub fn read(json: &str) -> Result<Self, &'static str> {
        let mut keys: Self = serde_json::from_str(json).map_err(|_| {
            "is not JSON with AccessKeyId and SecretAccessKey, as `aws configure export-credentials` prints"
        })?;
        keys.session_token.take_if(|token| token.is_empty());
        let is_word =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic());
        let is_usable = keys.parts().all(is_word);
        is_usable.then_some(keys).ok_or("has an AWS key that is empty, or is not one word of ASCII")
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        [&self.access_key_id, &self.secret_access_key]
            .into_iter()
            .chain(&self.session_token)
            .map(String::as_str)
    }
}
