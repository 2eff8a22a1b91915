//! This module reads issues from a Markdown file, the forge, Jira or Linear. It also comments on
//! issues in Jira and Linear.
//!
//! An issue's text is treated as data. Nothing is taken from it but the names of other issues.

mod comment;
mod file;
mod first_release;
mod issue;
mod jira;
mod label;
mod linear;
mod names;
mod order;
mod text;
mod wiki;

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::ui;

pub use self::comment::comment_once;
pub use self::issue::{IssueKey, TrackedIssue};
use self::issue::{forge_key, kind_of, numbered, without_links};
use self::jira::Jira;
use self::label::Label;
use self::linear::Linear;
pub use self::names::Selection;
use self::names::{IssueName, KeyedTracker};
pub use self::order::{IssueOrder, OrderedIssue};
pub use self::text::visible;
use crate::forge::{Forge, Issue};

/// This gives access to all trackers. It connects to each one only when something is first asked of
/// it.
pub struct Trackers<'a> {
    forge: &'a dyn Fn() -> Result<Forge>,
    top: PathBuf,
    jira: OnceCell<Jira>,
    linear: OnceCell<Linear>,
}

impl<'a> Trackers<'a> {
    /// Prepares the trackers for the checkout whose top folder is `top`.
    pub fn new(forge: &'a dyn Fn() -> Result<Forge>, top: PathBuf) -> Self {
        Trackers { forge, top, jira: OnceCell::new(), linear: OnceCell::new() }
    }

    /// Returns the open issues that `selection` means. An issue that the user named by itself must
    /// exist.
    pub fn select(&self, selection: &Selection) -> Result<Vec<TrackedIssue>> {
        let (names, is_named) = match selection {
            Selection::One(name) => (vec![name.clone()], true),
            Selection::Range(names) => (names.clone(), false),
            Selection::Label(label) => (self.labelled(label)?, false),
        };
        let is_limited_to_project =
            matches!(selection, Selection::Label(label) if label.project.is_some());
        let mut items = Vec::new();
        for name in names {
            match self.named(&name)? {
                Some(item) if item.is_open && !item.is_pull => {
                    items.push(TrackedIssue { is_limited_to_project, ..item });
                }
                _ if !is_named => {}
                Some(item) if item.is_pull => {
                    bail!(
                        Failure::usage(format!("{name} is a pull request, not an issue"))
                            .hint("`ringwall review` and `ringwall address` take pull requests")
                    )
                }
                Some(_) => ui::note(format_args!("{name} is closed, so it is left out.")),
                None => bail!(self.missing(&name)?),
            }
        }
        if items.is_empty() && !is_named {
            ui::note(format_args!("No open issue matches {selection}."));
        }
        Ok(items)
    }

    fn missing(&self, name: &IssueName) -> Result<Failure> {
        let failure = Failure::usage(format!("there is no issue {name}"))
            .hint("check the number, and that the token may read issues");
        let parent = match name {
            IssueName::Number(None, _) => (self.forge)()?.about.parents.into_iter().next(),
            _ => None,
        };
        Ok(parent.into_iter().fold(failure, |failure, parent| {
            failure
                .hint(format!("if it is an issue of {parent}, add that as the remote `upstream`"))
        }))
    }

    pub fn item(&self, key: &IssueKey) -> Result<Option<TrackedIssue>> {
        let item = match key {
            IssueKey::Own(number) => {
                let forge = (self.forge)()?;
                let issue = forge.issue(&forge.site.repository, *number)?;
                issue.map(|issue| self.of_forge(&forge, issue)).transpose()?
            }
            IssueKey::Foreign(repository, number) => (self.forge)()?
                .issue(repository, *number)?
                .map(|issue| without_links(key.clone(), issue)),
            IssueKey::Jira(key) => self.jira()?.item(key)?,
            IssueKey::Linear(key) => self.linear()?.item(key)?,
            IssueKey::File(path) => Some(file::read(path, &self.top)?),
        };
        item.map(|item| self.with_text_links(item)).transpose()
    }

    /// Converts an issue that was already read, so that the text that is used is the text that was
    /// judged.
    pub fn of_issue(&self, issue: Issue) -> Result<TrackedIssue> {
        self.with_text_links(self.of_forge(&(self.forge)()?, issue)?)
    }

    fn of_forge(&self, forge: &Forge, issue: Issue) -> Result<TrackedIssue> {
        let keys = |urls: Vec<String>| -> Result<Vec<IssueKey>> {
            let key = |url: &String| IssueKey::of_source(forge, url);
            urls.iter()
                .map(|url| key(url).with_context(|| format!("{url} is not an issue")))
                .collect()
        };
        // An issue that was moved answers with its new address.
        let key = keys(vec![issue.url.clone()])?.swap_remove(0);
        if !issue.is_open || issue.is_pull || key != IssueKey::Own(issue.number) {
            return Ok(without_links(key, issue));
        }
        let links = forge.links(issue.number)?;
        let blockers = keys(links.blockers)?;
        let children = keys(links.children)?;
        Ok(TrackedIssue { blockers, children, ..without_links(key, issue) })
    }

