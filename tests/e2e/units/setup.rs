use super::{assert_tidy, project, project_on_stand_in, run};

const POLICY: &str = r#"
    [network]
    allow = ["docs.test"]
    [secret.MIRROR_TOKEN]
    hosts = ["mirror.test"]
    [sandbox]
    setup = "sh ./install"
    setup_allow = ["mirror.test"]
    setup_secrets = ["MIRROR_TOKEN"]
"#;

const INSTALL: &str = r#"set -e
    mkdir -p ~/.cache
    [ -e ~/.cache/package ] ||
        curl -fsS -H "Authorization: Bearer $MIRROR_TOKEN" https://mirror.test/package >~/.cache/package
    cp ~/.cache/package installed
    setsid sleep 600 >/dev/null 2>&1 &
"#;

#[test]
fn setup_has_hosts_and_secrets_that_the_agent_lacks_and_downloads_once_for_all_branches() {
    let project = project(POLICY);
    let origin = project.hosts.https(&["docs.test", "mirror.test"]);
    project.write("install", INSTALL);
    project.write(".gitignore", "installed\n");
    project.commit("Add an installer");
    let on = |branch, script| {
        run(&project, &format!("--branch {branch}"), script).env("MIRROR_TOKEN", "made-up-token")
    };

    let script = r#"cat installed; curl -fsS https://docs.test/; echo "token: ${MIRROR_TOKEN-none}"
        if curl -s https://mirror.test/agent || pgrep sleep; then exit 1; fi
        echo spoilt >~/.cache/package"#;
    let seen = "hello from mirror.test\nhello from docs.test\ntoken: none\n";
    assert_eq!(on("one", script).ok(), seen);
    let download = origin.requests().into_iter().find(|request| request.path == "/package");
    assert_eq!(download.unwrap().headers["authorization"], "Bearer made-up-token");
    assert!(!origin.saw("/agent"));

    // An installer that an agent has changed runs on its own branch, and fills no cache.
    project.sh("git switch -qc two; echo 'echo spoilt >~/.cache/package' >>install").ok();
    project
        .sh("git commit -qam Change; git switch -q main; git commit -qm Next --allow-empty")
        .ok();
    project.sh("git rebase -q main two; git switch -q main").ok();
    assert_eq!(on("two", "cat ~/.cache/package").ok(), "spoilt\n");
    assert_eq!(on("three", "cat installed").ok(), "hello from mirror.test\n");
    let downloads = origin.requests().iter().filter(|request| request.path == "/package").count();
    assert_eq!(downloads, 1);
    assert_tidy(&project);
}

#[test]
fn a_setup_that_fails_starts_no_agent_unless_it_is_skipped() {
    let project = project_on_stand_in("[sandbox]\nsetup = 'echo no such package; exit 3'");
    let failed = run(&project, "--branch work", "echo started").run().code(125);
    assert_eq!(failed.says("no such package").says("exit code 3").stdout, "");
    assert_eq!(run(&project, "--branch work --no-setup", "echo started").ok(), "started\n");
    assert_tidy(&project);
}
