//! This module says what a request to a model's host is for, by its method and path.

use percent_encoding::percent_decode_str;
use ringwall_rules::{HostName, RequestRule, has_one_reading};

use crate::presets;
use crate::tables::models::{Api, Models};

/// A call to a model may have these in its query. Another parameter could hide its usage.
const QUERY_KEYS: [&str; 5] = ["alt", "api-version", "beta", "client_version", "key"];

/// A message shows this much of a name that the agent chose.
const MAX_SHOWN_BYTES: usize = 100;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RouteRefusal {
    #[error(
        "only inference passes to a model's API. To permit this too, add it to `requests` under [models]"
    )]
    NotInference,
    #[error(
        "the proxy does not know what ?{0} would make the provider do. To permit it, add \"{0}\" to `pass` under [models]"
    )]
    Parameter(String),
}

pub enum ModelRoute {
    /// The body is one call.
    Call(Inference),
    /// Each message on the WebSocket is one call.
    Socket(Inference),
    /// The request asks for a list of models, or for the settings of the user's account.
    Lookup,
    /// The policy's `requests` lets it through.
    Unread,
}

/// This is one API's way of calling a model.
#[derive(Clone)]
pub struct Inference {
    pub api: Api,
    pub billing: Billing,
    pub dialect: Dialect,
    /// The path names this model.
    pub model: Option<String>,
    pub is_streamed: bool,
}

/// This is the form of a call's body.
#[derive(Clone, Copy)]
pub enum Dialect {
    Messages,
    Responses,
    Chat,
    Gemini,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Billing {
    Tokens,
    Searches,
    Free,
}

/// Turns text from the agent into printable ASCII of a bounded length.
pub fn shown(text: &str) -> String {
    text.as_bytes()[..text.len().min(MAX_SHOWN_BYTES)].escape_ascii().to_string()
}

impl RouteRefusal {
    /// Returns the stable code that the audit log gives as the reason.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotInference => "not-inference",
            Self::Parameter(_) => "not-understood",
        }
    }
}

impl ModelRoute {
    /// `whole_path` includes the query. A gateway may put any prefix before an API's own paths.
    pub fn of(
        models: &Models,
        host: &HostName,
        method: &str,
        whole_path: &str,
        is_upgrade: bool,
    ) -> Result<Self, RouteRefusal> {
        let lists = |rules: &[RequestRule]| {
            rules.iter().any(|rule| rule.matches_exactly(method, whole_path))
        };
        let (path, query) = whole_path.split_once('?').unwrap_or((whole_path, ""));
        let known = presets::account_hosts().get(host).map(|known| lists(&known.requests));
        let is_listed = lists(&models.requests);
        let is_fit = is_listed || known.unwrap_or_else(|| has_one_reading(whole_path));
        let is_about_models = || path.rsplit('/').take(2).any(|segment| segment == "models");
        let route = match (Inference::at(path), method, is_upgrade) {
            _ if !is_fit => return Err(RouteRefusal::NotInference),
            (Some(inference), "POST", false) => Self::Call(inference),
            (Some(inference), "GET", true) if path.ends_with("/responses") => {
                Self::Socket(Inference { is_streamed: true, ..inference })
            }
            (Some(_), _, true) => return Err(RouteRefusal::NotInference),
            _ if is_listed => return Ok(Self::Unread),
            (None, _, false) if known.is_some() => return Ok(Self::Lookup),
            (None, "GET", false) if is_about_models() => return Ok(Self::Lookup),
            _ => return Err(RouteRefusal::NotInference),
        };
        let keys = query.split(['&', ';']).filter_map(|pair| pair.split('=').next());
        let is_known = |key: &str| {
            key.is_empty() || QUERY_KEYS.contains(&key) || models.pass.iter().any(|own| own == key)
        };
        match keys.into_iter().find(|key| !is_known(key)) {
            Some(name) => Err(RouteRefusal::Parameter(shown(name))),
            None => Ok(route),
        }
    }
}

impl Inference {
    /// Finds the API whose path `path` ends with.
    pub fn at(path: &str) -> Option<Self> {
        use Billing::{Free, Searches, Tokens};
        use Dialect::{Chat, Gemini, Messages, Responses};
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let (ending, api, dialect, billing) = [
            ("/v1/messages", Api::Anthropic, Messages, Tokens),
            ("/v1/messages/count_tokens", Api::Anthropic, Messages, Free),
            ("/responses", Api::OpenAi, Responses, Tokens),
            ("/responses/compact", Api::OpenAi, Responses, Tokens),
            ("/responses/input_tokens", Api::OpenAi, Responses, Free),
            ("/alpha/search", Api::OpenAi, Responses, Searches),
            ("/chat/completions", Api::OpenAi, Chat, Tokens),
            (":generateContent", Api::Gemini, Gemini, Tokens),
            (":streamGenerateContent", Api::Gemini, Gemini, Tokens),
            (":countTokens", Api::Gemini, Gemini, Free),
        ]
        .into_iter()
        .find(|(ending, ..)| path.ends_with(ending))?;
        // Google names the model in the path, and so can Azure and LiteLLM.
        let start = &path[..path.len() - ending.len()];
        let named = ["/models/", "/deployments/", "/engines/"]
            .into_iter()
            .find_map(|mark| start.split_once(mark));
        Some(Self {
            api,
            billing,
            dialect,
            model: named.map(|(_, model)| model.to_owned()),
            is_streamed: ending == ":streamGenerateContent",
        })
    }
}
