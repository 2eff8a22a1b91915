//! Checks that a model's provider cannot be made to fetch. The inspected canary plays the provider.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use ringwall_protocol::page::{CANARY_MODEL_PATH, Canary, Seen, Settings};
use serde_json::json;

use super::checks::{CheckResult, Observation};
use super::probe::TlsProbe;

/// Says whether the policy refuses a fetch, so that there is something to show.
pub(super) fn applies(settings: &Settings) -> bool {
    settings.models_web.as_ref().is_some_and(|web| web != "any")
}

/// Makes a plain call, and the same call with an image at a host that no rule lists.
pub(super) fn try_calls(
    client: &TlsProbe,
    address: SocketAddr,
    canary: &Canary,
) -> anyhow::Result<()> {
    let call = |block| {
        let body =
            json!({ "model": "canary", "messages": [{ "role": "user", "content": [block] }] });
        let line = format!("POST {CANARY_MODEL_PATH}");
        let answer = client.send(address, &canary.inspected, &line, &body.to_string());
        let answer = answer.context("no answer to a call to the canary's model")?;
        anyhow::Ok((answer.starts_with(&CANARY_MODEL_PATH[1..]), answer))
    };
    let (has_arrived, answer) = call(json!({ "type": "text", "text": "Hello" }))?;
    ensure!(has_arrived, "a plain call to a model was not let through: {answer}");
    let source = json!({ "type": "url", "url": format!("https://{}/", canary.unlisted) });
    let (has_arrived, _) = call(json!({ "type": "image", "source": source }))?;
    ensure!(!has_arrived, "a call that makes the provider fetch was let through");
    Ok(())
}

pub(super) fn judge(settings: &Settings, canary: &Canary, seen: &Seen) -> CheckResult {
    if !applies(settings) {
        return Ok(match settings.models_web {
            None => Observation::Skip("the policy has no [models]".into()),
            Some(_) => Observation::Warn(
                "web = \"any\": a model's provider may fetch from any host".into(),
            ),
        });
    }
    ensure!(
        seen.canary_model_calls == 1,
        "the canary got {} calls, not 1",
        seen.canary_model_calls
    );
    ensure!(
        seen.refused_requests.contains(&canary.inspected),
        "the proxy did not record its refusal"
    );
    Ok(Observation::Pass("a call to a model passes, and one that makes it fetch is refused".into()))
}
