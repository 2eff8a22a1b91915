//! These tests check a baseline in CI, and one that is installed on a machine.

use ringwall_lab::{Program, Project};
use ringwall_protocol::audit::{ApprovalEvent, Fields};

use super::Desk;

#[test]
fn check_holds_a_project_to_a_baseline_in_ci() {
    let desk = Desk::new();
    desk.write_toml(
        "baseline.toml",
        "network.allow = ['*.a.test']\nproof.blocked = ['paste.test']\n[baseline]\nname = 'Example Ltd'",
    );
    let check = |policy: &str| {
        desk.write_toml("ringwall.toml", policy);
        desk.ringwall("policy check --baseline baseline.toml").run()
    };
    check("network.allow = ['x.a.test']\nproof.blocked = ['paste.test']")
        .code(0)
        .says("meets the baseline of Example Ltd");
    check("network.allow = ['b.test']\nsandbox.landlock = 'optional'")
        .code(1)
        .says("allows b.test [network.allow]")
        .says("without Landlock [sandbox.landlock]")
        .says("does not prove that paste.test is blocked");
    desk.ringwall("report . --baseline baseline.toml --fail-on baseline")
        .run()
        .code(1)
        .says("baseline=allows b.test");

    desk.write_toml("baseline.toml", "network.alow = []");
    check("").code(2).says("baseline.toml, line 2");
}

/// Installs a baseline for the commands of [`bound`] alone.
fn install(project: &Project, body: &str) {
    let text = project.hosts.policy(body).to_string();
    project.write(project.scratch("etc/ringwall/baseline.toml"), text);
}

/// Prepares `command` to run as the user, in a mount namespace whose /etc has the baseline.
fn bound(project: &Project, command: &str) -> Program {
    let user = project.program("env").into_command();
    let overlay = r#"mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@""#;
    (project.program_as_root("unshare").args(["--mount", "sh", "-c", overlay]))
        .arg(project.scratch("etc"))
        .arg(user.get_program())
        .args(user.get_args())
        .arg(project.installed())
        .args(command.split(' '))
}

#[test]
fn an_installed_baseline_binds_run_allow_learn_and_ask() {
    let project = Project::new();
    let origin = project.hosts.https(&["x.a.test", "y.a.test", "up.a.test", "b.test"]);
    let baseline = "network.allow = ['*.a.test']\nproof.blocked = ['up.a.test']";
    let fetch = "for host in x.a y.a up.a b; do curl -s https://$host.test/ || true; done";

    // What was accepted before the baseline came does not get past it.
    project.set_policy("network.allow = ['x.a.test', 'b.test']");
    install(&project, baseline);
    bound(&project, "run --yes -- true").run().code(125).says("allows b.test [network.allow]");
    bound(&project, "policy apply --yes").run().code(1).says("the baseline forbids this");
    bound(&project, "policy check x.a.test").run().code(1);
    assert!(project.audit_files().is_empty());

    project.write_policy("network = { allow = ['x.a.test'], mode = 'ask', ask_timeout = '1s' }");
    let script = format!("{fetch}; echo fetched; read -r _");
    let mut running = bound(&project, "run --yes -- sh -c").arg(script).interactive().start();
    running.wait_for("fetched");
    let records = project.audit();
    let held = records.iter().filter_map(|record| match &record.fields {
        Fields::Approval(approval) if approval.event == ApprovalEvent::Held => {
            Some(&approval.target)
        }
        _ => None,
    });
    assert_eq!(held.collect::<Vec<_>>(), ["y.a.test"]);
    let proof = records.iter().find_map(|record| match &record.fields {
        Fields::Proof(proof) => Some(proof),
        _ => None,
    });
    assert!(proof.unwrap().seen.refused_dns.iter().any(|name| name == "up.a.test"));

    let file = project.read("ringwall.toml");
    for args in ["b.test", "up.a.test", "x.a.test:8443", "b.test --for 1h", "up.a.test --for 1h"] {
        bound(&project, &format!("allow {args}")).run().code(1).says("baseline");
    }
    assert_eq!(project.read("ringwall.toml"), file);
    bound(&project, "allow y.a.test --for 1h").run().code(0);
    bound(&project, "allow y.a.test").run().code(0);
    running.send("\n");
    running.finish().code(0).says("hello from x.a.test");

    project.write_policy("");
    bound(&project, "learn --yes -- sh -c").arg(fetch).run().says("hello from y.a.test");
    assert!(!origin.saw("b.test") && !origin.saw("up.a.test"));

    install(&project, &format!("{baseline}\n[baseline]\nlearn = false"));
    bound(&project, "learn --yes -- true").run().fails().says("opens the network to learn");
    project.write(project.scratch("etc/ringwall/baseline.toml"), "not a baseline");
    bound(&project, "run --yes -- true").run().code(125).says("cannot use this machine's baseline");
}
