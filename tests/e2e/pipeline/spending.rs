//! These tests run the pipeline under `[models]`, with the real Claude Code and Codex.

use ringwall_lab::model::{Conversation, in_order, shell};
use ringwall_lab::{Project, image};

use super::real::{KEYS, outcome};
use super::{add_units, list, receipt, ringwall, steps};

/// One scripted call to gpt-5.5 has 100 tokens in and 20 out, and so costs this many dollars.
const CODEX_CALL: f64 = 0.0011;

fn set_policy(project: &Project, rest: &str) {
    project.set_policy(&format!(
        "network.presets = ['claude', 'codex']
         sandbox.image = '{}'
         role.implementer = {{ harness = 'codex', model = 'gpt-5.5' }}
         role.reviewer = {{ harness = 'claude', model = 'claude-sonnet-4-5' }}
         pipeline.steps = ['implement', 'review']
         {rest}",
        image::harnesses()
    ));
}

#[test]
fn a_step_has_only_its_own_provider_and_its_cost_is_the_proxys_in_every_view() {
    let project = Project::new();
    let look = "env | grep -o '^[A-Z]*_API_KEY'; for host in api.anthropic.com api.openai.com; do \
        if getent hosts $host > /dev/null; then echo $host; fi; done";
    let work = format!("({look}) > seen; git add seen; git commit --quiet --message Work");
    project
        .hosts
        .origin(&["api.openai.com"])
        .model(KEYS[1].1, in_order([shell(work), outcome("")]));
    project.hosts.origin(&["api.anthropic.com"]).model(
        KEYS[0].1,
        move |Conversation { results, .. }| match results.first() {
            None => shell(look),
            Some(seen) => outcome(&format!(
                r#", "afterwards": [{:?}]"#,
                seen.split_whitespace()
                    .take_while(|word| !word.starts_with('<'))
                    .collect::<Vec<_>>()
                    .join(" ")
            )),
        },
    );
    set_policy(&project, "[models]");
    add_units(&project, &["answer"]);
    ringwall(&project, "work 1").envs(KEYS).run().code(0).says("$0.00").never_says("unknown");

    assert_eq!(project.git(["show", "feature-0001-answer:seen"]), "OPENAI_API_KEY\napi.openai.com");
    let receipt = receipt(&project, "1");
    let [implement, review, _] = list(&receipt["steps"]) else { panic!("{}", steps(&receipt)) };
    assert_eq!(review["report"]["afterwards"][0], "ANTHROPIC_API_KEY api.anthropic.com");
    assert_eq!(implement["cost"], 2.0 * CODEX_CALL);
    assert_eq!(implement["sandboxes"][0]["spent"]["microdollars"], 2200);
    let costs = ringwall(&project, "analyze costs --json").run().json();
    assert!(costs["unpriced_steps"] == 0 && costs["cost"] == receipt["cost"], "{costs}");
    ringwall(&project, "status r1").run().says("measured $0.0022 for 2 calls");

    ringwall(&project, "portal --export ../runs.html").ok();
    assert!(
        project.read("../runs.html").contains("Measured 2 calls to models: 200 tokens in, 40 out")
    );

    let log = ringwall(&project, "audit --run r1").ok();
    assert!(log.contains("gpt-5.5") && log.contains("claude-sonnet-4-5"), "{log}");
    ringwall(&project, "audit verify --run 1").run().code(0).says("intact");
    let head = ringwall(&project, "report --run r1 --pack ../run.tar").ok();
    let report = ringwall(&project, &format!("report ../run.tar --json --head {}", head.trim()))
        .run()
        .code(0)
        .json();
    assert!(list(&report["logs"]).len() == 2 && report["spent"]["calls"] == 4, "{report}");
    let places: Vec<_> = list(&report["destinations"]).iter().map(|way| &way["place"]).collect();
    assert!(
        places.contains(&&"api.openai.com".into()) && places.contains(&&"api.anthropic.com".into())
    );

    // A pack from which one sandbox is taken is whole by itself, and is not what the head stands for.
    let without_one =
        "mkdir ../open; cd ../open; tar -xf ../run.tar; jq 'del(.sandboxes[1])' manifest.json > new
        mv new manifest.json; tar -cf ../part.tar manifest.json 001/*";
    project.sh(without_one).ok();
    ringwall(&project, "audit verify ../part.tar").run().code(0).says("the pack's own");
    ringwall(&project, &format!("audit verify ../part.tar --head {}", head.trim()))
        .run()
        .code(1)
        .says("ALTERED");
}

#[test]
fn a_cost_limit_stops_codex_at_the_proxy_and_so_does_the_sandboxs_budget() {
    let project = Project::new();
    let origin =
        project.hosts.origin(&["api.openai.com"]).model(KEYS[1].1, in_order([shell("true")]));
    add_units(&project, &["one", "two"]);
    let calls = || origin.requests().iter().filter(|request| request.method == "POST").count();
    for (unit, limit, reason, in_all) in [
        ("1", "pipeline.step_cost = 0.003\n[models]", "it reached the step's cost limit", 3),
        ("2", "models.budget = 0.002", "raise `budget`", 5),
    ] {
        set_policy(&project, limit);
        let before = calls();
        ringwall(&project, &format!("work {unit}"))
            .envs(KEYS)
            .run()
            .code(1)
            .never_says("reports no cost");
        let receipt = receipt(&project, unit);
        assert!(
            receipt["cause"] == "cost" && receipt["reason"].as_str().unwrap().contains(reason),
            "{receipt}"
        );
        assert_eq!(calls(), in_all);
        assert!(
            (receipt["cost"].as_f64().unwrap() - (in_all - before) as f64 * CODEX_CALL).abs()
                < 1e-9
        );
    }
}
