//! These tests run what this machine can of other platforms. `tests/platforms` runs the rest in guests.

pub(crate) mod copies;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ringwall_lab::{EngineRelay, Program, Project, binary, build_tool, image, repository};

use crate::pipeline::PATIENCE;

const PATHS: &str = "tests/machines/paths";

/// Gives the file of the images that [`PATHS`] needs. The lab's engine has them too.
fn saved_images() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| {
        image::appliance();
        let file = binary("ringwall").with_file_name("lab-images.tar");
        let save = build_tool(repository().join("tests/machines/save-images"));
        save.arg(binary("ringwall")).arg(&file).env("RINGWALL_BASE_IMAGE", "local").ok();
        file
    });
    &FILE
}

#[track_caller]
fn all_pass(script: Program, paths: &[&str]) {
    let passed: String = paths.iter().map(|path| format!("pass {path}\n")).collect();
    let ran = script.args(paths).patience(2 * PATIENCE).run().code(0);
    assert_eq!(ran.stdout, passed, "{ran}");
}

fn on_rootless_podman(paths: &[&str]) {
    let script = Program::new(repository().join("tests/machines/rootless-podman"));
    // The new namespaces have a /run of their own, where the lab's folders are out of sight.
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let programs = ["ringwall", "ringwall-proxy", "ringwall-init"].map(binary);
    Program::new("install").args(programs).arg(repository().join(PATHS)).arg(folder.path()).ok();
    Program::new("chmod").arg("755").arg(folder.path()).ok();
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", folder.path().display());
    let script = script.env("PATH", path).arg(saved_images());
    all_pass(script.args(["paths", "podman"]), paths);
}

#[test]
fn on_rootless_podman_the_agent_is_not_root_its_files_are_the_users_and_the_proof_can_fail() {
    on_rootless_podman(&["doctor", "in_place", "sabotages"]);
}

#[test]
fn on_rootless_podman_the_other_main_paths_work() {
    on_rootless_podman(&[
        "landing",
        "secret",
        "unit",
        "compose",
        "running",
        "services",
        "dockerfile",
    ]);
}

/// Podman does this by chance, when a container ends by itself during the request.
#[test]
fn a_removal_or_a_signal_that_the_engine_fails_once_is_no_fault() {
    let project = Project::new();
    project.set_policy("");
    let engine = EngineRelay::start(&project);
    for (request, command) in [("force=true", "doctor"), ("/kill?", "prove")] {
        engine.refuse_once(request);
        let ran = project.ringwall([command]).env("DOCKER_HOST", &engine.address).run();
        ran.code(0).never_says("500");
        assert!(engine.has_refused_once(), "{request}");
    }
}
