//! This module lists the requests that `repositories` stands for.

use crate::invalid::Invalid;
use crate::request::RequestRule;

/// Git LFS asks for downloads and for uploads at one path, and says which in the body. The proxy
/// reads the body, and puts a download to the rules with this ending. No request can have that
/// ending by itself, because a fragment is never part of one.
pub const LFS_DOWNLOAD: &str = "?#download";

impl RequestRule {
    /// Returns the rules for one repository of a forge. They allow git's smart HTTP, Git LFS, and
    /// reading the repository through the APIs of GitHub and Gitea.
    pub fn for_repository(repository: &str, push: bool) -> Result<Vec<Self>, Invalid> {
        let name = repository.trim().trim_matches('/');
        let name = name.strip_suffix(".git").unwrap_or(name);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./*".contains(c);
        let Some((owner, _)) = name
            .rsplit_once('/')
            .filter(|(owner, _)| !owner.contains('*') && name.chars().all(is_plain))
        else {
            return Err(Invalid::new(
                format!("{repository:?} is not a repository's path"),
                "write \"owner/name\" or \"owner/*\"",
            ));
        };
        let mut rules = Vec::new();
        for service in ["git-upload-pack"].into_iter().chain(push.then_some("git-receive-pack")) {
            for suffix in ["", ".git"] {
                rules.push(format!("GET /{name}{suffix}/info/refs?service={service}"));
                rules.push(format!("POST /{name}{suffix}/{service}"));
            }
        }
        // The LFS client always adds `.git`. GitLab keeps the objects under a path of its own.
        let [lfs, gitlab_lfs] = ["info/lfs", "gitlab-lfs"].map(|api| format!("/{name}.git/{api}"));
        rules.push(format!("POST {lfs}/objects/batch{LFS_DOWNLOAD}"));
        rules.extend([format!("GET {lfs}/**"), format!("GET {gitlab_lfs}/**")]);
        if push {
            rules.push(format!("POST {lfs}/**"));
            rules.extend([format!("PUT {lfs}/**"), format!("PUT {gitlab_lfs}/**")]);
        }
        if !owner.contains('/') {
            for api in ["", "/api/v3", "/api/v1"] {
                rules.extend([
                    format!("GET {api}/repos/{name}"),
                    format!("GET {api}/repos/{name}/**"),
                ]);
            }
        }
        rules.iter().map(|rule| rule.parse()).collect()
    }
}
