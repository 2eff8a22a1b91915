//! These tests run `audit`, `audit verify` and packs on logs that the real proxy wrote.

use std::fs;
use std::io::Write;

use ringwall_lab::Cell;
use ringwall_protocol::audit::Kind;

use super::Desk;

/// Gives a cell that has fetched from a.test and been refused b.test. Its log is linked into
/// `desk`.
fn after_traffic(desk: &Desk) -> Cell {
    let mut cell = Cell::new();
    let _origin = cell.hosts.https(&["a.test", "b.test"]);
    cell.start("network.allow = ['a.test']");
    cell.curl("https://a.test/").ok();
    cell.curl("https://b.test/").run().fails();
    cell.record(|record| record.kind() == Kind::Close);
    std::os::unix::fs::symlink(cell.path("state"), desk.path("state")).unwrap();
    cell
}

#[test]
fn audit_filters_summarises_and_follows() {
    let desk = Desk::new();
    let cell = after_traffic(&desk);
    let audit = |args: &str| desk.ringwall(&format!("audit --file state{args}"));

    audit(" --denied").run().code(0).says("ringwall allow b.test").never_says("a.test");
    audit(" --host a.test")
        .run()
        .says("tls       allow    a.test")
        .says(" sent, ")
        .never_says("b.test");
    let closes = audit(" --kind close --json").ok();
    assert_eq!(closes.lines().count(), 1);
    assert!(desk.read("state/audit.jsonl").contains(&closes));
    assert_eq!(audit(" --until 1h").ok(), "");
    assert_eq!(audit(" --since 1h").ok(), audit("").ok());

    let mut follower = audit(" --follow --denied").start();
    follower.wait_for("b.test");
    assert_eq!(cell.resolve("later.test"), None);
    follower.wait_for("later.test");
}

#[test]
fn verify_finds_each_change_and_tells_a_crash_from_an_edit() {
    let desk = Desk::new();
    let mut cell = after_traffic(&desk);
    let head = cell.status().head;
    cell.proxy = None;
    let verify = |args: &str| desk.ringwall(&format!("audit verify {args}")).run();
    verify(&format!("state/audit.jsonl --head {head}")).code(0).says("ends at the kept head");

    for (edit, fault) in [
        ("s/\"deny\"/\"allow\"/", "was edited"),
        ("3d", "removed or moved"),
        ("1d", "removed or moved"),
        ("3{h;d};4G", "removed or moved"),
        ("s/$/\\r/", "CRLF"),
        ("$d", "its tail was cut"),
    ] {
        desk.sh(&format!("sed '{edit}' state/audit.jsonl > copy.jsonl"));
        verify(&format!("copy.jsonl --head {head}")).code(1).says(fault);
    }
    verify("copy.jsonl").code(0).says("a cut tail or a rewritten log would not show");

    let mut log = fs::File::options().append(true).open(cell.path("state/audit.jsonl")).unwrap();
    log.write_all(b"{\"seq\":").unwrap();
    assert_eq!(verify("state --json").code(0).json()["state"], "torn");
    cell.start_proxy();
    verify(&format!("state --head {head}")).code(0).says("recorded a torn line at 1 of its starts");

    // A proxy that finds its file rotated goes on in a new one.
    cell.proxy = None;
    desk.sh("mv state/audit.jsonl state/audit.000001.jsonl");
    cell.start_proxy();
    verify(&format!("state --head {head}")).code(0).says("records 1 to");
    desk.sh("rm state/audit.000001.jsonl");
    verify("state").code(1).says("are missing");
}

#[test]
fn someone_else_verifies_a_pack_and_gets_the_same_report() {
    let (desk, other) = (Desk::new(), Desk::new());
    let _cell = after_traffic(&desk);
    let head = desk.ringwall("report state/audit.jsonl --pack run.tar").ok();
    let head = head.trim();
    fs::copy(desk.path("run.tar"), other.path("run.tar")).unwrap();

    other.ringwall(&format!("audit verify run.tar --head {head}")).run().code(0);
    other.ringwall("audit verify run.tar").run().code(0).says("the pack's own");
    let own = desk.ringwall("report state/audit.jsonl --json").run().code(0).json();
    let theirs =
        other.ringwall(&format!("report run.tar --json --head {head}")).run().code(0).json();
    assert_eq!(theirs["traffic"][0]["target"], "a.test");
    for part in ["may_leave", "traffic", "refused", "totals"] {
        assert_eq!(own[part], theirs[part], "{part}");
    }

    for (change, fault) in [
        ("sed -i s/b.test/c.test/ audit.jsonl", "was edited"),
        ("sed -i '$d' audit.jsonl", "its tail was cut"),
        ("sed -i s/a.test/c.test/ ringwall.toml", "ringwall.toml is not what the log records"),
        ("echo '[]' > proofs.json", "proofs.json is not what the log records"),
        ("touch extra", "does not belong"),
        ("ln -sf ../run.tar audit.jsonl", "does not belong"),
        ("rm audit.jsonl", "lacks audit.jsonl"),
    ] {
        other.sh(&format!(
            "rm -rf x; mkdir x; cd x; tar xf ../run.tar; {change}; tar cf ../changed.tar *"
        ));
        other.ringwall("audit verify changed.tar").run().code(1).says(fault);
        other.ringwall("report changed.tar").run().code(1).says(fault);
    }
}
