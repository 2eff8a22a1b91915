//! This module makes the calls under `repos/` that are the same on GitHub and Gitea.

use anyhow::Result;
use serde_json::json;

use super::interface::RepositoryApi;
use super::model::*;
use super::wire;
use crate::api::{Client, Method, encode};

pub(super) struct ReposApi {
    pub(super) client: Client,
    pub(super) repository: String,
}

impl ReposApi {
    pub(super) fn at(&self, path: std::fmt::Arguments) -> String {
        format!("repos/{}/{path}", self.repository)
    }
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

    fn open(&self, Proposal { branch, base, title, body }: &Proposal) -> Result<()> {
        let pull = json!({ "head": branch, "base": base, "title": title, "body": body });
        self.client.write(Method::POST, &self.at(format_args!("pulls")), &pull)
    }

    fn update(&self, pull: u64, Proposal { base, title, body, .. }: &Proposal) -> Result<()> {
        let change = json!({ "base": base, "title": title, "body": body });
        self.client.set(Method::PATCH, &self.at(format_args!("pulls/{pull}")), &change)
    }

    fn comment(&self, pull: u64, body: &str) -> Result<()> {
        let path = self.at(format_args!("issues/{pull}/comments"));
        self.client.write(Method::POST, &path, &json!({ "body": body }))
    }
}
