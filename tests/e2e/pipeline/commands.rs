//! These tests check single roles, dry runs, drafts, and harnesses that fail or cost too much.

use ringwall_lab::Project;
use ringwall_protocol::audit::Fields;
use serde_json::json;

use super::{add_units, changed, list, receipt, ringwall, set_agent, text};

const RECORDINGS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../runner/work/src/harness/recordings");

#[test]
fn a_dry_run_shows_each_step_and_changes_nothing() {
    let project = Project::new();
    project.write_policy(
        "network = { presets = ['claude'], allow = ['docs.test'] }
        secret.TOKEN.hosts = ['docs.test']
        gate = [{ name = 'unit', run = 'make check' }]
        role.planner = { allow = ['docs.test'], secrets = [] }",
    );
    add_units(&project, &["answer"]);
    project.write(
        project.home.join(".config/ringwall/config.toml"),
        "version = 1\nrole.reviewer.model = 'opus'",
    );

    let ran =
        ringwall(&project, "work 1 --dry-run --json").env("DOCKER_HOST", "unix:///nowhere").run();
    let planned = ran.code(0).says("same model family (Claude)").json();
    let [baseline, plan, implement, _, review] = list(&planned[0]["steps"]) else {
        panic!("{planned}")
    };
    assert_eq!((&baseline["runs"], &baseline["secrets"]), (&json!(["make check"]), &json!([])));
    assert_eq!((&plan["hosts"], &plan["secrets"]), (&json!(["docs.test"]), &json!([])));
    assert_eq!(plan["writes"], "only changes/0001-answer/plan.md");
    assert!(list(&implement["hosts"]).contains(&json!("api.anthropic.com")));
    assert_eq!(implement["secrets"], json!(["TOKEN"]));
    assert_eq!(
        [&review["harness"], &review["model"], &review["writes"]],
        ["claude", "opus", "nothing"]
    );
    assert_eq!(project.git(["branch", "--format=%(refname:short)"]), "main");

    ringwall(&project, "unit new Later").ok();
    ringwall(&project, "work 2 --dry-run").run().code(3).says("unit approve 2");
    ringwall(&project, "agent implementer --branch main --task x --yes")
        .run()
        .code(2)
        .says("default branch");
}

#[test]
fn a_free_task_a_projects_own_role_and_a_draft_each_get_their_own_share() {
    let project = Project::new();
    let docs = project.hosts.https(&["docs.test"]);
    let script = r#"
        case $RINGWALL_ROLE in
        assistant) told '-x {{ 6 * 7 }}'; curl -fsS https://docs.test/; put answer "$TOKEN" ;;
        pedant) told 'Be pedantic.'; if [ -n "$TOKEN" ] || curl -fsS https://docs.test/; then end; fi
            end '"findings": [{"id": "--force", "blocking": true, "summary": "Too short."}]' ;;
        specifier) told 'Faster search'; echo '1. It is fast.' > "$RINGWALL_UNIT/spec.md"; put other x ;;
        esac
        end"#;
    let policy = "network.allow = ['docs.test']
        secret.TOKEN.hosts = ['docs.test']
        role.pedant = { allow = [], secrets = [] }";
    set_agent(&project, policy, script);
    project.write(".ringwall/roles/pedant.md", "---\ndescription: Picks nits\n---\nBe pedantic.\n");
    project.commit("Add a role");
    let with_token = |line| ringwall(&project, line).env("TOKEN", "made-up-token");

    with_token("agent --branch idea --task")
        .arg("-x {{ 6 * 7 }}")
        .run()
        .code(0)
        .says("hello from docs.test");
    assert_eq!(project.git(["show", "idea:answer"]), "ringwall-placeholder-TOKEN");
    let requests = docs.requests().len();
    let review = ringwall(&project, "agent pedant --branch idea --json").run().code(1).json();
    assert_eq!(review["findings"][0]["id"], "--force");
    assert!(review["steps"][0]["sandboxes"][0]["refused"]["docs.test"].is_u64());
    assert_eq!(docs.requests().len(), requests);

    let drafted = with_token("unit new --draft Faster search").run().code(0);
    drafted.says("changes/0001-faster-search").says("its commits were not taken");
    assert_eq!(project.read("changes/0001-faster-search/spec.md"), "1. It is fast.\n");
    assert!(!project.dir.join("other").exists());
    let policies = project.audit().into_iter().filter_map(|record| match record.fields {
        Fields::Policy(change) => change.policy,
        _ => None,
    });
    let asking: Vec<_> = policies.map(|policy| policy.contains("mode = \"ask\"")).collect();
    assert_eq!(asking, [false, false, true]);
}

