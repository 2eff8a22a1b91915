//! This module defines `[[network.rule]]`. Its struct is `ringwall_rules::Rule`.

use ringwall_rules::{Access, Branches, Entry, Protocol, RequestRule, Rule};

use crate::error::Error;
use crate::keys::forms::{ENTRY, FLAG, REQUEST, SIZE, TEXT};
use crate::keys::shapes::text;
use crate::keys::{Choice, Declared, Keys, List, Plain, Referring, keys};
use crate::reader::Value;

keys! {
    RuleKeys for "network.rule", about: "One allow entry with its restrictions.";

    part host: Entry {
        about: "The allow entry.",
        form: ENTRY,
        required: true,
        examples: ["api.example.com"],
    }
    part optional: bool {
        about: "Start even when this host does not answer.",
        form: FLAG,
        default: false,
    }
    part inspect: bool {
        about: "End TLS at the proxy, and check and log each request.",
        form: FLAG,
        examples: [true],
    }
    part requests: Option<Vec<RequestRule>> {
        about: "The only requests that may go to this host. An empty list allows none.",
        form: List(REQUEST),
        examples: [["GET /v1/**", "POST /v1/items"]],
    }
    part repositories: Vec<String> {
        about: "Limits a forge to these repositories.",
        form: List(TEXT),
        examples: [["acme/app", "acme/*"]],
    }
    part access: RepositoryAccess {
        about: "What may be done to `repositories`.",
        form: Choice(&[("read", RepositoryAccess::Read), ("push", RepositoryAccess::Push)]),
        default: "read",
    }
    part branches: Option<Vec<Branches>> {
        about: "The only branches that a push may change. A star stands for any text.",
        form: List(Plain(text, |value| value.parse::<Branches>())),
        examples: [["agent/*"]],
    }
    part upload_limit: Option<u64> {
        about: "The most that one sandbox may send to these names together.",
        form: SIZE,
        examples: ["10 MiB"],
    }
    part srv: bool {
        about: "Let look-ups of these names' SRV and TXT records out. A look-up can carry data.",
        form: FLAG,
        default: false,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RepositoryAccess {
    Read,
    Push,
}

pub(super) const RULE: Referring<Rule> = Referring(RuleKeys::shape, read_rule);

fn read_rule(value: Value, declared: &Declared) -> Result<Rule, Error> {
    let keys = RuleKeys::open(value, declared)?;
    let entry = keys.host().read()?;
    let requests = read_requests(keys)?;
    let inspect = keys.inspect().read()?;
    if let (false, Some(_), Some(written)) = (inspect, &requests, keys.inspect().written()) {
        return Err(
            written.error("`requests` can only be judged by inspecting", "remove inspect = false")
        );
    }
    if entry.protocol == Protocol::Tcp && (inspect || requests.is_some()) {
        return Err(keys.table.error(
            format!("\"{entry}\" is raw TCP, which cannot be inspected"),
            "use an https:// or http:// host",
        ));
    }
    Ok(Rule {
        entry,
        preset: None,
        optional: keys.optional().read()?,
        inspect,
        requests,
        upload_limit: keys.upload_limit().read()?,
        srv: keys.srv().read()?,
    })
}

/// Reads `requests`, and adds the requests that `repositories` stands for.
fn read_requests(keys: RuleKeys) -> Result<Option<Vec<RequestRule>>, Error> {
    let mut requests = keys.requests().read()?;
    let access = read_access(keys)?;
    if keys.repositories().written().is_some() {
        let requests = requests.get_or_insert_default();
        for repository in keys.repositories().members()? {
            let rules = RequestRule::for_repository(repository.text()?, &access);
            requests.extend(rules.map_err(|invalid| repository.locate(invalid))?);
        }
    } else if let Some(access) = keys.access().written() {
        return Err(access.error(
            "`access` has no repositories to apply to",
            "add repositories = [\"owner/name\"]",
        ));
    }
    Ok(requests)
}

fn read_access(keys: RuleKeys) -> Result<Vec<Access>, Error> {
    let mut access = vec![Access::Read];
    match (keys.access().read()?, keys.branches().read()?) {
        (RepositoryAccess::Read, None) => {}
        (RepositoryAccess::Push, None) => access.push(Access::PushAnywhere),
        (RepositoryAccess::Push, Some(branches)) => {
            access.extend(branches.into_iter().map(Access::PushTo));
        }
        (RepositoryAccess::Read, Some(_)) => {
            let cause = "`branches` limits pushes, and this rule allows none";
            return Err(keys.branches().require()?.error(cause, "add access = \"push\""));
        }
    }
    Ok(access)
}
