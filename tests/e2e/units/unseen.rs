//! These tests check work that `git status` would miss, and files that are not work.

use std::fs;

use super::{assert_tidy, git, project, project_on_stand_in, ringwall, run, status};

#[test]
fn a_file_that_keeps_its_size_and_its_time_lands_with_its_new_content() {
    let project = project_on_stand_in("");
    project.write("version.txt", "1.0.0\n");
    project.write("version.next", "1.0.1\n");
    project.commit("Add the versions");
    // Both files have the same time, and the index has a later one, as it would after any pause.
    let script = "touch -d 2020-01-01 version.*; git status --short
        mv version.next version.txt; git add -A; git commit -qm Release";
    run(&project, "--branch work", script).run().code(0).says("Landed 1 commit");
    assert_eq!(git(&project, "show work:version.txt"), "1.0.1");
    assert_tidy(&project);
}

#[test]
fn what_git_status_does_not_show_keeps_the_clone_and_is_named() {
    let project = project("");
    project.write("notes", "old\n");
    project.commit("Add notes");
    let script = "git update-index --assume-unchanged notes; echo new >notes
        mkdir closed; echo draft >closed/draft; chmod 0 closed; git status --short 2>/dev/null";
    let first = run(&project, "--branch work", script).run().code(0);
    assert_eq!(first.says("notes is not committed").says("closed/").stdout, "");
    let kept = &status(&project)["clones"][0];
    assert_eq!(kept["holds"][0], "notes is not committed");
    assert_eq!(kept["command"], "ringwall run --branch work");

    let script = "git update-index --no-assume-unchanged notes; chmod 700 closed
        git add -A; git commit -qm Finish";
    run(&project, "--branch work", script).run().code(0).says("Landed 1 commit");
    assert_eq!(git(&project, "show work:notes work:closed/draft"), "new\ndraft");
    assert_tidy(&project);
}

#[test]
fn a_clone_has_the_user_s_line_ends_and_ignored_files_and_neither_counts_as_work() {
    let project = project("");
    // Git calls `odd` changed in any checkout, since it was committed before it had the attribute.
    project.write("odd", "one\r\n");
    project.write("text", "one\n");
    project.commit("Add files");
    project.sh("echo 'odd text' >.gitattributes; git add .gitattributes; git commit -qm Mark").ok();
    git(&project, "config --global core.autocrlf true");
    project.write(project.home.join(".config/git/ignore"), "*.swp\n");
    project.write(".git/info/exclude", "scratch");
    let script = r"cat text; printf 'two\r\n' >>text; touch text.swp scratch
        git add -A -- ':!odd'; git commit -qm Work";
    assert_eq!(run(&project, "--branch work", script).ok(), "one\r\n");
    assert_eq!(git(&project, "diff --numstat main work"), "1\t0\ttext");
    assert_eq!(git(&project, "show work:text"), "one\ntwo");
    assert_tidy(&project);
}

#[test]
fn setup_s_files_are_neither_committed_nor_kept_and_the_agent_s_beside_them_are() {
    let setup = "mkdir -p .venv/lib out; seq 300 | (cd .venv/lib; xargs touch); echo a >'out/[a] '
        echo resolved >lock";
    let project = project_on_stand_in(&format!("sandbox.setup = \"\"\"{setup}\"\"\""));
    project.write("lock", "loose\n");
    project.commit("Add a lock file");
    let script = "touch .venv/lib/more; echo mine >out/b; git add out .venv 2>/dev/null || true
        git commit -qm Work; echo draft >draft";
    let first = run(&project, "--branch work", script).run().code(0);
    first.says("draft is not committed").never_says("lock is not committed");
    assert_eq!(git(&project, "diff --name-only main work"), "out/b");

    let script = "git add -A -- ':!lock'; git commit -qm Finish";
    run(&project, "--branch work", script).run().code(0).says("Landed 1 commit");
    assert_eq!(git(&project, "diff --name-only main work"), "draft\nout/b");
    assert_tidy(&project);
}

#[test]
fn a_clone_whose_record_is_damaged_or_gone_stops_no_other_and_is_recovered() {
    let project = project_on_stand_in("");
    for branch in ["empty", "gone", "whole"] {
        run(&project, &format!("--branch {branch}"), "echo unsaved >draft").ok();
    }
    let record = |branch: &str| {
        let mut folders = fs::read_dir(project.state().join("workspaces")).unwrap().flatten();
        let own = folders.find(|folder| folder.file_name().to_string_lossy().starts_with(branch));
        own.unwrap().path().join("clone.json")
    };
    fs::write(record("empty"), "").unwrap();
    fs::remove_file(record("gone")).unwrap();

    let clones = status(&project)["clones"].clone();
    let damaged = [0, 1, 2].map(|index| clones[index]["damaged"].as_bool().unwrap());
    assert_eq!(damaged, [true, true, false], "{clones}");
    ringwall(&project, "land whole").run().code(0).says("draft is not committed");
    ringwall(&project, "clean").run().code(0).says("ringwall run --branch gone");
    let script = "git add draft; git commit -qm Finish";
    run(&project, "--branch gone", script).run().code(0).says("Landed 1 commit");
    assert_eq!(git(&project, "show gone:draft"), "unsaved");
    ringwall(&project, "clean --force").run().code(0);
    assert_tidy(&project);
}
