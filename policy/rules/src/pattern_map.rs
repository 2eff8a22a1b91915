//! This module finds the patterns that share a name with another, without trying each of them.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::entry::Pattern;
use crate::name::HostName;

/// This map holds one value for each pattern.
///
/// A search costs one hash look-up for each label of a name, however many patterns there are. That
/// is enough because two patterns either share no name, or one of them covers the other.
#[derive(Clone, Debug)]
pub struct PatternMap<T> {
    exact: HashMap<HostName, T>,
    wildcards: HashMap<HostName, T>,
    /// This lists the patterns below each name. No decision needs it, so it is built on first use.
    descendants: OnceLock<HashMap<String, Vec<Pattern>>>,
}

impl<T> Default for PatternMap<T> {
    fn default() -> Self {
        Self { exact: HashMap::new(), wildcards: HashMap::new(), descendants: OnceLock::new() }
    }
}

impl<T> PatternMap<T> {
    /// Returns the value of `pattern`, which `make` supplies if there is none yet.
    pub fn get_or_insert_with(&mut self, pattern: &Pattern, make: impl FnOnce() -> T) -> &mut T {
        self.descendants.take();
        let values = match pattern {
            Pattern::Exact(_) => &mut self.exact,
            Pattern::Below(_) => &mut self.wildcards,
        };
        values.entry(pattern.name().clone()).or_insert_with(make)
    }

    /// Returns the values of the patterns that share any name with `pattern`.
    pub fn overlapping(&self, pattern: &Pattern) -> impl Iterator<Item = &T> {
        let covered = match pattern {
            Pattern::Exact(_) => None,
            Pattern::Below(name) => self.descendants().get(name.as_str()),
        };
        let covered = covered.into_iter().flatten().filter_map(|narrower| self.get(narrower));
        self.covering(pattern).chain(covered)
    }

    /// Returns the values of the patterns that match every name that `pattern` does, the most
    /// specific first.
    pub(crate) fn covering(&self, pattern: &Pattern) -> impl Iterator<Item = &T> {
        self.get(pattern).into_iter().chain(self.wildcards_above(pattern.name()))
    }

    /// Returns the values of the patterns that match `host`, the most specific first.
    pub(crate) fn matching(&self, host: &HostName) -> impl Iterator<Item = &T> {
        self.exact.get(host).into_iter().chain(self.wildcards_above(host))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.exact.values().chain(self.wildcards.values())
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.exact.values_mut().chain(self.wildcards.values_mut())
    }

    fn get(&self, pattern: &Pattern) -> Option<&T> {
        match pattern {
            Pattern::Exact(name) => self.exact.get(name),
            Pattern::Below(name) => self.wildcards.get(name),
        }
    }

    fn wildcards_above(&self, name: &HostName) -> impl Iterator<Item = &T> {
        name.parents().filter_map(|parent| self.wildcards.get(parent))
    }

    fn descendants(&self) -> &HashMap<String, Vec<Pattern>> {
        self.descendants.get_or_init(|| {
            let exact = self.exact.keys().cloned().map(Pattern::Exact);
            let wildcards = self.wildcards.keys().cloned().map(Pattern::Below);
            let mut descendants = HashMap::<_, Vec<_>>::new();
            for pattern in exact.chain(wildcards) {
                for parent in pattern.name().parents() {
                    descendants.entry(parent.to_owned()).or_default().push(pattern.clone());
                }
            }
            descendants
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted<'a>(patterns: impl Iterator<Item = &'a Pattern>) -> Vec<&'a Pattern> {
        let mut patterns = Vec::from_iter(patterns);
        patterns.sort();
        patterns
    }

    #[test]
    fn it_finds_what_trying_each_pattern_would() {
        let names = ["a.test", "b.a.test", "c.b.a.test", "d.a.test", "ba.test"];
        let written = names.into_iter().flat_map(|name| [name.to_owned(), format!("*.{name}")]);
        let patterns: Vec<Pattern> = written.map(|pattern| pattern.parse().unwrap()).collect();
        let mut map = PatternMap::default();
        // The map is searched after each insertion, so a stale list of descendants would show.
        for (last, pattern) in patterns.iter().enumerate() {
            map.get_or_insert_with(pattern, || pattern.clone());
            let inserted = || patterns[..=last].iter();
            for one in &patterns {
                let overlapping = inserted().filter(|other| other.covers(one) || one.covers(other));
                assert_eq!(sorted(map.overlapping(one)), sorted(overlapping), "{one}");
                let covering = inserted().filter(|other| other.covers(one));
                assert_eq!(sorted(map.covering(one)), sorted(covering), "{one}");
            }
        }
    }
}
