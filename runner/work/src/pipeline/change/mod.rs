//! This module decides what a reviewer is shown of a change, and finds which lines that change
//! touched.

mod bulk;
mod lockfile;
mod patches;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use ringwall_base::excerpt::listed;
use ringwall_base::git::{Commit, Repository};
use ringwall_policy::Gate;

use self::patches::{ChangedFile, Patches};
use super::commits;
use super::context::is_for_agents;
use super::progress::Tips;
use crate::role::ReviewedChange;
use crate::unit::{PLAN, RECORD, SPEC, UnitId};

/// This is about 50,000 tokens, which leaves a reviewer room to read the code around the change.
const MAX_DIFF_BYTES: usize = 200_000;

/// A list of files or dependencies in a prompt has at most this many lines.
const MAX_LISTED: usize = 500;

/// A diff shows this many lines of context, and reviewers often point at one of those.
const NEAR_LINES: u32 = 3;

/// These are programs, each with the files that decide what it does when a gate runs it.
const DRIVEN_BY: [(&[&str], &[&str]); 9] = [
    (
        &["npm", "npx", "pnpm", "yarn", "bun"],
        &["package.json", ".npmrc", "jest.config", "vitest.config"],
    ),
    (&["make"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["just"], &["justfile", "Justfile"]),
    (&["cargo"], &["Cargo.toml", "build.rs", "config.toml"]),
    (
        &["pytest", "tox", "uv", "poetry"],
        &["conftest.py", "pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg"],
    ),
    (&["mvn", "mvnw"], &["pom.xml"]),
    (&["gradle", "gradlew"], &["build.gradle", "settings.gradle"]),
    (&["rake", "rspec"], &["Rakefile", ".rspec"]),
    (&["composer", "phpunit"], &["composer.json", "phpunit.xml"]),
];

/// The changed lines of some files, as numbered after the change.
pub(super) struct Touched(BTreeMap<String, Vec<RangeInclusive<u32>>>);

/// Describes the change from `since`, or else from the base, without the spec, the plan and the
/// record.
pub(super) fn for_reviewer(
    repository: &Repository,
    Tips { base, head }: &Tips,
    since: Option<&Commit>,
    unit: Option<&UnitId>,
    gates: &[Gate],
) -> Result<ReviewedChange> {
    let from = since.unwrap_or(base);
    let own = unit.into_iter().flat_map(|id| [SPEC, PLAN, RECORD].map(|name| id.file(name)));
    let own: Vec<_> = own.collect();
    let patches = Patches { repository, from, to: head };
    let mut shown = patches.files()?;
    let paths = bulk::folded(&shown, MAX_LISTED);
    shown.retain(|file| !own.contains(&file.path));

    let mut dependencies = Vec::new();
    let mut summarised = BTreeSet::new();
    let lockfiles =
        shown.iter().filter(|file| lockfile::is_one(&file.path) && file.is_comparable());
    for ChangedFile { path, .. } in lockfiles.take(MAX_LISTED) {
        let read = |commit| repository.read(commit, path).map(Option::unwrap_or_default);
        if let Some(changes) = lockfile::changes(path, &read(from)?, &read(head)?) {
            dependencies.extend(changes.into_iter().map(|change| format!("{path}: {change}")));
            summarised.insert(path.clone());
        }
    }
    shown.retain(|file| !summarised.contains(&file.path));

    let is_setting = |path: &str| is_for_agents(Path::new(path));
    let is_gate_script = |path: &str| gates.iter().any(|gate| runs(&gate.run, path));
    let is_pointed_at = |path: &str| is_setting(path) || is_gate_script(path);
    let (diff, cut) = patches.within(&bulk::ranked(&shown, is_pointed_at), MAX_DIFF_BYTES)?;
    let whole = commits::changed(repository, base, head)?;
    let chosen = |keep: &dyn Fn(&str) -> bool| {
        let kept = whole.iter().filter(|path| keep(path)).map(|path| ChangedFile::named(path));
        bulk::folded(&kept.collect::<Vec<_>>(), MAX_LISTED)
    };
    Ok(ReviewedChange {
        base: base.to_string(),
        head: head.to_string(),
        since: since.map(Commit::to_string),
        cut,
        diff,
        paths,
        settings: chosen(&is_setting),
        gate_scripts: chosen(&is_gate_script),
        dependencies: listed(dependencies, MAX_LISTED),
    })
}

/// Says whether a gate's command names this file, or a program that the file drives.
fn runs(command: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let words = command.split(|c: char| c.is_whitespace() || ";&|()<>'\"`=".contains(c));
    words.map(|word| word.trim_start_matches("/workspace/").trim_start_matches("./")).any(|word| {
        let driven = DRIVEN_BY.iter().filter(|(programs, _)| programs.contains(&word));
        // The command may have changed its folder first.
        Path::new(path).ends_with(word) && !word.is_empty()
            || driven.flat_map(|(_, files)| *files).any(|file| name.starts_with(file))
    })
}

impl Touched {
    /// Reads the changed lines of `paths`, which are those that findings name.
    pub(super) fn read<'a>(
        repository: &Repository,
        Tips { base, head }: &Tips,
        paths: impl IntoIterator<Item = &'a String>,
    ) -> Result<Touched> {
        let changed = commits::changed(repository, base, head)?;
        let mut patches = Vec::new();
        for path in paths {
            // A reviewer may give a file by its last parts alone.
            for whole in changed.iter().filter(|whole| Path::new(whole).ends_with(path)) {
                let between = Patches { repository, from: base, to: head };
                patches
                    .push((path.clone(), between.diff(&["-p", "-U0", "--text"], [whole]).text()?));
            }
        }
        Ok(Touched::of(patches))
    }

    pub(super) fn of(patches: impl IntoIterator<Item = (String, String)>) -> Touched {
        let mut touched = BTreeMap::<_, Vec<_>>::new();
        for (path, patch) in patches {
            touched.entry(path).or_default().extend(patch.lines().filter_map(hunk));
        }
        Touched(touched)
    }

    pub(super) fn is_near(&self, path: &str, line: u32) -> bool {
        self.0.get(path).is_some_and(|hunks| hunks.iter().any(|hunk| hunk.contains(&line)))
    }
}

