//! These tests check how often the pipeline runs `setup`, and who gets its result.

use ringwall_lab::Project;

use super::{add_units, list, receipt, ringwall, set_agent, steps};

#[test]
fn two_units_and_a_second_round_share_one_setup_and_no_step_can_poison_it() {
    let project = Project::new();
    // Whoever has setup's files finds them as setup left them, and then spoils them.
    let spoil = "for file in deps/tool ~/tool; do grep -qx clean $file; echo poison >$file; done";
    let policy = format!(
        "pipeline.parallel_gates = true
        gate = [{{ name = 'one', run = '{spoil}' }}, {{ name = 'two', run = '{spoil}' }}]
        [sandbox]
        setup = 'mkdir deps; echo clean | tee deps/tool ~/tool'
        setup_inputs = ['lock']"
    );
    let script = format!(
        r#"case $RINGWALL_ROLE in
        planner) {spoil}; put "$RINGWALL_UNIT/plan.md" Do. ;;
        implementer) {spoil}; put answer "$RINGWALL_ROUND" ;;
        reviewer) test ! -e deps; test ! -e ~/tool
            [ "$name:$RINGWALL_ROUND" != one:1 ] ||
                end '"findings": [{{"id": "F1", "blocking": true, "summary": "Again."}}]' ;;
        esac
        end"#
    );
    set_agent(&project, &policy, &script);
    project.write("lock", "");
    add_units(&project, &["one", "two"]);

    ringwall(&project, "work 1 2 --parallel 2")
        .run()
        .code(0)
        .never_says("damaged")
        .says("reuses the setup of sandbox");
    let round = "implement:passed gates:passed review";
    let one = receipt(&project, "1");
    assert_eq!(
        steps(&one),
        format!("baseline:passed plan:passed {round}:sent_back {round}:passed land:passed")
    );
    assert_eq!(
        list(&one["warnings"]).iter().filter(|said| said.to_string().contains("red")).count(),
        0
    );
    assert_eq!(list(&one["steps"][5]["reused_setups"]).len(), 1);
    ringwall(&project, "status 1").run().says("gates reused the setup of");
    assert_eq!(ringwall(&project, "run --branch by-hand -- cat deps/tool").ok(), "clean\n");
    assert_eq!(project.setups(), 1);
}

#[test]
fn a_setup_from_an_agent_s_commit_serves_its_own_run_alone() {
    let project = Project::on_stand_in();
    let policy = "pipeline.steps = ['implement', 'gates']
        gate = [{ name = 'one', run = 'cat made' }, { name = 'two', run = 'cat made' }]
        sandbox = { setup = 'sh install', setup_inputs = ['lock'] }";
    let script = r#"case $name in
        poisons) put lock new; put install 'echo poison >made' ;;
        honest) put lock new ;;
        hides) put install 'echo poison >made' ;;
        esac
        end"#;
    set_agent(&project, policy, script);
    project.write("lock", "old\n");
    project.write("install", "cp lock made");
    add_units(&project, &["poisons", "honest", "hides"]);
    let gates_saw = |unit: &str| {
        let receipt = receipt(&project, unit);
        let gates = list(&receipt["steps"]).iter().find(|step| step["stage"]["name"] == "gates");
        let gates = list(&gates.unwrap()["report"]["gates"]);
        gates
            .iter()
            .map(|gate| super::text(&gate["passed_output"]).trim())
            .collect::<Vec<_>>()
            .join(" ")
    };

    // This run pauses after its gates, so that its own result is still there for the next.
    for _ in 0..3 {
        ringwall(&project, "work 1 --step").run();
    }
    assert_eq!((gates_saw("1").as_str(), project.setup_results().len()), ("poison poison", 2));
    ringwall(&project, "work 2").run().code(0);
    assert_eq!((gates_saw("2").as_str(), project.setups()), ("new new", 3));
    ringwall(&project, "work 1 3").run().code(0);
    assert_eq!((gates_saw("3").as_str(), project.setup_results().len()), ("old old", 1));

    // With no result to reuse, the one for everybody still comes from the default branch.
    let by_hand =
        |branch: &str| ringwall(&project, &format!("run --branch {branch} -- cat made")).ok();
    assert_eq!(by_hand("feature-0003-hides --fresh-setup"), "old\n");
    assert_eq!((by_hand("other").as_str(), project.setups()), ("old\n", 4));
}

#[test]
fn a_commit_that_is_in_the_way_of_a_result_gets_a_setup_of_its_own() {
    let project = Project::on_stand_in();
    let outside = project.scratch("outside");
    project.write(outside.join("keep"), "");
    let policy = "pipeline.steps = ['implement', 'gates']
        gate = [{ name = 'one', run = 'true' }]
        sandbox = { setup = '[ -L src ] || touch src/built', setup_inputs = [] }";
    let script = format!(
        "git rm -rq src; rm -rf src; ln -s {} src; git add src; git commit -qm Link; end",
        outside.display()
    );
    set_agent(&project, policy, &script);
    project.write("src/main", "");
    add_units(&project, &["links"]);
    ringwall(&project, "work 1").run().code(0);
    assert_eq!((project.setups(), outside.join("built").exists()), (2, false));
}

#[test]
fn an_install_script_that_was_taken_back_decides_no_gate() {
    let project = Project::on_stand_in();
    let policy = "pipeline.steps = ['implement', 'gates']
        gate = [{ name = 'one', run = 'git status --short; cat made; test -e second' }]
        sandbox = { setup = 'sh install', setup_inputs = ['lock'] }";
    let script = "case $RINGWALL_ROUND in
        1) put lock new; put install 'echo poison >made' ;;
        2) put install 'cp lock made'; put second '' ;;
        esac
        end";
    set_agent(&project, policy, script);
    project.write("lock", "old\n");
    project.write("install", "cp lock made\n");
    add_units(&project, &["hides"]);
    ringwall(&project, "work 1").run().code(0);
    // The gate also sees setup's file as git would show it after a setup on the spot.
    let last_gate = &receipt(&project, "1")["steps"][4]["report"]["gates"][0];
    assert_eq!(last_gate["passed_output"].as_str().unwrap().trim(), "?? made\nnew");
}

#[test]
fn a_setup_that_the_work_has_broken_is_tried_once_for_all_gates() {
    let project = Project::on_stand_in();
    let policy = "pipeline = { steps = ['implement', 'gates'], parallel_gates = true, rounds = 1 }
        gate = [{ name = 'one', run = 'true' }, { name = 'two', run = 'true' }]
        sandbox = { setup = 'sleep 1; grep old lock', setup_inputs = ['lock'] }";
    set_agent(&project, policy, "put lock new; end");
    project.write("lock", "old\n");
    add_units(&project, &["breaks"]);
    ringwall(&project, "work 1").run().code(1).says("the gate setup failed");
    let gates = &receipt(&project, "1")["steps"][2];
    assert_eq!((list(&gates["report"]["gates"]).len(), list(&gates["sandboxes"]).len()), (1, 1));
}
