//! This module stamps a committed Compose file with a digest of itself and of all that it was made from.
//! So a check that it is up to date needs no engine and no registry.

use std::rc::Rc;

use anyhow::Result;
use ringwall_base::file_tree::FileTree;
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_base::yaml::{self, Yaml};
use ringwall_policy::without_runner::containers_digest;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::build_context::digest;
use ringwall_sandbox::compose_files::has_service;
use ringwall_sandbox::compose_files::place::{self, SHARED_HEADER, SHARED_SECCOMP};
use ringwall_work::skills::{Installed, Skill};

const REWRITE: &str = "# To bring it up to date: ringwall init --shared ";
const STAMP: &str = "# `ringwall policy check` compares it with this stamp: ";

/// Gives the whole text of a file with this `body`.
pub(super) fn stamped(
    project: &Project,
    policy: &Snapshot,
    registry: &str,
    body: &str,
) -> Result<String> {
    let stamp = stamp(project, policy, body)?;
    Ok(format!("{SHARED_HEADER}\n{REWRITE}{registry}\n{STAMP}{stamp}\n{body}"))
}

/// Says why the project's committed Compose file is out of date, if it has one and it is. Only then is
/// `policy` asked for.
pub fn staleness(
    project: &Project,
    policy: impl FnOnce() -> Result<Snapshot>,
) -> Result<Option<String>> {
    let root = project.root();
    let Some((file, text)) = place::shared(root) else { return Ok(None) };
    let mut lines = text.splitn(4, '\n').skip(2);
    let written = lines.next().and_then(|line| line.strip_prefix(STAMP));
    let body = lines.next().unwrap_or_default();
    let is_taken = |(name, _): &(Rc<str>, Yaml)| has_service(root, &[name]);
    let cause = if written != Some(&stamp(project, &policy()?, body)?) {
        "it was edited, or so was a setting, a service or a skill that went into it"
    } else if place::hides_own(root, file) {
        "it hides the project's own Compose file"
    } else if yaml::load(body)?.get("services").entries().iter().any(is_taken) {
        "the project has a service with the name of one of Ringwall's"
    } else {
        return Ok(None);
    };
    Ok(Some(format!(
        "{file} is out of date: {cause}. Run `ringwall init --shared REGISTRY/PREFIX` again"
    )))
}

/// A user's own skills are not the team's.
pub(super) fn skills(project: &Project) -> Result<Vec<Skill>> {
    Ok(Installed::of_project(&FileTree::Folder(project.root().to_owned()))?.usable())
}

fn stamp(project: &Project, policy: &Snapshot, body: &str) -> Result<String> {
    let facts = &policy.policy().snapshot;
    let profile = policy_file::read_if_present(&project.root().join(SHARED_SECCOMP))?;
    let mut parts = vec![
        body.trim_end().to_owned(),
        profile.unwrap_or_default().replace("\r\n", "\n"),
        containers_digest(policy.policy()),
        facts.dockerfile_digest.clone().unwrap_or_default(),
    ];
    parts.extend(facts.copies.values().cloned().chain(skills(project)?.iter().map(Skill::digest)));
    Ok(digest(parts)[..32].to_owned())
}
