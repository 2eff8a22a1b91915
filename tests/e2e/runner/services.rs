//! These tests check `[[service]]` and `publish` under the runner.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use ringwall_lab::{Compose, Project, docker, exchange, image, wait_until};

use super::Shell;
use super::run::assert_nothing_is_left;

/// Starts a server on the machine's loopback that answers a few requests with `text`, and gives its
/// port.
fn serve_on_host(text: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(100) {
            if stream.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {
                let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{text}");
            }
        }
    });
    port
}

#[test]
fn a_server_can_listen_on_ipv6s_loopback() {
    let project = Project::new();
    project.set_policy("");
    let script = "echo served > /tmp/page; python3 -m http.server -d /tmp -b ::1 3000 &
        curl -fsS --retry 60 --retry-delay 1 --retry-connrefused http://localhost:3000/page";
    project.sandbox(script).run().code(0).says("served");
}

#[test]
fn one_port_of_the_host_is_reached_and_a_dev_server_is_published() {
    let project = Project::new();
    let (model, other) = (serve_on_host("model"), serve_on_host("other"));
    let service =
        |name, port, to| format!("[[service]]\nname = '{name}'\nport = {port}\nto = 'host:{to}'\n");
    // `other` is taken on the host, so the sandbox's port of that number is shown at a free one.
    let sandbox = format!("[sandbox]\npublish = [{other}]\nenv = {{ MODE = 'a $b' }}\n");
    project.set_policy(
        &[&*sandbox, &service("models", 80, model), &service("localhost", 11434, model)].concat(),
    );
    let mut shell = Shell::start(&project);
    assert_eq!(shell.ask("curl -sS http://models/ http://localhost:11434/"), "modelmodel");
    let others = format!(
        "curl -fs http://models:{other}/ http://localhost:{other}/ http://localhost:{model}/"
    );
    assert_eq!(shell.ask(&others), "");

    shell.ask(&format!("echo \"$MODE\" > /tmp/page; (python3 -m http.server -d /tmp -b 127.0.0.1 {other} >/dev/null 2>&1 &)"));
    let said = shell.running.stderr();
    let address = said.split_once("is at http://").unwrap().1.lines().next().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:") && address != format!("127.0.0.1:{other}"));
    wait_until("the dev server", || {
        shell.ask(&format!("curl -s localhost:{other}/page")) == "a $b"
    });
    let page = exchange(TcpStream::connect(&address).unwrap(), b"GET /page HTTP/1.0\r\n\r\n");
    assert!(page.ends_with("a $b\n"), "{page}");

    project.write_policy(&(sandbox + &service("models", 80, other)));
    project.ringwall(["policy", "apply", "--yes"]).ok();
    assert_eq!(shell.ask("curl -s http://models/ http://localhost:11434/"), "other");
    let proxy =
        project.containers().into_iter().find(|container| container.0.ends_with("-proxy")).unwrap();
    docker(["kill", &proxy.0]).ok();
    wait_until("the tunnel's return", || shell.ask("curl -s http://models/") == "other");
    shell.end();
    assert!(TcpStream::connect(&address).is_err());
}

const POSTGRES: &str = include_str!("postgres.yaml");
const QUERY: &str = "psql -h db -U postgres -Atc";

fn with_database(project: &Project, service: &str) {
    project.write("compose.yaml", POSTGRES.replace("IMAGE", image::full()));
    project.write("seed/schema.sql", "create table notes as select 'seeded' as note;");
    let sandbox = format!("[sandbox]\nimage = '{}'\n", image::full());
    project.set_policy(&format!("{sandbox}[[service]]\nname = 'db'\nport = 5432\n{service}"));
}

#[test]
fn a_sibling_on_the_compose_network_is_reached_also_at_a_new_address() {
    let project = Project::new();
    with_database(&project, "to = 'db:5432'");
    let compose = |args: &str| project.compose(Compose::Plugin, args.split(' ')).ok();
    compose("up --detach db");
    let address = || {
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        docker(["inspect", format, compose("ps --quiet db").trim()]).ok()
    };
    let first = address();
    let mut shell = Shell::start(&project);
    let query = format!("{QUERY} 'table notes'");
    wait_until("the database", || shell.ask(&query) == "seeded");

    compose("rm --stop --force db");
    compose("up --detach placeholder");
    compose("up --detach db");
    assert_ne!(address(), first);
    wait_until("the restarted database", || shell.ask(&query) == "seeded");
    shell.end();
    compose("down --volumes --timeout 0");
}

#[test]
fn each_sandbox_gets_its_own_confined_copy_of_a_compose_service() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test"]);
    with_database(&project, "compose = 'db'");
    let dangerous = "    privileged: true\n    pid: host\n    ports: ['5432']\n    user:";
    project.write("compose.yaml", project.read("compose.yaml").replacen("    user:", dangerous, 1));

    let (mut one, mut two) = (Shell::start(&project), Shell::start(&project));
    assert_eq!(
        one.ask(&format!("{QUERY} \"update notes set note = 'one' returning note\" -q")),
        "one"
    );
    assert_eq!(two.ask("psql -h localhost -U postgres -Atc 'table notes'"), "seeded");

    // The engine has a filter of its own, so only Landlock shows that init confined the copy.
    let probe = format!(
        "grep -E \"^(CapEff|Seccomp):\" /proc/self/status; touch /seed/x || echo read-only; \
         (: >/dev/random) || echo Landlock; \
         curl -k https://a.test/ || curl -k https://{}/ || echo no way out",
        origin.ip()
    );
    project.write(
        "probe.sql",
        format!("create table said (line text); copy said from program '{probe}' csv; table said;"),
    );
    let said = one.ask("psql -h db -U postgres -Atq -f probe.sql");
    assert_eq!(said, "CapEff:\t0000000000000000\nSeccomp:\t2\nread-only\nLandlock\nno way out");
    assert!(origin.connections().is_empty());
    let copy = project
        .containers()
        .into_iter()
        .find(|container| container.0.ends_with("-copy0"))
        .unwrap()
        .inspect();
    assert_eq!(
        (&copy["HostConfig"]["Privileged"], &copy["HostConfig"]["PidMode"]),
        (&false.into(), &"".into())
    );
    one.end();
    two.end();
    assert_nothing_is_left(&project);

    project.write("compose.yaml", project.read("compose.yaml").replace("initdb", "exit 3; initdb"));
    project.sandbox("true").run().code(125).says("starts \"db\" in the cell");
    project.ringwall(["run", "--yes", "--", "true"]).run().code(125).says("ended with code 3");
    assert_nothing_is_left(&project);
}
