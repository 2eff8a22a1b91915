//! These tests build images.

use std::fs;
use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use ringwall_lab::{Project, binary, docker, image};

mod mirror;

/// A program's header names its processor at this offset.
const ELF_MACHINE: usize = 18;

/// A `Built` is an image that a test built. It is removed when it is dropped.
pub(crate) struct Built(String);

impl Built {
    pub(crate) fn of(output: &str) -> Built {
        Built(output.trim().to_owned())
    }

    pub(crate) fn sh(&self, script: &str) -> String {
        docker(["run", "--rm", "--network=none", &self.0, "sh", "-ec", script]).ok()
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        docker(["rmi", &self.0]).run();
    }
}

#[test]
fn a_changed_program_is_built_once_and_an_unfit_one_is_refused() {
    let project = Project::new();
    let install = |name: &str, bytes: &[u8]| {
        let path = project.scratch("own").join(name);
        project.write(&path, "#!");
        fs::write(&path, bytes).unwrap();
    };
    let runner = project.scratch("own/ringwall");
    // The engine would compile programs of its own, were there such an image.
    let build = || {
        let runner = project.program(&runner).env("RINGWALL_RUST_IMAGE", project.name());
        runner.args(["image", "build", "appliance"])
    };
    let [init, proxy] =
        ["ringwall-init", "ringwall-proxy"].map(|name| fs::read(binary(name)).unwrap());
    install("ringwall-init", &init);
    fs::hard_link(project.installed(), &runner).unwrap();

    build().run().code(4).says("ringwall-proxy is missing").says("RINGWALL_RUST_IMAGE");
    let mut foreign = proxy.clone();
    foreign[ELF_MACHINE] ^= 1;
    install("ringwall-proxy", &foreign);
    build().run().code(4).says("not built for the engine's processor");
    install("ringwall-proxy", &fs::read("/bin/sh").unwrap());
    build().run().code(4).says("not statically linked");
    install("ringwall-proxy", b"#!/bin/sh");
    build().run().code(4).says("not a Linux program");

    let usual = image::appliance();
    install("ringwall-proxy", &proxy);
    assert_eq!(build().run().code(0).never_says("Building").stdout.trim(), usual);

    install("ringwall-proxy", &[&proxy, project.name().as_bytes()].concat());
    let both = [build().start(), build().start()].map(|running| running.finish().code(0));
    let built = Built::of(&both[0].stdout);
    assert!(built.0 != usual && both[0].stdout == both[1].stdout);
    assert_eq!(both.iter().filter(|ran| ran.stderr.contains("Building the")).count(), 1);
    assert!(built.sh("tail -c 99 /ringwall/ringwall-proxy").ends_with(project.name()));
}

#[test]
fn a_base_that_cannot_be_pulled_gives_way_to_the_machines_own() {
    let (project, local) = (Project::new(), image::base());
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let build = project.ringwall(["image", "build", "base"]);
    let ran = build.env("RINGWALL_BASE_IMAGE", format!("{closed}/debian:stable")).run().code(0);
    assert_eq!(ran.says("cannot pull").says("this machine's own packages").stdout.trim(), local);
}

#[test]
fn a_superseded_image_is_removed_unless_it_is_recent_or_compose_names_it() {
    let project = Project::new();
    project.write("image/Dockerfile", format!("FROM {}\nCOPY mark /\n", image::base()));
    let build = |mark: &str| {
        project.write("image/mark", format!("{} {mark}", project.name()));
        project.set_policy("[sandbox]\ndockerfile = 'image/Dockerfile'");
        Built::of(&project.ringwall(["image", "build", "agent"]).ok())
    };
    let id = |name: &str| {
        docker(["image", "inspect", "--format={{.Id}}", name]).run().stdout.trim().to_owned()
    };
    let [old, recent, current] = ["old", "recent", "current"].map(build);
    let notes = project
        .home
        .join(".local/state/ringwall/used-images")
        .join(project.state().file_name().unwrap());
    for (image, days) in [(&old, 4), (&recent, 2), (&current, 1)] {
        let time = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        fs::File::open(notes.join(&image.0)).unwrap().set_modified(time).unwrap();
    }
    let after_clean = || {
        project.ringwall(["clean"]).ok();
        [&old, &recent, &current].map(|image| !id(&image.0).is_empty())
    };
    project.write("compose.yaml", format!("services: {{ own: {{ image: '{}' }} }}", old.0));
    assert_eq!(after_clean(), [true, true, true]);
    project.write("compose.yaml", "services: {}");
    assert_eq!(after_clean(), [false, true, true]);

    let replaced = id(&current.0);
    project
        .ringwall(["image", "build", "agent", "--refresh"])
        .run()
        .code(0)
        .says("Removed the superseded");
    assert!(id(&replaced).is_empty() && !id(&current.0).is_empty());
}

#[test]
fn a_projects_dockerfile_is_built_only_as_it_was_accepted() {
    let project = Project::new();
    project.write("image/Dockerfile", format!("FROM {}\nCOPY mark /\n", image::base()));
    project.write("image/mark", project.name());
    project.set_policy("[sandbox]\ndockerfile = 'image/Dockerfile'");
    let build = || project.ringwall(["image", "build", "agent"]);
    let first = Built::of(&build().ok());
    assert_eq!(project.sandbox("cat /mark").ok(), project.name());

    project.write("image/mark", format!("{} edited", project.name()));
    let refused = build().run();
    let _if_it_was_built = Built::of(&refused.stdout);
    refused.code(3).says("ringwall policy apply").never_says("Building");
    project.ringwall(["policy", "apply"]).run().code(3);
    project.ringwall(["policy", "apply", "--yes"]).ok();
    let second = Built::of(&build().ok());
    assert!(second.0 != first.0 && second.sh("cat /mark").ends_with("edited"));
}

#[test]
fn a_projects_dockerfile_may_use_buildkits_syntax_where_the_engine_has_it() {
    let project = Project::new();
    let recipe =
        format!("FROM {}\nRUN --mount=source=mark,target=/given cp /given /mark\n", image::base());
    project.write("image/Dockerfile", recipe);
    project.write("image/mark", project.name());
    project.set_policy("[sandbox]\ndockerfile = 'image/Dockerfile'");
    let plugin = "/opt/ringwall-lab/buildx/bin/docker-buildx";
    project
        .sh(&format!("mkdir -p ~/.docker/cli-plugins; ln -s {plugin} ~/.docker/cli-plugins"))
        .ok();
    let built = Built::of(&project.ringwall(["image", "build", "agent"]).ok());
    assert_eq!(built.sh("cat /mark"), project.name());

    project.write("image/Dockerfile", format!("FROM {}\nRUN echo why; false\n", image::base()));
    project.ringwall(["policy", "apply", "--yes"]).ok();
    project.ringwall(["image", "build", "agent"]).run().code(4).says("why").says("exit code: 1");
}
