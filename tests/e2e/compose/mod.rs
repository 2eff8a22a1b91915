//! These tests start sandboxes with Compose alone: from the user's own file, and from a committed one.

mod clone_script;
mod committed;
mod parity;
mod personal;
mod stamp;

use std::fs;
use std::net::TcpStream;

use ringwall_lab::{Container, Origin, Program, Project, image, wait_for};

const KEY: &str = "sk-ant-api03-made-up-7f3e";

/// This project has a database, a setup with a host and a secret of its own, a published page, a skill and
/// a budget. Its own services are `db` and `web`, which waits until `db` is healthy.
fn web_project() -> (Project, Origin) {
    let project = Project::new();
    let packages = project.hosts.https(&["packages.test", "a.test", "b.test"]);
    let image = image::web();
    let own = include_str!("web.yaml").replace("IMAGE", image).replace("NETWORK", project.name());
    project.write("compose.yaml", own);
    project.write("db/redis.conf", "requirepass seeded\nsave ''\n");
    project.write("package.json", "{}\n");
    project.write(".gitignore", "node_modules\n.env\n");
    project.write(
        ".ringwall/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy.\n",
    );
    project.write_policy(&include_str!("web.toml").replace("IMAGE", image));
    (project, packages)
}

/// The agent can run this in [`web_project`], and it then prints [`WEB_WORKS`].
const WEB_CHECK: &str = "cat node_modules/index.html
    redis-cli -h db -a seeded --no-auth-warning ping
    curl -s https://packages.test/ || echo no packages
    echo \"token ${PACKAGES_TOKEN:-none}\"
    tail -n 1 \"$RINGWALL_SKILLS/tidy/SKILL.md\"";
const WEB_WORKS: &str = "hello from packages.test\nPONG\nno packages\ntoken none\nBe tidy.\n";

/// Serves setup's page in the running agent, and fetches it from the published port.
fn assert_the_page_is_published(compose: impl Fn(&str) -> Program) {
    compose("exec -d agent /ringwall/ringwall-init enter -- busybox httpd -f -p 127.0.0.1:3000 -h node_modules").ok();
    let address = compose("port publish 3000").ok();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    TcpStream::connect(address.trim()).unwrap();
    let page = wait_for("the page", || {
        let fetched = Program::new("curl").args(["-fsS", "--max-time", "5", address.trim()]).run();
        (fetched.code == 0).then_some(fetched.stdout)
    });
    assert_eq!(page, "hello from packages.test\n");
}

/// Names the services whose settings, log or processes have `value`.
fn holders(containers: &[Container], value: &str) -> Vec<String> {
    let has_it = |container: &&Container| {
        let settings = container.inspect();
        let environ =
            fs::read(format!("/proc/{}/environ", settings["State"]["Pid"])).unwrap_or_default();
        format!("{settings}{}{}", container.logs(), String::from_utf8_lossy(&environ))
            .contains(value)
    };
    let mut names: Vec<_> = containers.iter().filter(has_it).map(service_of).collect();
    names.sort();
    names
}

fn service_of(container: &Container) -> String {
    let labels = &container.inspect()["Config"]["Labels"];
    labels["com.docker.compose.service"].as_str().unwrap_or_default().to_owned()
}

/// Gives the state of each service, as `ps --all` shows it.
fn states(compose: impl Fn(&str) -> Program) -> String {
    compose("ps --all --format {{.Service}}:{{.Status}}").ok()
}
