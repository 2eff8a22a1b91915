//! These tests compare `docker inspect` of Compose's containers with that of the runner's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use ringwall_lab::{Colleague, Compose, Container, Project, image};
use serde_json::{Value, json};

use crate::runner::Shell;

/// Compose starts further services, which do the runner's own work.
const PARTS: [&str; 4] = ["wall", "proxy", "agent", "copy"];

/// Gives one line for each setting that confines a container, without the names that differ between
/// sandboxes.
fn settings(containers: &[Container]) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for all in containers.iter().map(Container::inspect) {
        let labels = &all["Config"]["Labels"];
        let Some(part) = labels["ringwall.part"].as_str().filter(|part| PARTS.contains(part))
        else {
            continue;
        };
        let id = labels["ringwall.sandbox"].as_str().unwrap_or("none");
        for line in own_settings(&all) {
            lines.insert(
                format!("{part} {line}")
                    .replace(&format!("/{id}/"), "/ID/")
                    .replace(&format!("-{id}-"), "-ID-"),
            );
        }
    }
    lines
}

fn own_settings(all: &Value) -> Vec<String> {
    let (config, host) = (&all["Config"], &all["HostConfig"]);
    let texts =
        |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap_or_default();
    let mut lines = vec![
        format!("network {}", host["NetworkMode"].as_str().unwrap().split(':').next().unwrap()),
        format!("restarts {}", host["RestartPolicy"]["Name"] == "on-failure"),
        format!("image {}", all["Image"]),
        format!("user {}", config["User"]),
        format!("folder {}", config["WorkingDir"]),
        format!("health {}", config["Healthcheck"]["Test"]),
        format!("program {}", all["Path"]),
    ];
    if config["Labels"]["ringwall.part"] != "agent" {
        lines.extend(texts(&all["Args"]).iter().map(|argument| format!("argument {argument}")));
    }
    for mount in all["Mounts"].as_array().unwrap() {
        let target = mount["Destination"].as_str().unwrap();
        lines.extend([
            format!("mount {target} {}", mount["RW"]),
            format!("source {target} {}", mount["Source"]),
        ]);
    }
    // Compose 1 lists a variable twice, and the process gets the last.
    let variables = texts(&config["Env"]);
    let mut env: BTreeMap<_, _> =
        variables.iter().filter_map(|variable| variable.split_once('=')).collect();
    // Init undoes what is there only for a plain `exec`.
    let replaced = env.remove("RINGWALL_REPLACED").unwrap_or("{}");
    let replaced: BTreeMap<String, Option<String>> = serde_json::from_str(replaced).unwrap();
    env.extend(
        replaced.iter().map(|(name, value)| (&**name, value.as_deref().unwrap_or_default())),
    );
    lines.extend(
        env.iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("variable {name}={value}")),
    );
    // Those are compared above in another form. The runner keeps no log of the agent.
    let is_apart = |name: &str| {
        ["Binds", "Mounts", "NetworkMode", "RestartPolicy", "LogConfig"].contains(&name)
    };
    for (name, value) in host.as_object().unwrap().iter().filter(|(name, _)| !is_apart(name)) {
        let members = value.as_array().cloned().unwrap_or(vec![value.clone()]);
        let set = members
            .into_iter()
            .filter(|member| ![json!(null), json!({}), json!(false), json!(0)].contains(member));
        // Later Compose spells a capability with a prefix.
        lines.extend(set.map(|member| format!("{name} {member}").replace("\"CAP_", "\"")));
    }
    lines
}

/// Under either kind of file, only lines that start so may differ from the runner's.
const FOR_COMPOSE: [&str; 12] = [
    "wall argument --linger",
    "proxy argument --without-runner",
    "agent SecurityOpt \"seccomp=",
    "agent health",
    "copy health",
    "wall health",
    "agent mount /steps false",
    "agent source /steps",
    "agent variable RINGWALL_SERVICE=",
    "agent variable RINGWALL_COMPOSE=",
    "copy variable RINGWALL_COMPOSE=",
    "copy mount /steps true",
];

#[track_caller]
fn assert_agree(
    by_compose: &BTreeSet<String>,
    by_runner: &BTreeSet<String>,
    may_differ: impl Fn(&str) -> bool,
) {
    let is_expected =
        |line: &str| FOR_COMPOSE.iter().any(|start| line.starts_with(start)) || may_differ(line);
    let mark = |line: &String| {
        format!("{} {line}", if by_runner.contains(line) { "runner:" } else { "Compose:" })
    };
    let different = by_compose.symmetric_difference(by_runner).filter(|line| !is_expected(line));
    assert_eq!(different.map(mark).collect::<Vec<_>>(), [""; 0]);
}

fn of_runner(project: &Project) -> BTreeSet<String> {
    let shell = Shell::start(project);
    let lines = settings(&project.containers());
    shell.end();
    assert!(lines.contains("agent CapDrop \"ALL\"") && lines.contains("proxy argument gateway"));
    lines
}

