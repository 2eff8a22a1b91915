//! These tests check what an operator sees: metrics, health and the proxy's own log.

use ringwall_lab::{Cell, Program, exchange, wait_until};

use super::wire::{echo, hello_passes};

#[test]
fn metrics_count_decisions_under_labels_that_an_agent_cannot_multiply() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test"]).port(443));
    cell.start("network.allow = ['a.test']");
    let scrape = || operator(&cell, "metrics").ok();
    assert!(hello_passes(&cell, &origin, "a.test") && !hello_passes(&cell, &origin, "chosen.test"));
    let series = scrape().lines().count();

    for number in 0..40 {
        assert!(!hello_passes(&cell, &origin, format!("chosen-{number}.test")));
    }

    let (received, sent) = origin.totals();
    wait_until("the connections to close", || scrape().contains("ringwall_open_connections 0\n"));
    let metrics = scrape();
    assert!(metrics.lines().count() == series && !metrics.contains("chosen"), "{metrics}");
    for line in [
        r#"ringwall_decisions_total{kind="tls",reason="allowed",verdict="allow"} 1"#,
        r#"ringwall_decisions_total{kind="tls",reason="not-listed",verdict="deny"} 41"#,
        &format!("ringwall_sent_bytes_total {received}"),
        &format!("ringwall_received_bytes_total {sent}"),
    ] {
        assert!(metrics.lines().any(|shown| shown == line), "{line} in {metrics}");
    }
}

#[test]
fn metrics_and_health_are_out_of_the_cells_reach() {
    let mut cell = Cell::new();
    cell.start("");
    let port = Cell::METRICS.rsplit(':').next().unwrap();

    for path in ["metrics", "healthz"] {
        operator(&cell, path).ok();
        for host in [Cell::METRICS, "ringwall.internal", &format!("ringwall.internal:{port}")] {
            cell.curl(&format!("http://{host}/{path}")).run().fails();
        }
    }
    let through_the_proxy = cell.connect("proxy.ringwall.internal", 3128);
    let request = format!("GET http://localhost:{port}/metrics HTTP/1.0\r\n\r\n");
    assert!(exchange(through_the_proxy, request).contains(" 403 "));
}

#[test]
fn the_proxy_is_healthy_only_while_it_has_the_wall_and_can_log_in_json() {
    let mut cell = Cell::new();
    cell.write_policy("");
    cell.proxy = Some(cell.serve().args(["--log-format", "json"]).start());
    wait_until("the proxy", || operator(&cell, "metrics").run().code == 0);
    operator(&cell, "healthz").run().fails().says("503");
    assert!(!cell.is_healthy());

    cell.start_wall();

    wait_until("health", || cell.is_healthy());
    operator(&cell, "healthz").ok();
    let log = cell.proxy.as_ref().unwrap().stderr();
    let lines: Vec<serde_json::Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "INFO"), "{log}");
}

fn operator(cell: &Cell, path: &str) -> Program {
    cell.outside.program("curl").args(["-fsS", &format!("http://{}/{path}", Cell::METRICS)])
}
