//! Which of many patterns share a name with one, found without trying each.

use std::collections::HashMap;

use crate::{Entry, Pattern};

/// Values by their patterns. Two patterns share no name, or one covers the other.
pub struct Overlaps<'a, T> {
    values: Vec<(&'a Pattern, T)>,
    /// Places in `values`, by the name of their pattern.
    named: HashMap<&'a str, Vec<usize>>,
    /// The same, by each name above that.
    under: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Overlaps<'a, &'a Entry> {
    pub fn of_entries(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self::of(entries.into_iter().map(|entry| (&entry.pattern, entry)))
    }
}

impl<'a, T> Overlaps<'a, T> {
    pub fn of(values: impl IntoIterator<Item = (&'a Pattern, T)>) -> Self {
        let values = Vec::from_iter(values);
        let mut named = HashMap::<_, Vec<_>>::new();
        let mut under = HashMap::<_, Vec<_>>::new();
        for (place, &(pattern, _)) in values.iter().enumerate() {
            named.entry(pattern.name().as_str()).or_default().push(place);
            pattern
                .name()
                .parents()
                .for_each(|parent| under.entry(parent).or_default().push(place));
        }
        Self { values, named, under }
    }

    /// The values whose patterns cover `pattern`, and then those whose patterns it covers.
    pub fn sharing(&self, pattern: &Pattern) -> impl Iterator<Item = &T> {
        let is_wildcard = matches!(pattern, Pattern::Below(_));
        let narrower = self.under.get(pattern.name().as_str()).filter(|_| is_wildcard);
        let narrower = narrower.into_iter().flatten().map(|&place| &self.values[place].1);
        self.covering(pattern).chain(narrower)
    }

    /// The values whose patterns match every name that `pattern` does.
    pub fn covering(&self, pattern: &Pattern) -> impl Iterator<Item = &T> {
        let names = [pattern.name().as_str()].into_iter().chain(pattern.name().parents());
        let near = names.filter_map(|name| self.named.get(name)).flatten();
        let near = near.map(|&place| &self.values[place]);
        near.filter(|(own, _)| own.covers(pattern)).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_trying_each_pattern_would() {
        let names = ["a.test", "b.a.test", "c.b.a.test", "d.a.test", "ba.test"];
        let written = names.into_iter().flat_map(|name| [name.to_owned(), format!("*.{name}")]);
        let patterns: Vec<Pattern> = written.map(|pattern| pattern.parse().unwrap()).collect();
        let overlaps = Overlaps::of(patterns.iter().map(|pattern| (pattern, pattern)));
        for one in &patterns {
            let mut found: Vec<_> = overlaps.sharing(one).copied().collect();
            let mut tried: Vec<_> =
                patterns.iter().filter(|other| other.covers(one) || one.covers(other)).collect();
            found.sort();
            tried.sort();
            assert_eq!(found, tried, "{one}");
            let covering = patterns.iter().filter(|other| other.covers(one));
            assert_eq!(overlaps.covering(one).count(), covering.count(), "{one}");
        }
    }
}
