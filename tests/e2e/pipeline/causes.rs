//! A failure has its true cause, and a fault of the machine costs no round.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringwall_lab::{Program, Project, Running, SmallDisk, docker, image, reply, wait_until};
use serde_json::Value;

use super::crashes::ledger;
use super::real::KEYS;
use super::{PATIENCE, add_units, list, receipt, ringwall, set_agent, steps, text};

/// This harness prints what Claude Code prints, and so reports a cost. It calls the ledger only in
/// a project that has the file `uses-ledger`.
const PRICED_HARNESS: &str = r#"
[harness.priced]
base = 'claude'
command = ['sh', '-ec', '''
[ ! -e uses-ledger ] || curl -fsS https://ledger.test/step
echo 42 > answer; git add answer; git commit --quiet --message Answer
printf '%s\n' '{"type": "result", "subtype": "success", "total_cost_usd": 0.25, "result": "```json\n{\"outcome\": \"done\"}\n```"}'
''']"#;

/// Runs `line`, which must fail with `code`, and gives the errors of its run.
#[track_caller]
fn errors_of(project: &Project, line: &str, code: i32) -> Value {
    ringwall(project, line).run().code(code);
    ringwall(project, "status --json").run().code(0).json()["errors"].take()
}

#[track_caller]
fn assert_cause(errors: &Value, cause: &str, reason: &str, advice: &str) {
    assert_eq!(errors["cause"], cause, "{errors}");
    assert!(text(&errors["reason"]).contains(reason), "{errors}");
    assert!(text(&errors["advice"]).contains(advice), "{errors}");
}

/// Runs a command of `docker` on one part of the project's only sandbox.
fn strike(project: &Project, command: &str, part: &str) {
    let container = project.containers().into_iter().find(|container| container.0.ends_with(part));
    docker(command.split(' ')).arg(container.unwrap().0).ok();
}

#[test]
fn a_lack_of_memory_or_processes_is_named_with_its_key_and_costs_no_round() {
    let project = Project::new();
    let policy = r#"sandbox = { memory = '64 MiB', pids = 64 }
        [[gate]]
        name = 'unit'
        run = '''
            case ${RINGWALL_UNIT#*-} in
            hungry) echo filling; dd if=/dev/zero of=/dev/null bs=128M count=1 || exit 1 ;;
            crowded) for n in $(seq 99); do sleep 600 & done ;;
            pretends) echo 'Out of memory: Killed process'; kill -KILL $$ ;;
            recovers) exec 2>/dev/null; dd if=/dev/zero of=/dev/null bs=128M count=1 || true
                for n in 1 2 3 4; do printf .; sleep 0.1; done; printf ' 4 passed\nlast words' ;;
            esac'''"#;
    set_agent(&project, policy, "dd if=/dev/zero of=/dev/null bs=128M count=1; end");
    add_units(&project, &["hungry", "crowded", "pretends", "recovers"]);

    let errors = errors_of(&project, "agent implementer 1", 1);
    assert_cause(&errors, "memory", "64 MiB", "`memory`");
    assert_eq!(receipt(&project, "r1")["steps"][0]["launches"], 1);

    assert_cause(&errors_of(&project, "agent gates 1", 1), "memory", "filling", "`memory`");
    assert_cause(&errors_of(&project, "agent gates 2", 1), "processes", "64 processes", "`pids`");
    assert_eq!(["r2", "r3"].map(|run| steps(&receipt(&project, run))), ["gates:-"; 2]);

    ringwall(&project, "agent gates 3").run().code(1);
    assert_eq!(steps(&receipt(&project, "r4")), "gates:sent_back", "it only said so");
    ringwall(&project, "agent gates 4").run().code(0);
    ringwall(&project, "logs").run().code(0).says(".... 4 passed\n").says("last words");
    ringwall(&project, "analyze failures").run().says("memory: 2").says("processes: 1");

    project.set_policy("sandbox = { memory = '64 MiB', setup = 'tail /dev/zero' }");
    project.sandbox("true").run().code(125).says("ran out of memory").says("`memory`");
    assert!(project.containers().is_empty());
}

