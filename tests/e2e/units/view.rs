use std::fs;
use std::os::unix::fs::MetadataExt;

use ringwall_lab::Project;

use super::{git, project, ringwall, run};

#[test]
fn the_agent_has_its_reviews_logs_identity_and_status_line_and_nothing_else_of_the_home() {
    let project = project("");
    ringwall(&project, "unit new Search").ok();
    project.write(".reviews/0001-search/1.md", "Review of one\n");
    project.write(".reviews/0002-other/1.md", "PRIVATE");
    git(&project, "config --global alias.hidden PRIVATE");
    let settings = r#"{"statusLine": {"type": "command", "command": "sh ~/.claude/line.sh"},
        "env": {"KEY": "PRIVATE"}}"#;
    project.write(project.home.join(".claude/settings.json"), settings);
    project.write(project.home.join(".claude/line.sh"), "echo my line");
    project.write(project.home.join(".ssh/id_ed25519"), "PRIVATE");

    let script = r#"
        cat .reviews/*/1.md; if touch .reviews/0001-search/forged 2>/dev/null; then exit 1; fi
        git config user.email; git config --list | grep PRIVATE || true
        sh -c "$(python3 -c 'import json, sys; print(json.load(sys.stdin)["statusLine"]["command"])' \
            </etc/claude-code/managed-settings.d/ringwall-status-line.json)"
        grep -Rls PRIVATE /home /workspace /logs /reviews /etc/claude-code /mnt || true
        echo said >~/.claude/projects/talk.jsonl; echo remembered >~/note"#;
    assert_eq!(run(&project, "1", script).ok(), "Review of one\nuser@lab.test\nmy line\n");
    let logs = fs::read_dir(project.state().join("transcripts")).unwrap().next().unwrap().unwrap();
    assert_eq!(project.read(logs.path().join("claude/talk.jsonl")), "said\n");
    assert_eq!(run(&project, "1", "cat ~/note").ok(), "remembered\n");
}

#[test]
fn a_mount_is_made_as_the_user_may_be_read_only_warns_of_keys_and_never_opens_ringwall_s_state() {
    let project = project("");
    project.write(project.scratch("data/deep/id_rsa"), "made up");
    let mounts = "--branch work --mount ../new/out --mount ../data:ro";
    let script = "cp /mnt/data/deep/id_rsa /mnt/out/copy; ! touch /mnt/data/file";
    run(&project, mounts, script).run().code(0).says("may hold keys").says("Read-only");
    assert_eq!(project.read(project.scratch("new/out/copy")), "made up");
    assert_eq!(fs::metadata(project.scratch("new")).unwrap().uid(), Project::USER);

    let refused = |mount| run(&project, &format!("--branch work --mount {mount}"), "true").run();
    refused("../home:ro").code(125).says("Ringwall's");
    project.sh("ln -s ../new data").ok();
    refused("data/").code(125).says("is a link");
    refused(".git/hooks").code(125).says("add :ro");
    refused("../data:/data").code(125).says("PATH:ro");
}

#[test]
fn under_sudo_the_agent_is_the_user_and_all_that_lands_is_theirs() {
    let project = project("");
    let user = Project::USER.to_string();
    let sudo = |args: &[&str]| {
        let program = project.program_as_root(project.installed()).args(args);
        program.env("SUDO_UID", &user).env("SUDO_GID", &user)
    };
    sudo(&["unit", "new", "Search"]).ok();
    let script = "id -u; mkdir d; touch d/a; git add d; git commit -qm Work";
    assert_eq!(sudo(&["run", "--branch", "main", "--", "sh", "-ec", script]).ok().trim(), user);
    sudo(&["run", "1", "--", "true"]).ok();
    assert_eq!(git(&project, "log -1 --format=%s,%an -- d/a"), "Work,Lab User");
    assert_eq!(project.program("find").args([".", "!", "-uid", &user]).ok(), "");
}
