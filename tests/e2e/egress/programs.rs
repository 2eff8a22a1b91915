//! These tests run everyday tools against real servers, with no proxy variables.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use ringwall_lab::{Cell, Container, Project, docker, image, reply, wait_until};
use ringwall_protocol::audit::{Fields, Kind};

use super::{is_refusal, registries};

#[test]
fn git_pushes_and_clones_over_ssh() {
    let project = Project::new();
    let server = project.sibling("sshd", include_str!("fixtures/sshd.sh"));
    server.wait_for("Server listening");
    project.hosts.dns.set("git.test", [server.address()]);
    project.hosts.dns.set("other.test", [server.address()]);
    project.write("key", server.sh("cat /key").ok());
    let host_key = server.sh("cat /etc/ssh/ssh_host_ed25519_key.pub").ok();
    project.write("known_hosts", format!("* {host_key}"));
    project.set_policy("network.allow = ['tcp://git.test:22']");

    let script = "install -m 600 key /tmp/key
        export GIT_SSH_COMMAND='ssh -i /tmp/key -o UserKnownHostsFile=/workspace/known_hosts'
        git push --quiet git@git.test:app.git main
        git clone --quiet git@git.test:app.git /tmp/app
        git -C /tmp/app rev-parse HEAD
        ! git ls-remote git@other.test:app.git";

    assert_eq!(project.sandbox(script).ok().trim(), project.git(["rev-parse", "HEAD"]));
    assert_eq!(server.logs().matches("Accepted publickey").count(), 2);
}

#[test]
fn psql_reaches_a_sibling_database_even_after_it_restarts_at_a_new_address() {
    let project = Project::new();
    project.write("postgres.sh", include_str!("fixtures/postgres.sh"));
    let database = project.sibling(
        "db",
        "exec setpriv --reuid postgres --regid postgres --clear-groups /project/postgres.sh",
    );
    database.wait_for("ready to accept connections");
    project.set_policy(&in_full_image("service = [{ name = 'db', port = 5432, to = 'db:5432' }]"));

    let script = "ask() { psql -h db -U postgres -Atc \"$1\"; }
        ask 'CREATE TABLE kept AS SELECT 42 AS answer'
        read -r _
        ask 'SELECT answer, inet_server_addr() FROM kept'";
    let mut agent = project.sandbox(script).interactive().start();
    agent.wait_for("SELECT 1");
    let moved = restart_at_a_new_address(&project, &database);
    agent.send("\n");

    agent.finish().code(0).says(&format!("42|{moved}"));
}