#[test]
fn a_gate_whose_sandbox_is_killed_runs_again_but_not_for_ever_and_no_other_gate_does() {
    let project = Project::new();
    let starts = ledger(&project);
    let policy = r#"network.allow = ['ledger.test']
        [[gate]]
        name = 'first'
        run = 'echo first gate ran; test $RINGWALL_UNIT != changes/0001-agent'
        [[gate]]
        name = 'second'
        run = '''
            case ${RINGWALL_UNIT#*-} in
            always) curl -fsS https://ledger.test/$(cat /proc/sys/kernel/random/uuid) ;;
            *) curl -fsS https://ledger.test/$RINGWALL_UNIT ;;
            esac'''"#;
    set_agent(&project, policy, "end");
    add_units(&project, &["agent", "others", "always"]);
    let await_start = |work: &mut Running, count: usize| {
        wait_until("the gate", || starts().len() == count || work.has_ended());
        assert!(!work.has_ended(), "{}", work.stderr());
    };

    let mut work = ringwall(&project, "agent gates 1 --json").start();
    await_start(&mut work, 1);
    strike(&project, "kill", "-agent");
    let run = work.finish().code(1).says("runs again").json();
    let gates = list(&run["steps"][0]["report"]["gates"]);
    assert_eq!(gates.iter().map(|gate| &gate["exit"]).collect::<Vec<_>>(), [1, 0]);
    assert_eq!(ringwall(&project, "logs").ok().matches("gates: first gate ran").count(), 1);

    let mut work = ringwall(&project, "agent gates 2").start();
    await_start(&mut work, 3);
    strike(&project, "kill", "-proxy");
    work.finish().code(0).says("proxy");

    let mut work = ringwall(&project, "agent gates 3").start();
    let strikes = [("stop", "-agent"), ("kill", "-wall"), ("rm --force", "-agent")];
    for ((command, part), count) in strikes.into_iter().zip(5..) {
        await_start(&mut work, count);
        strike(&project, command, part);
    }
    work.finish().code(1);
    let run = receipt(&project, "r3");
    assert_eq!((text(&run["cause"]), steps(&run).as_str()), ("killed", "gates:-"), "{run}");
    assert_eq!(starts().len(), 7);
    assert!(project.containers().is_empty() && project.volumes().is_empty());
}

#[test]
fn setup_and_a_step_that_are_killed_run_again_and_use_no_retry() {
    let project = Project::new();
    let starts = ledger(&project);
    project.set_policy(&format!(
        "network.allow = ['ledger.test']
        sandbox.setup = 'curl -fsS https://ledger.test/setup'
        pipeline.retries = 0
        {PRICED_HARNESS}"
    ));
    project.write("uses-ledger", "");
    add_units(&project, &["answer"]);

    let mut work = ringwall(&project, "agent implementer 1").start();
    for name in ["setup", "step"] {
        wait_until(name, || starts().iter().any(|start| start == name) || work.has_ended());
        assert!(!work.has_ended(), "{}", work.stderr());
        strike(&project, "kill", "-agent");
    }
    work.finish().code(0).says("Cost: $0.25 + unknown").never_says("attempt refused");
}

#[test]
fn the_sandbox_of_setup_adds_no_unknown_cost() {
    let project = Project::on_stand_in();
    project.set_policy(&format!("sandbox.setup = 'true'\n{PRICED_HARNESS}"));
    add_units(&project, &["answer"]);
    ringwall(&project, "agent implementer 1").run().code(0).says("$0.25").never_says("unknown");
    for line in ["status", "status r1", "analyze costs"] {
        ringwall(&project, line).run().code(0).says("$0.25").never_says("unknown");
    }
}

