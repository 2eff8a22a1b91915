//! These tests check how init handles exit codes, signals, orphans and the terminal.

use ringwall_lab::{Agent, Program, Rig, docker, engine_variable, image, wait_until};

#[test]
fn exit_codes_are_passed_on_as_a_shell_would() {
    let rig = Rig::start("");
    let agent = rig.agent().image(image::base());
    agent.sh("exit 7").run().code(7);
    agent.sh("kill -KILL $$").run().code(137);
    agent.init(&["run", "--", "no-such-program"]).run().code(127).says("no-such-program");
    agent.init(&["run", "--", "/etc/passwd"]).run().code(126);
    agent.init(&["run", "--no-such-flag"]).run().code(125);
}

#[test]
fn signals_reach_the_command_and_orphans_are_reaped() {
    let rig = Rig::start("");
    let script = r#"
        trap 'echo got USR1' USR1; trap 'exit 3' TERM
        orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
        while [ -e "/proc/$orphan" ]; do sleep 0.05; done
        grep -q 'SigBlk:.0*$' /proc/self/status && echo reaped
        while :; do sleep 0.05; done"#;
    let agent = rig.agent().image(image::base()).detach(&["run", "--", "sh", "-c", script]);
    agent.wait_for("reaped");
    docker(["kill", "--signal=USR1", &agent.0]).ok();
    agent.wait_for("got USR1");
    docker(["kill", "--signal=TERM", &agent.0]).ok();
    assert_eq!(docker(["wait", &agent.0]).ok(), "3\n");
}

#[test]
fn features_gives_the_version_of_landlock_and_whether_seccomp_works() {
    let features = Rig::new().agent().init(&["features"]).run().code(0).json();
    assert!(features["landlock"].as_u64() >= Some(1) && features["seccomp"] == true, "{features}");
}

#[test]
fn a_stop_ends_init_while_it_still_waits_for_the_proxy() {
    let rig = Rig::new();
    let agent = rig.agent().detach(&["run"]);
    let status = format!("/proc/{}/status", agent.inspect()["State"]["Pid"]);
    wait_until("init to confine itself", || {
        let status = std::fs::read_to_string(&status).unwrap();
        status.contains("ringwall-init") && !status.contains("Seccomp_filters:\t1\n")
    });
    docker(["kill", "--signal=TERM", &agent.0]).ok();
    assert_eq!(docker(["wait", &agent.0]).ok(), "143\n");
}

#[test]
fn wait_stays_for_those_who_enter_and_runs_a_shell_on_a_pipe() {
    let rig = Rig::start("sandbox.env = { COLOUR = 'green' }");
    let agent = rig.agent().image(image::base());
    let piped = agent.clone().with("--interactive").init(&["wait"]).input("echo $COLOUR");
    assert_eq!(piped.ok(), "green\n");

    let waiting = agent.with("--env=RINGWALL_SERVICE=box").detach(&["wait"]);
    waiting.wait_for("docker compose exec box /ringwall/ringwall-init enter");
    assert_eq!(Agent::enter(&waiting, &[], "echo $COLOUR; exit 9").run().code(9).stdout, "green\n");
    Agent::enter(&waiting, &[], "rm -r /tmp/.ringwall; mkfifo /tmp/.ringwall").ok();
    Agent::enter(&waiting, &[], "true").run().code(0).says("roots are not trusted");
    Agent::enter(&waiting, &["--user=0"], "echo ran").run().code(125).never_says("ran\n");
    docker(["kill", "--signal=TERM", &waiting.0]).ok();
    assert_eq!(docker(["wait", &waiting.0]).ok(), "0\n");
}

#[test]
fn a_terminal_has_job_control_and_ctrl_z_cannot_strand_it() {
    let rig = Rig::start("");
    let agent = rig.agent().image(image::base()).with("-it");
    let on_terminal = |args| {
        let words: Vec<_> = agent.words(args).iter().map(|word| format!("'{word}'")).collect();
        let line = format!("docker {}", words.join(" "));
        let script = Program::new("script").args(["--quiet", "--return", "--command", &line]);
        script.arg("/dev/null").envs(engine_variable()).interactive().start()
    };
    // The terminal echoes what is typed, so each awaited word is put together by the shell.
    let mut shell = on_terminal(&["run"]);
    shell.wait_for("/workspace$");
    shell.send("sh -c 'echo job $((1+1)); exec sleep 600'\n");
    shell.wait_for("job 2");
    shell.send("\x1a");
    shell.wait_for("Stopped");
    shell.send("kill -KILL %1; sh -c 'echo job $((1+2)); exec sleep 600'\n");
    shell.wait_for("job 3");
    shell.send("\x03");
    shell.wait_for("^C");
    shell.send("exit $?\n");
    shell.finish().code(130).says("\x1b[32mpass").never_says("no job control");

    let script = "trap \"echo resumed\" CONT; echo started; while :; do read -r line; done";
    let mut alone = on_terminal(&["run", "--", "sh", "-c", script]);
    alone.wait_for("started");
    alone.send("\x1a");
    alone.wait_for("resumed");
    alone.send("\x03");
    alone.finish().code(130);
}
