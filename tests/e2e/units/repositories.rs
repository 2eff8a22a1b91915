use ringwall_lab::Project;

use super::{assert_tidy, git, project, ringwall, run};

const ADD_SUBMODULES: &str = "
    for name in inner lib; do
        git init -q ../$name; echo $name >../$name/file; git -C ../$name add file
        git -C ../$name commit -qm Start
    done
    git config --global protocol.file.allow always
    git -C ../lib submodule -q add ../inner 'deep er'; git -C ../lib commit -qm Nest
    git submodule -q add ../lib lib; git submodule -q update --init --recursive
    git commit -qm 'Add lib'; rm -rf ../lib ../inner";

#[test]
fn submodules_come_from_the_checkout_and_their_commits_come_back() {
    let project = project("");
    project.sh(ADD_SUBMODULES).ok();
    let script = "cat lib/file 'lib/deep er/file'; git submodule -q update --init --recursive
        git status --porcelain; (cd 'lib/deep er'; commit a)
        git -C lib commit -qam Bump; git commit -qam Bump; echo unsaved >'lib/deep er/draft'";
    let first = run(&project, "--branch main", script).run().code(0);
    assert_eq!(first.says("lib/deep er/draft is not committed").stdout, "lib\ninner\n");
    git(&project, "submodule update --no-fetch --recursive");
    assert_eq!(project.read("lib/deep er/a"), "agent\n");

    project.with_stand_in(|| check_work_left_in_submodules(&project));
}

fn check_work_left_in_submodules(project: &Project) {
    let script = "cd 'lib/deep er'; git stash -qu";
    run(project, "--branch main", script).run().code(0).says("refs/stash of lib/deep er");
    run(project, "--branch main", "git -C 'lib/deep er' stash drop").ok();
    assert_tidy(project);

    // The commit of a submodule comes once the user has that submodule again.
    let script = "(cd lib; commit b); git commit -qam Bump; echo working; read _";
    let mut running = run(project, "--branch later", script).interactive().start();
    running.wait_for("working");
    project.sh("mv lib/.git ../pointer").ok();
    running.send("\n");
    running.finish().code(0).says("Landed 1 commit").says("lib may hold more work");
    project.sh("mv ../pointer lib/.git").ok();
    ringwall(project, "land").run().code(0).says("The submodule lib has the new commit");
    assert_tidy(project);

    let script = "git init -q new; git -C new -c user.name=A -c user.email=a@lab.test commit -qm A \
        --allow-empty; git add new; git commit -qm Add";
    run(project, "--branch other", script).run().code(0).says("new may hold more work");
}

#[test]
fn a_project_that_is_a_linked_worktree_a_submodule_or_shallow_has_working_git_and_lands() {
    let project = project("");
    project.sh(ADD_SUBMODULES).ok();
    project.sh("git worktree add -q -b side '../a linked tree'").ok();
    project
        .sh("git clone -q --depth 1 \"file://$PWD\" ../shallow; git -C lib switch -qc side")
        .ok();
    project.sh("git -C ../shallow switch -qc side; cp ringwall.toml lab-ca.pem lib").ok();
    for folder in ["../a linked tree", "lib", "../shallow"].map(|path| project.dir.join(path)) {
        let script = "git fsck --strict; git log --oneline; commit a";
        run(&project, "--yes --branch side", script).dir(&folder).run().code(0).says("Landed 1");
        assert_eq!(project.read(folder.join("a")), "agent\n");
    }
}

#[test]
fn lfs_files_go_in_and_come_back_with_no_server() {
    let project = project("");
    let script =
        "git lfs install; git lfs track '*.bin'; seq 50000 >old.bin; git add .; git commit -m A";
    project.sh(script).ok();
    let script = "tail -n 1 old.bin; git status --porcelain
        seq 3 >/tmp/3; git lfs pointer --file /tmp/3 >absent.bin; git add .; git commit -qm Point
        for last in 7000 8000; do seq $last >new.bin; git add new.bin; git commit -qm Work; done";
    assert_eq!(run(&project, "--branch main", script).ok(), "50000\n");
    assert!(project.read("absent.bin").contains("oid sha256:"));
    assert!(git(&project, "show main:new.bin").contains("oid sha256:"));
    assert_eq!(
        project.sh("tail -n 1 new.bin; git switch -qd main~; tail -n 1 new.bin").ok(),
        "8000\n7000\n"
    );
    assert_tidy(&project);

    project.with_stand_in(|| check_lfs_objects_that_cannot_land(&project));
}

fn check_lfs_objects_that_cannot_land(project: &Project) {
    // Only a pointer can land, so the file in the clone is the one copy.
    let script = "seq 5 >only.bin; git add .; git commit -qm Only; rm -rf .git/lfs";
    run(project, "--branch lacking", script).run().code(0).says("only.bin is not committed");

    // The file is gone from the tree, or git-lfs might notice first, when git looks at it again.
    let script = "seq 9 >bad.bin; git add .; git commit -qm Bad
        git rm -q bad.bin; git commit -qm Gone
        echo other >\"$(find .git/lfs/objects -name $(seq 9 | sha256sum | cut -c-64))\"";
    run(project, "--branch work", script).run().code(125).says("does not match");
    let script =
        "truncate -s 17G \"$(find .git/lfs/objects -name $(seq 9 | sha256sum | cut -c-64))\"";
    run(project, "--branch work", script).run().code(125).says("larger than 16 GiB");
}
