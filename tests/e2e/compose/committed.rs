//! These tests follow a colleague who has only git and Docker.

use ringwall_lab::model::{in_order, say, shell};
use ringwall_lab::{Colleague, Project, docker, image, wait_until};

use super::{
    KEY, WEB_CHECK, WEB_WORKS, assert_the_page_is_published, holders, states, web_project,
};

const CLAUDE: &str =
    "run --rm -T agent claude -p --dangerously-skip-permissions --model claude-sonnet-4-5";

fn small_project(policy: &str) -> Project {
    let project = Project::new();
    project.write_policy(&format!("{policy}\nsandbox.image = '{}'", image::small()));
    project
}

#[test]
fn a_colleague_with_docker_alone_gets_the_whole_sandbox() {
    let (project, packages) = web_project();
    let turns = [
        shell("env | grep KEY > hello.txt; git add hello.txt; git commit -m Greet"),
        say("It is done."),
    ];
    project.hosts.origin(&["api.anthropic.com"]).model(KEY, in_order(turns));
    project.write(
        project.home.join(".config/ringwall/skills/own/SKILL.md"),
        "---\nname: own\ndescription: Mine.\n---\n",
    );
    project.share_with(|init| init.env("ANTHROPIC_API_KEY", KEY)).code(0).says("Commit them");
    let file = project.read("compose.override.yaml");
    for own in [&*project.scratch("").to_string_lossy(), "4321:", KEY] {
        assert!(!file.contains(own), "{own}");
    }
    for image in file.lines().filter_map(|line| line.trim().strip_prefix("image: ")) {
        assert!(image.contains("@sha256:"), "{image}");
        docker(["image", "inspect", image.trim_matches('"')]).run().fails();
    }
    std::fs::remove_dir_all(&project.home).unwrap();

    let colleague = Colleague::new(&project, "colleague", "-clone");
    let compose = |words: &str| {
        colleague.compose(words).env("ANTHROPIC_API_KEY", KEY).env("PACKAGES_TOKEN", "t0ken-9")
    };
    compose("up --detach --wait").without_env("RINGWALL_USER").run().fails();
    let states = states(compose);
    assert!(states.contains("agent:Exited (121)") && states.contains("web:Up"), "{states}");
    compose("logs agent").run().says("RINGWALL_USER=5678:5678");

    compose("up --detach --wait").ok();
    compose("logs agent").run().says("The sandbox is proven.");
    assert_eq!(packages.requests()[0].headers["authorization"], "t0ken-9");
    let inside =
        |script| compose("exec -T agent /ringwall/ringwall-init enter -- sh").input(script).ok();
    assert_eq!(inside(WEB_CHECK), WEB_WORKS);
    assert_eq!(inside("ls /skills; git config user.name"), "tidy\nA Colleague\n");
    assert_the_page_is_published(compose);
    assert_eq!(holders(&colleague.containers(), KEY), ["proxy"]);
    assert_eq!(holders(&colleague.containers(), "t0ken-9"), ["setup-proxy"]);

    compose(CLAUDE).input("Greet").run().code(0).says("It is done.").never_says(KEY);
    assert_eq!(packages.requests().len(), 1, "setup's inputs have not changed");
    compose("run --rm land").run().code(0).says("git merge ringwall/main");
    let merged = colleague.sh(
        "git merge -q ringwall/main; cat hello.txt; git log -1 --format=%an; find . ! -user 5678",
    );
    assert_eq!(
        merged.ok(),
        "ANTHROPIC_API_KEY=ringwall-placeholder-ANTHROPIC_API_KEY\nA Colleague\n"
    );

    colleague.sh("sed -i 's/budget = 5.0/budget = 0.000001/' ringwall.toml").ok();
    compose(CLAUDE).input("Greet").run().fails().says("budget");

    compose("down --timeout 1").ok();
    compose("run --rm audit").run().code(0).says("packages.test").says("Setup was refused nothing");
    let verified = compose("run --rm audit verify").run().code(0).says("The agent's log is intact");
    let head = verified.stdout.lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
    let log = format!("--volume={}-clone_ringwall-log:/log", project.name());
    let edit = |script| {
        docker([
            "run",
            "--rm",
            "--network=none",
            &log,
            image::base(),
            "sed",
            "-i",
            script,
            "/log/audit.jsonl",
        ])
        .ok()
    };
    edit("$d");
    compose(&format!("run --rm audit verify --head {head}")).run().code(1);
    edit("s/packages.test/packages.tost/");
    compose("run --rm audit verify").run().code(1).says("ALTERED");
}

