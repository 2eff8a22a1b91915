//! These tests check inspected hosts: secrets, request rules and the sandbox's CA.

mod aws;
mod credentials;
mod differential;
mod lifetimes;
mod places;
mod pushes;
mod repeats;
mod requests;
mod streams;
mod tokens;
mod trust;

use ringwall_lab::{Cell, Gitea, Hosts, Program, Site, wait_until};

const VALUE: &str = "real-value-7f3a91c2";
const PLACEHOLDER: &str = "ringwall-placeholder-KEY";

/// `api.test` has the secret `KEY`. `seen.test` is inspected without one, and `plain.test` is not.
const POLICY: &str = "
    network.allow = ['api.test', 'plain.test']
    network.rule = [{ host = 'seen.test', inspect = true }]
    secret.KEY.hosts = ['api.test']
";

fn start(cell: &mut Cell) {
    cell.write_secret("KEY", VALUE);
    cell.start(POLICY);
}

/// These flags make curl use each of the two versions of HTTP.
const VERSIONS: [&str; 2] = ["--http1.1", "--http2"];

/// Starts the proxy again with every log that it has turned on.
fn log_everything(cell: &mut Cell) {
    cell.proxy = None;
    cell.proxy = Some(cell.serve().env("RINGWALL_LOG", "trace").start());
    wait_until("the proxy to be healthy", || cell.is_healthy());
}

/// Fails if the proxy has shown `value` in a log, a state file, its metrics or its page.
#[track_caller]
fn assert_in_no_log(cell: &Cell, value: &str) {
    cell.status();
    let state = cell
        .outside
        .program("grep")
        .args(["-rhF", "--devices=skip", "-e", value])
        .arg(cell.path("state"));
    let shown = [
        state.run().stdout,
        cell.proxy.as_ref().unwrap().stderr(),
        cell.outside.program("curl").arg(format!("http://{}/metrics", Cell::METRICS)).ok(),
        cell.curl("http://ringwall.internal/").ok(),
        cell.curl("http://ringwall.internal/settings").ok(),
    ];
    let shown = shown.concat();
    let logged: Vec<_> = shown.lines().filter(|line| line.contains(value)).collect();
    assert!(logged.is_empty(), "it is logged: {logged:?}");
}

/// Starts a real Gitea behind nginx, with `names`, and gives both with a token of its user `bot`.
pub(crate) fn start_forge(
    hosts: &Hosts,
    names: &[impl AsRef<str> + Sync],
) -> (Gitea, Site, String) {
    let seed = "git init -q -b main; git -c user.name=Lab -c user.email=lab@lab.test commit -qm First --allow-empty
        git push -q $0 main";
    let (gitea, token) = hosts.namespace.enter(|| {
        let folder = tempfile::tempdir().unwrap();
        let gitea =
            Gitea::start(|remote| Program::new("sh").args(["-ec", seed, remote]).dir(&folder).ok());
        gitea.call("bot", "PATCH /repos/bot/app", serde_json::json!({ "private": true }));
        let token = gitea.token(&["write:repository", "write:package", "read:user"]);
        (gitea, token)
    });
    let site = hosts.site(names).nginx(&format!(
        "client_max_body_size 0;
         location / {{
             proxy_pass {0};
             sub_filter {0} https://$host;
             sub_filter_types application/json;
             proxy_set_header Host $host;
             proxy_set_header X-Forwarded-Proto https;
         }}",
        gitea.url
    ));
    (gitea, site, token)
}
