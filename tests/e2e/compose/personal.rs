//! These tests check the Compose file that `ringwall init` writes for one user.

use std::fs;

use ringwall_lab::model::{in_order, say};
use ringwall_lab::{Compose, Project, image, repository};

use super::{
    KEY, WEB_CHECK, WEB_WORKS, assert_the_page_is_published, holders, states, web_project,
};
use crate::credentials::made_up_key;

const CLAUDE: &str = "run --rm -T agent claude -p --model claude-sonnet-4-5";

#[test]
fn the_users_own_file_gets_what_the_runner_gives() {
    let (project, packages) = web_project();
    let token = made_up_key("sk-ant-oat01-");
    let model =
        project.hosts.origin(&["api.anthropic.com"]).model(&token, in_order([say("It is done.")]));
    project.ringwall(["init", "--yes"]).run().code(0).says("port publish 3000");
    project.ringwall(["login", "claude"]).input(&token).ok();
    let files = ["compose.yaml", "compose.override.yaml"].map(|file| project.read(file));
    assert!(!files.concat().contains(&token));

    for version in [Compose::Standalone, Compose::Plugin] {
        let compose = |words: &str| {
            project.compose(version, words.split(' ')).env("PACKAGES_TOKEN", "t0ken-9")
        };
        compose(CLAUDE).input("Greet").run().code(0).says("It is done.");
        let mut up = compose("up --no-color agent").start();
        up.wait_for("the sandbox is ready");
        assert_eq!(
            compose("exec -T agent /ringwall/ringwall-init enter -- sh").input(WEB_CHECK).ok(),
            WEB_WORKS
        );
        assert_the_page_is_published(compose);
        assert!(holders(&project.containers(), &token).is_empty());
        assert_eq!(holders(&project.containers(), "t0ken-9"), ["setup-proxy"]);
        compose("down --volumes --timeout 1").ok();
        up.finish();
    }
    assert_eq!(packages.requests().len(), 1, "setup ran once for its inputs");
    assert_eq!(packages.requests()[0].headers["authorization"], "t0ken-9");

    // A variable wins over the stored token, and an emptied build folder is set up again.
    let compose = |words: &str| {
        project.compose(Compose::Plugin, words.split(' ')).env("PACKAGES_TOKEN", "t0ken-9")
    };
    let script = "rm node_modules/*; curl -s -d {} -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/v1/models -G";
    compose("run --rm -T agent").env("ANTHROPIC_API_KEY", KEY).input(script).ok();
    assert_eq!(model.requests().pop().unwrap().headers["x-api-key"], KEY);
    let logins =
        || compose("exec -T proxy find /logins -type f").env("ANTHROPIC_API_KEY", KEY).ok();
    assert_eq!(logins(), "/logins/claude/CLAUDE_CODE_OAUTH_TOKEN\n");
    project.ringwall(["login", "claude", "--forget"]).ok();
    assert_eq!(logins(), "");
    compose(CLAUDE).input("Greet").run().fails().says("Not logged in");
    assert_eq!(packages.requests().len(), 2);
    compose("down --timeout 1").ok();
    project.ringwall(["audit", "--denied"]).run().code(0).says("packages.test");
}