    fn with_text_links(&self, mut item: TrackedIssue) -> Result<TrackedIssue> {
        let listed = if matches!(item.key, IssueKey::Jira(_)) {
            // Jira shows HTML comments and link definitions as text, so they stay in the spec.
            item.body = text::without_invisible(&item.body);
            let listed = wiki::links(&item.body);
            item.body = first_release::approved_text(&item, &self.top)?.unwrap_or(item.body);
            listed
        } else {
            item.body = text::visible(&item.body);
            text::links(&item.body)
        };
        if item.is_open && !matches!(item.key, IssueKey::Foreign(..)) {
            let [blockers, children] =
                [listed.blockers, listed.children].map(|names| self.keys_in(&item.key, &names));
            item.blockers.extend(blockers?);
            for child in children? {
                match item.key.may_have(&child) {
                    true => item.children.push(child),
                    false => ui::warn(format_args!(
                        "{} lists {child} as a child, which is left out: it is in another tracker",
                        item.key
                    )),
                }
            }
        }
        Ok(item)
    }

    /// Returns the keys for the `names` in an issue's text. The text can name an issue, but never a
    /// host to call or a file to read.
    fn keys_in(&self, issue: &IssueKey, names: &[IssueName]) -> Result<Vec<IssueKey>> {
        let mut keys = Vec::new();
        for name in names {
            let tracker = match (name, issue) {
                (IssueName::File(_), _) => continue,
                (IssueName::Key(None, _), IssueKey::Jira(_)) => Some(KeyedTracker::Jira),
                (IssueName::Key(None, _), IssueKey::Linear(_)) => Some(KeyedTracker::Linear),
                // In a forge's issue, a word such as UTF-8 or SHA-256 is more likely than a
                // tracker's key.
                (IssueName::Key(None, _), _) => continue,
                _ => None,
            };
            match self.keys(name, tracker) {
                Ok(found) => keys.extend(found),
                Err(error) if matches!(name, IssueName::Link(_)) => {
                    ui::warn(format_args!("{issue} lists a link that is left out: {error}"));
                }
                Err(error) => return Err(error.context(format!("{issue} lists {name}"))),
            }
        }
        Ok(keys)
    }

    fn named(&self, name: &IssueName) -> Result<Option<TrackedIssue>> {
        let mut found = Vec::new();
        for key in self.keys(name, None)? {
            found.extend(self.item(&key)?);
        }
        match &found[..] {
            [_, _, ..] => bail!(
                Failure::usage(format!("both Jira and Linear have {name}"))
                    .hint(format!("write jira:{name} or linear:{name}"))
            ),
            [TrackedIssue { key: key @ IssueKey::Foreign(..), .. }] => {
                bail!(
                    Failure::usage(format!("{key} is in another repository"))
                        .hint("run this in a checkout of that one")
                )
            }
            _ => Ok(found.pop()),
        }
    }

    /// Returns the keys that `name` may stand for. A link is never fetched: only the key in it is
    /// used.
    fn keys(&self, name: &IssueName, tracker: Option<KeyedTracker>) -> Result<Vec<IssueKey>> {
        Ok(match name {
            IssueName::Number(None, number) => vec![IssueKey::Own(*number)],
            IssueName::Number(Some(repository), number) => {
                vec![numbered(&(self.forge)()?, repository.clone(), *number)]
            }
            IssueName::File(path) => vec![IssueKey::File(path.clone())],
            IssueName::Key(own, key) => {
                let all = [
                    (KeyedTracker::Jira, Jira::is_set_up(), IssueKey::Jira(key.clone())),
                    (KeyedTracker::Linear, Linear::is_set_up(), IssueKey::Linear(key.clone())),
                ];
                let wanted = own.or(tracker);
                let all = all.into_iter().filter(|(candidate, is_set_up, _)| {
                    wanted.map_or(*is_set_up, |tracker| tracker == *candidate)
                });
                let keys: Vec<_> = all.map(|(.., key)| key).collect();
                if keys.is_empty() {
                    bail!(
                        Failure::usage(format!("{key} is a tracker's key, and none is set up"))
                            .hint("for Jira, set JIRA_URL, JIRA_EMAIL and JIRA_API_TOKEN")
                            .hint("for Linear, set LINEAR_API_KEY")
                    );
                }
                keys
            }
            IssueName::Link(url) => match linear::key_in(url).or_else(|| jira::key_in(url)) {
                Some(key) => vec![key],
                None => {
                    let forge = (self.forge)()?;
                    vec![forge_key(&forge, url.as_str()).with_context(|| {
                        let own = forge.site.host();
                        Failure::usage(format!(
                            "{url} is not an issue on {own}, JIRA_URL or Linear"
                        ))
                    })?]
                }
            },
        })
    }

    fn labelled(&self, label: &Label) -> Result<Vec<IssueName>> {
        let project = label.project.as_deref();
        let keys = match label.tracker {
            Some(KeyedTracker::Jira) => self.jira()?.labelled(&label.name, project)?,
            Some(KeyedTracker::Linear) => self.linear()?.labelled(&label.name, project)?,
            None => {
                let mut issues = (self.forge)()?.open_issues(&label.name)?;
                issues.sort_by_key(|issue| issue.number);
                return Ok(issues
                    .iter()
                    .map(|issue| IssueName::Number(None, issue.number))
                    .collect());
            }
        };
        if let Some(warning) = label.reach_warning(&keys) {
            ui::warn(warning);
        }
        Ok(keys.into_iter().map(|key| IssueName::Key(label.tracker, key)).collect())
    }

    fn jira(&self) -> Result<&Jira> {
        connected(&self.jira, Jira::from_variables)
    }

    fn linear(&self) -> Result<&Linear> {
        connected(&self.linear, Linear::from_variables)
    }
}

fn connected<T>(cell: &OnceCell<T>, connect: fn() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| connect().map(|made| cell.get_or_init(|| made)), Ok)
}
