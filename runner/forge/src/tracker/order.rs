//! This module orders the issues that the user named. Children replace their parents, and blockers
//! come first.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::ui;

use super::{IssueKey, TrackedIssue};

/// Issues can name any number of others, and reading each one costs requests.
const MAX_ISSUES: usize = 2000;

#[derive(Debug, Default)]
pub struct IssueOrder {
    /// Each issue comes after the issues that it waits for.
    pub entries: Vec<OrderedIssue>,
    /// These messages say which issues cannot start, and why.
    pub held: Vec<String>,
}

#[derive(Debug)]
pub struct OrderedIssue {
    pub item: TrackedIssue,
    /// These are the sources of the open issues that block this one.
    pub after: Vec<String>,
}

struct Graph<'a> {
    read: &'a dyn Fn(&IssueKey) -> Result<Option<TrackedIssue>>,
    items: BTreeMap<IssueKey, Option<TrackedIssue>>,
}

impl IssueOrder {
    /// Orders the `named` issues. `is_begun` says whether an issue outside the batch has a unit
    /// that others can build on.
    pub fn of(
        named: Vec<TrackedIssue>,
        read: &dyn Fn(&IssueKey) -> Result<Option<TrackedIssue>>,
        is_begun: &dyn Fn(&TrackedIssue) -> bool,
    ) -> Result<IssueOrder> {
        let keys: Vec<_> =
            named.iter().map(|item| (item.key.clone(), item.is_limited_to_project)).collect();
        let items = named.into_iter().map(|item| (item.key.clone(), Some(item))).collect();
        let mut graph = Graph { read, items };
        let mut batch = IssueOrder::default();
        let mut waiting: Vec<(IssueKey, BTreeSet<IssueKey>)> = Vec::new();
        let mut left_out = BTreeMap::new();
        for (key, is_limited_to_project) in keys {
            let leaves = graph.leaves(&key, &mut Vec::new())?;
            if leaves.is_empty() {
                batch.held.push(format!(
                    "all of the children of {key} are closed, so it has no work left"
                ));
            }
            for (leaf, blockers) in leaves {
                if is_limited_to_project
                    && leaf.project().is_some_and(|own| Some(own) != key.project())
                {
                    left_out.insert(leaf, key.clone());
                    continue;
                }
                let mut after = BTreeSet::new();
                for blocker in &blockers {
                    after.extend(graph.leaves(blocker, &mut Vec::new())?.into_keys());
                }
                match waiting.iter_mut().find(|(own, _)| *own == leaf) {
                    Some((_, known)) => known.extend(after),
                    None => waiting.push((leaf, after)),
                }
            }
        }
        let members: BTreeSet<_> = waiting.iter().map(|(key, _)| key.clone()).collect();
        for (child, parent) in left_out.iter().filter(|(child, _)| !members.contains(child)) {
            ui::warn(format_args!(
                "{parent} has the child {child}, which is left out: it is outside the label's \
                 project or team. To work on it, name it too"
            ));
        }
        while !waiting.is_empty() {
            let is_free =
                |after: &BTreeSet<IssueKey>| waiting.iter().all(|(key, _)| !after.contains(key));
            let Some(at) = waiting.iter().position(|(_, after)| is_free(after)) else {
                bail!(cycle(&blocking_cycle(&waiting), "block each other"));
            };
            let (key, after) = waiting.remove(at);
            let can_follow = |other: &&IssueKey| match &graph.items[*other] {
                _ if members.contains(other) => {
                    batch.entries.iter().any(|ordered| ordered.item.key == **other)
                }
                Some(item) => is_begun(item),
                None => false,
            };
            match (&graph.items[&key], after.iter().find(|other| !can_follow(other))) {
                (None, _) => {
                    batch.held.push(format!("{key} is listed as a child, and cannot be found"))
                }
                (Some(item), _) if item.is_pull || matches!(key, IssueKey::Foreign(..)) => {
                    batch.held.push(format!(
                        "{key} is listed as a child, and is no issue of this repository"
                    ));
                }
                (Some(_), Some(other)) => batch.held.push(match graph.items[other] {
                    None => format!("{key} is blocked by {other}, which cannot be found"),
                    Some(_) => format!(
                        "{key} is blocked by {other}, which is open and not being worked on"
                    ),
                }),
                (Some(item), None) => {
                    let after = after
                        .iter()
                        .flat_map(|key| &graph.items[key])
                        .map(|item| item.source.clone());
                    batch.entries.push(OrderedIssue { item: item.clone(), after: after.collect() });
                }
            }
        }
        Ok(batch)
    }
}

