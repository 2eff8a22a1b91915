//! This module defines `[snapshot]`, which the runner adds to a policy that it has accepted.

use std::collections::BTreeMap;

use ringwall_rules::{Entry, HostName, Rule};

use crate::error::Error;
use crate::keys::forms::{DOLLARS, ENTRY, FLAG, LINE, TEXT};
use crate::keys::shapes::text;
use crate::keys::{Declared, Keys, List, Named, Plain, Referring, keys, table};
use crate::reader::Value;

table! {
    /// The runner writes these settings. A project's own file cannot have them.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Snapshot;
    SnapshotKeys for "snapshot";

    key source: Option<String> {
        about: "This is the SHA-256 of the project's file, in hexadecimal.",
        form: LINE,
    }
    key roots: Option<Vec<String>> {
        about: "These are the accepted contents of `extra_roots`, which are used in their place.",
        form: List(TEXT),
    }
    key copies: BTreeMap<String, String> {
        about: "This holds, as JSON, what was taken from each Compose service that is copied.",
        form: Named(text, Plain(text, |value| Ok((value.key.into(), value.text()?.to_owned())))),
    }
    key dockerfile_digest: Option<String> {
        about: "This is the SHA-256 of the Dockerfile, whose steps run outside the wall.",
        form: LINE,
    }
    part preset_hosts: Option<Vec<Rule>> {
        about: "These are the hosts that the presets had when the policy was accepted.",
        form: List(Referring(PresetHostKeys::shape, read_preset_host)),
    }
    key own_accounts: bool {
        about: "The presets' hosts take only the user's own credential.",
        form: FLAG,
    }
    key closed: Vec<HostName> {
        about: "No preset opens these hosts, since this sandbox's harness and credentials do not need them.",
        form: List(HOST),
    }
    key role_deny: Vec<HostName> {
        about: "The role is denied these hosts and services too, which only other harnesses need.",
        form: List(HOST),
    }
    key any_account: Vec<HostName> {
        about: "The agent holds a real login for these hosts, which the proxy cannot tell from a stranger's.",
        form: List(HOST),
    }
    key login_secrets: Vec<String> {
        about: "Each of these secrets is the access token of a login that stays on the host.",
        form: List(LINE),
    }
    key step_budget: Option<f64> {
        about: "The pipeline's cost limits leave this sandbox these US dollars.",
        form: DOLLARS,
    }
    key learn: bool {
        about: "Hosts that no rule lists are allowed, for `ringwall learn`.",
        form: FLAG,
    }
    key ceiling: Option<Vec<Entry>> {
        about: "No host outside these entries is allowed, granted or asked about.",
        form: List(ENTRY),
    }
    key role: Option<String> {
        about: "The sandbox runs this role. Reading the file narrows the other settings to it.",
        form: LINE,
    }
    key setup: bool {
        about: "The sandbox runs setup, so it has the hosts and secrets of setup too.",
        form: FLAG,
    }
    key login: bool {
        about: "The sandbox is that of `ringwall login`, to which a baseline opens its presets' login hosts.",
        form: FLAG,
    }
    key warnings: BTreeMap<String, String> {
        about: "The proof gives these warnings, each under the name of its check.",
        form: Named(text, Plain(text, |value| Ok((value.key.into(), value.line()?)))),
    }
}

keys! {
    PresetHostKeys for "snapshot.preset_hosts";

    part preset: Option<String> {
        about: "The host came from this preset.",
        form: LINE,
    }
    part host: Entry {
        about: "This is the allow entry.",
        form: ENTRY,
        required: true,
        examples: ["api.example.com"],
    }
    part optional: bool {
        about: "A sandbox starts even when this host does not answer.",
        form: FLAG,
    }
}

const HOST: Plain<HostName> =
    Plain(text, |value| Ok(value.parse::<ringwall_rules::Pattern>()?.name().clone()));

fn read_preset_host(value: Value, declared: &Declared) -> Result<Rule, Error> {
    let keys = PresetHostKeys::open(value, declared)?;
    Ok(Rule {
        preset: keys.preset().read()?,
        optional: keys.optional().read()?,
        ..Rule::plain(keys.host().read()?)
    })
}
