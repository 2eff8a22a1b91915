use std::fs;
use std::os::unix::fs::MetadataExt;

use ringwall_lab::Project;

use super::{assert_tidy, git, project, project_on_stand_in, ringwall, run, status};

#[test]
fn a_unit_s_commits_land_on_its_branch_as_the_user_s_and_the_exit_code_is_the_command_s() {
    let project = project("");
    ringwall(&project, "unit new Search").ok();
    let script = "test -s changes/0001-search/spec.md; commit a; commit b; exit 7";
    run(&project, "0001", script).run().code(7).says("Landed 2 commits on feature-0001-search");
    let last = git(&project, "log -1 --format=%an,%ae,%s feature-0001-search");
    assert_eq!(last, "Lab User,user@lab.test,Add b");
    assert_eq!(git(&project, "status --porcelain --branch"), "## main\n?? changes/");

    project.with_stand_in(|| run(&project, "1 --variant other", "test -e b; commit c").ok());
    let beyond = git(&project, "log --format=%s feature-0001-search..feature-0001-search--other");
    assert_eq!(beyond, "Add c");
    git(&project, "fsck --strict");
    assert_tidy(&project);
}

#[test]
fn nothing_that_is_set_up_in_the_clone_runs_on_the_host_and_no_link_is_followed() {
    let project = project("");
    let (marker, kept) = (project.scratch("ran"), project.scratch("kept"));
    project.write(kept.join("file"), "mine");
    project.sh("chmod 755 ../kept").ok();
    let script = format!(
        "printf '#!/bin/sh\\ntouch {marker}\\n' >.git/mark; chmod +x .git/mark
        echo '* filter=mark' >.gitattributes; ln -s {kept} link; git add .; commit a
        mkdir -p .git/hooks closed/deep; ln -s {kept} closed/deep/link; chmod 0 closed/deep closed
        echo /closed >>.git/info/exclude; ln -s {kept} .git/lfs; ln -s {kept} ~/link
        for hook in post-checkout post-merge reference-transaction post-index-change; do
            cp .git/mark .git/hooks/$hook
        done
        for key in core.fsmonitor filter.mark.clean filter.mark.smudge uploadpack.packObjectsHook \
            core.alternateRefsCommand core.pager; do git config $key 'touch {marker}'; done
        git config core.worktree {kept}",
        marker = marker.display(),
        kept = kept.display()
    );
    run(&project, "--branch main", &script).run().code(0).says("Landed 1 commit");
    ringwall(&project, "clean --transcripts").ok();
    assert_eq!(project.read("a"), "agent\n");
    assert!(!marker.exists());
    assert_eq!(project.sh("cd link; stat -c %a .; ls -A; cat file").ok(), "755\nfile\nmine");
    assert_tidy(&project);
}

#[test]
fn only_the_branch_comes_back_and_a_clone_with_more_is_kept_resumed_and_not_cleaned_unasked() {
    let project = project("");
    project.sh("git tag -a -m One v1; echo private >stashed; git stash push --quiet -u").ok();
    let stash = git(&project, "rev-parse stash");
    let script = format!(
        "git describe; if git cat-file -e {stash}; then exit 1; fi
        commit a; git tag made; git switch -qc other; commit b; git switch -q work; echo draft >c"
    );
    let first = run(&project, "--branch work", &script).run().code(0);
    first.says("v1").says("c is not committed").says("refs/heads/other is only there");
    assert_eq!(git(&project, "for-each-ref --format=%(refname:short)"), "main\nwork\nstash\nv1");
    assert_eq!(git(&project, "log --all --format=%s -- a b"), "Add a");

    let clone = status(&project)["clones"][0]["path"].as_str().unwrap().to_owned();
    assert_eq!(project.program("find").args([&clone, "-type", "f", "-links", "+1"]).ok(), "");
    assert_eq!(fs::metadata(&clone).unwrap().uid(), Project::USER);
    ringwall(&project, "clean").run().code(0).says("stays");

    let script = "git add c; git commit -qm Finish; git merge -q --no-edit other";
    run(&project, "--branch work", script).run().code(0).says("refs/tags/made is only there");
    assert_eq!(git(&project, "show work:c work:b"), "draft\nagent");
    ringwall(&project, "clean work --force").run().code(0).says("Deleted");
    assert_tidy(&project);
}

#[test]
fn commits_that_would_overwrite_or_change_a_setting_wait_until_the_printed_command_is_run() {
    let project = project("");
    project.write(".gitignore", ".env\n");
    project.commit("Ignore .env");
    project.write(".env", "mine");
    run(&project, "--branch main", "test ! -e .env; commit .env")
        .run()
        .code(0)
        .says("ignored .env")
        .says("the setting .env");
    assert_eq!(project.read(".env"), "mine");
    git(&project, "branch --delete --force sandbox/main");

    let parked = run(&project, "--branch work", "commit .claude/settings.json").run().code(0);
    parked
        .says("the setting .claude/settings.json")
        .says("git switch work && git merge sandbox/work");
    assert_eq!(git(&project, "rev-parse work"), git(&project, "rev-parse main"));
    project.sh(status(&project)["parked"][0]["command"].as_str().unwrap()).ok();
    assert_eq!(project.read(".claude/settings.json"), "agent\n");
    assert_eq!(status(&project)["parked"], serde_json::json!([]));
    assert_tidy(&project);
}

#[test]
fn land_brings_commits_back_from_a_running_sandbox_and_parks_them_once_the_branch_has_moved() {
    let project = project("");
    let script = "commit a; echo first; read _; commit b; echo second; read _; commit c";
    let mut running = run(&project, "--branch main", script).interactive().start();
    running.wait_for("first");
    ringwall(&project, "land").run().code(0).says("Landed 1 commit");
    assert_eq!(project.read("a"), "agent\n");

    project.write("mine", "");
    project.commit("Mine");
    running.send("\n");
    running.wait_for("second");
    ringwall(&project, "land main").run().code(3).says("git merge sandbox/main");
    running.send("\n");
    running.finish().code(0).says("2 commits wait on sandbox/main");
    assert_eq!(git(&project, "log -1 --format=%s"), "Mine");
    assert_tidy(&project);
}

#[test]
fn a_clone_that_cannot_be_read_is_kept_and_its_commits_land_once_it_is_mended() {
    let project = project_on_stand_in("");
    let broken = run(&project, "--branch work", "commit a; mv .git .moved").run().code(125);
    broken.says("the clone is kept");
    assert_eq!(fs::read_dir(project.state().join("workspaces")).unwrap().count(), 1);
    run(&project, "--branch work", "mv .moved .git").run().code(0).says("Landed 1 commit");
    assert_tidy(&project);
}
