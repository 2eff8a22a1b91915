//! This module finds write access that comes through an organization's team. A team has rights for
//! each part of a repository, and Gitea leaves those out when it reports a user's permission.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;

use super::Gitea;
use crate::api::status_of;
use crate::forge::{Account, wire};

#[derive(Deserialize)]
struct Team {
    id: u64,
    units_map: Option<HashMap<String, String>>,
}

impl Gitea {
    /// Returns whether `user` is in a team that may push, or `None` if the token may not list the
    /// teams or their members.
    pub(super) fn is_in_team_that_pushes(&self, user: &Account) -> Result<Option<bool>> {
        let client = &self.repos.client;
        let is_among = |path: &str| -> Result<bool> {
            let mut users =
                client.list_by_number::<wire::Account>(path)?.into_iter().map(Account::from);
            Ok(users.any(|listed| listed.id == user.id))
        };
        let search = || {
            // Any token may list the possible assignees, and they include every member of a team
            // that may push.
            if !is_among(&self.repos.at(format_args!("assignees")))? {
                return Ok(false);
            }
            for team in client.list_by_number::<Team>(&self.repos.at(format_args!("teams")))? {
                let code = team.units_map.as_ref().and_then(|units| units.get("repo.code"));
                let pushes = code.is_some_and(|access| !matches!(&**access, "none" | "read"));
                if pushes && is_among(&format!("teams/{}/members", team.id))? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        match search() {
            Err(error) if matches!(status_of(&error), Some(403 | 404)) => Ok(None),
            found => found.map(Some),
        }
    }
}
