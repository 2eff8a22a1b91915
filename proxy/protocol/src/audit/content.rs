//! Defines what a record says of a request's body and of its cost, where the proxy has read them.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The proxy has read this in a request's body.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// The request calls this model.
    pub model: Option<String>,
    /// The request offers the provider these web tools, or has it fetch from these hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub web: Vec<String>,
    /// The request is a push of these refs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<PushedRef>,
}

/// A push moves a ref between two commits. An id of zeros means that there is no such ref.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PushedRef {
    pub name: String,
    pub old: String,
    pub new: String,
}

/// One call to a model was charged this.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub model: Option<String>,
    /// This count leaves out the tokens that were read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The cost is in millionths of a US dollar. It is absent if the model has no price.
    pub microdollars: Option<u64>,
    /// The reply did not give its whole usage, so the proxy has charged by its own rule.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub estimated: bool,
}

impl Spend {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.cached_tokens).saturating_add(self.output_tokens)
    }
}
