//! These tests check what git records where a cover hides a file of the checkout.

use ringwall_lab::Project;

#[test]
fn git_records_no_cover_and_the_users_own_files_stay_as_they_were() {
    let project = Project::new();
    project.set_policy("");
    project.write(".gitignore", "!.env.sample\n");
    project.write(".gitattributes", ".env.dos text eol=crlf\n.env filter=absent\n");
    project.write(".env", "KEY=committed\n");
    project.write(".env.dos", "KEY=dos\r\n");
    project.write("package.json", "{}");
    project.write("vendored/node_modules/kept/index.js", "tracked\n");
    project.commit("Add a project");
    project.sh("git switch -qc other; echo KEY=other >.env; git commit -qam Other").ok();
    project.sh("git switch -q main; echo KEY=staged >.env.staged; git add .env.staged").ok();
    let own = [
        ".env",
        ".env.dos",
        ".env.staged",
        ".env.intended",
        "my [app]/.env.local",
        "vendored/node_modules/kept/.env",
        "node_modules/host.js",
    ];
    own.iter().for_each(|path| project.write(path, "KEY=secret\n"));

    let script = "cat .env .env.staged .env.dos; git status --porcelain; grep -rs secret . || true
        echo new >new; touch node_modules/built; git add -A; git commit -qam Inside
        echo more >>new; git stash -q; git stash show --name-only; git clean -fdq
        git add -f 'my [app]/.env.local' || echo refused
        git switch -q other || true; git commit -qam Switched --allow-empty";
    let ran = project.sandbox(script).run().code(0);
    assert_eq!(ran.stdout, "KEY=committed\nKEY=staged\nKEY=dos\r\nA  .env.staged\nnew\nrefused\n");
    ran.says("git tracks files in vendored/node_modules").says(".env.local is hidden");

    let changes = |branch| project.git(["show", "--format=%s", "--name-status", branch]);
    assert_eq!(changes("main"), "Inside\n\nA\t.env.staged\nA\tnew");
    assert_eq!(project.git(["show", "main:.env.staged"]), "KEY=staged");
    assert_eq!(changes("other"), "Switched");
    own.iter().for_each(|path| assert_eq!(project.read(path), "KEY=secret\n", "{path}"));
    assert_eq!(project.git(["diff", "--name-only"]), ".env\n.env.dos");

    // No pattern of Ringwall's outranks a .gitignore, or an entry in the index.
    project.write(".env.sample", "KEY=\n");
    project.git(["add", "-N", ".env.intended"]);
    let script = "git add .env.sample || git commit -qam Never || echo refused";
    let ran = project.sandbox(script).run().code(0);
    assert_eq!(ran.stdout, "refused\n");
    ran.says("git would add .env.sample").says("git would add .env.intended");
}

#[test]
fn submodules_and_nested_worktrees_are_committed_as_they_are_outside() {
    let project = Project::new();
    project.write_policy("");
    project.write(".env.example", "KEY=\n");
    project.write(".env", "KEY=committed\n");
    project.commit("Add a project");
    let set_up = "git clone -q . ../module; allow='-c protocol.file.allow=always'
        git $allow submodule -q add $PWD/../module sub; git commit -qm Submodule
        git worktree add -q ../linked; git worktree add -q nested
        git -C ../linked $allow submodule -q update --init
        echo KEY=secret | tee sub/.env ../linked/sub/.env ../linked/sub/.env.local";
    project.sh(set_up).ok();

    let work = "cd sub; cat .env; touch new; git add -A; git commit -qm Inside
        cd ..; git add -A; git commit -qm Inside";
    let linked = project.scratch("linked");
    for (checkout, added) in [(&project.dir, "A\tnested\n"), (&linked, "")] {
        let run = project.ringwall(["run", "--yes", "--", "sh", "-ec", work]).dir(checkout);
        assert_eq!(run.ok(), "KEY=committed\n");
        let show = "for at in . sub; do git -C $at show --format= --name-status; done";
        assert_eq!(project.sh(show).dir(checkout).ok(), format!("{added}M\tsub\nA\tnew\n"));
        assert_eq!(project.read(checkout.join("sub/.env")), "KEY=secret\n");
    }
}

/// NTFS stands in for a Mac's disk and for /mnt/c. Only this test's own processes see it.
#[test]
fn a_checkout_that_ignores_case_is_refused() {
    let project = Project::new();
    project.write_policy("");
    project.commit("Add a policy");
    let script = r#"truncate -s 16M ../disk; mkntfs -FQq ../disk 2>/dev/null; mkdir ../mounted
        lowntfs-3g -o "$1uid=4321,gid=4321" ../disk ../mounted; trap 'umount -l "$at"' EXIT
        at=$(realpath ../mounted); cp -r . "$at/project"; cd "$at/project"; shift; "$@""#;
    let on_disk = |options: &str, arguments: &[&str]| {
        project.program_as_root("rm").args(["-rf", "../disk", "../mounted"]).ok();
        let unshare = project.program_as_root("unshare");
        let unshare = unshare.args(["--mount", "sh", "-ec", script, "sh", options]);
        unshare.arg(project.installed()).args(arguments).env("SUDO_UID", "4321").run()
    };
    let refusal = "ignores case";
    on_disk("ignore_case,", &["run", "--yes", "--", "true"])
        .code(125)
        .says(refusal)
        .says("--branch");
    on_disk("ignore_case,", &["init"]).code(0).says("Compose cannot start").says(refusal);
    on_disk("", &["init"]).code(0).never_says(refusal);

    project.write_policy("sandbox.covers = 'optional'");
    on_disk("ignore_case,", &["init", "--yes"]).code(0).says(refusal).never_says("cannot start");
}
