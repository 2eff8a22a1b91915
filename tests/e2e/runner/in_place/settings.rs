//! These tests check the user's git settings in a sandbox, and the warnings about those that cannot
//! work there.

use ringwall_lab::{Compose, Project};

fn add_global_settings(project: &Project, text: &str) {
    let file = project.home.join(".gitconfig");
    project.write(&file, project.read(&file) + text);
}

#[test]
fn a_commit_inside_is_the_one_that_the_user_would_have_made() {
    let project = Project::new();
    project.set_policy("");
    let include = format!("[includeIf \"gitdir:{}/\"]\npath = work\n", project.dir.display());
    add_global_settings(&project, &format!("[core]\nautocrlf = true\n{include}"));
    project.write(project.home.join("work"), "[user]\nemail = work@lab.test\n");
    project.write(project.home.join(".config/git/ignore"), "*.private\n");
    project.write(project.home.join(".config/git/attributes"), "*.raw -text\n");
    project.write("dos.txt", "one\r\n");
    project.commit("Add a project");
    // The repository's own settings say that file modes count. An included file, which the sandbox
    // cannot see, says that they do not.
    project.write(project.home.join("modes"), "[core]\nfileMode = false\n");
    project.git(["config", "include.path", "~/modes"]);
    project.write("notes.private", "mine");
    project.sh("touch -d yesterday dos.txt; chmod +x dos.txt").ok();

    let script = r"git status --porcelain; printf 'a\r\n' | tee new.txt >new.raw
        git add -A; git commit -qm Inside
        git init -q /tmp/test; cd /tmp/test; git config user.name Test
        git config --global user.email agent@lab.test
        git commit -q --allow-empty -m Test; git log --format='%an %ae'; rm ~/.gitconfig";
    let ran = project.sandbox(script).run().code(0);
    assert_eq!(ran.stdout, "Test agent@lab.test\n");
    ran.never_says("warning: git").never_says("warning: the hook");
    assert_eq!(
        project.git(["show", "--format=%an %ae", "--name-status"]),
        "Lab User work@lab.test\n\nA\tnew.raw\nA\tnew.txt"
    );
    assert_eq!(project.sh("git show :new.raw :new.txt").ok(), "a\r\na\n");

    project.ringwall(["init"]).ok();
    project.commit("Add what init wrote");
    let script = "git status --porcelain; git config user.email";
    let run = ["run", "--rm", "-T", "--entrypoint", "sh", "agent", "-ec", script];
    assert_eq!(project.compose(Compose::Plugin, run).ok(), "work@lab.test\n");
}

#[test]
fn no_credential_url_or_include_of_the_users_git_reaches_a_sandbox() {
    let project = Project::new();
    project.set_policy("");
    project.commit("Add a policy");
    let settings = "[credential]\nhelper = hunter2\n[http]\nextraHeader = Authorization: hunter2\n\
        [url \"https://hunter2@a.test/\"]\ninsteadOf = a:\n[include]\npath = hunter2\n\
        [user]\nsigningKey = hunter2\n[filter \"f\"]\nclean = hunter2\nrequired\n[core]\neol = lf\n";
    add_global_settings(&project, settings);
    project.write(project.home.join("hunter2"), "[github]\ntoken = hunter2\n");
    // An earlier agent could have left this in a repository of its own making.
    project.write(project.home.join(".ssh/id_ed25519"), "hunter2");
    project.git(["config", "core.excludesFile", "~/.ssh/id_ed25519"]);

    let script = "git config --list; env; cat /etc/gitconfig; grep -rs '' /ringwall/git || true";
    for place in [&[][..], &["--branch", "work"]] {
        let run = project.ringwall(["run"]).args(place).args(["--", "sh", "-ec", script]);
        run.run().code(0).never_says("hunter2").says("core.eol=lf").says("id_ed25519 is not");
    }
}

