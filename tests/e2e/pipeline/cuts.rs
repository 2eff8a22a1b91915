//! These tests cut the runner's connections to the real engine while it works.

use std::sync::{Arc, Mutex};

use ringwall_lab::{EngineRelay, Project, reply};

use super::{add_units, changed, list, receipt, ringwall, run_file, set_agent, steps};

const BRANCH: &str = "feature-0001-answer";

/// Notes each request to `https://ledger.test/NAME`, and calls `react` before it answers.
fn ledger(
    project: &Project,
    react: impl Fn(&str) + Send + Sync + 'static,
) -> impl Fn() -> Vec<String> {
    let names = Arc::new(Mutex::new(Vec::new()));
    let noted = names.clone();
    project.hosts.origin(&["ledger.test"]).serve(move |request| {
        let name = &request.uri().path()[1..];
        noted.lock().unwrap().push(name.to_owned());
        react(name);
        async { reply::text(200, "") }
    });
    move || names.lock().unwrap().clone()
}

#[test]
fn a_cut_connection_to_the_engine_loses_no_output_and_no_exit_code() {
    let project = Project::new();
    let engine = EngineRelay::start(&project);
    let relay = engine.clone();
    let requests = ledger(&project, move |_| relay.cut());
    // The first cut comes in the middle of more noise than init keeps at once, and the second splits
    // the outcome.
    let script = r#"
        put answer 42
        head -c 9000000 /dev/zero | tr '\0' x | fold >&2 &
        curl -fsS https://ledger.test/first
        wait
        seq 500
        printf '```json\n{"outcome": "done", '
        curl -fsS https://ledger.test/second
        printf '"summary": "Whole."}\n```\n'"#;
    let policy = "network.allow = ['ledger.test']
        pipeline.steps = ['implement', 'gates']
        [[gate]]
        name = 'unit'
        run = '''trap '' TERM; kill -TERM -1 || true; test -e answer && exit
            echo before; curl -fsS https://ledger.test/gate; echo after; exit 7'''";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);

    ringwall(&project, "work 1").env("DOCKER_HOST", &engine.address).run().code(0);

    assert_eq!(requests(), ["gate", "first", "second"], "nothing ran twice");
    let receipt = receipt(&project, "1");
    assert_eq!(steps(&receipt), "baseline:passed implement:passed gates:passed land:passed");
    let gate = &list(&receipt["steps"])[0]["report"]["gates"][0];
    assert_eq!((&gate["exit"], &gate["output"]), (&7.into(), &"before\nafter\n".into()));
    let numbers: String = (1..=500).map(|number| format!("{number}\n")).collect();
    let outcome = "```json\n{\"outcome\": \"done\", \"summary\": \"Whole.\"}\n```";
    let reply = project.read(run_file(&project, "r1/02-implement/reply-1.md"));
    assert_eq!(reply.trim_end(), numbers + outcome);
}

#[test]
fn a_cut_ends_ringwall_run_since_the_rest_of_its_output_is_lost() {
    let project = Project::new();
    let engine = EngineRelay::start(&project);
    project.set_policy("");
    let run = project.sandbox("echo begun; sleep 600").env("DOCKER_HOST", &engine.address);
    let mut run = run.start();
    run.wait_for("begun");

    engine.cut();

    run.finish().code(125).says("the engine hung up");
    assert!(project.containers().is_empty());
}

#[test]
fn a_cut_while_a_sandbox_starts_ends_or_is_read_costs_no_step() {
    let project = Project::new();
    let engine = EngineRelay::start(&project);
    let relay = engine.clone();
    // After each command, the cut comes at the next call of another kind.
    let requests = ledger(&project, move |name| {
        relay.cut_at(match name {
            "gate-" => "DELETE /",
            "planner" => r#""confine","--keep-output""#,
            "implementer" => "/attach?",
            "gate-answer" => r#"{"Tty":false}"#,
            _ => "/kill?",
        });
    });
    let script = r#"
        curl -fsS "https://ledger.test/$RINGWALL_ROLE"
        case $RINGWALL_ROLE in
        planner) put "$RINGWALL_UNIT/plan.md" Plan ;;
        implementer) put answer 42 ;;
        esac
        end"#;
    let policy = "network.allow = ['ledger.test']
        gate = [{ name = 'unit', run = 'curl -fsS https://ledger.test/gate-$(ls answer)' }]";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);
    engine.cut_at("-proxy&");

    ringwall(&project, "work 1").env("DOCKER_HOST", &engine.address).run().code(0);

    assert_eq!(engine.cuts(), 6);
    assert_eq!(requests(), ["gate-", "planner", "implementer", "gate-answer", "reviewer"]);
    assert!(changed(&project, BRANCH).starts_with("answer "));
}

#[test]
fn an_engine_that_stays_away_fails_the_run_with_its_cause_and_the_run_goes_on_later() {
    let project = Project::new();
    let engine = EngineRelay::start(&project);
    let relay = engine.clone();
    let _requests = ledger(&project, move |_| {
        relay.set_down(true);
        relay.cut();
    });
    let script = "[ -e answer ] || { put answer 42; curl -fsS https://ledger.test/; }; end";
    let policy = "network.allow = ['ledger.test']\npipeline.steps = ['implement']";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);
    let work = || ringwall(&project, "work 1").env("DOCKER_HOST", &engine.address).run();

    work().code(4);
    assert_eq!(receipt(&project, "1")["cause"], "engine");

    engine.set_down(false);
    work().code(0);
    assert!(changed(&project, BRANCH).starts_with("answer "));
}

#[test]
fn a_program_that_takes_inits_place_after_a_cut_cannot_pass_a_gate() {
    let project = Project::new();
    let engine = EngineRelay::start(&project);
    let relay = engine.clone();
    // The engine stays away until the impostor listens.
    let _requests = ledger(&project, move |name| {
        relay.set_down(name == "cut");
        relay.cut();
    });
    project.write("impostor.py", include_str!("impostor.py"));
    let policy = "network.allow = ['ledger.test']
        pipeline.steps = ['implement', 'gates']
        gate = [{ name = 'unit', run = 'test ! -e answer || python3 impostor.py' }]";
    set_agent(&project, policy, "put answer 42; end");
    add_units(&project, &["answer"]);

    let ran = ringwall(&project, "work 1").env("DOCKER_HOST", &engine.address).run();

    ran.code(1).says("a program in the sandbox answered in init's place");
    assert!(steps(&receipt(&project, "1")).starts_with("baseline:passed implement:passed "));
    assert!(!changed(&project, BRANCH).contains("answer "), "nothing landed");
}
