//! These tests check `ringwall init`, and the sandbox under plain Compose.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use ringwall_lab::{Compose, Container, Project, image};
use serde_json::{Value, json};

use super::Shell;

/// Gives the settings that confine a container, without the names that differ between sandboxes.
fn settings(container: &Container) -> Value {
    let mut all = container.inspect();
    let id = all["Config"]["Labels"]["ringwall.sandbox"].as_str().unwrap().to_owned();
    let mut mounts: Vec<_> = (all["Mounts"].as_array().unwrap().iter())
        .filter(|mount| !mount["Destination"].as_str().unwrap().starts_with("/required/"))
        .map(|mount| {
            json!([mount["Destination"], mount["Type"], mount["RW"], mount["Source"]]).to_string()
        })
        .map(|mount| mount.replace(&format!("/{id}/"), "/ID/").replace(&format!("-{id}-"), "-ID-"))
        .collect();
    mounts.sort();
    let mut env: Vec<String> = serde_json::from_value(all["Config"]["Env"].take()).unwrap();
    // Compose 1 lists a variable twice, and the process gets the last.
    let last: BTreeMap<_, _> = env.iter().filter_map(|variable| variable.split_once('=')).collect();
    env = last.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let only_compose = |variable: &str| {
        ["RINGWALL_POLICY", "RINGWALL_SERVICE", "RINGWALL_COMPOSE"]
            .iter()
            .any(|name| variable.starts_with(name))
    };
    env.retain(|variable| !variable.ends_with('=') && !only_compose(variable));

    let mut host = all["HostConfig"].take().as_object().unwrap().clone();
    let network = host["NetworkMode"].as_str().unwrap().split(':').next().unwrap().to_owned();
    let restart = host["RestartPolicy"]["Name"] == "on-failure";
    // These are compared in another form. Only the log's settings are not compared, because the
    // runner keeps no log of the agent.
    for spelt_otherwise in ["Binds", "Mounts", "NetworkMode", "RestartPolicy", "LogConfig"] {
        host.remove(spelt_otherwise);
    }
    host.retain(|_, value| ![json!(null), json!([]), json!({}), json!(false)].contains(value));
    // Later Compose spells a capability with a prefix.
    let host: Value = Value::from(host).to_string().replace("\"CAP_", "\"").parse().unwrap();
    let config = &all["Config"];
    json!({
        "host": host, "network": network, "restart": restart, "mounts": mounts, "env": env,
        "image": all["Image"], "user": config["User"], "program": all["Path"],
        "folder": config["WorkingDir"], "health": config["Healthcheck"]["Test"],
        "arguments": if config["Labels"]["ringwall.part"] == "agent" { &Value::Null } else { &all["Args"] },
    })
}

/// Gives one line for each setting of each of the project's containers.
fn all_settings(project: &Project) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for container in project.containers() {
        let part = container.inspect()["Config"]["Labels"]["ringwall.part"].to_string();
        let settings = settings(&container);
        for (name, value) in settings.as_object().unwrap() {
            lines.extend(match value {
                Value::Object(map) => {
                    map.iter().map(|setting| format!("{part} {setting:?}")).collect()
                }
                Value::Array(list) if name != "arguments" => {
                    list.iter().map(|member| format!("{part} {name} {member}")).collect()
                }
                _ => vec![format!("{part} {name} {value}")],
            });
        }
    }
    lines
}

