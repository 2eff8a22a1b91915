//! Measures the start of a whole sandbox, and its proof alone, beside a bare container.

use std::time::Instant;

use ringwall_lab::{Container, Program, Project, docker, image};

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

/// This script prints the nanoseconds that one more proof takes. That proof must start unconfined,
/// as the first does.
const PROOF: &str =
    "start=$(date +%s%N); /ringwall/ringwall-init prove >&2 && echo $(($(date +%s%N) - start))";

pub(crate) fn run(size: Size) {
    let project = Project::new();
    let names: Vec<_> = (0..20).map(|number| format!("host{number}.test")).collect();
    let _origin = project.hosts.https(&names.iter().map(String::as_str).collect::<Vec<_>>());
    project.set_policy(&format!("network.allow = {names:?}"));

    let sandbox = || milliseconds(project.ringwall(["run", "--", "true"]));
    let mut running = project.sandbox("echo ready; cat").interactive().start();
    running.wait_for("ready");
    let is_agent =
        |container: &Container| container.inspect()["Config"]["Labels"]["ringwall.part"] == "agent";
    let agent = project.containers().into_iter().find(is_agent).unwrap();
    let proof = || agent.sh(PROOF).ok().trim().parse::<f64>().unwrap() / 1e6;
    let bare = || {
        milliseconds(docker(["run", "--rm", "--network", project.name(), image::tools(), "true"]))
    };
    sandbox();
    for (title, ours) in [
        ("`ringwall run -- true`, warm, ms", &sandbox as &dyn Fn() -> f64),
        ("The proof alone, with 20 hosts, ms", &proof),
    ] {
        compare(
            size,
            &mut [("Ringwall", ours), ("docker run", &bare)],
            1,
            [(title, Less)],
            |measure| [measure()],
        );
    }
    running.finish().code(0);
}

fn milliseconds(program: Program) -> f64 {
    // The lab's own wait polls, which would round the time up.
    let mut command = program.into_command();
    let started = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    started.elapsed().as_secs_f64() * 1e3
}