impl Graph<'_> {
    /// Returns the open issues that `key` stands for. Each comes with its own blockers and those of
    /// its parents.
    fn leaves(
        &mut self,
        key: &IssueKey,
        parents: &mut Vec<IssueKey>,
    ) -> Result<BTreeMap<IssueKey, BTreeSet<IssueKey>>> {
        if let Some(at) = parents.iter().position(|parent| parent == key) {
            bail!(cycle(&parents[at..], "are each other's children"));
        }
        if !self.items.contains_key(key) {
            if self.items.len() == MAX_ISSUES {
                bail!(Failure::usage(format!(
                    "these issues lead to more than {MAX_ISSUES} others"
                )));
            }
            self.items.insert(key.clone(), (self.read)(key)?);
        }
        let Some(item) = self.items[key].clone() else {
            return Ok([(key.clone(), [].into())].into());
        };
        let mut leaves = BTreeMap::<_, BTreeSet<_>>::new();
        if item.is_open && item.children.is_empty() {
            leaves.insert(key.clone(), BTreeSet::new());
        }
        parents.push(key.clone());
        for child in BTreeSet::from_iter(&item.children).into_iter().filter(|_| item.is_open) {
            for (leaf, blockers) in self.leaves(child, parents)? {
                leaves.entry(leaf).or_default().extend(blockers);
            }
        }
        parents.pop();
        // A parent is often marked as blocked by its own children, which must not inherit those
        // links.
        let outer: Vec<_> = (item.blockers.iter())
            .filter(|blocker| {
                item.children.is_empty()
                    || !leaves.contains_key(blocker) && !item.children.contains(blocker)
            })
            .collect();
        leaves.values_mut().for_each(|blockers| blockers.extend(outer.iter().copied().cloned()));
        Ok(leaves)
    }
}

/// Finds one cycle among issues that each wait for another.
fn blocking_cycle(waiting: &[(IssueKey, BTreeSet<IssueKey>)]) -> Vec<IssueKey> {
    let mut path = Vec::new();
    let mut next = waiting.first();
    while let Some((key, after)) = next {
        if let Some(at) = path.iter().position(|seen| seen == key) {
            return path.split_off(at);
        }
        path.push(key.clone());
        next = waiting.iter().find(|(other, _)| after.contains(other));
    }
    path
}

fn cycle(keys: &[IssueKey], how: &str) -> Failure {
    let names: Vec<_> = keys.iter().chain(keys.first()).map(IssueKey::to_string).collect();
    Failure::usage(format!("these issues {how}, in a cycle: {}", names.join(" -> ")))
        .hint("remove one of the links")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each issue is given as its number, its blockers and its children. Issue 90 is closed, and
    /// issue 80 has a unit.
    fn batch(named: &[u64], issues: &[(u64, &[u64], &[u64])]) -> Result<String> {
        let keys = |numbers: &[u64]| numbers.iter().copied().map(IssueKey::Own).collect();
        let read = |key: &IssueKey| {
            let found = issues.iter().find(|issue| IssueKey::Own(issue.0) == *key);
            Ok(found.map(|&(number, blockers, children)| TrackedIssue {
                key: key.clone(),
                source: number.to_string(),
                title: String::new(),
                body: String::new(),
                kind: ringwall_work::unit::UnitKind::Task,
                is_open: number != 90,
                is_pull: false,
                is_confidential: false,
                is_limited_to_project: false,
                blockers: keys(blockers),
                children: keys(children),
            }))
        };
        let named =
            named.iter().flat_map(|&number| read(&IssueKey::Own(number)).unwrap()).collect();
        let IssueOrder { entries, held } =
            IssueOrder::of(named, &read, &|item| item.source == "80")?;
        let entries = entries
            .iter()
            .map(|ordered| format!("{}<{}", ordered.item.source, ordered.after.join(",")));
        Ok(entries.chain(held).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn blockers_come_first_and_closed_ones_do_not_count() {
        let issues = [
            (1, &[3, 90][..], &[][..]),
            (2, &[80], &[]),
            (3, &[], &[]),
            (80, &[], &[]),
            (90, &[], &[]),
        ];
        assert_eq!(batch(&[1, 2, 3, 1], &issues).unwrap(), "2<80 3< 1<3");
    }

    #[test]
    fn children_take_their_parents_place_on_both_sides_of_a_link() {
        let issues = [
            (1, &[5, 3][..], &[2, 3, 90][..]),
            (2, &[3], &[]),
            (3, &[], &[]),
            (4, &[1], &[]),
            (5, &[], &[]),
            (90, &[], &[]),
        ];
        assert_eq!(batch(&[4, 1, 5], &issues).unwrap(), "5< 3<5 2<3,5 4<2,3");
    }

    #[test]
    fn an_open_blocker_outside_the_batch_holds_only_what_follows_it() {
        let issues =
            [(1, &[7][..], &[][..]), (2, &[1], &[]), (3, &[], &[]), (4, &[8], &[]), (7, &[], &[])];
        let result = batch(&[1, 2, 3, 4], &issues).unwrap();
        assert!(result.starts_with("3< #1 is blocked by #7, which is open"), "{result}");
        assert!(
            result.contains("#2 is blocked by #1") && result.ends_with("#8, which cannot be found")
        );
    }

    #[test]
    fn a_cycle_is_an_error_that_names_its_members() {
        let blocking = batch(&[1, 2, 3], &[(1, &[2], &[]), (2, &[3], &[]), (3, &[2], &[])]);
        assert!(blocking.unwrap_err().to_string().ends_with("cycle: #2 -> #3 -> #2"));
        let family = batch(&[1], &[(1, &[], &[2]), (2, &[], &[1])]);
        assert!(family.unwrap_err().to_string().ends_with("cycle: #1 -> #2 -> #1"));
    }
}