#[test]
fn compose_starts_the_same_proven_sandbox_as_the_runner() {
    let mut project = Project::new();
    // Compose expands `$`, and the short form of a mount splits at `:`.
    let odd = project.scratch(format!("a $HOME \"b\" #é/{}", project.name()));
    project.write(odd.with_file_name("beside"), "");
    fs::rename(&project.dir, &odd).unwrap();
    project.dir = odd;
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.write_policy("[network]\nallow = ['a.test']");
    project.write(".env", "KEY=secret");
    let proxies =
        json!({ "proxies": { "default": { "httpsProxy": "http://me:secret@proxy.test" } } });
    project.write(project.home.join(".docker/config.json"), proxies.to_string());
    project.ringwall(["init"]).run().code(3);
    project.ringwall(["init", "--yes"]).run().code(0).says("docker compose up");
    assert!(!project.git(["status", "--porcelain"]).contains("compose"));

    let shell = Shell::start(&project);
    let by_runner = all_settings(&project);
    shell.end();
    assert_eq!(by_runner.iter().filter(|line| line.contains("CapDrop")).count(), 3);
    assert!(by_runner.iter().any(|line| line.contains(r#""--never","gateway""#)));

    for version in [Compose::Standalone, Compose::Plugin] {
        let compose = |args: &str| project.compose(version, args.split(' '));
        // The second start is from stopped containers, as after a reboot.
        for _ in 0..2 {
            let mut up = compose("up --no-color").start();
            up.wait_for("the sandbox is ready");
            let by_compose = all_settings(&project);
            let different: Vec<_> = by_compose.symmetric_difference(&by_runner).collect();
            assert!(different.is_empty(), "{version:?}: {different:#?}");
            let plain_exec = compose("exec -T agent env").ok();
            assert!(plain_exec.contains("HOME=") && !plain_exec.contains("secret"), "{plain_exec}");
            compose("kill").ok();
            up.finish();
        }
        let script = "curl -sS https://a.test/; curl -s https://b.test/; cat .env /proc/self/environ | grep -c secret; exit 7";
        let ran = compose("run --rm -T agent").input(script).run().code(7);
        assert!(ran.stdout.ends_with("hello from a.test\n0\n"), "{}", ran.stdout);
        compose("down --volumes").ok();
    }
    fs::remove_file(project.dir.join(".env")).unwrap();
    for version in [Compose::Standalone, Compose::Plugin] {
        let run = project.compose(version, ["run", "--rm", "-T", "agent", "true"]);
        run.run().fails().says("run-ringwall-policy-apply");
        project.compose(version, ["down", "--volumes"]).ok();
    }
    assert!(!origin.saw("b.test") && !project.hosts.dns.saw("b.test"));
    project.ringwall(["audit", "--denied"]).run().code(0).says("b.test");
    assert_eq!(project.sh("find . ! -user 4321").ok(), "");
}

#[test]
fn compose_follows_only_the_accepted_policy_beside_a_file_of_the_projects_own() {
    let project = Project::new();
    let _origin = project.hosts.https(&["a.test", "b.test"]);
    let own = format!(
        "version: '3.8'\nservices:\n  proxy: {{image: '{}', network_mode: none}}\n",
        image::base()
    );
    project.write("docker-compose.yml", &own);
    project.write_policy("[network]\nallow = ['a.test']");
    project.ringwall(["init", "--yes"]).run().code(0).says("docker-compose.override.yml");
    assert_eq!(project.read("docker-compose.yml"), own);
    let compose = |args: &str| project.compose(Compose::Plugin, args.split(' '));
    project.compose(Compose::Standalone, ["config"]).run().code(0).says("ringwall-agent");

    let mut up = compose("up ringwall-agent").start();
    up.wait_for("docker compose exec ringwall-agent /ringwall/ringwall-init enter");
    let fetch = || {
        compose("exec -T ringwall-agent /ringwall/ringwall-init enter -- curl -sS https://b.test/")
    };
    fetch().run().fails();
    project.ringwall(["allow", "b.test"]).run().code(0).says("in force in sandbox compose");
    fetch().run().code(0).says("hello from b.test");

    let run = || compose("run --rm -T ringwall-agent touch ran").run();
    project.write_policy("[sandbox]\npublish = [3000]");
    run().code(125).says("ringwall policy apply");
    compose("down --volumes").ok();
    project.ringwall(["policy", "apply", "--yes"]).ok();
    run().code(125).says("`publish` needs the runner");
    assert!(!project.dir.join("ran").exists());
}

#[test]
fn init_drafts_a_policy_from_the_project_and_the_machine() {
    let project = Project::new();
    project.write(".npmrc", "registry=https://packages.test/npm/\n");
    let init = || {
        project
            .ringwall(["init", "--no-compose"])
            .env("HTTPS_PROXY", "http://me:pw@proxy.test:3128")
    };
    init()
        .run()
        .code(0)
        .says("packages.test for reading only, from")
        .says("upstream_proxy = ")
        .never_says("pw@");
    assert!(!project.read("ringwall.toml").contains("proxy.test"));
    project.ringwall(["policy", "check", "packages.test"]).ok();
    project.ringwall(["policy", "apply"]).run().code(0).never_says("differs");

    init().args(["--preset", "github"]).run().code(2).says("already there");
    fs::remove_file(project.dir.join("ringwall.toml")).unwrap();
    init().args(["--preset", "github", "--yes"]).ok();
    let file = project.read("ringwall.toml");
    assert!(
        file.contains("\"http://proxy.test:3128\"")
            && file.contains("github")
            && !file.contains("pw@")
    );
}

#[test]
fn the_example_runs_and_a_namesake_project_shares_nothing_with_it() {
    let project = Project::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../compose");
    let folders = ["one", "two"].map(|parent| project.scratch(parent).join(project.name()));
    for folder in &folders {
        for file in ["ringwall.toml", "tour.sh"] {
            project.write(folder.join(file), fs::read(example.join(file)).unwrap());
        }
        project.ringwall(["init", "--yes"]).dir(folder).ok();
        let tour = project.compose(Compose::Plugin, ["run", "--rm", "-T", "agent", "./tour.sh"]);
        tour.dir(folder)
            .run()
            .code(0)
            .says("refused: https://unlisted.example/")
            .says("refused: /etc");
    }
    assert_eq!(project.containers().len(), 4);
}