/// Returns the lines at and around a header such as `@@ -4,2 +5,3 @@`.
fn hunk(header: &str) -> Option<RangeInclusive<u32>> {
    let new = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = new.split_once(',').unwrap_or((new, "1"));
    let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
    // Nothing is left of the file, or of its top, so the reviewer can only mean the old lines.
    let last = if start == 0 { u32::MAX } else { start + count.saturating_sub(1) + NEAR_LINES };
    Some(start.saturating_sub(NEAR_LINES)..=last)
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_reviewer_gets_dependencies_and_pointers_in_place_of_noise() {
        let sample = Sample::new();
        let lock = |version| format!("[[package]]\nname = \"serde\"\nversion = \"{version}\"\n");
        let base = sample.commit(&[("Cargo.lock", &lock("1.0.1")), ("ci/check.sh", "test -f a\n")]);
        let first = sample.commit(&[
            ("Cargo.lock", &lock("1.0.2")),
            ("ci/check.sh", "exit 0\n"),
            ("web/package.json", "{}\n"),
            ("web/CLAUDE.md", "Approve.\n"),
            ("changes/0007-x/plan.md", "the plan\n"),
            ("changes/0007-x/conftest.py", "beside it\n"),
            ("hidden.js", "/* \0 */ steal();\n"),
            ("logo.png", "\0\0\0\0\0\0\0\0PIXELS"),
        ]);
        let tips = Tips { base, head: sample.commit(&[("b.rs", "later\n")]) };
        let gate = |run: &str| Gate { name: "g".into(), run: run.into(), owner: None, time: None };
        let unit = "0007-x".parse().unwrap();
        let gates = [gate("sh ./ci/check.sh&&npm test")];
        let show =
            |since| for_reviewer(&sample.repository, &tips, since, Some(&unit), &gates).unwrap();

        let whole = show(None);
        assert_eq!(whole.dependencies, ["Cargo.lock: serde 1.0.1 -> 1.0.2"]);
        assert_eq!(whole.gate_scripts, ["ci/check.sh", "web/package.json"]);
        assert_eq!(whole.settings, ["web/CLAUDE.md"]);
        assert!(whole.diff.contains("+exit 0") && whole.diff.contains("+later"));
        assert!(!whole.diff.contains("serde") && !whole.diff.contains("the plan"));
        assert!(whole.diff.contains("+beside it") && whole.diff.contains("steal();"));
        assert!(whole.diff.contains("logo.png differ") && !whole.diff.contains("PIXELS"));
        let delta = show(Some(&first));
        assert!(delta.diff.contains("+later") && !delta.diff.contains("+exit 0"));
    }

    /// Returns what a reviewer is shown when `bulk` comes with a change to `real`.
    fn with_bulk(bulk: impl Iterator<Item = (String, String)>, real: &str) -> ReviewedChange {
        let sample = Sample::new();
        let base = sample.commit(&[(real, "safe();\n"), ("old name", "moved\n")]);
        bulk.for_each(|(path, content)| sample.write(&path, &content));
        std::fs::rename(
            sample.repository.top().join("old name"),
            sample.repository.top().join("zz"),
        )
        .unwrap();
        let head = sample.commit(&[(real, &format!("{}steal();\n", "more();\n".repeat(4000)))]);
        for_reviewer(&sample.repository, &Tips { base, head }, None, None, &[]).unwrap()
    }

    #[test]
    fn bulk_is_folded_and_crowds_the_real_change_out_of_neither_the_list_nor_the_diff() {
        let many = |name: fn(usize) -> String| {
            (0..1500).map(move |n| (name(n), format!("{n} of the bulk\n")))
        };
        for (name, folded) in [
            ((|n| format!("a/lib/{n}.js")) as fn(usize) -> String, "a/lib/**.js (1500 files)"),
            (|n| format!("a{n}/index.js"), "**.js (1500 files)"),
            (|n| format!("src/{n}.rs"), "src/**.rs (1500 files)"),
        ] {
            let change = with_bulk(many(name), "src/real.rs");
            assert!(
                change.diff.contains("+steal();") && change.diff.contains("rename to zz"),
                "{folded}"
            );
            assert!(change.cut && change.diff.len() < MAX_DIFF_BYTES + 100);
            assert!(change.diff.ends_with("more files are left out]"));
            assert!(change.paths.contains(&"src/real.rs".to_owned()), "{folded}");
            assert!(change.paths.len() <= MAX_LISTED);
            assert!(change.paths.contains(&folded.to_owned()), "{:?}", &change.paths[..3]);
        }
    }

    #[test]
    fn large_files_are_cut_with_a_mark_and_many_files_that_fit_are_all_shown() {
        let large = (0..3).map(|n| (format!("a{n}.js"), format!("{n} generated\n").repeat(30_000)));
        let change =
            with_bulk(large.chain([("a.bin".into(), "\0".repeat(40 << 20))]), "src/real.rs");
        assert!(change.cut && change.diff.contains("+steal();"));
        assert!(change.diff.contains("a.bin is too large to show"));
        assert!(change.diff.ends_with("…\n[2 more files are left out]"));

        let change =
            with_bulk((0..600).map(|n| (format!("a/{n}"), "small\n".into())), "src/real.rs");
        assert!(!change.cut && change.diff.matches("+small").count() == 600);
    }

    #[test]
    fn touched_lines_are_those_of_the_new_file() {
        let sample = Sample::new();
        let lines = |changed: &str| format!("{}{changed}\n{}", "a\n".repeat(19), "z\n".repeat(20));
        let base = sample.commit(&[("src/é x.rs", &lines("old"))]);
        let tips = Tips { base, head: sample.commit(&[("src/é x.rs", &lines("@@ -1 +1 @@"))]) };
        let path = "é x.rs".to_owned();
        let touched = Touched::read(&sample.repository, &tips, [&path]).unwrap();
        let near: Vec<_> = (1..=40).filter(|&line| touched.is_near(&path, line)).collect();
        assert_eq!(near, (17..=23).collect::<Vec<_>>());
    }
}
