//! Each test runs a real client against a real server in three ways: passed through, inspected, and
//! with a secret. The client prints what it saw and what the server told it, and all three must agree.
//!
//! The scripts leave out only what docs/proxy.md lists as a deliberate difference.

use ringwall_lab::{Cell, PATIENCE, PYTHON, Site};
use ringwall_protocol::audit::Fields;
use similar::TextDiff;

use super::{PLACEHOLDER, VALUE, start_forge};

/// The names are equally long, so that a body which has one is too.
const NAMES: [&str; 3] = ["pass.test", "seen.test", "keys.test"];
const POLICY: &str = "
    network.allow = ['pass.test', 'keys.test']
    network.rule = [{ host = 'seen.test', inspect = true }]
    secret.KEY.hosts = ['keys.test']
";

pub(super) fn node_server(cell: &Cell, names: &[&str]) -> Site {
    cell.hosts.site(names).script("node", include_str!("server.js"))
}

/// Runs `script` with `interpreter` in each way. It gets `$HOST`, and in `$KEY` what stands for
/// `value` there. What it prints must be the same each time, and have each line of `expected`.
#[track_caller]
fn compare(cell: &mut Cell, value: &str, interpreter: &str, script: &str, expected: &[&str]) {
    cell.write_secret("KEY", value);
    cell.start(POLICY);
    std::fs::write(cell.path("work/script"), script).unwrap();
    let printed = NAMES.into_iter().zip([value, value, PLACEHOLDER]).map(|(host, key)| {
        let client = cell.trusting(interpreter).arg("script").envs([("HOST", host), ("KEY", key)]);
        client.patience(PATIENCE * 3).ok().replace(host, "HOST")
    });
    let [passed, inspected, with_secret] = &printed.collect::<Vec<_>>()[..] else { unreachable!() };
    for line in expected {
        assert!(passed.contains(line), "passed through, it lacks {line:?}:\n{passed}");
    }
    for (way, printed) in [("inspected", inspected), ("with a secret", with_secret)] {
        let difference = TextDiff::from_lines(passed, printed);
        assert!(passed == printed, "{way}, it differs:\n{}", difference.unified_diff());
    }

    // Each way must have been the one that it is meant to be.
    let audit = cell.audit();
    let ways = NAMES.map(|name| {
        let requests = audit.iter().filter_map(|record| match &record.fields {
            Fields::Http(http) if http.decision.host == name => Some(http.secret.is_some()),
            _ => None,
        });
        requests.max()
    });
    assert_eq!(ways, [None, Some(false), Some(true)]);
}

fn nginx(cell: &Cell) -> Site {
    let site = cell.hosts.site(&NAMES);
    site.write("file", (0..300_000).map(|number| format!("{number} ")).collect::<String>());
    site.nginx(&format!(
        "error_log error.log;
         client_max_body_size 0;
         if ($http_x_api_key != '{VALUE}') {{ return 403; }}
         location /empty {{ return 204; }}
         location /moved {{ return 301 /file; }}
         location /denied {{ return 401 'not you'; }}
         location /small {{ client_max_body_size 1k; }}
         location /drop {{ return 444; }}"
    ))
}

#[test]
fn curl_and_nginx_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let _nginx = nginx(&cell);
    let expected = ["HTTP/1.1 206", "HTTP/2 304", "HTTP/1.1 413", "15 HTTP/1.1 401", "exit 52"];
    compare(&mut cell, VALUE, "sh", include_str!("curl_nginx.sh"), &expected);
}

#[test]
fn h2load_and_nginx_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let _nginx = nginx(&cell);
    let script = r#"for flags in '-m 50' --h1; do
        h2load -n 600 -c 3 $flags -H "x-api-key: $KEY" -H 'range: bytes=0-19999' https://$HOST/file |
            grep -oE '^(requests|status codes).*|[(][0-9]+[)] data'
    done"#;
    compare(&mut cell, VALUE, "sh", script, &["600 succeeded", "600 2xx", "(12000000) data"]);
}

#[test]
fn curl_and_node_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let _node = node_server(&cell, &NAMES);
    let expected =
        ["HTTP/1.1 103", "HTTP/2 103", "HTTP/2 100", "X-Mixed-Case", "the server saw the end"];
    compare(&mut cell, VALUE, "sh", include_str!("curl_node.sh"), &expected);
}

#[test]
fn node_and_node_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let _node = node_server(&cell, &NAMES);
    let expected =
        [r#"{"N":3}"#, "x-sum", "code 11", "the server saw the end", "after the goodbye"];
    compare(&mut cell, VALUE, "node", include_str!("client.js"), &expected);
}

#[test]
fn httpx_and_node_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let _node = node_server(&cell, &NAMES);
    let expected = ["HTTP/2 200", "HTTP/1.1 401", "RemoteProtocolError", "the server saw the end"];
    compare(&mut cell, VALUE, PYTHON, include_str!("httpx_client.py"), &expected);
}

#[test]
fn a_grpc_client_and_server_agree_in_all_three_ways() {
    let mut cell = Cell::new();
    let peer = include_str!("grpc_peer.py");
    let _server = cell.hosts.site(&NAMES).script(PYTHON, peer);
    let expected =
        ["THIRD", "NOT_FOUND no such thing", "DEADLINE_EXCEEDED", "the server saw the end"];
    compare(&mut cell, VALUE, PYTHON, peer, &expected);
}

#[test]
fn git_lfs_and_npm_agree_with_a_forge_in_all_three_ways() {
    let mut cell = Cell::new();
    let (_gitea, _nginx, token) = start_forge(&cell.hosts, &NAMES);
    let expected = ["the large file came back", "the package came back"];
    compare(&mut cell, &token, "sh", include_str!("forge.sh"), &expected);
}
