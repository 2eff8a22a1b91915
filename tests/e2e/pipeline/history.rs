//! These tests check what is stored of a run, and for how long.

use ringwall_lab::{Project, wait_until};
use rustix::process::Signal;

use super::crashes::ledger;
use super::{add_units, receipt, ringwall, run_file, set_agent, steps};

fn set_history(project: &Project, keys: &str) {
    let path = project.home.join(".config/ringwall/config.toml");
    project.write(path, format!("version = 1\n[history]\n{keys}"));
}

/// Tells whether the event log's files have these bytes anywhere.
fn is_stored(project: &Project, words: &str) -> bool {
    let log = project.home.join(".local/state/ringwall/runs");
    project.program("grep").args(["-rqF", words]).arg(log).run().code == 0
}

#[test]
fn with_history_off_a_killed_run_resumes_and_nothing_outlasts_its_use() {
    let project = Project::new();
    let starts = ledger(&project);
    let script = r#"
        echo 'A remark in passing.'
        case $RINGWALL_ROLE-$name in
        planner-answer) put "$RINGWALL_UNIT/plan.md" Plan ;;
        planner-*) end '' failed ;;
        implementer-*) curl -fsS https://ledger.test/implementer; put answer 42 ;;
        esac
        end"#;
    set_agent(
        &project,
        "network.allow = ['ledger.test']\npipeline.steps = ['plan', 'implement']",
        script,
    );
    set_history(&project, "detail = 'off'");
    add_units(&project, &["answer", "hopeless"]);

    let mut work = ringwall(&project, "work 1").start();
    wait_until("the implementer", || starts().len() == 1 || work.has_ended());
    ringwall(&project, "clean").run().code(0);
    work.signal(Signal::KILL);
    work.finish().code(137);
    ringwall(&project, "clean").run().code(0).says("r1 stays");
    ringwall(&project, "work 1").run().code(0).never_says("plan: started");
    assert_eq!(steps(&receipt(&project, "r1")), "plan:passed implement:passed land:passed");
    assert!(is_stored(&project, "All tests passed.") && !is_stored(&project, "in passing"));
    assert!(!run_file(&project, "r1/02-implement").exists());

    project.with_stand_in(|| ringwall(&project, "work 2").run().code(1));
    project.git(["merge", "feature-0001-answer"]);
    ringwall(&project, "clean --force").run().code(0).says("Runs deleted: 1");
    ringwall(&project, "status r1").run().code(2);
    assert_eq!(project.git(["for-each-ref", "refs/ringwall/runs/r1"]), "");
    assert!(!run_file(&project, "r1").exists());
    ringwall(&project, "watch --once").run().code(0).never_says("started");
    assert_eq!(steps(&receipt(&project, "2")), "plan:failed");
}

#[test]
fn errors_are_stored_without_keys_addresses_or_homes_and_activity_is_limited() {
    let project = Project::new();
    let script = r#"
        echo "401 from 203.0.113.9 for pat@example.com, sk-ant-made-up-0001 in /home/pat/.env" >&2
        seq 99999; exit 1"#;
    set_agent(
        &project,
        "pipeline.retries = 0\nsandbox.setup = 'curl -s https://other.test/ || true'",
        script,
    );
    set_history(&project, "max_events = 3");
    ringwall(&project, "agent --task try").run().code(1);

    let scrubbed = "401 from [ip] for [email], [secret] in ~/.env";
    assert!(super::text(&receipt(&project, "r1")["reason"]).contains(scrubbed));
    let sandboxes = &receipt(&project, "r1")["steps"][0]["sandboxes"];
    assert!(sandboxes[0]["setup"] == true && sandboxes[0]["refused"]["other.test"].is_u64());
    assert_eq!(sandboxes[1]["setup"], false);
    for private in ["203.0.113", "pat@", "made-up-0001", "/home/pat"] {
        assert!(is_stored(&project, scrubbed) && !is_stored(&project, private), "{private}");
    }
    let logs = ringwall(&project, "logs --json").run().code(0).says("max_events");
    assert_eq!(logs.stdout.matches(r#""kind":"activity""#).count(), 3);

    let home = run_file(&project, "r1/01-assistant/home");
    ringwall(&project, "clean --transcripts").run().code(0);
    assert!(home.exists(), "its clone is kept, and so is all else");
    ringwall(&project, "clean --transcripts --force").run().code(0);
    assert!(!home.exists() && run_file(&project, "r1/01-assistant/prompt-1.md").exists());
}
