//! This module makes the calls under `repos/` that are the same on GitHub and Gitea.

use anyhow::Result;
use serde_json::{Value, json};

use super::interface::RepositoryApi;
use super::model::*;
use super::wire;
use crate::api::{Client, Method, encode, says};

pub(super) struct ReposApi {
    pub(super) client: Client,
    pub(super) repository: String,
}

impl ReposApi {
    pub(super) fn at(&self, path: std::fmt::Arguments) -> String {
        format!("repos/{}/{path}", self.repository)
    }

    /// Returns the repository's settings, which the two forges name differently.
    pub(super) fn settings(&self) -> Result<Value> {
        self.client.get(&format!("repos/{}", self.repository))
    }

    fn change(&self, pull: u64, change: Value) -> Result<()> {
        self.client.set(Method::PATCH, &self.at(format_args!("pulls/{pull}")), &change)
    }
}

pub(super) fn owner_of(repository: &str) -> &str {
    repository.split('/').next().unwrap_or_default()
}

impl RepositoryApi for ReposApi {
    fn client(&self) -> &Client {
        &self.client
    }

    fn about(&self) -> Result<RepositoryInfo> {
        Ok(self.client.get::<wire::Repository>(&format!("repos/{}", self.repository))?.into())
    }

    fn can_write(&self, user: &Account) -> Result<bool> {
        let path = self.at(format_args!("collaborators/{}/permission", encode(&user.login)));
        Ok(self
            .client
            .find::<wire::Permission>(&path)?
            .is_some_and(|permission| permission.writes()))
    }

    fn issue(&self, repository: &str, number: u64) -> Result<Option<Issue>> {
        let path = format!("repos/{repository}/issues/{number}");
        Ok(self.client.find::<wire::Issue>(&path)?.map(Issue::from))
    }

    fn pull(&self, number: u64) -> Result<Option<Pull>> {
        Ok(self.client.find(&self.at(format_args!("pulls/{number}")))?.and_then(wire::Pull::read))
    }

    fn open(&self, proposal: &Proposal, fork: Option<&RepositoryInfo>) -> Result<()> {
        let Proposal { branch, base, title, body, is_draft } = proposal;
        let mut pull = json!({ "head": branch, "base": base, "title": title, "body": body, "draft": is_draft });
        if let Some(RepositoryInfo { name, .. }) = fork {
            pull["head"] = format!("{}:{branch}", owner_of(name)).into();
            // The owner alone does not name a fork within one organization.
            if owner_of(name) == owner_of(&self.repository) {
                pull["head_repo"] = name.as_str().into();
            }
        }
        let path = self.at(format_args!("pulls"));
        match self.client.write(Method::POST, &path, &pull) {
            // By default GitHub lets the base's maintainers push to the branch, which not every
            // token may allow.
            Err(error) if says(&error, "Fork collab") => {
                pull["maintainer_can_modify"] = false.into();
                self.client.write(Method::POST, &path, &pull)
            }
            ended => ended,
        }
    }

    fn describe(&self, pull: u64, body: &str) -> Result<()> {
        self.change(pull, json!({ "body": body }))
    }

    fn retarget(&self, pull: u64, base: &str) -> Result<()> {
        self.change(pull, json!({ "base": base }))
    }

    fn comment(&self, pull: u64, body: &str) -> Result<()> {
        let path = self.at(format_args!("issues/{pull}/comments"));
        self.client.write(Method::POST, &path, &json!({ "body": body }))
    }
}
