//! Measures the start and end of a whole sandbox, and its proof alone, beside a bare container.

use ringwall_lab::{Container, Project, docker, image};

use crate::Size;
use crate::timing::{compare_times, milliseconds, settle, time_ringwall};

/// This script prints the nanoseconds that one more proof takes. That proof must start unconfined,
/// as the first does.
const PROOF: &str =
    "start=$(date +%s%N); /ringwall/ringwall-init prove >&2 && echo $(($(date +%s%N) - start))";

pub(crate) fn run(size: Size) {
    let project = Project::new();
    let names: Vec<_> = (0..20).map(|number| format!("host{number}.test")).collect();
    let _origin = project.hosts.https(&names.iter().map(String::as_str).collect::<Vec<_>>());
    project.set_policy(&format!("network.allow = {names:?}"));
    project.commit("Add the policy");

    let mut running = project.sandbox("echo ready; cat").interactive().start();
    running.wait_for("ready");
    let is_agent =
        |container: &Container| container.inspect()["Config"]["Labels"]["ringwall.part"] == "agent";
    let agent = project.containers().into_iter().find(is_agent).unwrap();
    let proof = || agent.sh(PROOF).ok().trim().parse::<f64>().unwrap() / 1e6;
    let bare = || {
        milliseconds(docker(["run", "--rm", "--network", project.name(), image::tools(), "true"]))
    };
    let title = "The proof alone, with 20 hosts, ms";
    compare_times(size, title, [("Ringwall", &proof), ("docker run", &bare)]);
    running.finish().code(0);

    for (title, line) in [
        ("`ringwall run -- true`, warm, ms", "run -- true"),
        ("A step that does nothing, on a new clone, ms", "run --branch idle -- true"),
    ] {
        let ours = || time_ringwall(&project, line);
        ours();
        compare_times(size, title, [("Ringwall", &ours), ("docker run", &bare)]);
    }

    let step = |shares| {
        let run = project.ringwall(["run", "--branch", "idle", "--", "true"]);
        let taken = milliseconds(run.env("RINGWALL_SHARES", shares));
        settle(&project);
        taken
    };
    let title = "That step with its files copied, as for a virtual machine, ms";
    compare_times(size, title, [("copied", &|| step("copy")), ("mounted", &|| step("mount"))]);
}
