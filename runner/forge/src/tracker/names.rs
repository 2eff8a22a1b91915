//! This module parses the ways in which people name issues.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_policy::is_repository;
use url::Url;

use super::label::Label;

/// A month of nightly runs could not work through more issues than this, so a longer range is a
/// typing mistake.
const MAX_RANGE: u64 = 500;

/// A selection is the set of issues that one argument of `ringwall work` means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    One(IssueName),
    Range(Vec<IssueName>),
    Label(Label),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IssueName {
    /// The name has the form `#42` or `owner/name#42`.
    Number(Option<String>, u64),
    /// The name has the form `ABC-42`, perhaps after `jira:` or `linear:`.
    Key(Option<KeyedTracker>, String),
    Link(Url),
    File(PathBuf),
}

/// These trackers name their issues by keys such as `ABC-42`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyedTracker {
    Jira,
    Linear,
}

impl Selection {
    /// Parses an argument, or returns `None` if it can only mean a unit or a run.
    pub fn parse(argument: &str) -> Result<Option<Selection>> {
        let argument = argument.trim();
        if let Some(name) = IssueName::parse(argument) {
            return Ok(Some(Selection::One(name)));
        }
        let path = Path::new(argument);
        let is_markdown = path.extension().is_some_and(|extension| {
            extension.eq_ignore_ascii_case("md") || extension == "markdown"
        });
        let parent_name = path.parent().and_then(Path::file_name).and_then(|name| name.to_str());
        if is_markdown
            && parent_name
                .is_none_or(|folder| folder.parse::<ringwall_work::unit::UnitId>().is_err())
        {
            return Ok(Some(Selection::One(IssueName::File(path.to_owned()))));
        }
        let ends = argument.split_once("..").or_else(|| argument.rsplit_once(['-', '–']));
        let Some((first, last)) = ends.and_then(|(a, b)| Some((IssueName::parse(a)?, b))) else {
            return Ok(None);
        };
        let last = last.rsplit(['#', '-']).next().and_then(|digits| digits.parse::<u64>().ok());
        let range = first.number().zip(last).filter(|(first, last)| first <= last);
        let Some((from, to)) = range.filter(|(from, to)| to - from < MAX_RANGE) else {
            bail!(
                Failure::usage(format!("{argument:?} is not a range of up to {MAX_RANGE} issues"))
                    .hint("write it as in '#10..14' or ABC-10..14")
            );
        };
        Ok(Some(Selection::Range((from..=to).map(|number| first.with_number(number)).collect())))
    }

    pub fn label(argument: &str) -> Selection {
        Selection::Label(Label::parse(argument.trim()))
    }
}

impl IssueName {
    /// Parses any name except the path of a file.
    pub(super) fn parse(word: &str) -> Option<IssueName> {
        if word.starts_with("https://") || word.starts_with("http://") {
            return word.parse().ok().map(IssueName::Link);
        }
        if let Some((repository, number)) = word.split_once('#') {
            let repository = (!repository.is_empty()).then(|| repository.to_owned());
            let is_plain = repository.as_deref().is_none_or(is_repository);
            return digits(number)
                .filter(|_| is_plain)
                .map(|number| IssueName::Number(repository, number));
        }
        // A word in lower case, such as `oauth-2`, is a unit's name unless a tracker comes before
        // it.
        let (tracker, key) = KeyedTracker::split(word);
        let key = if tracker.is_some() { key.to_uppercase() } else { key.to_owned() };
        is_key(&key).then_some(IssueName::Key(tracker, key))
    }

    fn number(&self) -> Option<u64> {
        match self {
            IssueName::Number(_, number) => Some(*number),
            IssueName::Key(_, key) => digits(key.rsplit('-').next()?),
            IssueName::Link(_) | IssueName::File(_) => None,
        }
    }

    fn with_number(&self, number: u64) -> IssueName {
        match self {
            IssueName::Number(repository, _) => IssueName::Number(repository.clone(), number),
            IssueName::Key(tracker, key) => IssueName::Key(
                *tracker,
                format!("{}{number}", key.trim_end_matches(char::is_numeric)),
            ),
            other => other.clone(),
        }
    }
}

impl KeyedTracker {
    pub(super) fn named(prefix: &str) -> Option<KeyedTracker> {
        [KeyedTracker::Jira, KeyedTracker::Linear]
            .into_iter()
            .find(|tracker| tracker.prefix() == prefix)
    }

    /// Returns the word that names this tracker in an argument.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            KeyedTracker::Jira => "jira",
            KeyedTracker::Linear => "linear",
        }
    }

    /// Returns this tracker's word for what `ABC` stands for in `ABC-42`.
    pub(super) fn word_for_project(self) -> &'static str {
        match self {
            KeyedTracker::Jira => "project",
            KeyedTracker::Linear => "team",
        }
    }

    fn split(argument: &str) -> (Option<KeyedTracker>, &str) {
        let (prefix, rest) = argument.split_once(':').unwrap_or_default();
        KeyedTracker::named(prefix).map_or((None, argument), |tracker| (Some(tracker), rest))
    }
}

/// Returns whether `word` has the form `ABC-42`, which is safe in a path, in JQL and in a branch's
/// name.
pub(super) fn is_key(word: &str) -> bool {
    word.split_once('-')
        .is_some_and(|(project, number)| is_project_key(project) && digits(number).is_some())
}

/// Returns whether `word` can be the part of an issue's key before the hyphen.
pub(super) fn is_project_key(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
        && word.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Returns `ABC` for the key `ABC-42`.
pub(super) fn project_of(key: &str) -> &str {
    key.split_once('-').map_or(key, |(project, _)| project)
}

fn digits(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl fmt::Display for KeyedTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            KeyedTracker::Jira => "Jira",
            KeyedTracker::Linear => "Linear",
        })
    }
}

impl fmt::Display for IssueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            IssueName::Number(repository, number) => {
                write!(f, "{}#{number}", repository.as_deref().unwrap_or_default())
            }
            IssueName::Key(_, key) => f.write_str(key),
            IssueName::Link(url) => url.fmt(f),
            IssueName::File(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Selection::One(name) => name.fmt(f),
            Selection::Range(names) => write!(f, "{} to {}", names[0], names[names.len() - 1]),
            Selection::Label(label) => label.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(argument: &str) -> Option<String> {
        Selection::parse(argument).unwrap().map(|selection| selection.to_string())
    }

    #[test]
    fn issues_are_told_from_units_and_runs() {
        for (argument, meant) in [
            (" #42", "#42"),
            ("acme/app#42", "acme/app#42"),
            ("#10-12", "#10 to #12"),
            ("#10..#12", "#10 to #12"),
            ("ABC-9..11", "ABC-9 to ABC-11"),
            ("ABC-9..ABC-11", "ABC-9 to ABC-11"),
            ("linear:eng-7", "ENG-7"),
            ("notes/Idea.MD", "notes/Idea.MD"),
        ] {
            assert_eq!(read(argument).as_deref(), Some(meant));
        }
        for unit in ["42", "r12", "0007-search", "oauth-2", "changes/0007-x/spec.md", "../x#1"] {
            assert_eq!(read(unit), None, "{unit}");
        }
        for range in ["#12-10", "#1..99999", "#1..x"] {
            assert!(Selection::parse(range).is_err(), "{range}");
        }
    }
}
