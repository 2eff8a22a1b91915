//! These tests install tools in a sandbox. Those of cargo and Go are in `init`, which has their image.

use ringwall_lab::{Project, docker, image};

use super::project;
use crate::egress::registries;

#[test]
fn tools_install_in_the_home_and_are_on_path_in_the_next_sandbox_and_its_login_shell() {
    let project = project(
        "network.allow = ['packages.test']\nsandbox.env.PATH = '/usr/local/bin:/usr/bin:/bin'",
    );
    registries(&project.hosts, &project.scratch("registries"));
    let install = "gh --version; yarn --version
        npm install --global --no-audit --registry https://packages.test/npm/ greeting
        uv tool install --default-index https://packages.test/pip/ greeting
        pip install --index-url https://packages.test/pip/ pytest";
    project.sandbox(install).ok();
    let tools = "npm-greeting; pip-greeting; pytest --version";
    let ran = project.sandbox(&format!("{tools}; bash -lec '{tools}'")).run().code(0);
    assert_eq!(ran.stdout.matches("hello from").count(), 4);
}

#[test]
fn sudo_and_apt_say_what_to_write_in_the_policy() {
    let project = project("");
    let script = "sudo apt-get install -y jq postgresql-client || echo \"apt $?\"
        sudo touch /etc/new 2>&1 | grep -c 'packages = '; sudo echo plain";
    let ran = project.sandbox(script).run().code(0);
    assert!(ran.stdout.ends_with("apt 100\n1\nplain\n"), "{ran}");
    ran.says("packages = [\"jq\", \"postgresql-client\"]");
}

#[test]
fn the_time_zone_and_the_locale_are_the_hosts() {
    let project = project("");
    let script =
        "git commit --quiet --allow-empty --message Here; git log -1 --format=%ad --date=format:%z
        date --date 2020-03-01 +%B; node -p 'new Date(0).getHours()'";
    let run = project.sandbox(script).env("TZ", "Asia/Kolkata").env("LANG", "de_DE.UTF-8");
    assert_eq!(run.ok(), "+0530\nM\u{e4}rz\n5\n");
}

#[test]
fn an_image_with_no_shell_starts_without_the_locale_and_with_gits_settings_read_only() {
    let project = Project::new();
    let name = format!("{}-bare", project.name());
    docker(["run", "--network=none", "--name", &name, image::base(), "rm", "/bin/sh", "/bin/cat"])
        .ok();
    docker(["commit", &name, &name]).ok();
    docker(["rm", &name]).ok();
    project.set_policy(&format!("sandbox.image = '{name}'"));
    let run = |arguments: &[&str]| {
        project.ringwall(["run", "--"]).args(arguments).env("LANG", "de_DE.UTF-8").run()
    };
    run(&["env"]).code(0).says("HOME=/home/agent").never_says("de_DE");
    run(&["touch", ".git/config"]).code(1).says("Read-only");
}
