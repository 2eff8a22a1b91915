//! These tests run `ringwall report`.

use hickory_proto::rr::{Name, RecordType};
use ringwall_lab::{Cell, Project, ask_dns, exchange, wait_until};
use ringwall_protocol::audit::Kind;
use serde_json::{Value, json};

use super::Desk;

/// A TLS 1.3 record that holds one alert has this size.
const CLOSE_NOTIFY_BYTES: u64 = 24;

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn the_reports_hosts_and_bytes_are_those_that_the_origins_counted() {
    let (desk, mut cell) = (Desk::new(), Cell::new());
    let origins = [
        ("passed.test", cell.hosts.https(&["passed.test", "refused.test"])),
        ("inspected.test", cell.hosts.origin(&["inspected.test"]).http1().start()),
        ("http://plain.test", cell.hosts.http(&["plain.test"])),
        ("tcp://raw.test:7000", cell.hosts.origin(&["raw.test"]).plain().port(7000).start()),
    ];
    cell.start(
        "[network]\nallow = ['passed.test', 'http://plain.test', 'tcp://raw.test:7000', 'idle.test']\n\
         rule = [{ host = 'inspected.test', inspect = true }]",
    );
    for url in [
        "https://passed.test",
        "https://inspected.test",
        "http://plain.test",
        "http://raw.test:7000",
    ] {
        for path in ["/bytes/300000", "/bytes/17"] {
            let headers = [
                "--header",
                "Connection: close",
                "--header",
                &format!("X-Pad: {}", "x".repeat(5000)),
            ];
            cell.curl(&format!("{url}{path}")).args(headers).args(["--output", "/dev/null"]).ok();
        }
    }
    cell.curl("https://refused.test/").run().fails();
    wait_until("every close", || {
        cell.audit().iter().filter(|record| record.kind() == Kind::Close).count() == 8
    });

    let report =
        desk.ringwall("report --json").arg(cell.path("state/audit.jsonl")).run().code(0).json();
    let traffic = report["traffic"].as_array().unwrap();
    assert_eq!(traffic.len(), origins.len());
    for (target, origin) in &origins {
        let row = traffic.iter().find(|row| row["target"] == *target).unwrap();
        let (received, sent) = origin.totals();
        assert!(received > 10_000 && sent > 300_000);
        // The proxy ends an inspected connection itself, and need not wait for the origin's goodbye.
        let unread = sent - row["bytes_received"].as_u64().unwrap();
        let goodbyes = if *target == "inspected.test" { 2 } else { 0 };
        assert!(
            (0..=goodbyes).any(|count| unread == count * CLOSE_NOTIFY_BYTES),
            "{target}: {unread}"
        );
        assert_eq!(
            json!([row["bytes_sent"], row["connections"], row["addresses"]]),
            json!([received, origin.connections().len(), [origin.address()]]),
            "{target}"
        );
    }
    assert_eq!(report["totals"]["unfinished"], 0);
    assert_eq!(column(&report["refused"], "allow"), json!(["refused.test"]));
    assert_eq!(report["unused"], json!(["idle.test"]));
    assert_eq!(column(&report["risks"], "id"), json!(["raw-tcp", "plain-http", "unused-rule"]));
}

#[test]
fn names_that_the_agent_chose_stay_text_in_the_log_the_terminal_and_the_page() {
    let (desk, mut cell) = (Desk::new(), Cell::new());
    let _origin = cell.hosts.http(&["a.test"]);
    cell.start("network.rule = [{ host = 'http://a.test', requests = [] }]");
    for label in [
        "<script>alert(1)</script>",
        "\x1b[2J\r\n\u{9b}\u{202e}",
        "`|[x](y)|<b>",
        "\"}\n{\"seq\":1",
    ] {
        let name = Name::from_labels([label.as_bytes(), b"test"]).unwrap();
        let server = cell.hosts.dns.address();
        cell.inside.enter(|| ask_dns(server, name, RecordType::A));
    }
    for request in [
        "GET /'onload='x&lt;|{{7*7}} HTTP/1.1\r\nHost: a.test",
        "GET / HTTP/1.1\r\nHost: \"><img src=x>",
    ] {
        exchange(cell.connect("a.test", 80), format!("{request}\r\nConnection: close\r\n\r\n"));
    }
    cell.audit();
    std::fs::copy(cell.path("state/audit.jsonl"), desk.path("audit.jsonl")).unwrap();
    desk.ringwall("audit verify audit.jsonl").ok();

    let [log, lines, denied, markdown, json, page] = [
        "audit --file audit.jsonl --json",
        "audit --file audit.jsonl",
        "audit --file audit.jsonl --denied",
        "report audit.jsonl",
        "report audit.jsonl --json",
        "report audit.jsonl --format html",
    ]
    .map(|args| desk.ringwall(args).ok());
    for output in [&desk.read("audit.jsonl"), &log, &lines, &denied, &markdown, &json, &page] {
        assert!(output.contains("alert(1)") && output.contains("{{7*7}}"), "{output}");
        assert!(
            !output.contains(
                |letter: char| letter != '\n' && letter.is_control() || letter == '\u{202e}'
            ),
            "{output}"
        );
    }
    assert_eq!(lines.lines().count(), cell.audit().len());
    assert!(!denied.contains("ringwall allow"), "{denied}");
    for markup in ["<script", "<img", "<b>", "'onload"] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert!(
        page.contains("default-src 'none'")
            && !page.contains("style=\"")
            && !page.contains("href=\"http")
    );
    let rows = markdown.split("## What was refused").nth(1).unwrap().split("##").next().unwrap();
    assert!(
        rows.lines().filter(|row| row.starts_with('|')).all(|row| row.matches('|').count() == 5),
        "{rows}"
    );
    let outside_code: String = markdown.split('`').step_by(2).collect();
    assert!(!outside_code.contains(['<', '[']), "{outside_code}");
}

