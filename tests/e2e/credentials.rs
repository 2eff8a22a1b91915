//! These tests check how the runner finds credentials, and that they reach the proxy and nothing
//! else.

use std::fs;

use ringwall_lab::{Compose, Container, Origin, Program, Project, Running, docker, reply};

mod first_start;
mod harnesses;
mod login;
mod person;

/// This script waits in the sandbox until the test has looked around.
const PAUSE: &str = "echo paused; read -r _";

/// Makes up a key or token that is as long as Anthropic's are.
pub(crate) fn made_up_key(prefix: &str) -> String {
    format!("{prefix}{}", "made-up-0123456789_".repeat(5))
}

/// Lists the bearer tokens that `origin` was sent.
fn tokens(origin: &Origin) -> Vec<String> {
    let requests = origin.requests();
    let sent = requests.iter().filter_map(|request| request.headers.get("authorization"));
    sent.map(|value| value.to_str().unwrap().replace("Bearer ", "")).collect()
}

fn part(project: &Project, name: &str) -> Container {
    let is_named =
        |container: &Container| container.inspect()["Name"].as_str().unwrap().ends_with(name);
    project.containers().into_iter().find(is_named).unwrap()
}

fn paused(program: Program) -> Running {
    let mut running = program.interactive().start();
    running.wait_for("paused");
    running
}

/// Looks for `value` wherever a running sandbox could have left it, but in the proxy's memory.
/// `sources` are the files on the host that it is meant to be in.
#[track_caller]
fn assert_only_the_proxy_has(project: &Project, value: &str, sources: &[&str]) {
    for container in project.containers() {
        assert!(!container.inspect().to_string().contains(value), "{}", container.0);
        assert!(!container.logs().contains(value), "{}", container.0);
    }
    let files_with =
        |script: &str| Program::new("sh").args(["-c", script, "-", value]).run().stdout;
    let pid = |name| part(project, name).inspect()["State"]["Pid"].to_string();

    let on_host = files_with(&format!("grep -rlF -e \"$1\" {}", project.scratch("").display()));
    let on_host =
        on_host.lines().filter(|file| !sources.iter().any(|source| file.ends_with(source)));
    assert_eq!(on_host.collect::<Vec<_>>(), [""; 0]);

    let writable = "tmp var/tmp dev/shm run home workspace proc/[0-9]*/environ proc/[0-9]*/cmdline";
    let inside = |name| {
        files_with(&format!("cd /proc/{}/root && grep -rlF -e \"$1\" {writable}", pid(name)))
    };
    assert_eq!(inside("agent"), "");
    assert!(inside("proxy").starts_with("run/secrets/"), "the search can find it");
    let mounts = fs::read_to_string(format!("/proc/{}/mounts", pid("proxy"))).unwrap();
    assert!(mounts.contains(" /run/secrets tmpfs ro"), "{mounts}");

    let metrics = Program::new("nsenter")
        .args(["--net", "--target", &pid("proxy"), "curl", "-fsS", "http://127.0.0.1:9464/metrics"])
        .ok();
    assert!(metrics.contains("ringwall") && !metrics.contains(value));
}

#[test]
fn values_from_each_source_reach_only_the_proxy_and_outlast_its_restart() {
    let project = Project::new();
    let origin = project.hosts.https(&["api.test"]);
    project.write(project.home.join("key.txt"), "\u{feff}value-from-file\r\n");
    project.set_policy(
        "network.allow = ['api.test']
         [secret]
         A = { hosts = ['api.test'] }
         B = { hosts = ['api.test'], file = '~/key.txt' }
         C = { hosts = ['api.test'], command = 'echo value-from-$(basename $PWD)' }",
    );
    let send = r#"for key in $A $B $C; do
        curl -fsS --retry 20 --retry-all-errors -H "Authorization: Bearer $key" https://api.test/
    done"#;
    let run = project.sandbox(&format!("echo $A; {send}; {PAUSE}; {send}"));
    let mut running = paused(run.env("A", "value-from-variable"));

    let values = ["value-from-variable", "value-from-file", "value-from-home"];
    for value in values {
        assert_only_the_proxy_has(&project, value, &["key.txt"]);
    }
    docker(["restart", "--time=0", &part(&project, "proxy").0]).ok();
    running.send("\n");
    running.finish().code(0).says("ringwall-placeholder-A").never_says("value-from");
    assert_eq!(tokens(&origin), values.repeat(2));
    assert_eq!(project.volumes(), [""; 0]);
}