#[test]
fn git_works_or_the_start_says_why_not() {
    let project = Project::new();
    project.set_policy("");
    project
        .write(".gitattributes", "*.vault filter=vault\n*.ipynb filter=strip\n*.key filter=own\n");
    project.write("old.vault", "sealed\n");
    project.write("old.ipynb", "{}\n");
    project.write("own.key", "");
    project.git(["branch", "earlier"]);
    project.commit("Add a project");
    let filters = "[filter \"vault\"]\nclean = cat\nrequired\n[filter \"strip\"]\nclean = cat\n\
        [filter \"unused\"]\nclean = cat\n";
    add_global_settings(&project, filters);
    project.git(["config", "commit.gpgsign", "true"]);
    project.git(["config", "filter.own.clean", "\"/opt/crypt\" clean"]);
    let hook = "#!/usr/bin/env bash\nif [ -x \"$PYTHON\" ]; then exec \"$PYTHON\" -mpre_commit\n\
        else\n    exec pre-commit hook-impl -- \"$@\"\nfi\n";
    project.write(".git/hooks/pre-commit", hook);
    project.write(".git/hooks/commit-msg", "#!/bin/sh\necho Checked | cat >>\"$1\"\n");
    project.write(project.scratch("linked-hook"), "#!/bin/sh\n");
    project.sh("ln -s $PWD/../linked-hook .git/hooks/post-commit; touch -d yesterday old.*").ok();

    let script = "touch new; git add -A; git commit -qn -m Inside
        echo plain >new.vault; git add new.vault || echo refused";
    let ran = project.sandbox(script).run().code(0);
    assert_eq!(ran.stdout, "refused\n");
    assert_eq!(project.git(["show", "--format=%s", "--name-only"]), "Inside\n\nnew");
    ran.says("are not signed")
        .says("the hook .git/hooks/pre-commit calls pre-commit, which the image lacks")
        .says("the hook .git/hooks/post-commit will not run")
        .says("git's filter vault")
        .says("git's filter strip")
        .says("git's filter own calls /opt/crypt, which the image lacks")
        .says("ringwall.toml is read-only in the sandbox, and earlier has another version")
        .never_says("unused")
        .never_says("commit-msg");
}

#[test]
fn hooks_are_those_that_run_outside_and_what_git_cannot_reach_is_named() {
    let project = Project::new();
    project.set_policy("");
    project.write("hooks/commit-msg", "#!/bin/sh\necho Chosen >\"$1\"\n");
    project.write(".git/hooks/commit-msg", "#!/bin/sh\necho Unused >\"$1\"\n");
    project.write("caf\u{e9}", "");
    project.commit("Add a hook");
    project.sh("git config --global core.hooksPath $PWD/hooks").ok();
    let commit = "git commit -q --allow-empty -m Plain; git log -1 --format=%s";
    let ran = project.sandbox(commit).run().code(0);
    assert_eq!(ran.stdout, "Chosen\n");
    ran.never_says("warning: git").never_says("warning: the hook");

    let set_up = "cp -r hooks ~; git config --global core.hooksPath '~/hooks'
        git config core.precomposeUnicode true; mv caf\u{e9} cafe\u{301}
        mv .git/info/exclude ~; ln -s ~/exclude .git/info
        git init -q --bare ~/lender; echo ~/lender/objects >.git/objects/info/alternates
        git init -q --separate-git-dir ~/apart nested; touch nested/file";
    project.sh(set_up).ok();
    let ran = project.sandbox(&format!("{commit}; git ls-files -o --exclude-standard nested"));
    let ran = ran.run().code(0);
    assert_eq!(ran.stdout, "Plain\n");
    ran.says("home/hooks/commit-msg will not run")
        .says("does not spell caf\u{e9}")
        .says("info/exclude, which a link leads to")
        .says("borrows from another repository")
        .says("nested: its .git leads to no repository");
}

#[test]
fn a_project_in_a_monorepo_is_told_how_to_get_git() {
    let project = Project::new();
    project.write_policy("");
    project.sh("mkdir app; mv ringwall.toml lab-ca.pem app").ok();
    project.commit("Add an app");
    let run = |arguments: &[&str]| {
        let run = project.ringwall(["run", "--yes"]).args(arguments);
        run.args(["--", "git", "commit", "--allow-empty", "-qm", "Inside"])
            .dir(project.dir.join("app"))
    };
    run(&[]).run().code(128).says("its repository starts higher up").says("run --branch NAME");
    run(&["--branch", "work"]).run().code(0).never_says("higher up");
    assert_eq!(project.git(["log", "-1", "--format=%s", "work"]), "Inside");

    // An agent that finds no repository makes one.
    project.write("app/.env", "KEY=secret");
    let added = project.sandbox("git init -q; git add -A; git ls-files");
    assert_eq!(added.dir(project.dir.join("app")).ok(), "lab-ca.pem\nringwall.toml\n");
}
