//! These tests check units, and sandboxes that work on a branch's clone.

mod crashes;
mod landing;
mod meanwhile;
mod records;
mod repositories;
mod setup;
mod setup_results;
mod side_by_side;
mod terminal;
mod unseen;
mod view;

use ringwall_lab::{Program, Project};
use serde_json::Value;

/// Defines `commit FILE` for a script: it writes that file, and commits it alone.
const COMMIT: &str = "commit() { mkdir -p \"$(dirname \"$1\")\"; echo agent >\"$1\"; \
    git add --force \"$1\"; git commit --quiet --message \"Add $1\"; }\n";

/// Makes a project whose policy is accepted and committed.
fn project(policy: &str) -> Project {
    with_policy(Project::new(), policy)
}

/// Does the same with [`Project::on_stand_in`].
fn project_on_stand_in(policy: &str) -> Project {
    with_policy(Project::on_stand_in(), policy)
}

fn with_policy(project: Project, policy: &str) -> Project {
    project.set_policy(policy);
    project.commit("Add the policy");
    project
}

/// Prepares `ringwall run TARGET -- sh -ec SCRIPT`, where `target` may be several words.
fn run(project: &Project, target: &str, script: &str) -> Program {
    let script = format!("{COMMIT}{script}");
    project.ringwall(["run"]).args(target.split(' ')).args(["--", "sh", "-ec", &script])
}

/// Prepares `ringwall` with the words of `line` as its arguments.
fn ringwall(project: &Project, line: &str) -> Program {
    project.ringwall(line.split(' '))
}

#[track_caller]
fn git(project: &Project, line: &str) -> String {
    project.git(line.split(' '))
}

#[track_caller]
fn status(project: &Project) -> Value {
    ringwall(project, "status --json").run().code(0).json()
}

/// Checks that no container, volume, clone or lock is left.
#[track_caller]
fn assert_tidy(project: &Project) {
    assert!(project.engine_is_clear(), "{:?}", project.volumes());
    let left = |folder| std::fs::read_dir(project.state().join(folder)).map_or(0, Iterator::count);
    assert_eq!(["workspaces", "scratch", "trash"].map(left), [0; 3]);
    assert_eq!(project.sh("find .git -name '*.lock' -o -name 'tmp_*'").ok(), "");
}