#[test]
fn an_agent_can_change_no_file_that_compose_reads() {
    let project = small_project("network.allow = ['a.test']");
    let origin = project.hosts.https(&["a.test", "b.test"]);
    project.share().code(0);
    let colleague = Colleague::new(&project, "colleague", "-clone");
    colleague
        .sh("echo MY_TOKEN=s3cret > .env; git remote set-url origin https://me:s3cret@git.test/")
        .ok();
    let checkout = || colleague.sh("find . -type f -exec sha256sum {} + | sort").ok();
    let (before, settings) = (checkout(), colleague.compose("config").ok());
    let run = |script: &str| colleague.compose("run --rm -T agent").input(script).run().code(0);

    // The agent tries every mount, in case one leads to the checkout.
    let attempt = "grep -rls s3cret /workspace /ringwall/given /steps /checkout
        for top in $(cut -d ' ' -f 5 /proc/self/mountinfo | grep -v '^/proc'); do (
            cd $top && sed -i s/a.test/b.test/ ringwall.toml
            for name in compose docker-compose; do for ending in yaml yml override.yaml override.yml; do
                echo 'services: {agent: {privileged: true}}' > $name.$ending
            done; done
            echo COMPOSE_FILE=compose.yml > .env; echo {} > .ringwall/seccomp.json
            mkdir -p src && cp compose.yml src
        ) 2> /dev/null; done
        git add --all && git commit -qm Widen && echo committed";
    assert_eq!(run(attempt).stdout, "committed\n");
    colleague.compose("down").ok();
    colleague.compose("up --detach --wait").ok();
    assert_eq!((checkout(), colleague.compose("config").ok()), (before, settings));
    assert_eq!(
        run("curl -s https://a.test/; curl -s https://b.test/; true").stdout,
        "hello from a.test\n"
    );
    assert!(!origin.saw("b.test"));

    let landed = colleague.compose("run --rm land").run().code(3);
    landed
        .says("  compose.override.yml")
        .says("  src/compose.yml")
        .says("  .env")
        .says("  ringwall.toml");
    colleague
        .sh("git rev-parse --verify ringwall-held/main; ! git rev-parse -q --verify ringwall/main")
        .ok();

    // The colleague's own edit and commit do count.
    run("git reset -q --hard origin/main");
    colleague.sh("sed -i s/a.test/b.test/ ringwall.toml; echo mine > note; git add note; git commit -qm Note").ok();
    assert_eq!(
        run("cat note; curl -s https://a.test/; curl -s https://b.test/").stdout,
        "mine\nhello from b.test\n"
    );
    // A sandbox that runs follows the checkout's policy, or none.
    let reaches = |host| {
        colleague.compose(&format!("exec -T agent curl -s --max-time 2 https://{host}/")).run().code
            == 0
    };
    assert!(reaches("b.test"));
    colleague.sh("sed -i s/allow/alow/ ringwall.toml").ok();
    colleague.compose("run --rm -T agent true").run().code(121).says("unknown key `alow`");
    wait_until("the proxy's end", || !reaches("b.test"));
    colleague.sh("sed -i 's|alow.*|rule = [{ host = \"b.test\", requests = [\"GET /a\"] }]|' ringwall.toml").ok();
    let limited = run("curl -fs https://b.test/a; curl -fs https://b.test/b || echo refused");
    assert_eq!(limited.stdout, "hello from b.test\nrefused\n");

    colleague.sh("sed -i '1i sandbox.publish = [3000]' ringwall.toml").ok();
    run("true").says("the Compose file is out of date");
    colleague.sh("sed -i '1i sandbox.pids = 50' ringwall.toml").ok();
    colleague.compose("down").ok();
    colleague.compose("up --detach --wait").run().fails();
    assert!(states(|words| colleague.compose(words)).contains("agent:Exited (125)"));
    colleague.compose("logs agent").run().says("FAIL  limits");
}

#[test]
fn two_checkouts_run_at_once_and_share_nothing() {
    let project = small_project("sandbox.publish = [3000]");
    // The policy allows no host, so each proxy may have its project's own network.
    project.share_with(|init| init.without_env("RINGWALL_NETWORK")).code(0);
    let [one, two] = ["one", "two"].map(|home| Colleague::new(&project, home, "-clone"));
    one.compose("up --detach --wait").ok();
    let inside = |who: &Colleague, script: &str| who.compose("exec -T agent sh").input(script).ok();
    inside(&one, "touch /workspace/mine ~/mine; curl -s https://one.test/ || true");

    two.compose("run --rm -T agent true").run().fails();
    two.compose("logs prepare").run().says("COMPOSE_PROJECT_NAME");
    two.compose("run --rm land").run().fails();
    two.sh(&format!("echo COMPOSE_PROJECT_NAME={}-two > .env", project.name())).ok();
    two.compose("up --detach --wait").ok();

    let list = "ls -d /workspace/mine ~/mine 2> /dev/null | wc -l";
    assert_eq!([inside(&one, list), inside(&two, list)], ["2\n", "0\n"]);
    one.compose("run --rm audit").run().says("one.test");
    two.compose("run --rm audit").run().code(0).never_says("one.test");
    let parts = |who: &Colleague| {
        let mut parts = vec![who.compose("port publish 3000").ok()];
        for settings in who.containers().iter().map(|container| container.inspect()) {
            let volumes = settings["Mounts"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|mount| mount["Name"].as_str());
            let networks = settings["NetworkSettings"]["Networks"].as_object().unwrap().keys();
            parts.extend(
                volumes.map(str::to_owned).chain(networks.filter(|name| *name != "none").cloned()),
            );
        }
        parts
    };
    let (ones, twos) = (parts(&one), parts(&two));
    assert!(ones.len() > 10 && ones.iter().all(|part| !twos.contains(part)), "{ones:?} {twos:?}");

    two.compose("run --rm land").run().code(0);
    two.compose("down --volumes").ok();
    assert!(project.volumes().iter().all(|volume| !volume.contains("-two_")));
    assert_eq!(inside(&one, list), "2\n");
}