#[test]
fn nothing_of_ringwalls_keeps_the_projects_own_services_from_starting() {
    let (project, _packages) = web_project();
    let _model = project.hosts.https(&["api.anthropic.com"]);
    project.write("web/.env", "KEY=secret");
    project.write(".gitmodules", "");
    project.ringwall(["init", "--yes"]).ok();
    let compose = |words: &str| {
        project.compose(Compose::Plugin, words.split(' ')).env("PACKAGES_TOKEN", "t0ken-9")
    };
    let start_after = |edit: &str, agents_state: &str| {
        compose("down --timeout 0").ok();
        project.sh(edit).ok();
        let up = compose("up --detach --wait").run();
        let (states, logs) = (states(compose), compose("logs agent").run());
        assert!(
            states.contains("web:Up") && states.contains(&format!("agent:{agents_state}")),
            "{edit}: {states}{logs}"
        );
        assert_eq!(up.code == 0, agents_state == "Up", "{edit}: {up}");
        logs
    };

    let harmless = "rm -r node_modules web .gitmodules; echo '# A comment.' >> ringwall.toml
        sed -i 's/\"a.test\"/&, \"b.test\"/' ringwall.toml";
    start_after(harmless, "Up").says("allows more than was accepted").says("web/.env had gone");
    compose("exec -T agent curl -s https://b.test/").run().fails();
    assert_eq!(project.sh("find . ! -user 4321").ok(), "");

    start_after("sed -i 's/budget = 5/budget = 1/' ringwall.toml", "Exited (125)")
        .says("ringwall policy apply");
    let link = "sed -i 's/budget = 1/budget = 5/' ringwall.toml; rm .gitmodules; ln -s ~/.gitconfig .gitmodules";
    start_after(link, "Exited (125)").says(".gitmodules has become a link");
    let apply = format!("{} policy apply --yes", project.installed().display());
    start_after(
        &format!("rm .gitmodules; sed -i 's/mkdir -p/exit 9; &/' ringwall.toml; {apply}"),
        "Exited (122)",
    )
    .says("exit code 9");
    let broken_copy = "sed -i 's/exit 9; //' ringwall.toml; sed -i 's/command: redis/user: \"${WHO:-0}\"\\n    &/' compose.yaml
        sed -i 's/^publish.*/env.WHO = \"7\"/' ringwall.toml; chmod 600 db/redis.conf";
    start_after(&format!("{broken_copy}; {apply}"), "Exited (123)").says("logs copy-db");

    // A wall that cannot make the cell stays, so that the engine can start the agent and go on.
    let without_capability = "sed -i '/cap_add/d; s/^\\( *\\)RINGWALL_SERVICE.*/&\\n\\1RINGWALL_PROOF_WAIT: \"1\"/' compose.override.yaml";
    let plain = format!(
        "sed -i '/^setup/d; /^.secret/,+1d; /^..service/,$d' ringwall.toml; {apply}; {without_capability}"
    );
    start_after(&plain, "Exited (125)").says("NOT proven");
    compose("logs wall").run().says("the wall needs NET_ADMIN");
}

#[test]
fn a_plain_exec_gets_the_roots_the_placeholders_and_a_seccomp_filter() {
    let project = Project::new();
    let origin = project.hosts.https(&["a.test"]);
    project.write_policy(
        "network.allow = ['a.test']\nsecret.TOKEN.hosts = ['a.test']\nsandbox.env.MODE = 'a$b'",
    );
    project.write("calls.py", include_str!("calls.py"));
    project.ringwall(["init", "--yes"]).ok();
    let compose =
        |words: &str| project.compose(Compose::Plugin, words.split(' ')).env("TOKEN", "t0ken-9");

    // A dev container's tools start the service in this way, and then only use `exec`.
    let manual = fs::read_to_string(repository().join("docs/compose.md")).unwrap();
    let dev_container = manual.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    let dev_container: serde_json::Value = serde_json::from_str(dev_container).unwrap();
    assert_eq!(dev_container["overrideCommand"], false);
    let [file, service, folder] = ["/dockerComposeFile/0", "/service", "/workspaceFolder"]
        .map(|key| dev_container.pointer(key).unwrap().as_str().unwrap());
    let wrapper = "'echo Container started; trap \"exit 0\" 15; exec \"$$@\"; while sleep 1 & wait $$!; do :; done'";
    let written = ringwall_lab::Program::new("sed")
        .args(["-n", "/^  agent:/,/entrypoint/s/.*entrypoint: .//p"])
        .arg(project.dir.join("compose.yaml"))
        .ok();
    project.write(
        ".devcontainer/wrapped.yaml",
        format!("services:\n  {service}:\n    entrypoint: [/bin/sh, -c, {wrapper}, '-', {written}"),
    );
    compose(&format!("-f .devcontainer/{file} -f .devcontainer/wrapped.yaml up --detach --wait"))
        .ok();

    let exec = |script: &str| {
        compose(&format!("exec -T --workdir {folder} {service} sh -e")).input(script).ok()
    };
    let clients = "curl -sS -H \"Authorization: $TOKEN\" https://a.test/; echo \" $MODE\"
        node -e 'fetch(\"https://a.test/\").then(reply => console.log(reply.status))'
        printf 'url=https://a.test\\n' | git credential fill | grep password";
    assert_eq!(
        exec(clients),
        "hello from a.test\n a$b\n200\npassword=ringwall-placeholder-TOKEN\n"
    );
    assert_eq!(origin.requests()[0].headers["authorization"], "t0ken-9");
    assert_eq!(exec("python3 calls.py"), exec("/ringwall/ringwall-init enter -- python3 calls.py"));
    assert_eq!(exec("python3 calls.py"), "EPERM EPERM EPERM EPERM EPERM ENOTTY works\n");
    // No engine can give a process Landlock, and the manual says so.
    let landlock = "sh -c '(: > /dev/random) 2> /dev/null && echo none || echo Landlock'";
    assert_eq!(
        exec(&format!("{landlock}; /ringwall/ringwall-init enter -- {landlock}")),
        "none\nLandlock\n"
    );

    compose("down").ok();
    compose("up --detach proxy").without_env("TOKEN").ok();
    ringwall_lab::wait_until("the proxy's refusal", || {
        compose("logs proxy").ok().contains("TOKEN has no value: export it")
    });
}

