//! These tests use git in a sandbox as people do outside.

use ringwall_lab::Project;

use super::project;
use crate::inspection::start_forge;
use crate::pipeline::{PATIENCE, set_agent};

#[test]
fn in_place_git_writes_its_settings_and_hooks_and_the_hosts_stay_as_they_were() {
    let project = project("");
    project.write(".git/hooks/post-commit", "#!/bin/sh\necho users-hook\n");
    let hosts = || project.sh("cat .git/config; ls .git/hooks").ok();
    let before = hosts();
    let script = "git init --quiet --bare /tmp/far; git remote add far /tmp/far
        git switch --quiet --create old; git branch -m new; git push --quiet -u far new
        git switch --quiet --create third --track far/new
        git commit --quiet --allow-empty --message Here; git lfs install --local --force
        git config core.hooksPath .husky/_; git config core.fsmonitor 'touch ran'";
    project.sandbox(script).run().code(0).says("users-hook").never_says("busy");
    assert_eq!(hosts(), before, "the host's git has changed");

    project.git(["config", "own.later", "users"]);
    let script = "git config own.later; git config branch.third.merge; ls .git/hooks/pre-push";
    assert_eq!(project.sandbox(script).ok(), "users\nrefs/heads/new\n.git/hooks/pre-push\n");
}

#[test]
fn a_persons_clone_pushes_a_branch_but_not_main_and_the_pipelines_has_no_remote() {
    let project = Project::new();
    let (gitea, _site, token) = start_forge(&project.hosts, &["forge.test"]);
    project.git(["remote", "add", "origin", "https://bot:users-own-login@forge.test/bot/app.git"]);
    project.write(project.home.join("token"), &token);
    let policy = |repository: &str| {
        format!(
            "secret.GITEA_TOKEN = {{ hosts = ['forge.test'], file = '~/token' }}
             network.rule = [{{ host = 'forge.test', repositories = ['{repository}'], access = 'push', branches = ['fix/*'] }}]"
        )
    };
    set_agent(&project, &policy("bot/app"), "put remotes \"[$(git remote)]\"; end");
    project.commit("Add the policy");
    let on_branch = |script: &str| {
        project.ringwall(["run", "--branch", "fix/a", "--", "sh", "-ec", script]).run()
    };

    let script = "cat .git/config; git fetch; git log -1 --format='theirs: %s' origin/main
        git commit --quiet --allow-empty --message Fix; git push -u origin fix/a; git status -sb
        ! git push --force origin HEAD:main";
    let ran = on_branch(script).code(0).never_says("users-own-login").never_says(&token);
    let ran = ran
        .says("theirs: First")
        .says("fix/a...origin/fix/a")
        .says("HEAD -> main (Ringwall refused it");
    ran.says("Landed 1 commit").never_says("kept");
    let last = |branch: &str| {
        project.hosts.namespace.enter(|| gitea.get(&format!("branches/{branch}")))["commit"]["message"].clone()
    };
    assert_eq!([last("fix/a"), last("main")], ["Fix\n", "First\n"]);

    project.ringwall(["agent", "--branch", "fix/a", "--task", "Look"]).patience(PATIENCE).ok();
    assert_eq!(project.git(["show", "fix/a:remotes"]), "[]", "the pipeline has a remote");

    // The file keeps the clone, which loses its remote with the policy's leave.
    on_branch("git remote | grep -q origin; touch unfinished .git/config.lock")
        .code(0)
        .says("kept");
    project.set_policy(&policy("bot/other"));
    assert_eq!(on_branch("git remote").code(0).stdout, "", "the clone has a remote");
}