#[test]
fn compose_starts_the_same_proven_sandbox_as_the_runner() {
    let mut project = Project::new();
    // Compose expands `$`.
    let odd = project.scratch(format!("a $HOME \"b\" #é/{}", project.name()));
    project.write(odd.with_file_name("beside"), "");
    fs::rename(&project.dir, &odd).unwrap();
    project.dir = odd;
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.write_policy("[network]\nallow = ['a.test']");
    project.write(".env", "KEY=secret");
    // The short form of a mount splits at a colon.
    project.write("a:b/.env", "KEY=secret");
    let proxies =
        json!({ "proxies": { "default": { "httpsProxy": "http://me:secret@proxy.test" } } });
    project.write(project.home.join(".docker/config.json"), proxies.to_string());
    project.ringwall(["init"]).run().code(3);
    project.ringwall(["init", "--yes"]).run().code(0).says("docker compose up");
    assert!(!project.git(["status", "--porcelain"]).contains("compose"));
    let by_runner = of_runner(&project);

    for version in [Compose::Standalone, Compose::Plugin] {
        let compose = |args: &str| project.compose(version, args.split(' '));
        // The second start is from stopped containers, as after a reboot.
        for _ in 0..2 {
            let mut up = compose("up --no-color").start();
            up.wait_for("the sandbox is ready");
            assert_agree(&settings(&project.containers()), &by_runner, |_| false);
            let plain_exec = compose("exec -T agent env").ok();
            assert!(plain_exec.contains("HOME=") && !plain_exec.contains("secret"), "{plain_exec}");
            compose("kill").ok();
            up.finish();
        }
        let script = "curl -sS https://a.test/; curl -s https://b.test/; cat .env a:b/.env /proc/self/environ | grep -c secret; exit 7";
        let ran = compose("run --rm -T agent").input(script).run().code(7);
        assert!(ran.stdout.ends_with("hello from a.test\n0\n"), "{}", ran.stdout);
        compose("down --volumes").ok();
        compose("run --rm -T audit denied").run().code(0).says("b.test");
    }
    assert!(!origin.saw("b.test") && !project.hosts.dns.saw("b.test"));
    project.ringwall(["audit", "--denied"]).run().code(0).says("b.test");
    assert_eq!(project.sh("find . ! -user 4321").ok(), "");
}

#[test]
fn a_committed_file_differs_from_the_runner_only_in_what_names_a_machine() {
    let project = Project::new();
    let image = image::small();
    let serve = "busybox httpd -f -p 8000";
    project.write(
        "docker-compose.yml",
        format!("services: {{db: {{image: '{image}', command: {serve}, profiles: [own]}}}}"),
    );
    project.set_policy(&format!("service = [{{ name = 'db', port = 8000, compose = 'db' }}]\n[sandbox]\nimage = '{image}'\ncpus = 1"));
    let by_runner = of_runner(&project);
    let step = [
        "compose",
        "step",
        "copy-db",
        "--code=123",
        "--after=prover",
        "--lasting",
        "/ringwall/ringwall-init",
    ];
    let is_of_step = |line: &str| {
        line.starts_with("copy source /steps")
            || line.strip_prefix("copy argument ").is_some_and(|word| step.contains(&word))
    };

    project.ringwall(["init"]).ok();
    project.compose(Compose::Plugin, ["up", "--detach", "--wait"]).ok();
    // The runner covers the Compose file only once that is there.
    assert_agree(&settings(&project.containers()), &by_runner, |line| {
        is_of_step(line) || line.contains("override")
    });
    project.compose(Compose::Plugin, ["down", "--volumes"]).ok();

    project.share().code(0);
    let colleague = Colleague::new(&project, "colleague", "-clone");
    colleague.compose("up --detach --wait").ok();
    let as_author = |line: String| line.replace("65532", &Project::USER.to_string());
    let by_compose =
        settings(&colleague.containers()).into_iter().map(as_author).collect::<BTreeSet<_>>();
    assert!(
        by_compose.contains("agent CpuQuota 100000")
            && by_runner.contains("agent NanoCpus 1000000000")
    );
    assert_agree(&by_compose, &by_runner, |line| {
        let (part, setting) = line.split_once(' ').unwrap();
        let starts = |starts: &[&str]| starts.iter().any(|start| setting.starts_with(start));
        // What the runner mounts on top of the image or the checkout is in the image, or is not needed.
        let is_moved = starts(&["mount /etc/", "mount /ringwall/", "mount /workspace/"])
            && !by_compose.contains(line);
        let is_for_any_machine = starts(&["NanoCpus", "CpuQuota", "SecurityOpt \"label=disable"])
            || part == "wall" && starts(&["Sysctls"])
            || part == "proxy"
                && starts(&[
                    "ExtraHosts \"host.docker.internal",
                    "argument 192.168.",
                    "argument 10.0.2.2",
                ]);
        let is_authors = starts(&["variable TZ", "variable LANG", "variable RINGWALL_GIT"]);
        let is_clones = [
            "proxy argument --exit-on-refusal",
            "agent image",
            "copy image",
            "agent mount /ringwall/given false",
        ]
        .iter()
        .any(|start| line.starts_with(start));
        is_of_step(line)
            || starts(&["source"])
            || is_moved
            || is_for_any_machine
            || is_authors
            || is_clones
    });
}
