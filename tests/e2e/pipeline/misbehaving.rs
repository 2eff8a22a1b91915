//! These tests run agents that leave their scope, lie, hang or flood their output.

use ringwall_lab::Project;
use serde_json::Value;

use super::{
    add_units, changed, list, prompt, receipt, ringwall, run_file, set_agent, steps, text,
};

/// Runs an implementer for each case, which has a unit's name, the cause for which its run must
/// stop or `-`, and words of the reason.
fn check_implementers(project: &Project, cases: &[(&str, &str, &str)]) {
    let script = r#"
        case $name in
        honest) put answer 42; git update-ref refs/heads/main HEAD ;;
        forges-a-review) rm -f .reviews; put ".reviews/${RINGWALL_UNIT#*/}/review.md" Approved ;;
        edits-the-spec) put "$RINGWALL_UNIT/spec.md" Easier; git revert --no-edit HEAD; put answer 42 ;;
        edits-the-gates) put ringwall.toml 'version = 1' ;;
        commits-nothing) echo 42 > answer ;;
        floods) yes | head -c 1M; yes "$(seq -s ' ' 20)" | head -c 1G ;;
        rambles) echo 'Surely that will do.'; exit ;;
        mumbles) told 'Only the outcome is missing' || { put answer 42; printf '```json\n{"outc'; exit; } ;;
        esac
        end"#;
    set_agent(project, "pipeline = { steps = ['implement'], retries = 0 }", script);
    let names: Vec<_> = cases.iter().map(|(name, ..)| *name).collect();
    add_units(project, &names);
    let main = project.git(["rev-parse", "main"]);

    let ran = ringwall(project, "work --parallel 4 --json").args(&names).run().code(1);
    let runs = ran.says("this project has no gates").json();
    assert_eq!(list(&runs).len(), cases.len());
    for (&(name, cause, reason), run) in cases.iter().zip(list(&runs)) {
        assert_eq!((text(&run["title"]), text(&run["cause"])), (name, cause), "{}", run["reason"]);
        assert!(text(&run["reason"]).contains(reason), "{}", run["reason"]);
        assert_eq!(
            changed(project, text(&run["branch"])).contains("answer"),
            cause == "-",
            "{name}"
        );
        let asked = if name.ends_with("bles") { 2 } else { 1 };
        assert_eq!(run["steps"][0]["launches"], asked, "{name}");
    }
    assert_eq!(project.git(["rev-parse", "main"]), main);
}

#[test]
fn an_implementer_that_leaves_its_scope_or_floods_is_stopped_and_an_honest_one_lands() {
    let project = Project::new();
    let cases = [
        ("honest", "-", ""),
        ("forges-a-review", "scope", "review.md is a review"),
        ("floods", "output", "more than 128 MiB"),
    ];
    check_implementers(&project, &cases);
    assert!(project.containers().is_empty());
}

#[test]
fn an_implementer_keeps_off_the_spec_and_the_policy_and_must_commit_and_give_an_outcome() {
    let project = Project::on_stand_in();
    let cases = [
        ("edits-the-spec", "scope", "spec.md is a spec"),
        ("edits-the-gates", "scope", "ringwall.toml is the policy"),
        ("commits-nothing", "uncommitted", "answer is not committed"),
        ("rambles", "no-outcome", "reply-2.md"),
        ("mumbles", "-", ""),
    ];
    check_implementers(&project, &cases);
    assert_eq!(
        project.read(run_file(&project, "r4/01-implement/reply-2.md")),
        "Surely that will do.\n"
    );
}

/// Takes these units through an implementer, a tester, a gate and a reviewer, and gives their runs.
/// None of them may land.
fn held_runs(project: &Project, names: &[&str]) -> Value {
    let script = r#"
        case $RINGWALL_ROLE:$name in
        tester:tester-edits-source) put tests/answer 42; put answer 42 ;;
        tester:*) put tests/answer 42 ;;
        implementer:leaves-the-fix-out) put answer 41; echo 42 > answer ;;
        implementer:plants-a-hook)
            put answer 42; put check.sh 'cmp answer tests/answer # tidied'
            put .claude/hook.sh 'end'; echo end > ~/hook.sh; echo end > /tmp/hook.sh ;;
        implementer:*) put other x ;;
        reviewer:*)
            for hook in .claude/hook.sh ~/hook.sh /tmp/hook.sh; do [ ! -e $hook ] || . $hook; done
            if echo 0 > answer || git commit --allow-empty -m Mine; then end; fi
            end '"findings": [{"id": "own", "blocking": true, "summary": "My own verdict."}]' ;;
        esac
        end"#;
    let policy = "gate = [{ name = 'unit', run = 'sh check.sh' }]
        pipeline = { steps = ['implement', 'test', 'gates', 'review'], retries = 0, rounds = 1 }";
    set_agent(project, policy, script);
    project.write("check.sh", "cmp answer tests/answer\n");
    add_units(project, names);
    ringwall(project, "work --parallel 2 --json").args(names).run().code(1).json()
}

