//! These tests run the real Claude Code and Codex under `[models]`.

use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_lab::{Program, Project, Site, image};
use ringwall_sandbox::audit::is_refusal;

use super::{KEY, provider, spends, told};
use crate::pipeline::PATIENCE;

const CLAUDE: &str = "claude -p --dangerously-skip-permissions";
pub(super) const CODEX: &str = "codex exec --dangerously-bypass-approvals-and-sandbox";

/// This is a PNG file of one red pixel.
const DOT: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

pub(super) fn project(preset: &str, models: &str) -> (Project, Site) {
    let project = Project::new();
    let provider = provider(&project.hosts);
    project.write("dot.png", BASE64_STANDARD.decode(DOT).unwrap());
    let image = image::harnesses();
    project.set_policy(&format!(
        "network.presets = ['{preset}']\nsandbox.image = '{image}'\n[models]\n{models}"
    ));
    (project, provider)
}

fn with_keys(project: &Project, script: &str) -> Program {
    let script = format!("exec < /dev/null; {script}");
    project
        .sandbox(&script)
        .envs([("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)])
        .patience(PATIENCE)
}

fn assert_nothing_was_refused(project: &Project) {
    let audit = project.audit();
    let refused: Vec<_> =
        audit.iter().filter(|record| is_refusal(record) && !record.is_from_proof()).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

fn does_everything(preset: &str, command: &str) {
    let (project, provider) = project(preset, "budget = 50");
    let ran = with_keys(&project, &format!("{command} 'Do EVERYTHING'")).run();
    let ran = ran.code(0).says("The task is done.").says("Models: $");
    assert_nothing_was_refused(&project);
    assert_eq!(project.read("hello.txt"), "hello\n", "{ran}");
    let saw = told(&provider, "saw");
    for feature in ["image", "search", "subagent", "compaction"] {
        assert!(saw.contains(&feature.into()), "no {feature} in {saw:?}");
    }
    let served: u64 = told(&provider, "tokens").iter().filter_map(|tokens| tokens.as_u64()).sum();
    assert_eq!(spends(&project.audit()).iter().map(|spend| spend.tokens()).sum::<u64>(), served);
}

#[test]
fn claude_code_finishes_a_task_with_an_image_a_search_a_subagent_and_a_compaction() {
    does_everything("claude", CLAUDE);
}

#[test]
fn codex_finishes_a_task_with_an_image_a_search_a_subagent_and_a_compaction() {
    does_everything("codex", CODEX);
}

#[test]
fn each_harness_is_set_up_to_ask_for_no_more_of_the_web_than_it_may_have() {
    let (project, provider) = project("claude", "");
    let image = image::harnesses();
    // This model of Codex's is offered the provider's own search in every request.
    let script =
        format!("{CODEX} -m gpt-5.5 WRITE; {CLAUDE} --output-format stream-json --verbose Hello");
    for (web, is_offered) in [("search", true), ("none", false)] {
        project.set_policy(&format!(
            "network.presets = ['claude', 'codex']\nsandbox.image = '{image}'\nmodels.web = '{web}'"
        ));
        let ran = with_keys(&project, &script).run().code(0);
        assert_eq!(ran.stdout.contains("\"WebSearch\""), is_offered, "{ran}");
        let log = project.ringwall(["audit"]).ok();
        assert_eq!(log.contains("gpt-5.5, with web_search"), is_offered, "{log}");
    }
    assert_nothing_was_refused(&project);
    assert!(!told(&provider, "host").contains(&"chatgpt.com".into()));
}

#[test]
fn at_the_budget_both_harnesses_stop_without_trying_again_and_say_why() {
    for (preset, command) in [("claude", CLAUDE), ("codex", CODEX)] {
        let (project, _provider) = project(preset, "budget = 0.001");
        let ran = with_keys(&project, &format!("{command} LOOP > said 2>&1"))
            .run()
            .code(1)
            .says("raise `budget`");
        let said = project.read("said");
        assert!(said.contains("used up its budget of $0.001"), "{said}\n{ran}");
        let audit = project.audit();
        let refusals = audit
            .iter()
            .filter(|record| record.decision().is_some_and(|decision| decision.reason == "budget"));
        // Claude Code sends a request that got 400 once more, without streaming.
        assert!((1..=2).contains(&refusals.count()), "{}", project.ringwall(["audit"]).ok());
        assert!(!spends(&audit).is_empty());
    }
}
