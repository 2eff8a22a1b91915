//! These tests check the rounds of review, and what parks a run for a person.

use ringwall_lab::Project;

use super::{add_units, changed, list, prompt, receipt, ringwall, set_agent, steps, text};

#[test]
fn a_question_a_dispute_and_a_protected_path_each_park_until_answered() {
    let project = Project::on_stand_in();
    let script = r#"
        case $RINGWALL_ROLE:$name in
        implementer:asks) told 'Answer: Use 42' || end '"questions": ["Which number?"]' needs-human
            put answer 42; end '"decisions": [{"summary": "No newline.", "flagged": true}]' ;;
        implementer:disputes) told 'F1 (blocking' && end '"declines": [{"finding": "F1", "reason": "It is a file."}]'
            put answer 42 ;;
        implementer:protected) put api/v1 x ;;
        reviewer:disputes) end '"findings": [{"id": "F1", "blocking": true, "summary": "Use a database."},
            {"id": "F2", "blocking": true, "summary": "Old fault.", "path": "ringwall.toml", "line": 1}]' ;;
        reviewer:*) end '"findings": [{"id": "nit", "blocking": false, "summary": "\u001b[2JA nit."}]' ;;
        esac
        end"#;
    set_agent(
        &project,
        "pipeline = { steps = ['implement', 'review'], protected = ['api/**'] }",
        script,
    );
    add_units(&project, &["asks", "disputes", "protected"]);

    let ran = ringwall(&project, "work 1 2 3 --parallel 3 --json").run().code(3).never_says("\x1b");
    let runs = ran.json();
    let [asks, disputes, protected] = list(&runs) else { panic!("{runs}") };
    assert_eq!(steps(asks), "implement:asked");
    assert_eq!(steps(disputes), "implement:passed review:sent_back implement:passed review:asked");
    assert_eq!(disputes["findings"][1]["reason"], "the change does not touch that line");
    assert!(
        prompt(&project, "r2/04-review").contains("declined): Use a database. [It is a file.]")
    );
    assert_eq!(steps(protected), "implement:passed review:passed land:asked");
    assert_eq!(changed(&project, text(&protected["branch"])), "");
    ringwall(&project, "inbox").run().says("Which number?").says("Use a database.").says("api/v1");
    ringwall(&project, "work 3").run().code(3).never_says("started");

    ringwall(&project, "inbox answer r3 perhaps").run().code(2).says("a yes or a no");
    ringwall(&project, "inbox answer r1 Use 42").run().code(0);
    ringwall(&project, "inbox allow r2").run().code(0);
    ringwall(&project, "inbox allow r3").run().code(0);
    assert_eq!(
        steps(&receipt(&project, "1")),
        "implement:asked implement:passed review:passed land:passed"
    );
    assert_eq!(receipt(&project, "2")["findings"][0]["standing"], "waived");
    assert!(changed(&project, text(&protected["branch"])).starts_with("api/v1"));
    let record = project.git(["show", "feature-0001-asks:changes/0001-asks/record.md"]);
    assert!(
        record.contains("[human] Answered yes. Use 42") && record.contains("No newline."),
        "{record}"
    );

    ringwall(&project, "inbox").run().says("No newline.").never_says("Which number?");
    ringwall(&project, "inbox read").run().code(0);
    ringwall(&project, "inbox").run().code(0).never_says("No newline.");
}

#[test]
fn a_run_that_a_restart_replaced_is_neither_answered_nor_resumed() {
    let project = Project::on_stand_in();
    let script = r#"end '"questions": ["Which number?"]' needs-human"#;
    set_agent(&project, "pipeline.steps = ['implement']", script);
    add_units(&project, &["asks"]);
    ringwall(&project, "work 1").run().code(3);
    ringwall(&project, "work 1 --restart").run().code(3);

    for line in ["inbox answer r1 42", "work r1", "work r1 --detach"] {
        ringwall(&project, line).run().code(1).says("r2 has replaced r1");
    }
    ringwall(&project, "stop r1").ok();
    ringwall(&project, "inbox").run().says("r2").never_says("r1");
    ringwall(&project, "inbox answer r2 42 --later").ok();
}

#[test]
fn a_review_holds_across_a_clean_rebase_and_lapses_with_a_commit() {
    let project = Project::on_stand_in();
    let script = r#"
        case $RINGWALL_ROLE in
        implementer) put answer 42 ;;
        security-reviewer) [ ! -e key ] ||
            end '"findings": [{"blocking": false, "severity": "high", "summary": "A key."}]' ;;
        esac
        end"#;
    set_agent(&project, "pipeline = { steps = ['implement', 'security'], rounds = 1 }", script);
    add_units(&project, &["answer"]);
    ringwall(&project, "work 1 --step").run().code(3).says("paused");
    assert_eq!(steps(&receipt(&project, "1")), "implement:passed");
    ringwall(&project, "work 1").run().code(0);

    project.write("other", "x");
    project.commit("Other work");
    project.git(["rebase", "main", "feature-0001-answer"]);
    ringwall(&project, "work 1").run().code(0).never_says("security: started");

    project.write("key", "x");
    project.commit("Add a key");
    ringwall(&project, "work 1").run().code(1).says("security: sent back");
    let told = prompt(&project, "r1/05-security");
    assert!(told.contains("+++ b/key") && !told.contains("b/other"));
}