#[test]
fn claude_code_outlasts_passing_faults_and_is_stopped_at_the_first_refusal_of_its_key() {
    let project = Project::new();
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    project.hosts.origin(&["api.anthropic.com"]).serve(move |request| {
        let is_call = request.uri().path() == "/v1/messages";
        let status = match is_call.then(|| counted.fetch_add(1, Ordering::Relaxed)) {
            Some(0) => 500,
            Some(1) => 429,
            _ => 401,
        };
        async move { reply::text(status, r#"{"type": "error", "error": {"message": "no"}}"#) }
    });
    let image = image::harnesses();
    project.set_policy(&format!("network.presets = ['claude']\nsandbox.image = '{image}'"));
    add_units(&project, &["answer"]);

    let ran = ringwall(&project, "agent implementer 1 --json").envs(KEYS).run().code(1);
    // A stored login would lose to the variable.
    let run = ran.says("ANTHROPIC_API_KEY").never_says("ringwall login").json();
    assert_eq!((text(&run["cause"]), &run["steps"][0]["launches"]), ("login", &1.into()));
    assert!(calls.load(Ordering::Relaxed) >= 3);
    let log = ringwall(&project, "logs").ok();
    assert_eq!(log.matches("tries again").count(), 2, "{log}");
    assert!(project.containers().is_empty());
}

#[test]
fn a_dry_run_lists_the_key_that_a_preset_would_get_and_runs_no_secrets_command() {
    let project = Project::new();
    project.write_policy(
        "network = { presets = ['claude'], allow = ['a.test'] }
        secret.OWN = { hosts = ['a.test'], command = ['touch', 'command-ran'] }
        gate = [{ name = 'unit', run = 'true' }]
        pipeline.steps = ['implement', 'gates']",
    );
    add_units(&project, &["answer"]);
    let secrets = |work: Program| {
        let planned = work.run().code(0).never_says(KEYS[0].1).json();
        list(&planned[0]["steps"])
            .iter()
            .map(|step| step["secrets"].to_string())
            .collect::<String>()
    };
    let dry_run = || ringwall(&project, "work 1 --dry-run --json");
    assert_eq!(secrets(dry_run().envs(KEYS)), r#"[]["ANTHROPIC_API_KEY","OWN"][]"#);
    assert_eq!(secrets(dry_run()), r#"[]["OWN"][]"#);
    assert!(!project.home.join("command-ran").exists());
}

#[test]
fn what_keeps_a_sandbox_from_starting_has_a_cause_of_its_own() {
    let project = Project::new();
    project.hosts.https(&["down.test"]).stop();
    add_units(&project, &["answer"]);
    let compose =
        format!("services:\n  db:\n    image: {}\n    command: 'false'\n", image::tools());
    project.write("compose.yaml", compose);
    let secret = "network.allow = ['down.test']\nsecret.UNSET.hosts = ['down.test']";
    let service = "service = [{ name = 'db', port = 5432, compose = 'db' }]";
    for (policy, cause, reason, advice) in [
        (secret, "secret", "UNSET has no value", "`ringwall doctor`"),
        (service, "service", "ended with code 1", "[[service]]"),
        ("network.allow = ['down.test']", "proof", "no answer from down.test", "`ringwall prove`"),
    ] {
        set_agent(&project, policy, "end");
        assert_cause(&errors_of(&project, "agent implementer 1", 1), cause, reason, advice);
    }
}

#[test]
fn a_full_disk_is_named_and_no_gate_runs_until_it_has_room() {
    let project = Project::new();
    let gate = "gate = [{ name = 'unit', run = 'echo gate ran; head -c 48M /dev/zero > large' }]";
    set_agent(&project, gate, "end");
    add_units(&project, &["answer"]);

    let disk = SmallDisk::mount(&project, "32m");
    set_agent(&project, gate, "end");

    for _ in 0..2 {
        assert_cause(&errors_of(&project, "agent gates 1", 4), "disk", "is full", "ringwall clean");
        // The gate's clone is deleted, so the second time something else must fill the disk.
        project.wait_for_sweepers();
        project.sh(&format!("head -c 30M /dev/zero >{}/filler", project.state().display())).run();
    }
    let printed = || ringwall(&project, "logs").ok().matches("gates: gate ran").count();
    assert_eq!(printed(), 1);
    disk.resize("128m");
    ringwall(&project, "work r1").run().code(0);
    assert_eq!((printed(), steps(&receipt(&project, "r1")).as_str()), (2, "gates:passed"));
}

#[test]
fn a_commit_whose_files_do_not_fit_is_named_as_a_full_disk() {
    let project = Project::new();
    let gate = "gate = [{ name = 'unit', run = 'true' }]";
    set_agent(&project, gate, "end");
    for number in 0..48 {
        project.write(format!("large{number}"), "0".repeat(1 << 20));
    }
    add_units(&project, &["answer"]);
    let disk = SmallDisk::mount(&project, "32m");
    set_agent(&project, gate, "end");

    assert_cause(&errors_of(&project, "agent gates 1", 4), "disk", "is full", "ringwall clean");
    disk.resize("128m");
    ringwall(&project, "work r1").run().code(0);
}

#[test]
fn the_commands_that_a_refused_run_names_work_as_they_are_printed() {
    let project = Project::new();
    let starts = ledger(&project);
    set_agent(&project, "network.allow = ['ledger.test']", "curl https://ledger.test/$name");
    add_units(&project, &["answer"]);
    // Types the last command that `line` names as it is refused.
    let follow_hint = |line: &str, code: i32| {
        let said = ringwall(&project, line).run().code(code).never_says("--variant").stderr;
        let hint = said.rsplit('`').find(|part| part.starts_with("ringwall ")).unwrap();
        let typed = format!("{}{}", project.installed().display(), &hint["ringwall".len()..]);
        project.sh(&typed).patience(PATIENCE).run().code(0)
    };

    let script = "touch left; curl https://ledger.test/shell";
    let mut shell = project.ringwall(["run", "1", "--", "sh", "-c", script]).start();
    wait_until("the shell", || starts().len() == 1 || shell.has_ended());
    follow_hint("work 1", 1).says("Stopped");
    shell.finish();
    follow_hint("work 1", 3).says("Deleted the clone");

    let mut work = ringwall(&project, "work 1").start();
    wait_until("the agent", || starts().len() == 2 || work.has_ended());
    follow_hint("work 1 --restart", 1).says("Cancelled r1");
    work.finish().code(1);

    set_agent(&project, "", "exit 9");
    project.commit("Give up at once");
    let errors = project.with_stand_in(|| errors_of(&project, "work 1 --restart", 1));
    assert_cause(&errors, "harness", "exited with 9", "`ringwall logs r2`");
    follow_hint("work r1", 1).says("Cancelled r1").never_says("ringwall work r1");
}
