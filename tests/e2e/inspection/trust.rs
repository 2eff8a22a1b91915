//! These tests check who trusts the sandbox's CA, what it can vouch for, and how long it lives.

use std::fs;

use ringwall_lab::{Agent, Ca, Cell, Program, Rig, image, reply};

use super::start;

/// This answers as much as git, pip and cargo need of their servers.
async fn answer_every_client(request: hyper::Request<hyper::body::Incoming>) -> reply::Reply {
    let host = request.uri().host().or_else(|| request.headers()["host"].to_str().ok()).unwrap();
    let body = match request.uri().path() {
        "/config.json" => format!(r#"{{"dl": "https://{host}", "api": "https://{host}"}}"#),
        "/api/v1/crates" => r#"{"crates": [], "meta": {"total": 0}}"#.into(),
        "/simple/demo/" => r#"<!DOCTYPE html><a href="demo-1.0.tar.gz">demo-1.0.tar.gz</a>"#.into(),
        "/repository.git/HEAD" => "ref: refs/heads/main\n".into(),
        _ => String::new(),
    };
    reply::with(reply::text(200, body), "content-type", "text/html")
}

#[test]
fn each_real_client_trusts_the_sandboxs_ca_beside_the_images_own_roots() {
    let mut rig = Rig::new();
    let [system, java_only, stranger] = ["System", "Java only", "Stranger"].map(Ca::new);
    let hosts = &rig.cell.hosts;
    hosts.origin(&["seen.test"]).serve(answer_every_client);
    for (name, ca) in
        [("system.p.test", &system), ("java.p.test", &java_only), ("stranger.p.test", &stranger)]
    {
        hosts.origin(&[name]).signed_by(ca).serve(answer_every_client);
    }
    rig.cell.start(
        "network.allow = ['*.p.test']\nnetwork.rule = [{ host = 'seen.test', inspect = true }]",
    );
    rig.write("clients.sh", include_str!("clients.sh"));
    rig.write("Fetch.java", include_str!("Fetch.java"));
    rig.write("system.pem", system.pem());
    rig.write("java.pem", java_only.pem());

    // Mounts stand in for the image's own roots: a system bundle, and a store of the kind that JDK
    // 18 has.
    let agent = rig.agent().image(image::full());
    let make_store = "mkdir -p jdk/lib/security
        java -m jdk.compiler/com.sun.tools.javac.Main Fetch.java
        keytool -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE \
            -J-Dkeystore.pkcs12.macAlgorithm=NONE -importcert -noprompt -storetype pkcs12 \
            -file java.pem -keystore jdk/lib/security/cacerts -storepass changeit";
    agent.sh(make_store).ok();
    let cargo = Program::new("rustc").envs(std::env::vars_os()).args(["--print", "sysroot"]).ok();
    let bundle = rig.cell.path("work/system.pem");
    let agent = agent
        .with(format!("--volume={}/bin/cargo:/usr/local/bin/cargo:ro", cargo.trim()))
        .with(format!("--volume={}:/etc/ssl/certs/ca-certificates.crt:ro", bundle.display()))
        .with("--env=NODE_EXTRA_CA_CERTS=/workspace/system.pem")
        .with("--env=JAVA_HOME=/workspace/jdk");

    let first = "sh clients.sh seen.test; echo all fetched; sleep 600";
    let agent = agent.detach(&["run", "--", "sh", "-ec", first]);
    agent.wait_for("all fetched");
    let later = "sh clients.sh system.p.test; java -cp . Fetch https://java.p.test/
        curl -sSv https://seen.test/";
    Agent::enter(&agent, &[], later).run().code(0).says("CN=Ringwall sandbox");
    Agent::enter(&agent, &[], "curl https://stranger.p.test/").run().code(60);
    Agent::enter(&agent, &[], "java -cp . Fetch https://stranger.p.test/").run().says("PKIX");
}

#[test]
fn the_ca_survives_a_restart_and_other_tls_is_untouched() {
    let mut cell = Cell::new();
    cell.hosts.https(&["api.test", "plain.test"]);
    start(&mut cell);
    fs::copy(cell.path("state/ca.pem"), cell.path("work/first.pem")).unwrap();
    cell.start_proxy();
    let curl = |url, roots| cell.program("curl").args(["-sS", url, "--cacert", roots]).run();
    curl("https://api.test/", "first.pem").code(0);
    curl("https://plain.test/", "first.pem").code(60);
    curl("https://plain.test/", "../policy/lab-ca.pem").code(0);
    curl("https://api.test/", "../policy/lab-ca.pem").code(60);

    let ca = cell.program("openssl").args(["x509", "-noout", "-text", "-in", "first.pem"]).run();
    ca.says("Name Constraints: critical").says("DNS:api.test").never_says("plain.test");
    assert!(!cell.curl("http://ringwall.internal/ca.pem").ok().contains("PRIVATE"));
}
