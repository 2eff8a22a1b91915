//! This module collects the lines of a diff, with one method for each way of judging a setting.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use bytesize::ByteSize;
use ringwall_rules::Effect;

/// A change is one line of a diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub effect: Effect,
    /// This is the key that changed, such as `network.allow`. Hosts count as that key wherever
    /// they are written.
    pub key: &'static str,
    /// The text says what the new policy does, such as "allows docs.example.com". It may quote
    /// the file.
    pub text: String,
}

/// These are the changes that a comparison has found so far.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) found: Vec<Change>,
}

impl Changes {
    pub(super) fn note(&mut self, effect: Effect, key: &'static str, text: impl Into<String>) {
        self.found.push(Change { effect, key, text: text.into() });
    }

    /// Compares a value of which every change widens. `None` stands for the default.
    pub(super) fn any_change<T: PartialEq + Display>(
        &mut self,
        key: &'static str,
        what: &str,
        (old, new): (Option<T>, Option<T>),
    ) {
        let text = match (old, new) {
            (None, Some(new)) => format!("sets {what} to {new}"),
            (Some(old), None) => format!("no longer sets {what} to {old}"),
            (Some(old), Some(new)) if old != new => format!("changes {what} from {old} to {new}"),
            _ => return,
        };
        self.note(Effect::Widens, key, text);
    }

    /// Compares a switch that widens when it is turned on.
    pub(super) fn switch(
        &mut self,
        key: &'static str,
        (old, new): (bool, bool),
        on: &str,
        off: &str,
    ) {
        match (old, new) {
            (false, true) => self.note(Effect::Widens, key, on),
            (true, false) => self.note(Effect::Narrows, key, off),
            _ => {}
        }
    }

    /// Compares a limit that widens when it rises.
    pub(super) fn limit<T: PartialOrd + Display>(
        &mut self,
        key: &'static str,
        what: &str,
        (old, new): (T, T),
    ) {
        if new > old {
            self.note(Effect::Widens, key, format!("raises {what} from {old} to {new}"));
        } else if new < old {
            self.note(Effect::Narrows, key, format!("lowers {what} from {old} to {new}"));
        }
    }

    /// Compares a list in which each new member widens. `does` says what a member does.
    pub(super) fn grants<T: Ord>(
        &mut self,
        key: &'static str,
        lists: (&[T], &[T]),
        does: impl Fn(&T) -> String,
    ) {
        self.members(key, lists, does, (Effect::Widens, Effect::Narrows));
    }

    /// Compares a list, given the effects of gaining a member and of losing one.
    pub(super) fn members<T: Ord>(
        &mut self,
        key: &'static str,
        (old, new): (&[T], &[T]),
        does: impl Fn(&T) -> String,
        (gained, lost): (Effect, Effect),
    ) {
        let (old, new) = (BTreeSet::from_iter(old), BTreeSet::from_iter(new));
        for member in new.difference(&old) {
            self.note(gained, key, does(member));
        }
        for member in old.difference(&new) {
            self.note(lost, key, format!("no longer {}", does(member)));
        }
    }
}

/// A size is a number of bytes, or no limit, which is more than any number.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Size {
    Bytes(u64),
    Unlimited,
}

impl From<Option<u64>> for Size {
    fn from(limit: Option<u64>) -> Self {
        limit.map_or(Self::Unlimited, Self::Bytes)
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => f.write_str(&ByteSize(*bytes).to_string().replace(".0 ", " ")),
            Self::Unlimited => f.write_str("no limit"),
        }
    }
}

pub(super) fn list(members: impl IntoIterator<Item = impl Display>) -> String {
    members.into_iter().map(|member| member.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7}  {}", self.effect, self.text)
    }
}
