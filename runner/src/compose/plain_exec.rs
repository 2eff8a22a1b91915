//! This module gives the agent's container what a process needs that enters by a plain `exec`, as an
//! editor's does. Init sets all this up by itself for its own commands.

use std::collections::BTreeMap;

use ringwall_policy::Policy;
use ringwall_protocol::aws::KEY_VARIABLES;
use ringwall_protocol::compose::REPLACED;
use ringwall_protocol::page::placeholder;
use ringwall_protocol::trust;
use ringwall_sandbox::paths::INIT;
use serde_json::json;

use super::service::Service;

const GIT_PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";

/// Sets the variables of `policy`, and those for roots. `of_image` has the image's own. Each of the keys
/// in `if_exported` gets its placeholder only if the user has that key.
pub(super) fn add(
    agent: &mut Service,
    policy: &Policy,
    of_image: BTreeMap<String, String>,
    if_exported: &[&str],
) {
    let mut before = of_image;
    before.extend(agent.container.env.clone());
    // Init itself obeys its own variables, and the policy's are for the agent alone.
    let is_inits = |name: &str| name == "HOME" || name.starts_with("RINGWALL_");
    let mut set = policy.sandbox.env.clone();
    set.retain(|name, _| !is_inits(name));
    let old = |name| set.get(name).or(before.get(name)).cloned().unwrap_or_default();
    let java = old(trust::JAVA_OPTIONS) + &trust::java_options();
    let git = format!("{} 'credential.helper={INIT} git-login'", old(GIT_PARAMETERS));
    let tools = [(trust::JAVA_OPTIONS, java), (GIT_PARAMETERS, git)];
    let tools = tools.map(|(name, value)| (name, value.trim().to_owned()));
    set.extend(trust::variables().chain(tools).map(|(name, value)| (name.to_owned(), value)));
    for (name, secret) in policy.secrets.iter().filter(|(_, secret)| !secret.hosts.is_empty()) {
        let shown = placeholder(name, secret.placeholder.as_deref());
        let of_aws = KEY_VARIABLES.into_iter().filter(|_| secret.is_aws());
        set.extend(of_aws.chain([&**name]).map(|name| (name.to_owned(), shown.clone())));
    }
    // The proof must still see a real value that the image has for a secret.
    set.retain(|name, _| !(policy.secrets.contains_key(name) && before.contains_key(name)));
    for name in if_exported.iter().filter(|name| !before.contains_key(**name)) {
        agent
            .passed
            .insert((*name).to_owned(), format!("${{{name}:+{}}}", placeholder(name, None)));
    }
    let names = set.keys().chain(agent.passed.keys());
    let replaced: BTreeMap<_, _> = names.map(|name| (name.clone(), before.get(name))).collect();
    agent.container.env.extend(set);
    agent.container.env.insert(REPLACED.to_owned(), json!(replaced).to_string());
}
