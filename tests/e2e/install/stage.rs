//! Tests the build stage with a script in place of the compiler, since a real compiler takes
//! minutes.

use std::fs;
use std::path::PathBuf;

use ringwall_lab::{Program, Project, build_tool, docker, image, repository};

use super::built_folder;
use crate::images::Built;

/// This script stands in for cargo. The "proxy" that it builds is an archive of the sources that it
/// was given, and the "init" holds its arguments and settings.
const CARGO: &str = r#"#!/bin/sh -e
sources=$(mktemp)
tar -cf "$sources" .
mkdir -p target/release
mv "$sources" target/release/ringwall-proxy
{ echo "$@" "$RUSTUP_HOME"; cat "$2"; } > target/release/ringwall-init
"#;

/// Removes the images of the stage, which have no name but inherit this label.
struct Stage(String);

impl Drop for Stage {
    fn drop(&mut self) {
        docker(["image", "prune", "--force", "--filter", &format!("label={}", self.0)]).run();
    }
}

#[test]
fn a_runner_that_is_alone_gives_the_engine_all_that_compiling_the_other_two_takes() {
    let project = Project::new();
    let runner = project.scratch("alone/ringwall");
    project.write(runner.with_file_name(".keep"), "");
    fs::hard_link(project.installed(), &runner).unwrap();
    let mirror =
        "source.crates-io.replace-with = 'a'\nsource.a.registry = 'sparse+https://a.test/'";
    project.write(project.home.join(".cargo/config.toml"), mirror);
    let rust = format!("{}-rust", project.name());
    let build = || {
        let variables = [("RINGWALL_RUST_IMAGE", &*rust), ("RINGWALL_BUILD_NETWORK", "none")];
        project.program(&runner).envs(variables).args(["image", "build", "appliance"]).run()
    };
    build().code(4).says(&format!("the engine lacks {rust}")).never_says("Pulling");

    project.write("rust/cargo", CARGO);
    let recipe = format!("FROM {}\nLABEL {rust}=1\nCOPY cargo /usr/bin/", image::base());
    project.write("rust/Dockerfile", recipe);
    docker(["build", "--force-rm", "--tag", &rust]).arg(project.dir.join("rust")).ok();
    let _stage = Stage(rust.clone());
    let first = build().code(0).says("ringwall-proxy is missing").says("will compile");
    let appliance = Built::of(&first.stdout);
    assert_eq!(build().code(0).never_says("compile").stdout, first.stdout);

    let listed = appliance.sh("command -v cargo || ls /ringwall");
    assert_eq!(listed, "ringwall-init\nringwall-proxy\n");
    let given = appliance.sh("cat /ringwall/ringwall-init");
    for expected in ["--locked", "sparse+https://a.test/", " /root/.rustup"] {
        assert!(given.contains(expected), "{given}");
    }
    let sources = project.scratch("sources");
    fs::create_dir(&sources).unwrap();
    let encoded = appliance.sh("base64 /ringwall/ringwall-proxy");
    Program::new("sh").args(["-c", "base64 -d | tar -x"]).dir(&sources).input(encoded).ok();

    // The real cargo must accept the sources as a workspace that agrees with its lockfile.
    let tree = ["tree", "--locked", "--offline", "-p", "ringwall-proxy", "-p", "ringwall-init"];
    build_tool(env!("CARGO")).args(tree).dir(&sources).run().code(0).says("ringwall-confine");
    // The sources must hold each file that cargo read when it built the two programs here.
    for program in ["ringwall-proxy", "ringwall-init"] {
        let rule = fs::read_to_string(built_folder().join(program).with_extension("d")).unwrap();
        assert!(rule.contains("/src/main.rs"), "{rule}");
        // The rule is in make's format. It names the program and then its files, and a space in a
        // path has a backslash before it.
        for path in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
            let file = PathBuf::from(path.replace('\0', " "));
            let carried = fs::read(sources.join(file.strip_prefix(repository()).unwrap())).ok();
            assert!(carried == Some(fs::read(&file).unwrap()), "{}", file.display());
        }
    }
}
