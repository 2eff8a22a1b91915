//! These tests check who trusts the sandbox's CA, what it can vouch for, and how long it lives.

use std::fs;
use std::io::{Read, Write};
use std::sync::Arc;

use ringwall_lab::{Agent, Ca, Cell, PATIENCE, Program, Rig, image, reply};

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::start;

/// This answers as much as git, pip and cargo need of their servers.
async fn answer_every_client(request: hyper::Request<hyper::body::Incoming>) -> reply::Reply {
    let host = request.uri().host().or_else(|| request.headers()["host"].to_str().ok()).unwrap();
    let body = match request.uri().path() {
        "/config.json" => format!(r#"{{"dl": "https://{host}", "api": "https://{host}"}}"#),
        "/api/v1/crates" => r#"{"crates": [], "meta": {"total": 0}}"#.into(),
        "/simple/demo/" => r#"<!DOCTYPE html><a href="demo-1.0.tar.gz">demo-1.0.tar.gz</a>"#.into(),
        "/repository.git/HEAD" => "ref: refs/heads/main\n".into(),
        "/-/ping" => "{}".into(),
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
    // A dozen clients take minutes on a busy machine, so no one deadline covers them all.
    for traced in ["import httpx", "gh api", "node -e", "java -cp", "all fetched"] {
        agent.wait_for(traced);
    }
    let enter = |script| Agent::enter(&agent, &[], script);
    enter("sh clients.sh system.p.test").patience(PATIENCE * 5).ok();
    enter("java -cp . Fetch https://java.p.test/").ok();
    let browse = |script| enter(script).patience(PATIENCE * 3).run();
    browse("chromium --headless --dump-dom https://seen.test/simple/demo/").says("demo-1.0");
    browse("chromium --headless --dump-dom https://stranger.p.test/")
        .says("CERT_AUTHORITY_INVALID");
    enter("curl -sSv https://seen.test/").run().code(0).says("CN=Ringwall sandbox");
    enter("curl https://stranger.p.test/").run().code(60);
    enter("java -cp . Fetch https://stranger.p.test/").run().says("PKIX");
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

#[test]
fn no_session_ticket_races_with_the_first_request_to_an_inspected_host() {
    let mut cell = Cell::new();
    cell.hosts.https(&["api.test", "plain.test"]);
    start(&mut cell);
    let fetch = |url| cell.curl(url).arg("--verbose").run().code(0).says("TLSv1.3");
    fetch("https://plain.test/").says("Newsession Ticket");
    fetch("https://api.test/").never_says("Newsession Ticket");
}

#[test]
fn a_client_and_an_origin_that_accept_only_the_post_quantum_key_exchange_can_be_inspected() {
    let mut cell = Cell::new();
    let kx_groups = vec![aws_lc_rs::kx_group::X25519MLKEM768];
    let provider = Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() });
    let (certificate, key) = cell.hosts.ca.issue(&["seen.test".into()]);
    let server = rustls::ServerConfig::builder_with_provider(provider.clone());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let server =
        server.with_single_cert(vec![certificate.into()], key.serialize_der().try_into().unwrap());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(server.unwrap()));
    cell.hosts.origin(&["seen.test"]).plain().port(443).raw(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut stream = accepting.await?;
            stream.read_u8().await?;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        }
    });
    start(&mut cell);

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(cell.path("state/ca.pem")).unwrap()).unwrap();
    let client = rustls::ClientConfig::builder_with_provider(provider);
    let client =
        client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let client = Arc::new(client.with_no_client_auth());
    let client = rustls::ClientConnection::new(client, "seen.test".try_into().unwrap()).unwrap();
    let mut stream = rustls::StreamOwned::new(client, cell.connect("seen.test", 443));
    stream.write_all(b"GET / HTTP/1.1\r\nHost: seen.test\r\n\r\n").unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 204");
}