#[test]
fn folders_give_a_table_of_hosts_and_fail_on_makes_it_a_check() {
    let desk = Desk::new();
    desk.write_toml(
        "api/ringwall.toml",
        "network = { allow = ['*.a.test', 'pastebin.com'], deny = ['y.a.test'] }",
    );
    desk.write_toml(
        "web/ringwall.toml",
        "network = { allow = ['y.a.test'], rule = [{ host = 'x.a.test', requests = [] }] }",
    );
    desk.write("none/README", "");
    let report = |args: &str| desk.ringwall(&format!("report {args}")).run();

    let table = report("api web none --json").code(0).json();
    assert_eq!(
        column(&table["hosts"], "entry"),
        json!(["x.a.test", "*.a.test", "pastebin.com", "y.a.test"])
    );
    assert_eq!(table["hosts"][0]["access"], json!(["allowed", "limited", null]));
    assert_eq!(table["hosts"][3]["access"], json!(["denied", "allowed", null]));
    report("api web none").code(0).says("| `x.a.test` | allowed | limited |  |");
    report("api web none -o all.html").code(0);
    assert!(desk.read("all.html").contains("title=\"web: limited\""));

    report("api web --fail-on high").code(1).says("api: fails on open-receiver=pastebin.com");
    report("web none --fail-on low").code(0);
    report("api --fail-on high --except open-receiver=pastebin.com").code(0);
    report("api --fail-on medium --except open-receiver").code(1).says("wide-wildcard=*.a.test");
    report("-C api --fail-on wide-wildcard --format html").code(1);
    report("-C web --fail-on low").code(0).says("No traffic is on record");
    report("api --fail-on hihg").code(2);

    desk.write("none/ringwall.toml", "version = 1\nnetwork = 1");
    report("api none").code(2).says("| `pastebin.com` | allowed | unknown |");
    report("api none --format html")
        .code(2)
        .says("pastebin.com")
        .says("not readable")
        .says("line 2");
}

#[test]
fn a_projects_report_has_its_runs_proof_and_is_held_to_the_head_that_the_runner_kept() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test"]);
    project.set_policy("network.allow = ['a.test']\nproof.blocked = ['paste.test']");
    project
        .sandbox("curl -sS https://a.test/bytes/5000 -o /dev/null; ! curl -s https://b.test")
        .ok();

    let report = project.ringwall(["report", "--json", "--fail-on", "low"]).run().code(0).json();
    assert_eq!(json!([report["proof"]["ok"], report["proof"]["first"]]), json!([true, true]));
    origin.totals();
    let [_proofs, agents] = &origin.connections()[..] else { panic!("not two connections") };
    assert_eq!(column(&report["traffic"], "bytes_sent"), json!([agents.received]));
    assert_eq!(column(&report["refused"], "host"), json!(["b.test"]));
    project.ringwall(["report", "--format", "html"]).run().code(0).says("cell.sealed");
    project.ringwall(["report"]).run().code(0).says("**Passed**");
    project
        .ringwall(["audit", "--denied"])
        .run()
        .says("ringwall allow b.test")
        .never_says("paste.test");
    project.ringwall(["audit", "verify"]).run().code(0).says("ends at the kept head");
    let head = project.ringwall(["report", "--pack", "../run.tar"]).ok();
    assert_eq!(report["logs"][0]["integrity"]["kept_head"], head.trim());

    let log = &project.audit_files()[0];
    project.program("sed").args(["-i", "$d"]).arg(log).ok();
    project.ringwall(["audit", "verify"]).arg(log).run().code(1).says("its tail was cut");
    project.ringwall(["report"]).run().code(1).says("log-altered");
    std::fs::remove_file(log).unwrap();
    project.ringwall(["report"]).run().code(1).says("log-altered");
}