#[test]
fn faults_are_shown_and_bounded_and_a_rate_limit_is_waited_out() {
    let project = Project::on_stand_in();
    for name in ["gemini-ok", "opencode-ok", "opencode-unauthorized"] {
        let recording = std::fs::read_to_string(format!("{RECORDINGS}/{name}.jsonl")).unwrap();
        project.write(name, recording.replace("Done.", r#"```json\n{\"outcome\": \"done\"}\n```"#));
    }
    let policy = r#"
        pipeline = { harness = 'script', retries = 1 }
        harness.gemini.command = ['sh', '-c', 'cat gemini-ok']
        harness.refused = { base = 'opencode', command = ['sh', '-c', 'cat opencode-unauthorized'] }
        harness.costly = { base = 'opencode', command = ['sh', '-c', 'while head -n 3 opencode-ok; do sleep 0.1; done'] }
        harness.missing.command = ['no-such-agent']
        role.reviewer.harness = 'gemini'
        role.test-auditor = { harness = 'refused', model = 'm' }
        role.simplicity-reviewer = { harness = 'costly', model = 'm', cost = 0.001 }
        role.spec-reviewer.harness = 'missing'"#;
    // The harness meets the rate limit twice. If each wait used a retry, only one would be allowed.
    let script = "echo x >> ~/starts; [ $(wc -l < ~/starts) -gt 2 ] || exit 75; put answer 42; end";
    set_agent(&project, policy, script);
    add_units(&project, &["limited", "other"]);

    let mut limited = ringwall(&project, "agent implementer 1").start();
    limited.wait_for("waits for the rate limit");
    for (role, cause, says, launches) in [
        ("reviewer", "-", "-", 1),
        ("test-auditor", "login", "invalid api key", 1),
        ("simplicity-reviewer", "cost", "the step's cost limit", 1),
        ("spec-reviewer", "harness", "no-such-agent", 2),
    ] {
        let run = ringwall(&project, &format!("agent {role} 2 --json"))
            .run()
            .code((cause != "-").into())
            .json();
        assert!(
            text(&run["cause"]) == cause && text(&run["reason"]).contains(says),
            "{}",
            run["reason"]
        );
        assert_eq!(run["steps"][0]["launches"], launches, "{role}");
    }
    limited.finish().code(0);
    assert_eq!(receipt(&project, "1")["steps"][0]["launches"], 3);
    assert!(changed(&project, "feature-0001-limited").starts_with("answer"));
    assert_eq!(list(&ringwall(&project, "status --json").run().json()["runs"]).len(), 5);
}

#[test]
fn a_runs_and_a_batchs_limits_on_cost_and_time_each_stop_an_agent_that_never_ends() {
    let project = Project::on_stand_in();
    project.write("spending", std::fs::read(format!("{RECORDINGS}/opencode-ok.jsonl")).unwrap());
    add_units(&project, &["endless"]);
    for (key, limit, cause) in [
        ("run_cost", "0.001", "cost"),
        ("batch_cost", "0.001", "cost"),
        ("run_time", "'2s'", "time"),
        ("batch_time", "'2s'", "time"),
    ] {
        project.set_policy(&format!(
            "pipeline = {{ harness = 'costly', model = 'm', steps = ['implement'], {key} = {limit} }}
            harness.costly = {{ base = 'opencode', command = ['sh', '-c', 'while head -n 3 spending; do sleep 0.1; done'] }}"
        ));
        ringwall(&project, "work 1 --restart").run().code(1).says(key);
        let runs = ringwall(&project, "status --json").run().json();
        let newest = list(&runs["runs"]).len();
        assert_eq!(receipt(&project, &format!("r{newest}"))["cause"], cause, "{key}");
    }
    assert_eq!(list(&ringwall(&project, "status --json").run().json()["runs"]).len(), 4);
}
