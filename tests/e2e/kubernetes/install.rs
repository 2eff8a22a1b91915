//! These tests go from an empty cluster to a proven sandbox.

use ringwall_lab::{Cluster, Project, Team, docker, image, wait_for};
use serde_json::Value;

use super::{SMALL, with_small_image};
use crate::pipeline::{list, text};

/// Lists the checks that have not passed, as `id:status`.
fn faults(examination: &Value) -> String {
    let checks = list(&examination["checks"]).iter().filter(|check| check["status"] != "pass");
    checks
        .map(|check| format!("{}:{}", text(&check["id"]), text(&check["status"])))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn doctor_names_each_thing_that_an_empty_cluster_lacks_until_a_sandbox_is_proven() {
    let team = Team::new(SMALL);
    team.set_policy(&with_small_image(""));
    let doctor = || team.ringwall("doctor --json").run();
    let bare = doctor().code(1).says("ringwall image push").says("create jobs").json();
    assert_eq!(
        faults(&bare),
        "images:fail rights:fail quota:skip admission:skip pod:skip proof:skip"
    );
    team.ringwall("prove").run().code(2).says("has not been pushed");

    let pushed = team.push(&[]);
    assert!(pushed.lines().count() == 2 && pushed.lines().all(|name| name.contains("@sha256:")));
    let manifests = team.ringwall("kubernetes manifests --group developers").ok();
    let is_guard =
        |part: &&str| part.contains("kind: Validating") || part.contains("kind: ResourceQuota");
    let unguarded: Vec<_> = manifests.split("\n---\n").filter(|part| !is_guard(part)).collect();
    team.cluster.kubectl("apply --filename -").input(unguarded.join("\n---\n")).ok();
    let examined = wait_for("the Role to count", || {
        Some(doctor()).filter(|ran| !ran.stdout.contains("you may not"))
    });
    let examined = examined.code(1).says("wider than Ringwall's").json();
    assert_eq!(faults(&examined), "quota:warn admission:fail pod:skip proof:skip");

    team.apply(&manifests);
    assert_eq!(faults(&doctor().code(0).json()), "");
    let proof = team.ringwall("prove --json").run().code(0).json();
    assert!(list(&proof["checks"]).iter().all(|check| check["status"] != "fail"), "{proof}");
    team.await_empty();
}

#[test]
fn what_a_cluster_cannot_do_is_refused_before_it_is_asked_for_a_pod() {
    let team = super::team("", "");
    let refused = |line: &str, said: &str| {
        team.ringwall(line).run().fails().says(said).says("not possible on this engine");
    };
    refused("run -- true", "work in place");
    refused("run --branch b --mount /usr/share -- true", "`--mount`");
    refused("run --branch b --network other -- true", "`--network`");
    let service = |to| format!("service = [{{ name = 'db', port = 5432, to = '{to}' }}]");
    for (policy, said) in [
        ("sandbox.publish = [3000]".to_owned(), "`publish`"),
        (service("host:5432"), "`host:` service"),
        (service("db:5432"), "beside the sandbox"),
    ] {
        team.set_policy(&with_small_image(&policy));
        refused("run --branch b -- true", said);
    }
    team.set_policy("sandbox = { image = 'other', browser = true }");
    team.ringwall("run --branch b -- true").run().fails().says("ringwall image push");
    assert_eq!(team.kubectl("get events --output name").ok(), "");
}

#[test]
fn the_users_settings_choose_the_engine_and_a_fault_in_them_starts_nothing_here() {
    let project = Project::new();
    project.set_policy("");
    let run = || project.ringwall(["run", "--", "true"]).run();
    let settings = |text| project.write(project.home.join(".config/ringwall/config.toml"), text);
    settings("version = 1\nengine = 'kubernetes'");
    run().code(125).says("kubeconfig");
    project.ringwall(["run", "--engine", "docker", "--", "true"]).ok();
    settings("version = 1\nengine = 'kubernetes'\n[kubernetes]\nnamespace = '../default'");
    run().code(125).says("small letters");
    project.ringwall(["image", "push", "team/images"]).run().code(2);
    settings("version = 1");
    project.ringwall(["image", "push", "team/images"]).run().code(2).says("need a registry");
    run().code(0);
}

#[test]
#[ignore = "tests/cluster runs it"]
fn with_no_registry_a_job_uses_the_images_that_were_loaded_into_its_node() {
    let team = Team::new("");
    team.configure(&format!("{SMALL}\nnode_selector = {{ 'kubernetes.io/hostname' = 'node2' }}"));
    team.set_policy(&with_small_image(""));
    let with_docker = |line| team.ringwall(line).without_env("DOCKER_HOST");
    team.ringwall("prove").run().code(4).says("Docker must have the images");
    team.apply(&with_docker("kubernetes manifests --user developer").ok());
    with_docker("prove").run().code(4).says("kind load docker-image");
    team.await_empty();

    let archive = "/var/cache/ringwall-lab/cluster/images.tar";
    docker(["save", "--output", archive, image::appliance(), image::small()]).ok();
    team.cluster
        .on("node2", &format!("ctr --namespace k8s.io images import --local {archive}"))
        .ok();
    with_docker("prove").run().code(0);

    let wrong = format!("{}/lab/missing:1", Cluster::REGISTRY);
    team.set_policy(&format!("sandbox.image = '{wrong}'"));
    with_docker("prove").run().code(4).says("cannot get the image").says(&wrong);
    team.await_empty();
}
