//! These tests check a sandbox that a person works in all day.

mod detach;
mod git;
mod home;
mod init;
mod notices;
mod ssh;
mod tools;

use ringwall_lab::{Container, Project};

/// Makes a project whose policy is accepted and committed.
fn project(policy: &str) -> Project {
    let project = Project::new();
    project.set_policy(policy);
    project.commit("Add the policy");
    project
}

fn set_user_settings(project: &Project, text: &str) {
    project
        .write(project.home.join(".config/ringwall/config.toml"), format!("version = 1\n{text}"));
}

fn agents_container(project: &Project) -> Container {
    project.containers().into_iter().find(|container| container.0.ends_with("agent")).unwrap()
}