#[test]
fn a_command_renews_its_secret_while_the_sandbox_runs_and_no_request_fails() {
    let project = Project::new();
    // The host takes each value that the command has printed, and says which one it was.
    let issued = project.home.join("issued");
    let origin = project.hosts.origin(&["api.test"]).serve(move |request| {
        let issued = fs::read_to_string(&issued).unwrap();
        let sent = request.headers()["authorization"].to_str().unwrap().replace("Bearer ", "");
        let number = issued.lines().position(|token| token == sent);
        std::future::ready(reply::text(number.map_or(401, |_| 200), format!("{number:?} {sent}")))
    });
    // The second run of the command fails.
    project.write(
        project.home.join("issue.sh"),
        "echo >> runs; [ $(wc -l < runs) != 2 ] || exit 7; echo renewed-$(date +%s%N) | tee -a issued",
    );
    project.set_policy(
        "network.allow = ['api.test']
         secret.KEY = { hosts = ['api.test'], command = 'sh issue.sh', refresh = '1s' }",
    );
    let script = r#"for _ in $(seq 3000); do
        said=$(curl -fsS -H "Authorization: Bearer $KEY" https://api.test/) || exit 9
        case $said in Some?2*|Some?3*|Some?4*) break; esac; sleep 0.03
    done; echo $said"#;
    let mut running = paused(project.sandbox(&format!("{script}; {PAUSE}")));
    assert_only_the_proxy_has(&project, "renewed-", &["issued", "issue.sh"]);
    running.send("\n");
    running
        .finish()
        .code(0)
        .says("keeps its last value")
        .never_says("renewed-")
        .never_says("Some(0)");
    let mut sent = tokens(&origin);
    sent.dedup();
    assert!(sent.len() >= 2 && sent.is_sorted(), "{sent:?}");
}

#[test]
fn git_offers_the_placeholder_to_a_host_that_has_a_secret_and_to_no_other() {
    let project = Project::new();
    let forge = tempfile::tempdir().unwrap();
    Program::new("git").args(["init", "-q", "--bare", "app.git"]).dir(&forge).ok();
    let ours = project.hosts.origin(&["a.git.test"]).git(&forge, "real-git-token");
    let other = project.hosts.origin(&["other.test"]).git(&forge, "real-git-token");
    project.set_policy(
        "network.allow = ['a.git.test', 'other.test']
         secret.TOKEN = { hosts = ['*.git.test'], user = 'gitlab+deploy-token-42' }",
    );
    let script = "git clone https://a.git.test/app.git /tmp/app && echo cloned
        git ls-remote https://other.test/app.git";
    let ran = project.sandbox(script).env("TOKEN", "real-git-token").run();
    ran.fails().says("cloned").says("could not read Username for 'https://other.test'");
    assert!(
        tokens(&ours)[0].starts_with("Basic Z2l0bGFiK2RlcGxveS10b2tlbi00Mj")
            && tokens(&other).is_empty()
    );
}

#[test]
fn a_secret_with_no_usable_value_stops_the_start_by_name() {
    let project = Project::new();
    project.write("key.txt", "hunter2");
    project.write(project.home.join("two.txt"), "hunter2\nuser: me\n");
    for (source, cause) in [
        ("", "its variable is not set"),
        ("file = '~/gone.txt'", "gone.txt"),
        ("file = '~/two.txt'", "several lines"),
        ("file = 'key.txt'", "in the project"),
        ("command = 'echo hunter2; exit 3'", "exit status: 3"),
        ("command = ['true']", "it is empty"),
    ] {
        project.set_policy(&format!(
            "network.allow = ['api.test']\n[secret.TOKEN]\nhosts = ['api.test']\n{source}"
        ));
        let ran = project.sandbox("echo started").run().code(125);
        ran.says("the secret TOKEN").says(cause).never_says("hunter2").never_says("started");
        assert!(project.containers().is_empty());
    }
}

#[test]
fn under_compose_a_file_is_a_compose_secret_and_a_command_is_refused() {
    let project = Project::new();
    let origin = project.hosts.https(&["api.test"]);
    project.write(project.home.join("my $key.txt"), "\u{feff}value-from-file\r\n");
    let policy = "network.allow = ['api.test']\n[secret.KEY]\nhosts = ['api.test']";
    project.set_policy(&format!("{policy}\nfile = '~/my $key.txt'"));
    project.ringwall(["init"]).ok();
    let script =
        "test ! -e /run/secrets; env; curl -fsS -H \"Authorization: Bearer $KEY\" https://api.test";
    let run =
        |version| project.compose(version, ["run", "-T", "--rm", "agent", "sh", "-ec", script]);

    for version in [Compose::Standalone, Compose::Plugin] {
        run(version).run().code(0).says("KEY=ringwall-placeholder-KEY").never_says("value-from");
        for container in project.containers() {
            assert!(!container.inspect().to_string().contains("value-from"));
        }
        project.compose(version, ["down", "--volumes", "--timeout=1"]).ok();
    }
    assert_eq!(tokens(&origin), ["value-from-file"; 2]);

    project.set_policy(&format!("{policy}\ncommand = 'echo value'"));
    run(Compose::Plugin).run().code(125).says("the secret KEY").says("`file`");
}