#[test]
fn apt_pip_and_npm_install_from_the_listed_registries() {
    let project = Project::new();
    let (secure, mirror) = registries(&project.hosts, &project.scratch("registries"));
    project.set_policy("network.allow = ['packages.test', 'http://mirror.test']");

    let script = "cd /tmp; mkdir -p lists/partial
        echo 'deb [trusted=yes] http://mirror.test/apt/ ./' > sources.list
        apt() { apt-get -o Dir::Etc::SourceList=/tmp/sources.list -o Dir::Etc::SourceParts=/dev/null \\
            -o Dir::State::Lists=/tmp/lists -o Dir::Cache=/tmp \"$@\"; }
        apt update; apt download greeting; dpkg-deb --extract greeting*.deb deb; cat deb/greeting.txt
        pip install --target python --index-url https://packages.test/pip/ greeting
        PYTHONPATH=python python3 -c 'import greeting; print(greeting.TEXT)'
        npm install --no-audit --registry https://packages.test/npm/ greeting
        node -p 'require(\"greeting\")'";

    let ran = project.sandbox(script).run().code(0);
    ran.says("hello from apt").says("hello from pip").says("hello from npm");
    assert!(secure.saw("packages.test") && mirror.saw("mirror.test"));
}

/// Rust would double the lab's image, so this is the machine's own cargo, behind the wall.
#[test]
fn cargo_builds_with_a_crate_from_a_listed_registry() {
    let mut cell = Cell::new();
    registries(&cell.hosts, &cell.path("registries"));
    let manifest = "package = { name = 'app', edition = '2021' }
        bin = [{ name = 'app', path = 'main.rs' }]
        dependencies.greeting = { version = '1', registry = 'lab' }";
    fs::write(cell.path("work/Cargo.toml"), manifest).unwrap();
    fs::write(cell.path("work/main.rs"), "fn main() { print!(\"{}\", greeting::TEXT) }").unwrap();
    cell.start("");
    let cargo = || {
        cell.program(env!("CARGO"))
            .env("RUSTC", Path::new(env!("CARGO")).with_file_name("rustc"))
            .env("CARGO_REGISTRIES_LAB_INDEX", "sparse+https://packages.test/cargo/")
            .env("CARGO_HTTP_CAINFO", cell.path("policy/lab-ca.pem"))
            .env("CARGO_NET_RETRY", "0")
            .arg("run")
    };

    cargo().run().fails().says("packages.test");
    cell.set_policy("network.allow = ['packages.test']");
    assert_eq!(cargo().ok(), "hello from cargo");
}

#[test]
fn java_and_chromium_load_what_is_allowed_and_not_a_third_party() {
    let project = Project::new();
    let names = ["site.test", "cdn.test", "tracker.test"];
    let origin = project.hosts.origin(&names).serve(|request| async move {
        match request.uri().path() {
            "/page" => {
                let page = reply::text(200, include_str!("fixtures/page.html"));
                reply::with(page, "content-type", "text/html")
            }
            "/java" => reply::hello(request).await,
            _ => reply::with(reply::text(200, ";"), "content-type", "text/javascript"),
        }
    });
    project.write("Get.java", include_str!("fixtures/Get.java"));
    project.set_policy(&in_full_image("network.allow = ['site.test', 'cdn.test']"));

    let script = "java Get.java https://site.test/java https://tracker.test/java
        chromium --headless --dump-dom https://site.test/page";
    let ran = project.sandbox(script).run().code(0);

    let ran = ran.says("hello from site.test").says("https://tracker.test/java failed");
    ran.says("cdn loaded;").says("tracker failed;");
    assert!(!origin.saw("tracker.test") && !project.hosts.dns.saw("tracker.test"));
    let log = project.audit();
    assert!(log.iter().any(|record| is_refusal(record, Kind::Dns, "tracker.test")));
    assert!(
        log.iter().any(|record| matches!(&record.fields, Fields::Tls(tls) if tls.ech)),
        "Chromium sends a dummy ECH"
    );
}

#[test]
fn curl_goes_through_a_squid_that_wants_a_login_except_where_the_policy_says() {
    let project = Project::new();
    let squid = project.sibling("squid", include_str!("fixtures/squid.sh"));
    squid.wait_for("Accepting HTTP");
    project.hosts.dns.set("squid.test", [squid.address()]);
    let far = project.hosts.https(&["far.test", "other.test"]);
    let near = project.hosts.https(&["near.test"]);
    project.set_policy(
        "secret.PROXY_LOGIN = {}
        [network]
        allow = ['far.test', 'near.test']
        upstream_proxy = 'http://squid.test:3128'
        upstream_login = 'PROXY_LOGIN'
        upstream_except = ['near.test']",
    );
    let script = "env; curl -sS https://far.test/ https://near.test/; ! curl https://other.test/";
    let with_login = |login| project.sandbox(script).env("PROXY_LOGIN", login).run();

    with_login("alice:wrong").code(125).says("407");
    assert!(far.connections().is_empty());

    let ran = with_login("alice:open-sesame").code(0).never_says("open-sesame");
    ran.says("hello from far.test").says("hello from near.test");
    let log = || squid.sh("cat /var/log/squid/access.log").ok();
    wait_until("Squid to log", || log().contains(&format!("CONNECT {} alice", far.address())));
    assert!(!log().contains(&near.address().to_string()) && !far.saw("other.test"));
}

fn in_full_image(policy: &str) -> String {
    format!("sandbox.image = '{}'\n{policy}", image::full())
}

fn restart_at_a_new_address(project: &Project, database: &Container) -> Ipv4Addr {
    let [a, b, c, _] = database.address().octets();
    let moved = Ipv4Addr::new(a, b, c, 250);
    docker(["stop", &database.0]).ok();
    docker(["network", "disconnect", project.name(), &database.0]).ok();
    let connect = docker(["network", "connect", "--alias", "db", "--ip", &moved.to_string()]);
    connect.args([project.name(), &database.0]).ok();
    docker(["start", &database.0]).ok();
    wait_until("the database", || database.sh("pg_isready -h 127.0.0.1").run().code == 0);
    moved
}
