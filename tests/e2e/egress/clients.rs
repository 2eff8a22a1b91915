//! These tests check the main job on a real engine: unmodified programs reach an allowed host and
//! nothing else.

use ringwall_lab::{Ca, Compose, Origin, Program, Project, reply};
use ringwall_protocol::audit::Kind;

use super::is_refusal;

#[test]
fn curl_git_python_and_node_reach_only_the_allowed_name_under_the_runner() {
    four_clients(|project, script| project.sandbox(script));
}

#[test]
fn curl_git_python_and_node_reach_only_the_allowed_name_under_compose_1() {
    four_clients(|project, script| composed(project, Compose::Standalone, script));
}

#[test]
fn curl_git_python_and_node_reach_only_the_allowed_name_under_the_compose_plugin() {
    four_clients(|project, script| composed(project, Compose::Plugin, script));
}

#[test]
fn with_no_policy_file_nothing_leaves() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test"]);
    let script = format!("curl -sS --resolve a.test:443:{} https://a.test/", origin.ip());

    project.sandbox(&script).run().fails().says("access denied");
    assert!(origin.connections().is_empty() && project.hosts.dns.queries().is_empty());

    project.set_policy("network.allow = ['a.test']");
    assert_eq!(project.sandbox(&script).ok(), "hello from a.test\n");
}

#[test]
fn the_user_is_told_which_host_a_redirect_led_to() {
    let project = Project::new();
    let elsewhere = project.hosts.https(&["elsewhere.test"]);
    project.hosts.origin(&["a.test"]).serve(|_| async {
        reply::with(reply::text(302, ""), "location", "https://elsewhere.test/file")
    });
    project.set_policy("network.allow = ['a.test']");

    let ran = project.sandbox("curl --silent --location https://a.test/").run().fails();

    ran.says("elsewhere.test").says("ringwall allow");
    assert!(elsewhere.connections().is_empty());
}

fn composed(project: &Project, version: Compose, script: &str) -> Program {
    project.ringwall(["init", "--yes"]).ok();
    project.compose(version, ["run", "--rm", "-T", "agent", "sh", "-ec", script])
}

fn four_clients(start: impl Fn(&Project, &str) -> Program) {
    let project = Project::new();
    let origin = site(&project);
    let forger = Ca::new("Forger");
    let forged = project.hosts.origin(&["x.forged.test"]).signed_by(&forger);
    let forged = forged.files(project.scratch("site"));
    project.write("clients.sh", include_str!("fixtures/clients.sh"));
    project.set_policy("network.allow = ['allowed.test', '*.forged.test']");

    let command = start(&project, &format!("./clients.sh {}", origin.ip()));
    let mut ran = command.env("HTTPS_PROXY", "http://127.0.0.1:9").run().code(0);

    for client in ["curl", "git", "python", "node"] {
        ran = ran
            .says(&format!("{client}: hello from the site"))
            .says(&format!("{client}: other.test is refused"))
            .says(&format!("{client}: the forgery is refused"));
    }
    ran.says("access denied");
    assert!(origin.saw("allowed.test") && project.hosts.dns.saw("allowed.test"));
    assert!(!origin.saw("other.test") && !project.hosts.dns.saw("other.test"));
    assert!(forged.saw("x.forged.test") && forged.requests().is_empty());
    let log = project.audit();
    for kind in [Kind::Dns, Kind::Tls] {
        assert!(log.iter().any(|record| is_refusal(record, kind, "other.test")), "{kind:?}");
    }
}

/// Starts one server that has two names, a file and a git repository.
fn site(project: &Project) -> Origin {
    for path in [project.dir.join("hello.txt"), project.scratch("site/hello.txt")] {
        project.write(path, "hello from the site");
    }
    project.commit("Greet");
    project
        .sh("git clone --bare . ../site/app.git; git -C ../site/app.git update-server-info")
        .ok();
    project.hosts.origin(&["allowed.test", "other.test"]).files(project.scratch("site"))
}
