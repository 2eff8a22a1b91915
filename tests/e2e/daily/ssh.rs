//! These tests enter a sandbox with the real ssh and scp.

use std::net::Ipv4Addr;

use ringwall_lab::{Namespace, Program, Project, Running, wait_until};

use super::{agents_container, project};

/// A user's settings may start with this, and ssh then ignores what later entries say of it.
const FORWARD_ALL: &str = "Host *
  ForwardAgent yes
  ForwardX11 yes
  ForwardX11Trusted yes
  RemoteForward 7001 127.0.0.1:7002
";

/// Starts a sandbox with a web server on its loopback, and writes the user's settings for ssh.
fn start(project: &Project, before: &str) -> Running {
    let entry = project.ringwall(["ssh-config"]).ok();
    project.write(project.scratch("ssh_config"), format!("{before}{entry}"));
    // OpenSSH refuses a user who has no name.
    let user = format!("user:x:{0}:{0}::{1}:/bin/sh\n", Project::USER, project.home.display());
    project.write(project.scratch("passwd"), user);
    let mut sandbox = project.sandbox("python3 -um http.server --bind 127.0.0.1 8000").start();
    sandbox.wait_for("Serving HTTP");
    sandbox
}

/// Prepares a script in which `ssh` and `scp` have those settings, and `$host` is the entry's name.
fn with_ssh(project: &Project, script: &str) -> Program {
    let start = "ssh() { command ssh -F ../ssh_config \"$@\"; }; scp() { command scp -F ../ssh_config \"$@\"; }";
    project
        .sh(&format!("{start}\n{script}"))
        .env("host", format!("{}.ringwall", project.name()))
        .env("LD_PRELOAD", "libnss_wrapper.so")
        .env("NSS_WRAPPER_PASSWD", project.scratch("passwd"))
        .env("NSS_WRAPPER_GROUP", "/etc/group")
}

#[test]
fn ssh_and_scp_enter_a_sandbox_and_their_shell_has_landlock_and_the_seccomp_filter() {
    let project = project("");
    let _sandbox = start(&project, "");
    let run = |script: &str| with_ssh(&project, script).run();
    let piped = run("echo piped | ssh $host 'cat; pwd; echo apart >&2; exit 3'");
    assert_eq!(piped.code(3).says("apart").stdout, "piped\n/workspace\n");
    run("echo 'tty; exit' | ssh -tt $host").code(0).says("/dev/pts/");
    run("head -c 5000000 /dev/urandom > ../sent
        scp ../sent $host:/tmp/file; scp $host:/tmp/file ../back; cmp ../sent ../back
        scp -O $host:/tmp/file ../old; cmp ../sent ../old")
    .code(0);

    // The engine's own exec has one filter fewer, and may look into another process, which Landlock forbids.
    let agent = agents_container(&project);
    project.write("filters", "awk '/Seccomp_filters/ { print $2 }' /proc/self/status");
    let counts =
        [agent.sh("sh /workspace/filters").ok(), run("ssh $host sh filters").code(0).stdout];
    let [plain, entered] = counts.map(|count| count.trim().parse::<u8>().unwrap());
    assert!(entered > plain, "ssh has no filter");
    project.write("peek", "grep -c HOME= /proc/$(pgrep -x python3)/environ");
    agent.sh("sh /workspace/peek").ok();
    run("ssh $host sh peek").fails().says("Permission denied");
}

#[test]
fn nothing_of_the_users_is_forwarded_into_a_sandbox_whatever_their_ssh_settings_say() {
    let project = project("");
    let _sandbox = start(&project, FORWARD_ALL);
    let namespace = Namespace::new(Ipv4Addr::LOCALHOST);
    let look = "echo \"[$SSH_AUTH_SOCK$DISPLAY]\"; grep -c :1B59 /proc/net/tcp; ssh-add -l";
    project.write("look", look);
    let script = "trap 'kill $SSH_AGENT_PID' EXIT; eval $(ssh-agent) > /dev/null
        DISPLAY=:0 ssh -vv $host sh look";
    let ran = namespace.enter(|| with_ssh(&project, script).run());
    assert_eq!(ran.stdout, "[]\n0\n", "{ran}");
    ran.says("Requesting authentication agent").says("remote port forwarding failed");

    let script =
        "exec ssh -F ../ssh_config -N -L 7003:localhost:8000 -L 7004:other.test:8000 $host";
    let _forwards = namespace.enter(|| with_ssh(&project, script).start());
    let fetch = |port| {
        namespace.program("curl").args(["-fsS", &format!("http://127.0.0.1:{port}/look")]).run()
    };
    wait_until("an editor's port", || fetch(7003).stdout == look);
    fetch(7004).fails();
}
