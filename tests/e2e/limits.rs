//! These tests give the runner files and folders of sizes and shapes that nobody meant.

use std::fs;

use ringwall_lab::{Program, Project, binary};
use ringwall_protocol::audit::{ApprovalEvent, ApprovalFields, CloseFields, Fields, Head, Record};

/// Prepares `ringwall` with too little memory for a large file and too few descriptors for a deep
/// folder.
fn sparing(project: &Project, arguments: &str) -> Program {
    let ringwall = project.installed();
    project.sh(&format!(
        "ulimit -d 1000000 && ulimit -n 256 && exec {} {arguments}",
        ringwall.display()
    ))
}

#[test]
fn a_huge_file_a_pipe_or_a_device_is_refused_unread_in_the_place_of_each_small_file() {
    let project = Project::new();
    project.write_policy("[[service]]\nname = 'db'\nport = 5432\ncompose = 'db'");
    project.write("compose.yaml", "services: {db: {image: x}}");
    project.write("changes/0001-a/record.md", "---\nkind: task\nstatus: draft\n---\n");
    project.write("changes/0001-a/spec.md", "# A\n\nDo it.\n");
    for (file, arguments, limit) in [
        ("changes/0001-a/spec.md", "unit approve 1", "4 MiB"),
        ("ringwall.toml", "policy check", "8 MiB"),
        ("compose.yaml", "policy diff", "8 MiB"),
    ] {
        project.sh(&format!("mv {file} ~/sound")).ok();
        for (make, cause) in [("truncate -s 3G", limit), ("mkfifo", "not a plain file")] {
            project.sh(&format!("{make} {file}")).ok();
            sparing(&project, arguments).run().code(2).says(file).says(cause);
            project.sh(&format!("rm {file}")).ok();
        }
        project.sh(&format!("ln -s /dev/zero {file}")).ok();
        sparing(&project, arguments).run().code(2).says(file).never_says("larger");
        project.sh(&format!("mv ~/sound {file}")).ok();
        sparing(&project, arguments).run().never_says("error:");
    }
}

/// This script makes folders far deeper than a path can name. It closes each level, and leaves odd
/// names and links on the way.
const AWKWARD: &str = r#"
import os, sys
for level in range(3000):
    name = [b"1", b"-rf \n\xff", b"n" * 255][level % 3]
    os.mkdir(name)
    os.symlink(sys.argv[1], "link")
    os.mkfifo("pipe", 0)
    above = os.open(".", os.O_RDONLY)
    os.chdir(name)
    os.fchmod(above, 0)
    os.close(above)
"#;

#[test]
fn a_home_is_deleted_whatever_shape_an_agent_gave_it() {
    let project = Project::new();
    project.set_policy("");
    project.sh("mkdir -m 750 ~/mine && echo kept >~/mine/file").ok();
    let projects = project.home.join(".local/state/ringwall/projects");
    let state = projects.read_dir().unwrap().next().unwrap().unwrap().path();
    let home = state.join("homes/old-0123456789ab");
    project.program("mkdir").arg("-p").arg(&home).ok();
    project.program("python3").args(["-c", AWKWARD]).arg(project.home.join("mine")).dir(&home).ok();

    sparing(&project, "clean").run().code(0).never_says("cannot");
    assert!(!home.exists() && fs::read_dir(state.join("trash")).unwrap().next().is_none());
    assert_eq!(project.sh("stat -c %a ~/mine && cat ~/mine/file").ok(), "750\nkept\n");
}

#[test]
fn a_report_says_what_it_leaves_to_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let report = |addresses: u8, approvals: usize, format: &str| {
        let closed = |host| {
            Fields::Close(CloseFields {
                target: "a.test".into(),
                address: Some(([127, 0, 0, host], 443).into()),
                ..CloseFields::default()
            })
        };
        let approved = |_| Fields::Approval(ApprovalFields::new(ApprovalEvent::Granted, &"a.test"));
        let (mut head, mut log) = (Head::default(), Vec::new());
        for fields in (1..=addresses).chain([1]).map(closed).chain((0..approvals).map(approved)) {
            let mut line = Vec::new();
            head = Record::now(fields).seal(head, &mut line).unwrap();
            log.extend(line);
        }
        fs::write(folder.path().join("audit.jsonl"), log).unwrap();
        let report = Program::new(binary("ringwall")).env("HOME", folder.path()).dir(&folder);
        report.args(["report", "audit.jsonl", "--format", format]).run()
    };
    let (addresses, events) = (":443 and more", "2 earlier ones are only in the logs");
    report(8, 500, "html").says("127.0.0.8").never_says(addresses).never_says("earlier ones");
    report(9, 502, "html").says(addresses).says(events);
    report(9, 502, "markdown").says(events);
}
