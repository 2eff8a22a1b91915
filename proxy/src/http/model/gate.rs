//! Refuses a request to a model's host, or admits it as a call.

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use ringwall_policy::{Api, Models, Policy, Route, Target, reserved};
use ringwall_protocol::page::CANARY_MODEL_PATH;

use super::call::{Meter, ModelCall};
use crate::admission::{Admission, Cause, Decided, DecisionLog, Refused};
use crate::models::{self, Asked, Billing, Inference, ModelRefusal, ModelRoute};
use crate::policy::PolicyInForce;
use crate::wire::head;

pub(crate) struct ModelGate {
    pub(crate) meter: &'static Meter,
    pub(crate) admission: &'static Admission,
    pub(crate) decisions: &'static DecisionLog,
    pub(crate) policy: &'static PolicyInForce,
}

/// The forwarder has this of a request that `[models]` has admitted.
pub(crate) enum ModelExchange {
    Call(Box<ModelCall>),
    Socket(&'static ModelGate, Inference),
}

impl ModelGate {
    /// Returns the API in whose form a request is refused, if `[models]` covers the request.
    pub(crate) fn api_of(&self, target: &Target, head: &Parts) -> Option<Api> {
        let loaded = self.policy.borrow();
        let (_, api) = covering(&loaded.policy, target, head)?;
        Some(Inference::at(head.uri.path()).map_or(api, |route| route.api))
    }

    /// Says what a request is for, if `[models]` covers it, and leaves it only the headers that are
    /// known. `is_credential` says which headers carry a key at its host.
    pub(crate) fn route(
        &self,
        decided: &Decided,
        head: &mut Parts,
        is_upgrade: bool,
        is_credential: impl Fn(&header::HeaderName) -> bool,
    ) -> Result<Option<ModelRoute>, Refused> {
        let loaded = self.policy.get();
        let target = decided.permit().target();
        let Some((models, _)) = covering(&loaded.policy, target, head) else { return Ok(None) };
        let path = head::whole_path(&head.uri);
        let route = ModelRoute::of(models, &target.host, head.method.as_str(), path, is_upgrade);
        let route = route.map_err(|refusal| self.refuse(decided, ModelRefusal::from(refusal)))?;
        if let ModelRoute::Call(_) = route {
            if head.headers.get_all(header::CONTENT_ENCODING).iter().any(|name| name != "identity")
            {
                let why = "its body is compressed; have the client send it plain";
                return Err(self.refuse(decided, ModelRefusal::Unreadable(why.to_owned())));
            }
            // Under another type or character set, the same bytes could mean something else.
            head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let is_unread = matches!(route, ModelRoute::Unread);
        let describes_body =
            |name: &header::HeaderName| is_unread && name == header::CONTENT_ENCODING;
        models::keep_known_headers(&mut head.headers, models, |name| {
            is_credential(name) || describes_body(name)
        });
        Ok(Some(route))
    }

    /// Judges a call's body, and notes what it asks for in the request's record.
    pub(crate) fn judge(
        &self,
        decided: &mut Decided,
        route: &Inference,
        body: &[u8],
    ) -> Result<Asked, Refused> {
        let loaded = self.policy.get();
        let Some(mut models) = loaded.policy.models.as_ref() else { return Ok(Asked::default()) };
        // The canary is no model, so the policy's list of models does not bind it.
        let any_model;
        if *decided.permit().route() == Route::Canary {
            any_model = Models { allow: None, ..models.clone() };
            models = &any_model;
        }
        let asked = models::judge(&loaded.policy, models, route, body);
        let asked = asked.map_err(|refusal| self.refuse(decided, refusal))?;
        if let Some(request) = &mut decided.notes.request {
            request.content.model.clone_from(&asked.model);
            request.content.web = asked.web.iter().cloned().collect();
        }
        Ok(asked)
    }

    /// Reserves what a call can cost. A call that is free has no account.
    pub(crate) async fn begin(
        &self,
        decided: &Decided,
        route: &Inference,
        asked: Asked,
    ) -> Result<Option<Box<ModelCall>>, Refused> {
        if route.billing == Billing::Free || *decided.permit().route() == Route::Canary {
            return Ok(None);
        }
        let call = self.meter.begin(route, asked).await;
        call.map(|call| Some(Box::new(call))).map_err(|cause| self.refuse(decided, cause))
    }

    pub(super) fn refuse(&self, decided: &Decided, cause: impl Into<Cause>) -> Refused {
        self.decisions.refuse(decided.subject(), cause)
    }
}

/// Returns `[models]` and the host's API, if the policy has that table and the host is a model's.
fn covering<'p>(policy: &'p Policy, target: &Target, head: &Parts) -> Option<(&'p Models, Api)> {
    let models = policy.models.as_ref()?;
    let is_canary = reserved::contains(&target.host) && head.uri.path() == CANARY_MODEL_PATH;
    Some((models, models.api_of(&target.host).or(is_canary.then_some(Api::Anthropic))?))
}
