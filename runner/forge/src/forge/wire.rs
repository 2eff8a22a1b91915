//! This module defines the JSON that GitHub sends, which Gitea also uses.

use jiff::Timestamp;
use ringwall_base::git::Commit;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::model;

#[derive(Default, Deserialize)]
pub(super) struct Account {
    login: String,
    /// Gitea's deleted and built-in users have negative ids.
    id: i64,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct Repository {
    id: u64,
    full_name: String,
    default_branch: String,
    private: bool,
    /// GitHub sets this to `internal` for a repository that a whole enterprise can read.
    visibility: Option<String>,
    permissions: Option<Permissions>,
    /// A fork was made from its parent. On GitHub, its source is the first of that line.
    parent: Option<Relative>,
    source: Option<Relative>,
}

#[derive(Deserialize)]
struct Relative {
    full_name: String,
}

#[derive(Deserialize)]
struct Permissions {
    pull: bool,
    push: bool,
}

#[derive(Deserialize)]
pub(super) struct Issue {
    number: u64,
    pub(super) html_url: String,
    title: String,
    body: Option<String>,
    state: String,
    labels: Option<Vec<Named>>,
    #[serde(rename = "type")]
    kind: Option<Named>,
    pull_request: Option<IgnoredAny>,
    user: Option<Account>,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Pull {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    state: String,
    merged_at: Option<IgnoredAny>,
    #[serde(default)]
    draft: bool,
    /// While the forge is still working this out, GitHub sends null and Gitea sends false.
    mergeable: Option<bool>,
    user: Option<Account>,
    head: Side,
    base: Side,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    repo: Option<Id>,
}

#[derive(Deserialize, PartialEq)]
struct Id {
    id: u64,
}

#[derive(Deserialize)]
pub(super) struct Comment {
    pub(super) id: u64,
    user: Option<Account>,
    pub(super) body: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Permission {
    permission: String,
}

impl Comment {
    pub(super) fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }
}

impl Permission {
    pub(super) fn writes(&self) -> bool {
        matches!(self.permission.as_str(), "write" | "admin" | "owner")
    }
}

impl From<Account> for model::Account {
    fn from(user: Account) -> Self {
        let is_app = user.kind.as_deref() == Some("Bot");
        model::Account { login: user.login, id: user.id.try_into().unwrap_or(0), is_app }
    }
}

impl From<Repository> for model::RepositoryInfo {
    fn from(repository: Repository) -> Self {
        model::RepositoryInfo {
            id: repository.id,
            name: repository.full_name,
            parents: (repository.parent.into_iter().chain(repository.source))
                .map(|relative| relative.full_name)
                .collect(),
            template: None,
            default_branch: repository.default_branch,
            is_public: !repository.private
                || repository.visibility.is_some_and(|visibility| visibility != "private"),
            ci_file: None,
            // GitHub tells an app's token that it has no permission at all, whatever it really has.
            can_push: repository.permissions.is_none_or(|may| may.push || !may.pull),
        }
    }
}

impl From<Issue> for model::Issue {
    fn from(issue: Issue) -> Self {
        let tags = issue.kind.into_iter().chain(issue.labels.into_iter().flatten());
        model::Issue {
            number: issue.number,
            url: issue.html_url,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            tags: tags.map(|tag| tag.name).collect(),
            is_open: issue.state == "open",
            is_pull: issue.pull_request.is_some(),
            is_confidential: false,
            author: issue.user.unwrap_or_default().into(),
            updated: issue.updated_at,
        }
    }
}

impl Pull {
    /// Converts the pull request, or returns `None` if it has lost its commits, as happens on Gitea
    /// when a fork is deleted.
    pub(super) fn read(self) -> Option<model::Pull> {
        Some(model::Pull {
            number: self.number,
            url: self.html_url,
            title: self.title,
            body: self.body.unwrap_or_default(),
            state: match (self.merged_at, self.state.as_str()) {
                (Some(_), _) => model::PullState::Merged,
                (None, "open") => model::PullState::Open,
                (None, _) => model::PullState::Closed,
            },
            is_draft: self.draft,
            is_checking: self.mergeable != Some(true),
            author: self.user.unwrap_or_default().into(),
            is_fork: self.head.repo != self.base.repo,
            source: self.head.repo.map(|repository| repository.id),
            head: Commit::try_from(self.head.sha).ok()?,
            branch: self.head.branch,
            base: self.base.branch,
            updated: self.updated_at,
        })
    }
}

impl From<Comment> for model::Comment {
    fn from(comment: Comment) -> Self {
        let author = comment.user.unwrap_or_default().into();
        model::Comment { id: comment.id, author, body: comment.body.unwrap_or_default() }
    }
}

pub(super) fn each<A, B: From<A>>(all: Vec<A>) -> Vec<B> {
    all.into_iter().map(B::from).collect()
}
