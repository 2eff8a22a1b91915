//! These tests check what a sandbox that works in place protects, and that git still works in it.

mod covers;
mod settings;

use std::path::Path;

use ringwall_lab::Project;

/// This script runs each of its arguments as a command, and prints those that succeed.
const SUCCEEDING: &str = r#"for try; do if sh -c "$try" 2>/dev/null; then echo "$try"; fi; done"#;

/// Checks that the sandbox's hook and setting went only to its own copies.
#[track_caller]
fn assert_hosts_git_is_untouched(project: &Project, checkout: &Path) {
    let found =
        "git config core.fsmonitor || ls $(git rev-parse --git-path hooks)/pre-commit || true";
    assert_eq!(project.sh(found).dir(checkout).ok(), "");
}

#[test]
fn secrets_are_hidden_and_what_the_host_obeys_is_read_only() {
    let project = Project::new();
    project.set_policy("");
    project.write(".env.example", "KEY=");
    project.write("compose.yaml", "services: {}");
    project.write("package.json", "{}");
    project.commit("Add a project");
    project.write("shared.gitconfig", "[diff]\n\trenames = true\n");
    project.git(["config", "include.path", "../shared.gitconfig"]);
    project.write(".env", "KEY=secret");
    project.write("web/.env.local", "KEY=secret");
    project.write("web/node_modules/native.node", "for the host");
    project.write(project.scratch("private"), "secret");
    project.sh("ln -s ../private docker-compose.yml").ok();

    let refused = [
        "grep -r secret .env web docker-compose.yml",
        "rm .env",
        "mv web moved",
        "test -e web/node_modules/native.node",
        "echo >> shared.gitconfig",
        "mv .git moved",
        "echo >> ringwall.toml",
        "echo >> compose.yaml",
        "echo >> lab-ca.pem",
    ];
    let allowed = [
        "grep -q KEY .env.example",
        "touch web/new node_modules/own compose.override.yaml",
        "git add web/new && git commit -qm Inside",
        "touch .git/hooks/pre-commit && git config core.fsmonitor true",
    ];
    let run =
        project.ringwall(["run", "--", "sh", "-c", SUCCEEDING, "sh"]).args(refused).args(allowed);
    let ran = run.run().code(0).says("compose.override.yaml appeared");
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), allowed);

    assert_eq!(
        project.git(["log", "-1", "--format=%s %ae"]),
        format!("Inside {}", project.git(["config", "user.email"]))
    );
    assert_eq!(project.read(".env"), "KEY=secret");
    assert_hosts_git_is_untouched(&project, &project.dir);
    assert_eq!(project.sh("find . ! -user 4321; ls node_modules").ok(), "");
    let inside = project.sandbox("pwd; ls ../node_modules").dir(project.dir.join("web"));
    assert_eq!(inside.ok(), "/workspace/web\nown\n");

    project.ringwall(["run", "--", "true"]).dir(&project.home).run().code(125).says("could write");
}

#[test]
fn git_works_in_a_linked_worktree_and_in_a_submodule() {
    let project = Project::new();
    project.write_policy("");
    project.commit("Add a policy");
    project.git(["worktree", "add", "../linked"]);
    project.git(["worktree", "add", "../other"]);
    project.git(["clone", ".", "../super"]);
    project
        .sh("cd ../super && git -c protocol.file.allow=always submodule add $PWD/../other sub")
        .ok();

    // What a prune deletes before a cover stops it depends on the file system, so git must not try.
    let work = "touch new && git add new && git commit -qm Inside && git worktree prune && \
                ! git worktree prune --dry-run --verbose 2>&1 | grep linked";
    let own =
        "touch $(git rev-parse --git-path hooks)/pre-commit && git config core.fsmonitor true";
    for checkout in [project.scratch("linked"), project.scratch("super/sub")] {
        let run = project.ringwall(["run", "--yes", "--", "sh", "-c", SUCCEEDING, "sh"]);
        let run = run.args([work, own, "echo > .git"]).dir(&checkout);
        assert_eq!(Vec::from_iter(run.ok().lines()), [work, own]);
        assert_hosts_git_is_untouched(&project, &checkout);
        let on_host = project.sh("git log -1 --format=%s; git status --porcelain").dir(&checkout);
        assert_eq!(on_host.ok(), "Inside\n");
    }
    project.sh("git status").dir(project.scratch("other")).ok();
}

#[test]
fn what_one_agent_leaves_behind_uncovers_nothing_for_the_next() {
    let project = Project::new();
    project.set_policy("");
    project.git(["clone", ".", "../module"]);
    project.sh("git -c protocol.file.allow=always submodule add $PWD/../module deep/sub").ok();
    project.write("apps/.env", "secret");
    project.write("a/Cargo.toml", "");
    project.write("a/target/node_modules/host", "");
    project.write(project.scratch("private/key"), "secret");
    let module = ".git/modules/deep/sub";
    let leave = format!(
        "ln -s {} a/target/node_modules; rm a/Cargo.toml {module}/HEAD; \
         touch .git/modules/deep/config; git init -q planted",
        project.scratch("private").display()
    );
    project.sandbox(&leave).run().code(0).says("planted/.git appeared");

    let tries = ["cat a/target/node_modules/key", "echo >> .gitmodules", "echo > deep/sub/.git"];
    let run = project.ringwall(["run", "--", "sh", "-c", SUCCEEDING, "sh"]).args(tries);
    assert_eq!(run.arg("true").ok(), "true\n");
    let write = format!("echo '#new' >> {module}/config; touch planted/.git/hooks/x");
    project
        .ringwall(["run", "--", "sh", "-c", &write])
        .run()
        .says("is proven")
        .never_says("No such");
    assert!(!project.read(format!("{module}/config")).contains("#new"));
    assert!(!project.dir.join("planted/.git/hooks/x").exists());

    for (spoil, mend, said) in [
        ("chmod u-r apps", "chmod u+r apps", "cannot look"),
        ("chmod u-x apps", "chmod u+x apps", "cannot look"),
        ("chmod u-x .git/modules", "chmod u+x .git/modules", "cannot look"),
        ("mv .git/HEAD .git/kept", "mv .git/kept .git/HEAD", "git does not take"),
    ] {
        project.sh(spoil).ok();
        project.sandbox("true").run().code(125).says(said);
        project.sh(mend).ok();
    }
}
