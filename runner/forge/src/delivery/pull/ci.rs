//! These files tell a forge's CI what to run. CI runs outside the sandbox, often with secrets.

use anyhow::Result;
use ringwall_base::git::{Commit, Repository};
use ringwall_policy::PathPattern;
use ringwall_work::pipeline::commits;

/// If a repository has one of these files, CI checks will report.
const DEFINITIONS: [&str; 17] = [
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
    "*.gitlab-ci.y*ml",
    "/.woodpecker*",
    "/.drone.*",
    "/.circleci",
    "/.buildkite",
    "/.travis.yml",
    "/.cirrus.*",
    "/.semaphore",
    "/.tekton",
    "/*appveyor.yml",
    "/cloudbuild.*",
    "/buildspec.y*ml",
    "azure-pipelines*.y*ml",
    "Jenkinsfile*",
];

/// These files are included by definitions, or say who must review a change to them.
const PARTS: [&str; 7] = [
    ".github/actions",
    ".gitea/actions",
    ".forgejo/actions",
    ".gitlab/ci",
    "action.y*ml",
    "CODEOWNERS",
    "/.lfsconfig",
];

/// Returns the patterns of all CI files. `own` is the file that the forge's settings name, if they
/// name one.
pub(in crate::delivery) fn patterns(own: Option<&str>) -> Vec<PathPattern> {
    let own = own.map(|path| PathPattern::literal(path.trim_start_matches("./")));
    parse(&[DEFINITIONS.as_slice(), &PARTS].concat()).into_iter().chain(own).collect()
}

pub(super) fn is_defined(repository: &Repository, commit: &Commit) -> Result<bool> {
    let definitions = parse(&DEFINITIONS);
    let files = repository.files(commit)?;
    Ok(files
        .iter()
        .any(|file| definitions.iter().any(|pattern| pattern.covers(&file.path.to_string_lossy()))))
}

/// Returns the CI files that `head` has changed since `base`, except those that are as in a commit
/// of `trusted`.
pub(super) fn unapproved(
    repository: &Repository,
    head: &Commit,
    (base, trusted): (&Commit, &[Commit]),
    own: Option<&str>,
) -> Result<Vec<String>> {
    let mut paths = commits::changed(repository, base, head)?;
    let patterns = patterns(own);
    // A link in place of `.github` brings in whatever it points to.
    let is_parent = |path: &str| [".github", ".gitea", ".forgejo", ".gitlab"].contains(&path);
    paths.retain(|path| {
        is_parent(path) || patterns.iter().any(|pattern| pattern.covers_any_case(path))
    });
    for commit in trusted {
        let changed = commits::changed(repository, commit, head)?;
        paths.retain(|path| changed.contains(path));
    }
    Ok(paths)
}

fn parse(patterns: &[&str]) -> Vec<PathPattern> {
    patterns.iter().map(|pattern| pattern.parse().expect("a valid pattern")).collect()
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_change_to_ci_needs_approval_again_each_time_it_changes() {
        let sample = Sample::new();
        let base = sample.commit(&[("src/workflows.rs", "")]);
        assert!(!is_defined(&sample.repository, &base).unwrap());
        let ci = [".gitea", ".github/workflows/a.yml", ".gitlab-ci.yml", "ci/x/action.yaml"];
        let approved = sample.commit(&ci.map(|path| (path, "one")));
        let head = sample.commit(&[(ci[1], "two"), (".github/README.md", ""), ("src/ci.rs", "")]);
        let found =
            |trusted| unapproved(&sample.repository, &head, (&base, trusted), None).unwrap();
        assert_eq!(found(&[]), ci);
        assert_eq!(found(&[approved]), [ci[1]]);
        let named = unapproved(&sample.repository, &head, (&base, &[]), Some("src/ci.rs"));
        assert_eq!(named.unwrap(), [&ci[..], &["src/ci.rs"]].concat());
        assert!(is_defined(&sample.repository, &head).unwrap());
    }
}
