//! This module parses the ways in which people name issues.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_policy::is_repository;
use url::Url;

/// A month of nightly runs could not work through more issues than this, so a longer range is a
/// typing mistake.
const MAX_RANGE: u64 = 500;

/// A selection is the set of issues that one argument of `ringwall work` means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    One(Name),
    Range(Vec<Name>),
    Label(Option<Home>, String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// The name has the form `#42` or `owner/name#42`.
    Number(Option<String>, u64),
    /// The name has the form `ABC-42`, perhaps after `jira:` or `linear:`.
    Key(Option<Home>, String),
    Link(Url),
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Jira,
    Linear,
}

impl Selection {
    /// Parses an argument, or returns `None` if it can only mean a unit or a run.
    pub fn parse(words: &str) -> Result<Option<Selection>> {
        let words = words.trim();
        if let Some(name) = Name::parse(words) {
            return Ok(Some(Selection::One(name)));
        }
        let path = Path::new(words);
        let is_markdown =
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md") || it == "markdown");
        let is_units = path.parent().and_then(Path::file_name).and_then(|it| it.to_str());
        if is_markdown
            && is_units.is_none_or(|it| it.parse::<ringwall_work::unit::UnitId>().is_err())
        {
            return Ok(Some(Selection::One(Name::File(path.to_owned()))));
        }
        let ends = words.split_once("..").or_else(|| words.rsplit_once(['-', '–']));
        let Some((first, last)) = ends.and_then(|(a, b)| Some((Name::parse(a)?, b))) else {
            return Ok(None);
        };
        let last = last.rsplit(['#', '-']).next().and_then(|it| it.parse::<u64>().ok());
        let range = first.number().zip(last).filter(|(first, last)| first <= last);
        let Some((from, to)) = range.filter(|(from, to)| to - from < MAX_RANGE) else {
            bail!(
                Failure::usage(format!("{words:?} is not a range of up to {MAX_RANGE} issues"))
                    .hint("write it as in '#10..14' or ABC-10..14")
            );
        };
        Ok(Some(Selection::Range((from..=to).map(|number| first.with_number(number)).collect())))
    }

    pub fn label(words: &str) -> Selection {
        let (home, label) = Home::split(words.trim());
        Selection::Label(home, label.to_owned())
    }
}

impl Name {
    /// Parses any name except the path of a file.
    pub(super) fn parse(word: &str) -> Option<Name> {
        if word.starts_with("https://") || word.starts_with("http://") {
            return word.parse().ok().map(Name::Link);
        }
        if let Some((repository, number)) = word.split_once('#') {
            let repository = (!repository.is_empty()).then(|| repository.to_owned());
            let is_plain = repository.as_deref().is_none_or(is_repository);
            return digits(number)
                .filter(|_| is_plain)
                .map(|number| Name::Number(repository, number));
        }
        // A word in lower case, such as `oauth-2`, is a unit's name unless a tracker comes before
        // it.
        let (home, key) = Home::split(word);
        let key = if home.is_some() { key.to_uppercase() } else { key.to_owned() };
        is_key(&key).then_some(Name::Key(home, key))
    }

    fn number(&self) -> Option<u64> {
        match self {
            Name::Number(_, number) => Some(*number),
            Name::Key(_, key) => digits(key.rsplit('-').next()?),
            Name::Link(_) | Name::File(_) => None,
        }
    }

    fn with_number(&self, number: u64) -> Name {
        match self {
            Name::Number(repository, _) => Name::Number(repository.clone(), number),
            Name::Key(home, key) => {
                Name::Key(*home, format!("{}{number}", key.trim_end_matches(char::is_numeric)))
            }
            other => other.clone(),
        }
    }
}

impl Home {
    fn split(words: &str) -> (Option<Home>, &str) {
        match words.split_once(':') {
            Some(("jira", rest)) => (Some(Home::Jira), rest),
            Some(("linear", rest)) => (Some(Home::Linear), rest),
            _ => (None, words),
        }
    }
}

/// Returns whether `word` has the form `ABC-42`, which is safe in a path, in JQL and in a branch's
/// name.
pub(super) fn is_key(word: &str) -> bool {
    word.split_once('-').is_some_and(|(project, number)| {
        project.starts_with(|c: char| c.is_ascii_uppercase())
            && project.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
            && digits(number).is_some()
    })
}

fn digits(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Number(repository, number) => {
                write!(f, "{}#{number}", repository.as_deref().unwrap_or_default())
            }
            Name::Key(_, key) => f.write_str(key),
            Name::Link(url) => url.fmt(f),
            Name::File(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Selection::One(name) => name.fmt(f),
            Selection::Range(names) => write!(f, "{} to {}", names[0], names[names.len() - 1]),
            Selection::Label(_, label) => write!(f, "the label {label:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &str) -> Option<String> {
        Selection::parse(words).unwrap().map(|it| it.to_string())
    }

    #[test]
    fn issues_are_told_from_units_and_runs() {
        for (words, meant) in [
            (" #42", "#42"),
            ("acme/app#42", "acme/app#42"),
            ("#10-12", "#10 to #12"),
            ("#10..#12", "#10 to #12"),
            ("ABC-9..11", "ABC-9 to ABC-11"),
            ("ABC-9..ABC-11", "ABC-9 to ABC-11"),
            ("linear:eng-7", "ENG-7"),
            ("notes/Idea.MD", "notes/Idea.MD"),
        ] {
            assert_eq!(read(words).as_deref(), Some(meant));
        }
        for unit in ["42", "r12", "0007-search", "oauth-2", "changes/0007-x/spec.md", "../x#1"] {
            assert_eq!(read(unit), None, "{unit}");
        }
        for range in ["#12-10", "#1..99999", "#1..x"] {
            assert!(Selection::parse(range).is_err(), "{range}");
        }
    }
}
