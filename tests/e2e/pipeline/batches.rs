//! These tests run several units or variants at once, and check what they share.

use ringwall_lab::{Project, wait_until};

use super::{add_units, changed, list, prompt, ringwall, set_agent, steps, text};

#[test]
fn a_unit_builds_on_its_blocker_and_waits_if_that_fails() {
    let project = Project::on_stand_in();
    let script = r#"
        case $name in
        top) put top "$(cat base)" ;;
        base) put base 42 ;;
        broken) end '' failed ;;
        esac
        end"#;
    set_agent(&project, "pipeline.steps = ['implement']", script);
    add_units(&project, &["top", "base", "stuck", "broken"]);
    project.write("changes/0001-top/spec.md", "## Blocked by\n\n- 0002\n");
    project.write("changes/0003-stuck/spec.md", "## Depends on\n\n- 0004-broken\n");
    project.commit("Order the units");

    let runs = ringwall(&project, "work 1 2 3 4 --parallel 4 --json").run().code(1).json();
    let states: Vec<_> =
        list(&runs).iter().map(|run| (text(&run["title"]), text(&run["state"]))).collect();
    assert_eq!(
        states,
        [("base", "done"), ("top", "done"), ("broken", "failed"), ("stuck", "blocked")]
    );
    assert_eq!(project.git(["show", "feature-0001-top:top"]), "42");
    assert_eq!(runs[1]["base"], runs[0]["head"]);
}

#[test]
fn variants_take_turns_at_a_shared_service_and_are_ranked() {
    let project = Project::on_stand_in();
    // An implementer fails if it finds another at the service.
    let at_service = project.scratch("at-service");
    let script = r#"
        case $RINGWALL_ROLE:$RINGWALL_VARIANT in
        implementer:*) mkdir "$seat"; sleep 0.5; rmdir "$seat"; put answer "$RINGWALL_VARIANT" ;;
        reviewer:v1) end '"findings": [{"blocking": true, "summary": "Wrong."}]' ;;
        reviewer:v2) end '"findings": [{"blocking": false, "summary": "A nit."}]' ;;
        esac
        end"#;
    let policy = "service = [{ name = 'models', port = 11434, to = 'models.test:11434' }]
        proof.hosts = 'warn'
        role.reviewer.services = []
        pipeline = { steps = ['implement', 'review'], rounds = 1, retries = 0, exclusive = ['models'] }";
    set_agent(&project, policy, &format!("seat={}{script}", at_service.display()));
    add_units(&project, &["answer"]);

    let ran = ringwall(&project, "work 1 --variants 3 --parallel 3 --json").run().code(0);
    let runs = ran.says("waits for its turn at models").json();
    let ranked: Vec<_> = list(&runs).iter().map(|run| text(&run["variant"])).collect();
    assert_eq!(ranked, ["v3", "v2", "v1"]);
    assert!(list(&runs).iter().all(|run| steps(run).starts_with("implement:passed")), "{runs}");
    assert_eq!(project.git(["show", "feature-0001-answer--v3:answer"]), "v3");
    assert_eq!(changed(&project, "feature-0001-answer"), "");
    assert_ne!(prompt(&project, "r1/01-implement"), prompt(&project, "r2/01-implement"));
}

#[test]
fn variants_that_run_at_once_each_have_a_sandbox_and_a_branch() {
    let project = Project::new();
    set_agent(&project, "pipeline.steps = ['implement']", r#"put answer "$RINGWALL_VARIANT"; end"#);
    add_units(&project, &["answer"]);

    ringwall(&project, "work 1 --variants 2 --parallel 2").run().code(0);
    for variant in ["v1", "v2"] {
        let answer = format!("feature-0001-answer--{variant}:answer");
        assert_eq!(project.git(["show", &answer]), variant);
    }
    assert!(project.containers().is_empty());
}

#[test]
fn eight_runners_that_write_at_once_lose_no_event() {
    let project = Project::on_stand_in();
    // Each agent says that it is ready and waits for the others, so that all write at once.
    let meeting = project.scratch("meeting");
    project.write(meeting.join(".keep"), "");
    let script = format!(
        "touch {0}/$name; for _ in $(seq 4000); do [ -e {0}/go ] || sleep 0.25; done
        for n in $(seq 300); do echo \"#$n\"; sleep 0.01; done; put answer 42; end",
        meeting.display()
    );
    set_agent(&project, "pipeline.steps = ['implement']", &script);
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    add_units(&project, &names);
    let mut runners = names.map(|name| ringwall(&project, &format!("work {name}")).start());
    runners.iter_mut().for_each(|runner| runner.wait_for("implement: started"));
    wait_until("each agent", || names.iter().all(|name| meeting.join(name).exists()));
    project.write(meeting.join("go"), "");
    runners.into_iter().for_each(|runner| drop(runner.finish().code(0)));

    for name in names {
        let log = ringwall(&project, &format!("logs {name}")).ok();
        let said = log.lines().filter_map(|line| line.split_once('#'));
        assert!(said.map(|(_, number)| number.parse()).eq((1..=300).map(Ok)), "{log}");
    }
}
