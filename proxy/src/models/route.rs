//! Says what a request to a model's host is for, by its method and path.

use percent_encoding::percent_decode_str;
use ringwall_policy::{Api, HostName, Models, RequestRule, presets};

use super::grammar::{ANTHROPIC, CHAT, GEMINI, Grammar, RESPONSES};
use super::refusal::{ModelRefusal, shown};

/// A call to a model may have these in its query. Another parameter could hide its usage.
const QUERY_KEYS: [&str; 5] = ["alt", "api-version", "beta", "client_version", "key"];

pub(crate) enum ModelRoute {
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
pub(crate) struct Inference {
    pub(crate) api: Api,
    pub(crate) billing: Billing,
    pub(super) grammar: &'static Grammar,
    pub(super) shape: &'static str,
    /// The path names this model.
    pub(super) model: Option<String>,
    pub(super) is_streamed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Billing {
    Tokens,
    Searches,
    Free,
}

impl ModelRoute {
    /// `whole_path` includes the query. A gateway may put any prefix before an API's own paths.
    pub(crate) fn of(
        models: &Models,
        host: &HostName,
        method: &str,
        whole_path: &str,
        is_upgrade: bool,
    ) -> Result<Self, ModelRefusal> {
        let lists = |rules: &[RequestRule]| {
            rules.iter().any(|rule| rule.matches_exactly(method, whole_path))
        };
        let (path, query) = whole_path.split_once('?').unwrap_or((whole_path, ""));
        let known = presets::account_hosts().get(host).map(|known| lists(&known.requests));
        let is_listed = lists(&models.requests);
        let is_fit =
            is_listed || known.unwrap_or_else(|| ringwall_policy::has_one_reading(whole_path));
        let is_about_models = || path.rsplit('/').take(2).any(|segment| segment == "models");
        let route = match (Inference::at(path), method, is_upgrade) {
            _ if !is_fit => return Err(ModelRefusal::NotInference),
            (Some(inference), "POST", false) => Self::Call(inference),
            (Some(inference), "GET", true) if path.ends_with("/responses") => {
                Self::Socket(Inference { is_streamed: true, ..inference })
            }
            (Some(_), _, true) => return Err(ModelRefusal::NotInference),
            _ if is_listed => return Ok(Self::Unread),
            (None, _, false) if known.is_some() => return Ok(Self::Lookup),
            (None, "GET", false) if is_about_models() => return Ok(Self::Lookup),
            _ => return Err(ModelRefusal::NotInference),
        };
        let keys = query.split(['&', ';']).filter_map(|pair| pair.split('=').next());
        let is_known = |key: &str| {
            key.is_empty() || QUERY_KEYS.contains(&key) || models.pass.iter().any(|own| own == key)
        };
        match keys.into_iter().find(|key| !is_known(key)).map(shown) {
            Some(name) => Err(ModelRefusal::Unknown { place: format!("?{name}"), name }),
            None => Ok(route),
        }
    }
}

impl Inference {
    /// Finds the API whose path `path` ends with.
    pub(crate) fn at(path: &str) -> Option<Self> {
        use Billing::{Free, Searches, Tokens};
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let (ending, api, grammar, billing) = [
            ("/v1/messages", Api::Anthropic, &ANTHROPIC, Tokens),
            ("/v1/messages/count_tokens", Api::Anthropic, &ANTHROPIC, Free),
            ("/responses", Api::OpenAi, &RESPONSES, Tokens),
            ("/responses/compact", Api::OpenAi, &RESPONSES, Tokens),
            ("/responses/input_tokens", Api::OpenAi, &RESPONSES, Free),
            ("/alpha/search", Api::OpenAi, &RESPONSES, Searches),
            ("/chat/completions", Api::OpenAi, &CHAT, Tokens),
            (":generateContent", Api::Gemini, &GEMINI, Tokens),
            (":streamGenerateContent", Api::Gemini, &GEMINI, Tokens),
            (":countTokens", Api::Gemini, &GEMINI, Free),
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
            grammar,
            shape: if billing == Searches { "search" } else { "request" },
            model: named.map(|(_, model)| model.to_owned()),
            is_streamed: ending == ":streamGenerateContent",
        })
    }
}
