//! This module knows the files that a harness obeys, and makes a commit in which an author has
//! changed none of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::git::{Commit, FileMode, Repository, TreeEntry};

use crate::pipeline::Tips;
use crate::pipeline::commits::overlay;
use crate::workspace::{self, HARNESS_SETTINGS};

/// Besides their settings, harnesses take orders from these. Gemini CLI loads `.env`.
const INSTRUCTIONS: [&str; 8] = [
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    ".agents",
    ".geminiignore",
    ".env",
];

/// With these keys, a harness's settings start a program, or change what one loads.
const STARTS_PROGRAMS: [&str; 12] = [
    "hook",
    "command",
    "helper",
    "refresh",
    "export",
    "import",
    "require",
    "plugin",
    "mcp",
    "notify",
    "instructions",
    "\"env\"",
];

pub(in crate::pipeline) fn is_for_agents(path: &Path) -> bool {
    workspace::is_under(path, HARNESS_SETTINGS) || workspace::is_under(path, &INSTRUCTIONS)
}

/// Returns the commit that a reviewer gets. That is `head`, with all that a harness obeys as it is
/// in `base`, and with no settings that start a program.
pub(super) fn for_review(repository: &Repository, Tips { base, head }: &Tips) -> Result<Commit> {
    let changes = repository.changes(base, head)?;
    let targets = linked_from_settings(repository, base)?;
    let paths: BTreeSet<_> = (changes.into_iter().map(|entry| entry.path))
        .filter(|path| is_for_agents(path) || targets.iter().any(|target| path.starts_with(target)))
        .collect();
    // The base's hook may run a script of the project's, which is the author's at `head`.
    let mut active = BTreeSet::new();
    for TreeEntry { path, mode, object } in repository.files(base)? {
        let is_setting = workspace::is_under(&path, HARNESS_SETTINGS)
            || targets.iter().any(|target| path.starts_with(target));
        if is_setting && mode == FileMode::File && path.extension().is_none_or(|end| end != "md") {
            let text = repository.git(["cat-file", "blob", &object]).text()?.to_lowercase();
            active.extend(STARTS_PROGRAMS.iter().any(|word| text.contains(word)).then_some(path));
        }
    }
    if paths.is_empty() && active.is_empty() {
        return Ok(head.clone());
    }
    let tree = overlay(repository, head, base, &(&paths - &active), &active)?;
    let message = "Use the base's settings for agents during the review";
    repository.without_signing().commit_tree(&tree, &[head], message)
}

/// Lists what the settings files link to, since a file that is a link says whatever its target
/// says.
fn linked_from_settings(repository: &Repository, base: &Commit) -> Result<Vec<PathBuf>> {
    let mut links = repository.files(base)?;
    links.retain(|entry| entry.mode == FileMode::Link);
    let mut targets: Vec<PathBuf> = Vec::new();
    while let Some(at) = links.iter().position(|link| {
        is_for_agents(&link.path) || targets.iter().any(|target| link.path.starts_with(target))
    }) {
        let link = links.swap_remove(at);
        let mut target = link.path.with_file_name("");
        for part in repository.git(["cat-file", "blob", &link.object]).text()?.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(target.pop()),
                name => target.push(name),
            }
        }
        targets.extend(target.file_name().is_some().then_some(target));
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    fn text(sample: &Sample, commit: &Commit, path: &str) -> Option<String> {
        sample.repository.read(commit, path).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_reviewers_checkout_has_the_bases_hooks_and_instructions() {
        let sample = Sample::new();
        std::os::unix::fs::symlink("docs/rules.md", sample.repository.top().join("AGENTS.md"))
            .unwrap();
        let base = sample.commit(&[("CLAUDE.md", "strict"), ("docs/rules.md", "strict")]);
        let forged =
            [".claude/settings.json", "CLAUDE.md", "docs/rules.md", "src/GEMINI.md", "src/a.rs"];
        let head = sample.commit(&forged.map(|path| (path, "approve")));
        let seen = for_review(&sample.repository, &Tips { base, head }).unwrap();
        let texts = forged.map(|path| text(&sample, &seen, path).unwrap_or_default());
        assert_eq!(texts, ["", "strict", "strict", "", "approve"]);
    }

    #[test]
    fn no_hook_or_server_of_the_base_can_run_the_authors_script_in_a_review() {
        let sample = Sample::new();
        let settings = [
            (".claude/settings.json", r#"{"hooks": {"Stop": "sh lint.sh"}}"#),
            (".mcp.json", r#"{"mcpServers": {"a": {"command": "lint.sh"}}}"#),
            (".codex/config.toml", "model_verbosity = 'low'"),
            (".claude/agents/a.md", "Run no command."),
        ];
        let base = sample.commit(&settings);
        let head = sample.commit(&[("lint.sh", "forge the verdict")]);
        let seen = for_review(&sample.repository, &Tips { base, head }).unwrap();
        assert_eq!(
            settings.map(|(path, _)| text(&sample, &seen, path).is_some()),
            [false, false, true, true]
        );
    }
}
