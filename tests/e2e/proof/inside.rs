//! These tests check what holds for the command once the proof has passed.

use ringwall_lab::{Agent, Project, Rig, image};

#[test]
fn each_restriction_holds_for_the_command_and_for_one_that_enters() {
    let mut rig = Rig::new();
    rig.cell.write_secret("KEY", "real-value");
    rig.cell.start("network.allow = ['*.a.test']\nsecret.KEY.hosts = ['*.a.test']");
    rig.write("restrictions.py", include_str!("restrictions.py"));
    let agent = [
        // The container's own limits are loosened here, so that each refusal is init's.
        "--security-opt=seccomp=unconfined",
        "--ulimit=core=0",
        "--tmpfs=/elsewhere:mode=1777",
        "--tmpfs=/granted:mode=1777",
        "--env=RINGWALL_WRITABLE=/missing:/granted",
        "--env=HTTPS_PROXY=http://proxy.test",
    ]
    .into_iter()
    .fold(rig.agent().image(image::tools()), Agent::with);

    let agent = agent.detach(&["run", "--", "sh", "-ec", "python3 restrictions.py; sleep 600"]);
    agent.wait_for("all held");
    assert_eq!(Agent::enter(&agent, &[], "python3 restrictions.py").ok(), "all held\n");
    // A plain `docker exec` has no Landlock, which shows that nothing else guarded this folder.
    agent.sh("touch /elsewhere/new").ok();
}

#[test]
fn the_memory_and_process_limits_bind() {
    let project = Project::new();
    project.set_policy("sandbox = { memory = '64 MiB', pids = 32 }");
    let fill = |size| format!("dd if=/dev/zero of=/dev/null bs={size} count=1");
    let script = format!("{}; echo fitted; {}", fill("8M"), fill("128M"));
    project.sandbox(&script).run().code(137).says("fitted\n");

    let ran = project.sandbox("for n in $(seq 40); do sleep 600 & echo started $n; done").run();
    ran.says("started 20").never_says("started 40").fails();
}