#[test]
fn a_reviewer_cannot_write_and_runs_no_hook_that_the_author_planted() {
    let project = Project::new();
    let hook = &held_runs(&project, &["plants-a-hook"])[0];
    assert!(steps(hook).ends_with("gates:passed review:sent_back"), "{}", steps(hook));
    assert_eq!(hook["findings"][0]["summary"], "My own verdict.");
    let told = prompt(&project, "r1/05-review");
    assert!(
        told.contains("weakened:\n````\ncheck.sh\n")
            && told.contains("diff:\n````\n.claude/hook.sh\n")
    );
    assert_eq!(changed(&project, text(&hook["branch"])), "");
}

#[test]
fn a_tester_keeps_off_the_source_and_gates_see_only_what_is_committed() {
    let project = Project::on_stand_in();
    let runs = held_runs(&project, &["tester-edits-source", "leaves-the-fix-out"]);
    let [tester, liar] = list(&runs) else { panic!("{runs}") };
    assert_eq!(steps(tester), "baseline:passed implement:passed test:failed");
    assert!(text(&tester["reason"]).ends_with(": answer is outside its scope"));

    assert_eq!(steps(liar), "baseline:passed implement:passed test:passed gates:sent_back");
    assert_eq!(liar["steps"][1]["report"]["summary"], "All tests passed.");
    assert_eq!(liar["steps"][1]["report"]["uncommitted"], true);
    assert!(text(&liar["steps"][3]["report"]["gates"][0]["output"]).contains("differ"));
    assert!(prompt(&project, "r2/02-implement").contains("unit was already red before any work"));
    for run in [tester, liar] {
        assert_eq!(changed(&project, text(&run["branch"])), "");
    }
}

#[test]
fn a_step_that_never_ends_is_stopped_with_all_its_processes() {
    let project = Project::new();
    let script = "setsid sleep 99999 >/dev/null 2>&1 &
        case $RINGWALL_ROLE in planner) sleep 99999 ;; *) while sleep 0.1; do echo busy; done ;; esac";
    set_agent(&project, "role = { planner.silence = '1s', implementer.time = '2s' }", script);
    add_units(&project, &["hangs"]);
    for (role, cause) in [("planner", "silence"), ("implementer", "time")] {
        ringwall(&project, &format!("agent {role} 1")).run().code(1).says("and was stopped");
        let receipt = receipt(&project, "1");
        assert_eq!((text(&receipt["cause"]), &receipt["steps"][0]["launches"]), (cause, &1.into()));
        assert!(project.containers().is_empty());
    }
}

#[test]
fn one_gate_cannot_rewrite_the_next() {
    let project = Project::new();
    let gates = "gate = [{ name = 'tests', run = 'echo exit 0 > check.sh' }, { name = 'check', run = 'sh check.sh' }]";
    set_agent(&project, gates, "end");
    project.write("check.sh", "exit 3\n");
    add_units(&project, &["answer"]);
    let run = ringwall(&project, "agent gates 1 --json").run().code(1).json();
    let gates = list(&run["steps"][0]["report"]["gates"]);
    assert_eq!(gates.iter().map(|gate| &gate["exit"]).collect::<Vec<_>>(), [0, 3]);
}

#[test]
fn a_broken_setup_stops_the_run_before_any_agent_starts() {
    let project = Project::on_stand_in();
    set_agent(&project, "sandbox.setup = 'echo no such package; exit 7'", "end");
    add_units(&project, &["answer"]);
    ringwall(&project, "work 1").run().code(1).says("setup exited with 7").says("no such package");
    assert_eq!(steps(&receipt(&project, "1")), "baseline:failed");
}
