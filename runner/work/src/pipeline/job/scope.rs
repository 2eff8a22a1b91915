//! A scope is what a role's commits may change. The runner checks it, and the prompt only mentions
//! it.

use ringwall_policy::{PathPattern, Policy};

use crate::store::{Phase, Stage};
use crate::unit::{PLAN, SPEC, UnitId};

/// No role writes these paths, except its own unit's plan or, as the specifier, its own unit's
/// spec.
const RESERVED: [(&str, &str); 8] = [
    ("changes/[0-9][0-9][0-9][0-9]*/spec.md", "a spec"),
    ("changes/[0-9][0-9][0-9][0-9]*/plan.md", "a plan"),
    ("changes/[0-9][0-9][0-9][0-9]*/record.md", "a record"),
    ("changes/[0-9][0-9][0-9][0-9]*/review*", "a review"),
    (".reviews", "a review"),
    ("ringwall.toml", "the policy"),
    (".ringwall", "Ringwall's settings"),
    (".reygent", "where skills and rules are kept"),
];

#[derive(Clone, Debug)]
pub struct Scope {
    /// The one reserved file of its unit that the role may write.
    own: Option<String>,
    /// `None` stands for every path that is not reserved.
    allowed: Option<Vec<PathPattern>>,
    reserved: Vec<(PathPattern, &'static str)>,
}

impl Scope {
    /// Returns a stage's scope, or `None` if the stage writes nothing. `tests` are the files that
    /// the tester wrote.
    pub fn of(
        stage: &Stage,
        unit: Option<&UnitId>,
        policy: &Policy,
        tests: &[String],
    ) -> Option<Scope> {
        let work = &policy.work;
        let is_tester = stage.role == "tester";
        let (own, allowed) = match stage.phase {
            Phase::Specify => (Some(SPEC), Some(Vec::new())),
            Phase::Plan => (Some(PLAN), Some(Vec::new())),
            Phase::Build if is_tester => (None, Some(work.pipeline.tests.clone())),
            Phase::Build | Phase::Extend => (
                (stage.phase == Phase::Build).then_some(PLAN),
                work.roles.get(&stage.role).and_then(|role| role.writes.clone()),
            ),
            _ => return None,
        };
        let fixed = RESERVED.map(|(path, what)| (path.parse().expect("a valid pattern"), what));
        let named = (work.roles.values().filter_map(|role| role.prompt.as_ref()))
            .chain(&policy.sandbox.dockerfile)
            .chain(&policy.network.extra_roots)
            .map(|path| (path.trim_start_matches("./"), "part of the policy"));
        let tests = tests.iter().filter(|_| !is_tester).map(|path| (&**path, "the tester's"));
        let named = named.chain(tests).map(|(path, what)| (PathPattern::literal(path), what));
        Some(Scope {
            own: unit.zip(own).map(|(unit, name)| unit.file(name)),
            allowed,
            reserved: fixed.into_iter().chain(named).collect(),
        })
    }

    /// Says why `path` may not be changed, if it may not.
    pub fn refusal(&self, path: &str) -> Option<String> {
        if self.own.as_deref() == Some(path) {
            return None;
        }
        // Going through upper case folds the long s and its like, as a Mac's disk does.
        let folded = path.to_uppercase().to_lowercase();
        let covers = |pattern: &PathPattern| {
            [path, &folded].iter().any(|spelling| pattern.covers_any_case(spelling))
        };
        if let Some((_, what)) = self.reserved.iter().find(|(pattern, _)| covers(pattern)) {
            return Some(format!("{path} is {what}"));
        }
        let is_allowed = self.allowed.as_ref()?.iter().any(|pattern| pattern.covers(path));
        (!is_allowed).then(|| format!("{path} is outside its scope"))
    }

    pub fn describe(&self) -> String {
        let Some(allowed) = &self.allowed else {
            let all = "any file but specs, records, reviews, other units' plans, ringwall.toml and .ringwall/";
            let has_tests = self.reserved.iter().any(|&(_, what)| what == "the tester's");
            return format!("{all}{}", if has_tests { ", nor what the tester wrote" } else { "" });
        };
        let paths: Vec<_> =
            self.own.iter().cloned().chain(allowed.iter().map(ToString::to_string)).collect();
        format!("only {}", paths.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::stages::stage_of_role;

    fn may_write(role: &str, path: &str) -> bool {
        let file =
            "version = 1\nrole.docs = { writes = ['docs/**', '*.md'], prompt = 'docs/role.md' }";
        let policy = Policy::parse(file).unwrap();
        let stage = stage_of_role(role, &policy.work);
        let unit = "0007-x".parse().unwrap();
        let scope = Scope::of(&stage, Some(&unit), &policy, &["tests/theirs.rs".to_owned()]);
        scope.is_some_and(|scope| scope.refusal(path).is_none())
    }

    #[test]
    fn each_path_has_only_its_own_writers() {
        let roles = ["specifier", "planner", "implementer", "tester", "docs", "reviewer"];
        for (path, writers) in [
            ("changes/0007-x/spec.md", &["specifier"][..]),
            ("changes/0007-x/plan.md", &["planner", "implementer"]),
            ("src/lib.rs", &["implementer"]),
            ("src/latest.rs", &["implementer"]),
            ("changes/12.bugfix", &["implementer"]),
            ("src/lib_test.go", &["implementer", "tester"]),
            ("tests/theirs.rs", &["tester"]),
            ("docs/use.md", &["implementer", "docs"]),
            ("docs/role.md", &[]),
            ("changes/0007-x/record.md", &[]),
            ("changes/0007-x/review-1.md", &[]),
            ("Changes/0007-x/ſpec.md", &[]),
            ("changes/0008-y/plan.md", &[]),
            (".reviews/0007-x/review.md", &[]),
            (".reviews", &[]),
            ("tests/Ringwall.toml", &[]),
            (".ringwall/roles/reviewer.md", &[]),
            (".ringwall/knowledge/agents/reviewer.md", &[]),
            (".reygent/skills/review/SKILL.md", &[]),
        ] {
            let may: Vec<_> = roles.into_iter().filter(|role| may_write(role, path)).collect();
            assert_eq!(may, writers, "{path}");
        }
    }
}