#[test]
fn compose_follows_only_the_accepted_policy_beside_a_file_of_the_projects_own() {
    let project = Project::new();
    let _origin = project.hosts.https(&["a.test", "b.test"]);
    let own = format!(
        "version: '3.8'\nservices:\n  proxy: {{image: '{}', network_mode: none}}\n",
        image::base()
    );
    project.write("docker-compose.yml", &own);
    project.write_policy("[network]\nallow = ['a.test']");
    project.ringwall(["init", "--yes"]).run().code(0).says("docker-compose.override.yml");
    assert_eq!(project.read("docker-compose.yml"), own);
    let compose = |args: &str| project.compose(Compose::Plugin, args.split(' '));
    project.compose(Compose::Standalone, ["config"]).run().code(0).says("ringwall-agent");

    let mut up = compose("up ringwall-agent").start();
    up.wait_for("docker compose exec ringwall-agent /ringwall/ringwall-init enter");
    let fetch = || {
        compose("exec -T ringwall-agent /ringwall/ringwall-init enter -- curl -sS https://b.test/")
    };
    fetch().run().fails();
    project.ringwall(["allow", "b.test"]).run().code(0).says("in force in sandbox compose");
    fetch().run().code(0).says("hello from b.test");

    let run = || compose("run --rm -T ringwall-agent touch ran").run();
    project.write_policy("service = [{ name = 'db', port = 5432, to = 'host:5432' }]");
    run().code(125).says("ringwall policy apply");
    compose("down --volumes").ok();
    project.ringwall(["policy", "apply", "--yes"]).ok();
    run().code(125).says("the service `db` on the host needs the runner");
    assert!(!project.dir.join("ran").exists());
}

#[test]
fn a_namesake_project_shares_nothing_with_the_first() {
    let project = Project::new();
    for parent in ["one", "two"] {
        let folder = project.scratch(parent).join(project.name());
        project.write(folder.join("ringwall.toml"), "version = 1\n");
        project.ringwall(["init", "--yes"]).dir(&folder).ok();
        project
            .compose(Compose::Plugin, ["run", "--rm", "-T", "agent", "mkdir", "/home/agent/mine"])
            .dir(folder)
            .ok();
    }
    assert_eq!(
        project.containers().iter().filter(|container| container.0.contains("-wall-")).count(),
        2
    );
}
