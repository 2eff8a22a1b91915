//! These tests take the runner away from a step.

use ringwall_lab::{image, wait_until};
use rustix::process::Signal;

use super::{PAUSING, assert_landed, name_of, team_with_agent};
use crate::pipeline::list;

#[test]
fn a_new_runner_adopts_a_step_that_went_on_and_its_agent_is_started_once() {
    let (team, ledger) = team_with_agent("", PAUSING);
    team.install(&["--pods", "1"]);
    // The orphan will fill the quota, and an image that goes by its tag would need a pod to be looked at.
    let tagged = team.pushed_tag(image::small());
    team.set_policy(&team.read("ringwall.toml").replace(image::small(), &tagged));
    team.commit("Name the image by its tag");
    let mut work = team.ringwall("work 1").start();
    ledger.await_pause(1, &mut work);
    wait_until("the output so far", || team.ringwall("logs 1").ok().contains("before the pause"));
    work.signal(Signal::KILL);
    work.finish().code(137);

    // The second runner finds the agent at work, and the third finds its answer waiting.
    let mut second = team.ringwall("work 1").start();
    second.wait_for("Adopted the sandbox");
    second.signal(Signal::KILL);
    second.finish().code(137);
    ledger.release();
    let exec = format!(
        "exec {} --container agent -- git log --oneline",
        name_of(&team.pod("implementer"))
    );
    wait_until("the second commit", || team.kubectl(&exec).ok().contains("Write second"));
    team.ringwall("work 1").run().code(0).says("Adopted the sandbox");

    let receipt = assert_landed(&team);
    assert_eq!([ledger.count("/start"), ledger.count("/pause")], [1, 1]);
    let step =
        list(&receipt["steps"]).iter().find(|step| step["stage"]["name"] == "implement").unwrap();
    assert_eq!(list(&step["sandboxes"]).len(), 1);
    assert_eq!(team.ringwall("logs 1").ok().matches("before the pause").count(), 1);
}

#[test]
fn a_sandbox_whose_runner_stays_away_loses_its_network_and_then_ends() {
    let script = r#"
        put first once
        until curl -fs --max-time 2 https://ledger.test/beat; [ $? != 0 -a -e /tmp/away ]; do sleep 0.2; done
        touch /tmp/offline
        sleep 600"#;
    let (team, ledger) = team_with_agent("offline_after = '30s'\nend_after = '60s'", script);
    let mut work = team.ringwall("work 1").start();
    wait_until("the agent's traffic", || ledger.count("/beat") > 0 || work.has_ended());
    let pod = team.pod("implementer");
    let inside = |command: &str| {
        team.kubectl(&format!("exec {} --container agent -- {command}", name_of(&pod))).run().code
    };
    work.signal(Signal::KILL);
    work.finish().code(137);
    inside("touch /tmp/away");
    wait_until("the agent to be offline, and alive", || inside("ls /tmp/offline") == 0);
    wait_until("the proxy to say so", || {
        team.kubectl(&format!("logs {} --container wall", name_of(&pod)))
            .ok()
            .contains("has no network")
    });
    let beats = ledger.count("/beat");
    assert_ne!(inside("curl -fs --max-time 2 https://ledger.test/beat"), 0);
    wait_until("the pod to end", || {
        team.pods().iter().all(|pod| pod["status"]["phase"] == "Failed")
    });
    team.await_empty();
    assert_eq!(ledger.count("/beat"), beats);
}

#[test]
#[ignore = "tests/cluster runs it"]
fn a_step_that_waits_to_be_adopted_is_ended_by_stop_and_by_a_new_policy() {
    let (team, ledger) = team_with_agent("", PAUSING);
    team.hosts.https(&["other.test"]);
    for (time, line) in (1..).zip(["allow other.test", "stop r1"]) {
        let mut work = team.ringwall("work 1").start();
        ledger.await_pause(time, &mut work);
        work.signal(Signal::KILL);
        work.finish().code(137);
        team.ringwall("status").run().code(0);
        assert_eq!(team.pods().len(), 1);
        team.ringwall(line).run().code(0);
        team.await_empty();
    }
    ledger.release();
    team.ringwall("work r1").run().code(0);
    assert_landed(&team);
}
