//! This module holds a list of request rules, and finds whether one list stays within another.
//!
//! A rule counts as covered only where a single rule of the other list is seen to cover it. So the
//! comparison errs towards saying that a change widens.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::request::{RequestRule, is_like, split_query, takes_query};

/// Rules with a star in a segment are tried one by one. This limit keeps a comparison linear, and
/// leaves room for some twenty `owner/*` entries.
const MAX_STARRED: usize = 400;

/// These are the request rules of one pattern or one service.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    rules: Vec<RequestRule>,
    /// No decision needs the texts, so they are made on first use.
    texts: OnceLock<Texts>,
}

/// A comparison works on the rules as they are written.
#[derive(Clone, Debug)]
struct Texts {
    /// Each text has the place of its first rule.
    all: BTreeMap<String, usize>,
    starred: Vec<String>,
}

struct Parts<'a> {
    method: &'a str,
    /// The path leaves out a last `/**`.
    path: &'a str,
    is_open_ended: bool,
    query: Option<&'a str>,
}

impl Requests {
    /// Returns the text of each different rule, in alphabetical order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &String> {
        self.texts().all.keys()
    }

    pub fn rules(&self) -> &[RequestRule] {
        &self.rules
    }

    pub(crate) fn extend(&mut self, rules: &[RequestRule]) {
        self.texts.take();
        self.rules.extend_from_slice(rules);
    }

    /// Returns the rules that may match a request which no rule of `other` matches.
    pub(crate) fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a RequestRule> {
        let other = other.texts();
        let all = self.texts().all.iter();
        all.filter(|(text, _)| !other.has_wider_spelling(text) && !other.has_wider_star(text))
            .map(|(_, &place)| &self.rules[place])
    }

    fn texts(&self) -> &Texts {
        self.texts.get_or_init(|| {
            let texts = || self.rules.iter().map(RequestRule::to_string);
            let starred = texts().filter(|rule| Parts::of(rule).has_star());
            let all = texts().enumerate().rev().map(|(place, text)| (text, place));
            Texts { all: all.collect(), starred: starred.take(MAX_STARRED).collect() }
        })
    }
}

impl Texts {
    /// Looks for `rule` itself, and for its forms with any method, any query or a `**` above it.
    fn has_wider_spelling(&self, rule: &str) -> bool {
        let Some((method, whole)) = rule.split_once(' ') else { return false };
        let (path, _) = split_query(whole);
        let above = path.match_indices('/').map(|(slash, _)| format!("{}/**", &path[..slash]));
        let mut paths = [whole.to_owned(), path.to_owned()].into_iter().chain(above);
        paths.any(|path| {
            [method, "*"].iter().any(|verb| self.all.contains_key(&format!("{verb} {path}")))
        })
    }

    fn has_wider_star(&self, rule: &str) -> bool {
        let narrow = Parts::of(rule);
        self.starred.iter().any(|wide| Parts::of(wide).covers(&narrow))
    }
}

impl<'a> Parts<'a> {
    fn of(rule: &'a str) -> Self {
        let (method, whole) = rule.split_once(' ').unwrap_or_default();
        let (path, query) = split_query(whole);
        let closed = path.strip_suffix("/**");
        Self { method, path: closed.unwrap_or(path), is_open_ended: closed.is_some(), query }
    }

    fn has_star(&self) -> bool {
        self.path.contains('*') || self.query.is_some_and(|query| query.contains('*'))
    }

    fn covers(&self, narrow: &Parts) -> bool {
        let [own, theirs] = [self, narrow].map(|parts| parts.path.matches('/').count());
        let has_length = match (self.is_open_ended, narrow.is_open_ended) {
            (true, true) => theirs >= own,
            (true, false) => theirs > own,
            (false, is_open_ended) => !is_open_ended && theirs == own,
        };
        // A request is matched after decoding, but this compares text, so an escape proves nothing.
        !self.path.contains('%')
            && !narrow.path.contains('%')
            && has_length
            && [narrow.method, "*"].contains(&self.method)
            && self.query.is_none_or(|query| takes_query(query, narrow.query))
            && self
                .path
                .split('/')
                .zip(narrow.path.split('/'))
                .all(|(own, theirs)| is_like(own, theirs))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_covered_rule_matches_no_request_that_the_wider_one_does_not() {
        let segments = ["a", "ab", "b", "*", "a*", "*b", "a*b", "*1", "%41", "**", ""];
        let paths = segments.iter().flat_map(|first| {
            let longer = ["", "/a", "/*", "/**", "/", "?q", "?*", "?#a*", "?#ab*", "?#ab"];
            longer.map(|rest| format!("GET /{first}{rest}"))
        });
        let rules: Vec<RequestRule> = paths.flat_map(|rule| rule.parse()).collect();
        let asked = ["a", "ab", "b", "axb", "A", "x1", ""].map(|first| {
            ["", "/a", "/b", "/", "/a/b", "?q", "?#ab", "?#ac", "?#abc"]
                .map(|rest| format!("/{first}{rest}"))
        });
        let lists = rules.chunks(1).map(|rule| {
            let mut list = Requests::default();
            list.extend(rule);
            let is_allowed = |path: &&String| rule[0].matches_exactly("GET", path);
            (list, BTreeSet::from_iter(asked.iter().flatten().filter(is_allowed)))
        });
        let lists: Vec<_> = lists.collect();
        for (wide, allowed) in &lists {
            for (narrow, asked) in
                lists.iter().filter(|(list, _)| list.beyond(wide).next().is_none())
            {
                assert!(asked.is_subset(allowed), "{:?} in {:?}", narrow.rules, wide.rules);
            }
        }
    }
}
