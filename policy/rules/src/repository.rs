//! This module lists the requests that `repositories` stands for.
//!
//! Some requests say in their body what they do. The proxy reads that, and puts the request to the
//! rules with an ending that starts with `?#`. No request can have such an ending by itself, because
//! a fragment is never part of one.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::invalid::Invalid;
use crate::request::RequestRule;

/// Git LFS asks for downloads and for uploads at one path. A request for downloads has this ending.
pub const LFS_DOWNLOAD: &str = "?#download";

/// A push is put to the rules once for each ref, with this ending and then the ref's full name.
/// Before a large push, git sends one with no ref.
pub const PUSHED_REF: &str = "?#ref=";

/// A right is what a group of request rules stands for, in the words of the policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Right {
    pub repository: String,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Access {
    Read,
    PushAnywhere,
    PushTo(Branches),
}

/// This is a branch's name, in which one star may stand for any text, slashes included.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Branches(String);

impl RequestRule {
    /// Returns the rules for one repository of a forge. They allow git's smart HTTP, Git LFS, and
    /// reading the repository through the APIs of GitHub and Gitea.
    pub fn for_repository(repository: &str, access: &[Access]) -> Result<Vec<Self>, Invalid> {
        let name = repository.trim().trim_matches('/');
        let name = name.strip_suffix(".git").unwrap_or(name);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./*".contains(c);
        let is_path = name.rsplit_once('/').is_some_and(|(owner, _)| !owner.contains('*'));
        if !is_path || !name.chars().all(is_plain) {
            return Err(Invalid::new(
                format!("{repository:?} is not a repository's path"),
                "write \"owner/name\" or \"owner/*\"",
            ));
        }
        let mut rules = Vec::new();
        for access in access {
            let right = Arc::new(Right { repository: name.to_owned(), access: access.clone() });
            for text in right.requests() {
                rules.push(text.parse::<Self>()?.standing_for(right.clone()));
            }
        }
        Ok(rules)
    }
}

impl Right {
    fn requests(&self) -> Vec<String> {
        let name = &self.repository;
        let (service, endings) = match &self.access {
            Access::Read => ("git-upload-pack", vec![String::new()]),
            Access::PushAnywhere => ("git-receive-pack", vec![String::new()]),
            Access::PushTo(Branches(branches)) => (
                "git-receive-pack",
                vec![PUSHED_REF.to_owned(), format!("{PUSHED_REF}refs/heads/{branches}")],
            ),
        };
        let mut rules = Vec::new();
        for path in [format!("/{name}"), format!("/{name}.git")] {
            rules.push(format!("GET {path}/info/refs?service={service}"));
            rules.extend(endings.iter().map(|ending| format!("POST {path}/{service}{ending}")));
        }
        // The LFS client always adds `.git`. GitLab keeps the objects under a path of its own.
        let [lfs, gitlab_lfs] = ["info/lfs", "gitlab-lfs"].map(|api| format!("/{name}.git/{api}"));
        if self.access != Access::Read {
            rules.push(format!("POST {lfs}/**"));
            rules.extend([format!("PUT {lfs}/**"), format!("PUT {gitlab_lfs}/**")]);
            return rules;
        }
        rules.push(format!("POST {lfs}/objects/batch{LFS_DOWNLOAD}"));
        rules.extend([format!("GET {lfs}/**"), format!("GET {gitlab_lfs}/**")]);
        if name.matches('/').count() == 1 {
            for api in ["", "/api/v3", "/api/v1"] {
                rules.extend([
                    format!("GET {api}/repos/{name}"),
                    format!("GET {api}/repos/{name}/**"),
                ]);
            }
        }
        rules
    }
}

/// A right is shown as what the agent may do, such as "push to any branch of acme/app".
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let repository = &self.repository;
        match &self.access {
            Access::Read => write!(f, "read {repository}"),
            Access::PushAnywhere => write!(f, "push to any branch of {repository}"),
            Access::PushTo(Branches(branches)) => write!(f, "push to {branches} of {repository}"),
        }
    }
}

impl Branches {
    pub fn matches(&self, branch: &str) -> bool {
        crate::request::is_like(&self.0, branch)
    }
}

impl FromStr for Branches {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.trim();
        let name = name.strip_prefix("refs/heads/").unwrap_or(name).replace("**", "*");
        if name.matches('*').count() > 1
            || name.starts_with("refs/")
            || !is_ref_name(&name.replace('*', "x"))
        {
            return Err(Invalid::new(
                format!("{text:?} is not a branch's name with one star at most"),
                "write it as in \"agent/*\"",
            ));
        }
        Ok(Self(name))
    }
}

/// Says whether git takes `name` for one ref, by the rules of `git check-ref-format`.
pub fn is_ref_name(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(is_part)
        && !name.contains(|c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
        && !name.ends_with('.')
}
