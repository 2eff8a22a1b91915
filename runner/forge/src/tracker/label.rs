//! This module parses the argument of `--label`. A label in Jira or Linear spans the whole site, so
//! the argument can limit it to one project. Linear's word for that is a team.

use std::collections::BTreeSet;
use std::fmt;

use ringwall_base::error::Failure;

use super::names::{KeyedTracker, project_of};

/// A label is written as `NAME` for the forge, or as `jira:NAME` or `jira@PROJECT:NAME`, and
/// likewise for Linear. The project comes before the colon because a name may hold any character.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub(super) tracker: Option<KeyedTracker>,
    /// This is what the user gave as the project's key, in upper case. It has not been checked.
    pub(super) project: Option<String>,
    pub(super) name: String,
}

impl Label {
    pub(super) fn parse(argument: &str) -> Label {
        let in_tracker = argument.split_once(':').and_then(|(place, name)| {
            let (tracker, project) = match place.split_once('@') {
                Some((tracker, project)) => (tracker, Some(project.to_ascii_uppercase())),
                None => (place, None),
            };
            Some(Label { tracker: Some(KeyedTracker::named(tracker)?), project, name: name.into() })
        });
        in_tracker.unwrap_or_else(|| Label { tracker: None, project: None, name: argument.into() })
    }

    /// Returns the warning for a label that has no project, and that found the issues with `keys`.
    pub(super) fn reach_warning(&self, keys: &[String]) -> Option<String> {
        let tracker = self.tracker.filter(|_| self.project.is_none())?;
        let projects: BTreeSet<_> = keys.iter().map(|key| project_of(key)).collect();
        let example = format!("{}@{}:{}", tracker.prefix(), projects.first()?, self.name);
        let word = tracker.word_for_project();
        Some(format!(
            "{self} is not limited to a {word}, and reached {}. To take only one {word}'s issues, \
             give a label such as {example:?}",
            Vec::from_iter(projects).join(", ")
        ))
    }
}

pub(super) fn unknown_project(tracker: KeyedTracker, project: &str) -> Failure {
    let word = tracker.word_for_project();
    Failure::usage(format!("{tracker} has no {word} with the key {project:?}"))
        .hint(format!("give the key that the {word}'s issues start with, such as ABC for ABC-7"))
        .hint(format!("check that the token may read that {word}"))
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the label {:?}", self.name)?;
        self.project.iter().try_for_each(|project| write!(f, " in {project}"))
    }
}

#[cfg(test)]
mod tests {
    use super::KeyedTracker::{Jira, Linear};
    use super::*;

    #[test]
    fn only_what_comes_before_the_first_colon_names_a_project() {
        for (argument, tracker, project, name) in [
            ("jira@app:ready", Some(Jira), Some("APP"), "ready"),
            ("linear@ENG:a/b:c@d", Some(Linear), Some("ENG"), "a/b:c@d"),
            ("jira@:ready", Some(Jira), Some(""), "ready"),
            ("jira:APP/ready", Some(Jira), None, "APP/ready"),
            ("linear:@ENG:ready", Some(Linear), None, "@ENG:ready"),
            ("jira/APP:ready", None, None, "jira/APP:ready"),
            ("jira@APP", None, None, "jira@APP"),
            ("team@APP::ready", None, None, "team@APP::ready"),
        ] {
            let label = Label { tracker, project: project.map(Into::into), name: name.into() };
            assert_eq!(Label::parse(argument), label);
        }
    }
}
