//! The types of audit records, against the logs that each release wrote.

use std::fs;

use ringwall_lab::Program;
use ringwall_protocol::audit::{Head, Record};

use super::{fixture, releases};

#[test]
fn every_record_of_a_release_is_read_whole_and_sealed_again_to_the_same_bytes() {
    for release in releases() {
        let unpacked = tempfile::tempdir().unwrap();
        for archive in ["rest.tar.gz", "pack.tar"] {
            Program::new("tar").arg("-xf").arg(fixture(&release).join(archive)).dir(&unpacked).ok();
        }
        let found = Program::new("find").arg(unpacked.path()).args(["-name", "audit*.jsonl"]).ok();
        assert!(found.lines().count() > 1, "{release} has the logs of several sandboxes");

        for log in found.lines().map(Into::into).chain([fixture(&release).join("audit.jsonl")]) {
            let mut head = Head::default();
            let mut sealed = Vec::new();
            for line in fs::read_to_string(&log).unwrap().split_inclusive('\n') {
                let mut record: Record = serde_json::from_str(line).expect(line);
                head = record.seal(head, &mut sealed).unwrap();
                assert_eq!(str::from_utf8(&sealed).unwrap(), line, "in {}", log.display());
            }
            assert!(head.seq > 0, "{} is empty", log.display());
        }
    }
}
