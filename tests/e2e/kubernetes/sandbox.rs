//! These tests use a sandbox on the cluster as a person does.

use ringwall_lab::{Team, image, wait_for};

use super::{SMALL, hold_sandbox, name_of, team, with_small_image};
use crate::pipeline::text;

#[test]
fn a_person_works_on_a_branch_with_a_secret_a_grant_and_a_question() {
    let team = Team::new(SMALL);
    let origin = team.hosts.https(&["a.test", "b.test", "c.test", "keyed.test"]);
    team.set_policy(&with_small_image(
        "network = { mode = 'ask', allow = ['keyed.test'] }\nsecret.TOKEN.hosts = ['keyed.test']\nsandbox.env.TEXT = '$(HOME) $$'",
    ));
    team.commit("Add the policy");
    team.install(&[]);
    let ringwall = |line| team.ringwall(line).env("TOKEN", "made-up-token-77");
    let mut running = ringwall("run --branch work -- sh -c")
        .arg("echo up and running; cat")
        .interactive()
        .start();
    running.wait_for("up and running");
    let inside = |script| ringwall("connect -- sh -ec").arg(script);

    assert_eq!(inside("echo \"$TEXT\"; cat").input("piped").ok(), "$(HOME) $$\npiped");
    inside("exit 7").run().code(7);
    inside("curl -fsS -H \"Authorization: Bearer $TOKEN\" https://keyed.test/; env")
        .run()
        .code(0)
        .never_says("token-77");
    assert!(
        origin
            .requests()
            .iter()
            .any(|seen| format!("{seen:?}").contains("Bearer made-up-token-77"))
    );
    team.kubectl("get jobs,pods,secrets,configmaps --output json")
        .run()
        .code(0)
        .never_says("token-77");

    ringwall("allow a.test").run().code(0).says("in force in sandbox");
    ringwall("allow b.test --for 1h").ok();
    inside("curl -fsS https://a.test/ https://b.test/").ok();
    let asking = inside("curl -fsS https://c.test/").start();
    let held = wait_for("a question", || ringwall("inbox --json").run().json().get(0).cloned());
    assert!(!team.hosts.dns.saw("c.test"));
    team.ringwall("inbox yes").arg(text(&held["id"])).ok();
    asking.finish().code(0).says("hello from c.test");

    // These find a pod with no flag, although the default engine is missing.
    let by_default = |line| ringwall(line).without_env("RINGWALL_ENGINE");
    by_default("status").run().code(0).says("work");
    inside("echo 42 > answer; git add answer; git commit -qm Answer").ok();
    by_default("stop").run().code(0);
    running.finish().code(143);
    assert_eq!(team.git(["show", "work:answer"]), "42");
    ringwall("audit").run().code(0).says("c.test").never_says("token-77");
    ringwall("audit verify").run().code(0);
    team.await_empty();
}

#[test]
fn a_terminal_has_its_size_and_a_killed_runners_work_is_fetched_by_the_next() {
    let team = team("", "");
    let line = format!(
        "stty rows 31 cols 97; {} run --quiet --branch held -- sh -c 'sleep 2; stty size; exit 3'",
        team.installed().display()
    );
    let script =
        team.on_network("script").args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    let mut script = script.interactive().start();
    script.wait_for("31 97");
    script.finish().code(3);

    let (running, pod) = hold_sandbox(&team);
    team.ringwall("connect -- sh -c").arg("echo unsaved > notes").ok();
    running.signal(rustix::process::Signal::KILL);
    running.finish();
    team.ringwall("clean").run().code(0).says("stays");
    team.kubectl("get pods").run().never_says(name_of(&pod));
    assert_eq!(team.ringwall("run --quiet --branch held -- cat notes").ok(), "unsaved\n");
    team.await_empty();
}

#[test]
fn a_copy_of_a_compose_service_runs_confined_in_the_pod() {
    let team = Team::new(SMALL);
    let command = "echo $$GREETING > /data/page; cat /seed/text >> /data/page; id -u >> /data/page; \
                   touch /seed/x || echo read-only >> /data/page; exec busybox httpd -f -p 8080 -h /data";
    let service = format!(
        "{{image: '{}', command: [sh, -c, '{command}'], environment: {{GREETING: hello}}, tmpfs: /data, volumes: ['./seed:/seed']}}",
        image::small()
    );
    team.write("compose.yaml", format!("services:\n  web: {service}\n"));
    team.write("seed/text", "seeded\n");
    team.set_policy(&with_small_image(
        "service = [{ name = 'web', port = 8080, compose = 'web' }]",
    ));
    team.commit("Add the service");
    team.install(&[]);
    let page = team.ringwall("run --quiet --branch b -- curl -fsS http://web:8080/page").ok();
    assert_eq!(page, "hello\nseeded\n65532\nread-only\n");

    team.write(
        "compose.yaml",
        format!(
            "services:\n  web: {{image: '{}', command: [sh, -c, 'echo broken; exit 9']}}\n",
            image::small()
        ),
    );
    team.ringwall("run --yes --branch b -- true")
        .run()
        .code(125)
        .says("ended with code 9")
        .says("broken");
    team.await_empty();
}
