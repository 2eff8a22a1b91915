//! These tests run `ringwall learn`.

use ringwall_lab::Project;

#[test]
fn learning_proposes_just_the_hosts_that_were_used_and_changes_nothing() {
    let project = Project::new();
    project.hosts.https(&["known.test", "new.test", "unused.test"]);
    project.hosts.origin(&["plain.test"]).plain().port(8080).start();
    let denied = project.hosts.https(&["denied.test"]);
    project.set_policy("[network]\nallow = ['known.test'] # ours\ndeny = ['denied.test']");
    let before = project.read("ringwall.toml");
    let work =
        "curl -fsS https://known.test https://new.test/a https://new.test/b http://plain.test:8080";
    let script = format!(
        "{work}; getent hosts unused.test; ! curl -s https://denied.test; ! curl -s https://gone.test; exit 7"
    );

    let ran = project.ringwall(["learn", "--", "sh", "-ec", &script]).run().code(7);
    let ran = ran.says("every public host").says("hello from new.test").says("gone.test");
    assert!(!denied.saw("denied.test"));
    assert_eq!(project.read("ringwall.toml"), before);
    project.sandbox(work).run().fails();

    project.program("git").arg("apply").input(&ran.stdout).ok();
    let wider =
        before.replace("'known.test'", r#"'known.test', "new.test", "http://plain.test:8080""#);
    assert_eq!(project.read("ringwall.toml"), wider);
    project.ringwall(["policy", "apply", "--yes"]).ok();
    let again = project.ringwall(["learn", "--json", "--", "sh", "-ec", work]).run().code(0);
    assert_eq!(again.json()["allow"], serde_json::json!([]));
}
