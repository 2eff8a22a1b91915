//! This module defines `[forge]`.

use std::fmt;
use std::time::Duration;

use url::Url;

use crate::branch_template::BranchTemplate;
use crate::error::Error;
use crate::keys::forms::{DURATION, FLAG, LINE, read_script};
use crate::keys::shapes::text;
use crate::keys::{Choice, List, Plain, read_empty_table, table};
use crate::reader::Value;

table! {
    /// These settings say where work is pushed, and who merges it.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Forge;
    ForgeKeys for "forge";

    /// When the file has this table, every unit goes to a pull request, and not only issues.
    field declared: bool = |_| Ok(true);
    key kind: Option<ForgeKind> {
        about: "The kind of forge, if the git remote does not tell.",
        form: Choice(&KINDS),
    }
    key url: Option<Url> {
        about: "The forge's front page. Your token is sent there.",
        form: Plain(text, read_url),
        examples: ["https://git.example.com"],
    }
    key repository: Option<String> {
        about: "The repository's path on the forge, if not the remote's.",
        form: Plain(text, read_repository),
        examples: ["acme/app"],
    }
    key remote: Option<String> {
        about: "The git remote to push to.",
        form: Plain(text, |value| read_git_name(value, "\"origin\"")),
        examples: ["origin"],
    }
    key base: Option<String> {
        about: "The branch to merge into, if not the forge's default one.",
        form: Plain(text, |value| read_git_name(value, "\"main\"")),
        examples: ["main"],
    }
    key branch: BranchTemplate {
        about: "How an issue's branch is named.",
        form: Plain(text, |value| value.parse::<BranchTemplate>()),
        default: "{type}/{id}-{title}",
    }
    key merge as merge_when_green: bool {
        about: "Whether Ringwall merges a pull request whose checks pass.",
        form: Choice(&[("never", false), ("when-green", true)]),
        default: "never",
    }
    key method: Option<MergeMethod> {
        about: "How it merges, if not by the first method that the repository allows.",
        form: Choice(&MergeMethod::ALL),
    }
    key checks: Option<Vec<String>> {
        about: "The checks that must report before a merge.",
        form: List(LINE),
        examples: [["ci"]],
    }
    key ignore_checks: Vec<String> {
        about: "The checks that are neither waited for nor fixed. `*` stands for any text.",
        form: List(LINE),
        examples: [["codecov/*"]],
    }
    key review_bots: Vec<String> {
        about: "The accounts of review bots whose threads are worked on.",
        form: List(LINE),
        examples: [["coderabbitai[bot]"]],
    }
    key sign: bool {
        about: "Whether a run's commits are signed on the host, with your git settings.",
        form: FLAG,
        default: false,
    }
    key signoff: bool {
        about: "Whether a run's commits get your Signed-off-by line.",
        form: FLAG,
        default: false,
    }
    key draft: bool {
        about: "Whether a pull request opens as a draft.",
        form: FLAG,
        default: false,
    }
    key tell_issue: bool {
        about: "Whether an issue gets a comment when its work starts, waits or fails.",
        form: FLAG,
        default: false,
    }
    key wait: Duration {
        about: "How long one run waits for checks and people.",
        form: DURATION,
        // This is enough for slow CI, with its queue.
        default: "1h",
    }
    key validate: Option<String> {
        about: "A shell command, run like a gate on the base branch after each merge.",
        form: Plain(text, |value| read_script(value, "a command", "\"npm run e2e\"")),
        examples: ["npm run e2e"],
    }
    key label: String {
        about: "The label that `ringwall watch` looks for on issues.",
        form: LINE,
        default: "ringwall",
    }
}

impl Default for Forge {
    fn default() -> Self {
        let empty_table = read_empty_table(Self::read);
        Self { declared: false, ..empty_table }
    }
}

const KINDS: [(&str, ForgeKind); 4] = [
    ("github", ForgeKind::GitHub),
    ("gitlab", ForgeKind::GitLab),
    ("gitea", ForgeKind::Gitea),
    ("forgejo", ForgeKind::Gitea),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeKind {
    GitHub,
    GitLab,
    /// This kind includes Forgejo, which has the same API.
    Gitea,
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::Gitea => "Gitea",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

impl MergeMethod {
    pub const ALL: [(&str, Self); 3] =
        [("merge", Self::Merge), ("squash", Self::Squash), ("rebase", Self::Rebase)];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// Returns whether `path` is like `owner/name` or GitLab's `group/subgroup/name`, and is safe in
/// a URL.
pub fn is_repository(path: &str) -> bool {
    let is_name = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && !matches!(part, "" | "." | ".." | "-")
    };
    path.contains('/') && path.split('/').all(is_name)
}

fn read_url(value: Value) -> Result<Url, Error> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "https" | "http")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    };
    let wrong = || {
        let what = "the address of the forge's front page, with no login in it";
        value.expected(what, "\"https://git.example.com\"")
    };
    let mut url = Url::parse(&value.line()?).ok().filter(is_plain).ok_or_else(wrong)?;
    let page = url.path().trim_end_matches('/');
    let page =
        ["/api/v1", "/api/v3", "/api/v4"].iter().fold(page, |page, api| page.trim_end_matches(api));
    url.set_path(&format!("{page}/"));
    Ok(url)
}

fn read_repository(value: Value) -> Result<String, Error> {
    let written = value.line()?;
    let path = written.trim_matches('/').trim_end_matches(".git");
    if !is_repository(path) {
        return Err(value.expected("the repository's path on the forge", "\"acme/app\""));
    }
    Ok(path.to_owned())
}

/// Reads a remote's or a branch's name, which git must not take for an option, an address or a
/// pattern.
fn read_git_name(value: Value, example: &str) -> Result<String, Error> {
    let name = value.line()?;
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_./+".contains(letter))
        && !name.contains("..");
    if is_plain { Ok(name) } else { Err(value.expected("a name", example)) }
}
