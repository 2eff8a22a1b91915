use std::time::Duration;

use super::{assert_tidy, git, project, ringwall, run, status};

/// This script serves on a port of its own and waits for the other sandboxes to do so. Then it
/// looks for their work and their ports.
const SCRIPT: &str = r#"
    commit "own-$N"; echo "$N" >"/tmp/own-$N"; echo "$N" >~/"own-$N"
    python3 -m http.server "800$N" >/dev/null 2>&1 &
    timeout 300 sh -c "until curl -sf localhost:800$N/own-$N; do sleep 0.5; done"
    echo serving; read _
    for port in 1 2 3 4 5 6 7 8; do
        if curl -sf -o /dev/null "localhost:800$port"; then echo "port $port"; fi
    done
    find / -path /proc -prune -o -path /usr -prune -o -name 'own-*' -print 2>/dev/null | sort
    git log --all --format=%s --grep own-; read _
"#;

#[test]
fn eight_units_run_at_once_see_only_their_own_work_and_ports_and_land_on_their_own_branches() {
    let project = project("");
    for _ in 1..=8 {
        ringwall(&project, "unit new Part --kind task").ok();
    }
    project.commit("Add units");
    let start = |n: u32| {
        let program = run(&project, &n.to_string(), &format!("N={n}{SCRIPT}"));
        program.interactive().patience(Duration::from_secs(400)).start()
    };
    let mut all: Vec<_> = (1..=8).map(start).collect();
    all.iter_mut().for_each(|running| running.wait_for("serving"));
    assert_eq!(status(&project)["sandboxes"].as_array().unwrap().len(), 8);

    // A sandbox that ended would take its port with it, so none ends until all have looked.
    all.iter_mut().for_each(|running| running.send("\n"));
    all.iter_mut().for_each(|running| running.wait_for("Add own-"));
    all.iter_mut().for_each(|running| running.send("\n"));
    for (n, running) in (1..).zip(all) {
        let seen = format!(
            "agent\nserving\nport {n}\n/home/agent/own-{n}\n/tmp/own-{n}\n/workspace/own-{n}\n\
             Add own-{n}\n"
        );
        assert_eq!(running.finish().code(0).stdout, seen);
        let landed = git(&project, &format!("diff --name-only main task-000{n}-part"));
        assert_eq!(landed, format!("own-{n}"));
    }
    assert_tidy(&project);
}

#[test]
fn a_running_branch_refuses_a_second_run_takes_a_confined_shell_and_lands_when_stopped() {
    let project = project("");
    let other = project.sibling("bystander", "sleep 600");
    const FILTERS: &str = "grep ^Seccomp_filters /proc/self/status";
    let script = format!("commit a; {FILTERS}; echo working; sleep 600");
    let mut running = run(&project, "--branch work", &script).start();
    running.wait_for("working");
    run(&project, "--branch work", "true").run().code(125).says("ringwall connect work");
    ringwall(&project, "status").run().code(0).says("work").says("running");
    ringwall(&project, "clean --force").run().code(0).says("in use");

    // Init applies all of its confinement or none, and the filters can be counted.
    let script = format!("cat a; {FILTERS}; exit 9");
    let joined = ringwall(&project, "connect work -- sh -c").arg(script).run().code(9).stdout;
    let first = running.stdout().replace("working\n", "");
    assert_eq!(joined, format!("agent\n{first}"));
    let agent = project
        .containers()
        .into_iter()
        .find(|container| container.sh("test -e /workspace/a").run().code == 0);
    assert_ne!(agent.unwrap().sh(FILTERS).ok(), first);
    ringwall(&project, "connect nothing -- true").run().code(125).says("only for work");

    ringwall(&project, "stop").run().code(0).says("Stopped work");
    assert_eq!(git(&project, "show work:a"), "agent");
    running.finish().fails().says("Landed 1 commit");
    ringwall(&project, "clean").ok();
    assert_eq!(other.inspect()["State"]["Running"], true);
    assert_eq!(project.containers().len(), 1);
}

#[test]
fn two_projects_of_one_name_share_nothing_under_a_long_state_path_with_spaces() {
    let project = project("");
    let twin = project.scratch("elsewhere").join(project.name());
    project.program("git").args(["clone", "--quiet", "."]).arg(&twin).ok();
    let state = project.scratch(format!("my state, {}", "long ".repeat(40)));
    let on = |script| run(&project, "--yes --branch work", script).env("XDG_STATE_HOME", &state);

    let script = "touch ~/first draft; commit a; echo working; read _";
    let mut first = on(script).interactive().start();
    first.wait_for("working");
    on("test ! -e ~/first; test ! -e draft; commit b").dir(&twin).ok();
    first.send("\n");
    first.finish().code(0);
    assert_eq!(git(&project, "diff --name-only main work"), "a");
    assert_eq!(project.sh("git diff --name-only main work").dir(twin).ok(), "b\n");
}
