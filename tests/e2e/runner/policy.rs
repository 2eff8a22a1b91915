//! These tests check the accepted policy, and changes to it while sandboxes run.

use std::fs;

use ringwall_lab::{Project, docker, wait_until};

use super::Shell;

#[test]
fn a_policy_that_the_agent_writes_opens_nothing_until_a_person_accepts_it() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.set_policy("[network]\nallow = ['a.test']");
    let mut shell = Shell::start(&project);
    // An editor on the host renames a file over the policy, which ends its read-only mount.
    project.sh("cp ringwall.toml copy && mv copy ringwall.toml").ok();
    assert_eq!(shell.ask("sed -i \"s/'a.test'/&, 'b.test'/\" ringwall.toml; sleep 1"), "");
    assert!(shell.reaches("a.test") && !shell.reaches("b.test"));

    project.ringwall(["prove"]).run().code(3).says("b.test");
    project.ringwall(["policy", "apply"]).run().code(3);
    project.ringwall(["allow", "c.test"]).run().code(3).says("b.test");
    project.sandbox("touch ran").run().code(125).says("ringwall policy apply");
    assert!(!shell.reaches("b.test") && !origin.saw("b.test") && !project.dir.join("ran").exists());

    project.ringwall(["policy", "apply", "--yes"]).run().code(0).says("in force");
    assert!(shell.reaches("b.test"));

    project.write("ringwall.toml", "version = 1\n[network]\nalow = []");
    project.ringwall(["policy", "apply", "--yes"]).run().code(2).says("line 3");
    assert!(shell.reaches("b.test"));

    project.write_policy("[network]\nallow = ['a.test']");
    project.ringwall(["policy", "apply"]).ok();
    assert!(shell.reaches("a.test") && !shell.reaches("b.test"));
    shell.end();
}

#[test]
fn what_a_root_file_holds_is_part_of_the_policy() {
    let project = Project::new();
    project.set_policy("");
    let roots = project.read("lab-ca.pem");
    let key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n";
    project.write("lab-ca.pem", format!("\u{feff}{}{key}", roots.replace('\n', "\r\n")));
    project.ringwall(["policy", "apply"]).run().code(0).never_says("widens");
    project.sh("! grep -r c2VjcmV0 ~/.local/state").ok();

    project.write("lab-ca.pem", roots + &ringwall_lab::Ca::new("another").pem());
    project.ringwall(["policy", "apply"]).run().code(3).says("root certificates");
    project.write("lab-ca.pem", key);
    project.ringwall(["policy", "apply", "--yes"]).run().code(2).says("lab-ca.pem");
}

#[test]
fn allow_and_inbox_widen_a_running_sandbox() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test", "b.test", "c.test", "d.test", "no.test"]);
    project.set_policy("[network]\nmode = 'ask' # for now\ndeny = ['no.test']");
    project.ringwall(["allow", "b.test", "--for", "1h"]).run().code(2).says("no running sandbox");
    let mut shell = Shell::start(&project);

    project.ringwall(["allow", "https://A.test/"]).ok();
    project.ringwall(["allow", "b.test", "--for", "1h"]).ok();
    project.ringwall(["allow", "no.test"]).run().code(1).says("deny rule");
    assert!(shell.reaches("a.test") && shell.reaches("b.test") && !shell.reaches("no.test"));
    let file = project.read("ringwall.toml");
    assert!(file.contains("# for now") && file.contains("a.test") && !file.contains("b.test"));
    assert!(shell.ask("echo >> ringwall.toml").contains("Read-only"));

    for (host, answer, printed) in [("c.test", "yes", "hello from"), ("d.test", "no", "curl: (")] {
        shell.begin(&format!("curl -sS https://{host}/"));
        shell.running.wait_for(&format!("{host} waits for your answer"));
        let items = project.ringwall(["inbox", "--json"]).run().json();
        assert_eq!((&items[0]["kind"], &items[0]["target"]), (&"connection".into(), &host.into()));
        assert!(!project.hosts.dns.saw(host));
        project.ringwall(["inbox", answer, items[0]["id"].as_str().unwrap()]).ok();
        assert!(shell.answer().starts_with(printed));
    }
    assert!(!origin.saw("d.test"));
    project.ringwall(["inbox", "yes", "e.test"]).run().code(2);
    assert_eq!(project.ringwall(["inbox", "--json"]).ok().trim(), "[]");
    assert!(project.ringwall(["metrics"]).ok().contains("verdict=\"deny\""));

    let proxy =
        project.containers().into_iter().find(|container| container.0.ends_with("-proxy")).unwrap();
    let check = proxy.inspect()["Config"]["Healthcheck"]["Test"].as_array().unwrap().clone();
    docker(["exec", &proxy.0]).args(check[1..].iter().map(|word| word.as_str().unwrap())).ok();
    docker(["kill", &proxy.0]).ok();
    wait_until("the proxy's restart", || shell.reaches("b.test"));
    shell.end();

    let log = &project.audit_files()[0];
    project.ringwall(["audit", "verify"]).arg(log).ok();
    let text = fs::read_to_string(log).unwrap();
    fs::write(log, text.trim_end().rsplit_once('\n').unwrap().0.to_owned() + "\n").unwrap();
    project.ringwall(["audit", "verify"]).arg(log).run().code(1);
}
