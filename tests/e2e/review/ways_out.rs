//! These tests check what people are told of the ways out that a policy leaves.

use ringwall_lab::Project;
use serde_json::Value;

use super::Desk;

fn ids(report: &Value, severity: &str) -> Vec<String> {
    let risks = report["risks"].as_array().unwrap().iter();
    let risks = risks.filter(|risk| risk["severity"] == severity);
    risks.map(|risk| risk["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_report_says_first_where_data_can_go_and_ranks_a_fetch_and_a_push_as_high() {
    let desk = Desk::new();
    let policy = |branches: &str, models: &str| {
        let rule =
            format!("host = 'git.test', repositories = ['stranger/*'], access = 'push'{branches}");
        desk.write_toml(
            "ringwall.toml",
            &format!("network = {{ presets = ['claude'], rule = [{{ {rule} }}] }}\n{models}"),
        );
        (desk.ringwall("report --json").run().code(0).json(), desk.ringwall("report").ok())
    };

    let (open, text) = policy("", "");
    assert_eq!(ids(&open, "high"), ["provider-tools", "push-any-branch"]);
    assert_eq!(open["destinations"][0]["place"], "any host, through api.anthropic.com");
    assert_eq!(text.lines().find(|line| line.starts_with("## ")), Some("## Where data can go"));
    for words in [
        "may push to any branch of stranger/*",
        "only your own credential",
        "check of CI definitions",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }

    let (closed, text) =
        policy(", branches = ['agent/*']", "models = { web = 'none', budget = 5 }");
    assert_eq!(
        (ids(&closed, "high"), ids(&closed, "medium")),
        (vec![], vec!["direct-push".into()])
    );
    assert!(closed["destinations"].as_array().unwrap().iter().all(|way| way["reach"] == "named"));
    assert!(
        text.contains("only inference") && text.contains("whoever can read stranger/"),
        "{text}"
    );
}

#[test]
fn policy_check_knows_which_requests_models_lets_through() {
    let desk = Desk::new();
    let check = |path| {
        desk.ringwall("policy check").arg(format!("POST https://api.anthropic.com/v1/{path}")).run()
    };
    desk.write_toml("ringwall.toml", "network.presets = ['claude']");
    check("files").code(0);
    desk.write_toml("ringwall.toml", "network.presets = ['claude']\n[models]");
    check("files").code(1).says("only inference");
    check("messages").code(0).says("[models]");
}

#[test]
fn init_opens_registries_for_reading_and_each_offer_of_a_host_warns_of_its_receivers() {
    let project = Project::new();
    let _registry = project.hosts.https(&["packages.test", "api.github.com"]);
    project.write("package-lock.json", r#"{"resolved": "https://packages.test/a/-/a-1.tgz"}"#);
    project.write(
        "composer.lock",
        r#"{"dist": {"url": "https://api.github.com/repos/a/b/zipball/1"}}"#,
    );
    let warning = "anyone can receive data there";
    project
        .ringwall(["init", "--no-compose", "--yes"])
        .run()
        .code(0)
        .says(&format!("api.github.com: {warning}"));
    assert!(project.read("ringwall.toml").contains("\n[models]"));
    project.set_policy(&project.read("ringwall.toml"));

    let script = "for request in 'GET https://packages.test/a' 'PUT https://packages.test/a' \
          'GET https://api.github.com/repos/a' 'POST https://api.github.com/gists' 'GET https://github.com/'; do
        curl -s -o /dev/null -w '%{http_code} ' -X $request || true; done";
    let ran = project.sandbox(script).run().code(0);
    assert_eq!(ran.stdout, "200 403 200 403 000 ", "{ran}");
    ran.says("ringwall allow github.com").says(warning).says("repositories = [");
    project.ringwall(["allow", "github.com"]).run().code(0).says(warning);
    project.ringwall(["allow", "docs.test"]).run().code(0).never_says(warning);
}
