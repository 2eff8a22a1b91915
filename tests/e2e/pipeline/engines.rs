//! These tests use an engine that is not Docker: the stand-in, which offers no optional feature.

use ringwall_lab::Project;

use super::{add_units, changed, ringwall, set_agent};

#[test]
fn what_an_engine_lacks_is_refused_before_any_sandbox_starts() {
    let project = Project::on_stand_in();
    let accept = |more: &str| {
        set_agent(
            &project,
            &format!("pipeline.steps = ['implement']\n{more}"),
            "put answer 42; end",
        );
    };
    let refused = |line: &str, code, feature: &str| {
        let message = format!("{feature} is not possible on this engine");
        ringwall(&project, line).run().code(code).says(&message);
    };
    accept("");
    add_units(&project, &["answer"]);

    refused("run --in-place -- true", 125, "work in place");
    let data = project.scratch("data");
    refused(&format!("run --branch b --mount {} -- true", data.display()), 125, "`--mount`");
    accept("sandbox.publish = [3000]");
    refused("run --branch b -- true", 125, "`publish`");
    accept("service = [{ name = 'db', port = 5432, to = 'host:5432' }]");
    refused("work 1", 2, "a `host:` service");
    assert!(project.audit_files().is_empty());

    accept("");
    ringwall(&project, "work 1").run().code(0);
    assert!(changed(&project, "feature-0001-answer").starts_with("answer "));
}
