//! These tests break the cluster in the middle of a step.

use std::thread::sleep;
use std::time::Duration;

use ringwall_lab::{Running, Team, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Ledger, PAUSING, assert_landed, name_of, node_of, process_of, team_with_agent};

/// A pod leaves a dead node soon after the cluster has noticed.
const IMPATIENT: &str =
    "tolerations = [{ key = 'node.kubernetes.io/unreachable', effect = 'NoExecute', time = '1s' }]";

/// Starts the unit, and returns once its agent has paused and its first commit is on this machine.
fn paused(settings: &str) -> (Team, Ledger, Running, Value) {
    let (team, ledger) = team_with_agent(settings, PAUSING);
    let mut work = team.ringwall("work 1").start();
    ledger.await_pause(1, &mut work);
    let pod = team.pod("implementer");
    let find = format!("find {} -path '*/clone/first'", team.state().display());
    wait_until("the first commit to be collected", || !team.sh(&find).run().stdout.is_empty());
    (team, ledger, work, pod)
}

#[test]
#[ignore = "tests/cluster runs it"]
fn a_step_goes_on_through_a_restart_of_the_api_server() {
    let (team, ledger, work, _) = paused("");
    team.cluster.set_api_server(false);
    ledger.release();
    sleep(Duration::from_secs(20));
    team.cluster.set_api_server(true);
    work.finish().code(0).never_says("runs again");
    assert_landed(&team);
    assert_eq!(ledger.count("/start"), 1);
}

#[test]
#[ignore = "tests/cluster runs it"]
fn a_step_goes_on_through_a_connection_that_dies_in_silence() {
    let (team, ledger, work, _) = paused("");
    // Only the runner's present connections are dropped, so nothing tells either end.
    let script = r#"
        ports=$(ss -Htnp 'dport = :443' | awk '/"ringwall"/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
        nft "table ip silence { chain input { type filter hook input priority 0; tcp sport { $ports } drop; tcp dport { $ports } drop; }; }""#;
    team.cluster.program(["sh", "-ec", script]).ok();
    ledger.release();
    let ran = work.finish();
    team.cluster.program(["nft", "delete table ip silence"]).ok();
    ran.code(0).never_says("runs again");
    assert_landed(&team);
    assert_eq!(ledger.count("/start"), 1);
}

#[test]
#[ignore = "tests/cluster runs it"]
fn a_step_whose_node_loses_power_runs_again_on_the_other_with_the_commits_so_far() {
    let (team, ledger, mut work, pod) = paused(IMPATIENT);
    let first = team
        .kubectl(&format!("exec {} --container agent -- git rev-parse HEAD", name_of(&pod)))
        .ok();
    team.cluster.set_power(node_of(&pod), false);
    ledger.await_pause(2, &mut work);
    ledger.release();
    let ran = work.finish();
    team.await_empty();
    team.cluster.set_power(node_of(&pod), true);
    ran.code(0).says("runs again");
    assert_landed(&team);
    team.git(["merge-base", "--is-ancestor", first.trim(), "feature-0001-answer"]);
}

#[test]
fn a_step_runs_again_after_an_eviction_or_a_killed_wall_and_goes_on_after_a_killed_proxy() {
    let (team, ledger, mut work, pod) = paused("");
    let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name_of(&pod) } });
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", team.name(), name_of(&pod));
    team.kubectl(&format!("create --raw {path} --filename -")).input(eviction.to_string()).ok();
    work.wait_for("runs again (1 of 2)");

    for (time, part) in [(2, "wall"), (3, "serve")] {
        wait_until("the agent to start again", || ledger.count("/start") == time);
        let pod = team.pod("implementer");
        let process = process_of(&team, &pod, "wall", &format!("/ringwall/ringwall-proxy {part}"));
        team.cluster.on(node_of(&pod), &format!("kill -KILL {process}")).ok();
    }
    ledger.release();
    work.finish().code(0).says("runs again (2 of 2)");
    assert_landed(&team);
    assert_eq!(ledger.count("/start"), 3);
}

#[test]
fn an_answer_whose_commits_were_lost_with_the_pod_does_not_count() {
    // The first agent's last commit is not among those that are collected as they come.
    let script = r#"
        if [ ! -e first ]; then put first once; fi
        curl -fsS https://ledger.test/pause
        git config core.logAllRefUpdates false; rm -rf .git/logs
        put second done
        end"#;
    let (team, ledger) = team_with_agent("", script);
    let mut work = team.ringwall("work 1").start();
    ledger.await_pause(1, &mut work);
    let pod = team.pod("implementer");
    let find = format!("find {} -path '*/clone/first'", team.state().display());
    wait_until("the first commit to be collected", || !team.sh(&find).run().stdout.is_empty());
    // The runner now waits for the agent's container to end, with the answer in its log.
    let first_process =
        process_of(&team, &pod, "agent", "/ringwall/ringwall-init pod attend --after");
    team.cluster.on(node_of(&pod), &format!("kill -STOP {first_process}")).ok();
    ledger.release();
    let has_order = format!("exec {} --container keeper -- ls /pod/orders/end", name_of(&pod));
    wait_until("the order to end", || team.kubectl(&has_order).run().code == 0);
    work.signal(Signal::KILL);
    work.finish().code(137);
    team.kubectl(&format!("delete pod {} --force", name_of(&pod))).ok();

    team.ringwall("work 1").run().code(0).says("lost before its work was back");
    assert_landed(&team);
    assert_eq!(ledger.count("/start"), 2);
}
