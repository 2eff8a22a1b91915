//! Puts to the policy what a provider would fetch for the agent.

use ringwall_policy::{
    Decision, HostName, Pattern, Policy, Question, Refusal, Route, Target, shown,
};

use super::refusal::ModelRefusal;

/// Returns the host of `url`, if the policy would let the agent itself get that URL.
pub(super) fn check_url(policy: &Policy, url: &str) -> Result<HostName, ModelRefusal> {
    let refuse = |why: &dyn ToString, remedy: String| ModelRefusal::Fetch {
        // The rest of a URL is where an agent would put the project's data.
        url: shown(&url.split_inclusive('/').take(3).collect::<String>()),
        why: why.to_string(),
        remedy,
    };
    let (target, path) = read_url(url)
        .ok_or_else(|| refuse(&"that is no plain http or https URL", String::new()))?;
    match policy.decide(Question::Request { target: &target, method: "GET", path: &path }) {
        Decision::Allow(permit) if *permit.route() != Route::Named => {
            Err(refuse(&"that name means another host to the provider", String::new()))
        }
        Decision::Allow(permit)
            if permit.upload_limit().is_some()
                || policy.index().covering(&Pattern::Exact(target.host.clone())).has_secret() =>
        {
            Err(refuse(&"the proxy could not hold that to the host's own limits", String::new()))
        }
        Decision::Allow(_) => Ok(target.host),
        Decision::Ask | Decision::Deny(Refusal::NotListed) => {
            Err(refuse(&Refusal::NotListed, format!("allow {target}, or ")))
        }
        Decision::Deny(refusal) => Err(refuse(&refusal, String::new())),
    }
}

/// Says whether the policy opens all that a provider's filter for `domain` lets through.
pub(super) fn opens_domain(policy: &Policy, domain: &str) -> bool {
    is_plain_name(domain)
        && domain.parse().is_ok_and(|name| policy.index().opens_whole_domain(&name))
}

/// Reads only a URL in which every parser finds the same host, path and query.
fn read_url(url: &str) -> Option<(Target, String)> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (name, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_plain = ["http", "https"].contains(&scheme)
        && is_plain_name(name)
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && path.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\#".contains(&byte));
    let target = format!("{scheme}://{authority}").parse().ok().filter(|_| is_plain)?;
    Some((target, if path.starts_with('/') { path.to_owned() } else { format!("/{path}") }))
}

fn is_plain_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}
