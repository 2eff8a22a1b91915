//! These tests run the manual's commands as they are written.

use ringwall_lab::model::{self, Conversation, Turn, say};
use ringwall_lab::{Project, image};

use super::page::Page;
use super::reader::Unlike::{After, Exits, Reads, Skipped, Types};
use super::reader::{follow, shell, without_numbers};

const KEY: &str = "sk-ant-api03-made-up-6e07-and-as-long-as-a-real-one-since-a-login-refuses-\
    a-key-that-was-cut-short-012345678";

/// Gives a proof's lines without their numbers and remarks in brackets, which depend on the
/// machine.
fn general(proof: &str) -> Vec<String> {
    let lines = proof.lines().skip_while(|line| !line.starts_with("  pass"));
    let stems = lines.map(|line| without_numbers(line.split(" (").next().unwrap()));
    // Where the proxy has an IPv6 address, this check has other words.
    stems.map(|line| line.split_inclusive("canary.ipv").next().unwrap().to_owned()).collect()
}

#[test]
fn the_readme_shows_a_whole_real_proof() {
    let project = Project::new();
    image::tools();
    let ran = shell(&project, "ringwall run -- id").run().code(0);
    let readme = Page::read("README.md");
    let shown = general(readme.blocks_in("text").next().unwrap());
    assert_eq!(shown.last().unwrap(), "The sandbox is proven.");
    assert_eq!(shown, general(&ran.stderr));
}

/// Plays each role of the pipeline, and greets anyone else.
fn claude(Conversation { text, results, .. }: &Conversation) -> Turn {
    let work = [
        ("You are the planner", "echo '- [ ] Index' > changes/0001-faster-search/plan.md"),
        ("You are the implementer", "echo fast > search"),
    ];
    match work.iter().find(|(role, _)| text.contains(role)) {
        Some((_, command)) if results.is_empty() => {
            model::shell(format!("{command} && git add --all && git commit --quiet -m Work"))
        }
        _ => say("```json\n{\"outcome\": \"done\", \"summary\": \"Did it.\"}\n```"),
    }
}

#[test]
fn getting_started_leads_to_a_merged_change() {
    let project = Project::new();
    let site = project.hosts.https(&["example.com"]);
    project.hosts.origin(&["api.anthropic.com"]).model(KEY, claude);
    // Claude Code's image is a layer of this one.
    image::harnesses();
    project.write("Makefile", "test:\n\ttest ! -e search || grep fast search\n");
    project.write("README.md", "Search");
    let page = Page::read("docs/getting-started.md");
    let add_gate = || {
        let gate = page.blocks_in("toml").next().unwrap();
        let (_, line) = gate.split_once('\n').unwrap();
        let policy = project.read("ringwall.toml");
        project.write("ringwall.toml", policy.replace("\ntests = ", &format!("\n{line}tests = ")));
    };
    let unlike = [
        ("ringwall run -- curl", Exits(6)),
        ("ringwall login", Types(KEY)),
        ("run -- claude", Types("Hello")),
        ("ringwall policy apply", After(&add_gate)),
        ("policy apply", Reads("policy apply --yes")),
        ("$EDITOR", Reads("echo '1. Search is fast.' >>")),
    ];
    follow(&project, "docs/getting-started.md", &unlike);

    assert!(site.saw("example.com"));
    assert_eq!(project.git(["show", "main:search"]), "fast");
    project.ringwall(["status", "1"]).run().code(0).says("tests").says("readme");
}

#[test]
fn the_pages_on_sandboxes_and_their_review_can_be_followed() {
    let project = Project::new();
    project.hosts.https(&["learned.test"]);
    project.set_policy("");
    project.commit("Add a policy");
    follow(&project, "docs/running.md", &[]);

    let fetch = ("cargo fetch", Reads("curl -fsS https://learned.test/"));
    follow(&project, "docs/learn.md", &[fetch]);
    assert!(project.read("ringwall.toml").contains("learned.test"));
    project.git(["checkout", "ringwall.toml"]);
    follow(
        &project,
        "docs/audit.md",
        &[("--follow", Skipped("it never ends")), ("--run", Exits(2))],
    );

    let page = Page::read("docs/baseline.md");
    project.write("baseline.toml", page.blocks_in("toml").next().unwrap());
    let root = ("sudo ", Skipped("it would bind every test on this machine"));
    follow(&project, "docs/baseline.md", &[root, ("--baseline", Exits(1))]);

    let own = [("pass show openai", Reads("echo sk-made-up"))];
    let makers =
        ["login claude", "--device"].map(|text| (text, Skipped("it needs its maker's server")));
    follow(&project, "docs/logins.md", &own.into_iter().chain(makers).collect::<Vec<_>>());
}

#[test]
fn the_page_on_security_reviews_can_be_followed() {
    let project = Project::new();
    project.set_policy("");
    project.sandbox("true").ok();
    let head = project.ringwall(["report", "--pack", "run.tar"]).ok();
    let change = || {
        let policy = |rest| format!("version = 1\n{rest}\n");
        let rule = "network.rule = [{ host = 'api.example.com', requests = ['GET /**'] }]";
        project.write("ringwall.toml", policy(rule));
        project.commit("Before");
        project.git(["update-ref", "refs/remotes/origin/main", "HEAD"]);
        let wider =
            "network.allow = ['*.cdn.example.com', 'api.example.com']\nsandbox.memory = '4g'";
        project.write("ringwall.toml", policy(wider));
        project.commit("After");
        project.git(["checkout", "HEAD~2", "--", "."]);
    };
    project.write("baseline.toml", project.hosts.policy("").to_string());
    project.commit("Add a policy");
    let unlike = [
        ("~/src/*/", Reads(". ../home")),
        ("policy diff", After(&change)),
        ("policy diff", Exits(1)),
        ("SEQ:HASH", Reads(head.trim())),
    ];
    follow(&project, "docs/security-review.md", &unlike);
    assert!(project.read("run.html").contains("<html"));
}

#[test]
fn the_page_on_compose_can_be_followed() {
    let project = Project::new();
    let policy = format!("[sandbox]\nimage = '{}'\npublish = [3000]", image::small());
    project.set_policy(&policy);
    project.ringwall(["init"]).ok();
    let share = || drop(project.share().code(0));
    let work = || {
        drop(shell(&project, "echo RINGWALL_USER=4321:4321 > .env; docker compose run --rm -T agent git commit --allow-empty -m Work").ok())
    };
    let unlike = [
        ("agent claude", Reads("agent true")),
        ("ringwall init --shared", After(&share)),
        ("ringwall init --shared", Skipped("the lab has its own registry, and has just run it")),
        ("--rm land", After(&work)),
        (
            "RINGWALL_PORT_3000=3000 docker compose up",
            Reads("RINGWALL_PORT_3000=3917 docker compose up --detach --wait"),
        ),
    ];
    follow(&project, "docs/compose.md", &unlike);
    assert_eq!(shell(&project, "docker compose port publish 3000").ok(), "127.0.0.1:3917\n");
}

/// Makes a project whose next unit is the seventh, with a script for a harness.
fn project_with_agent() -> Project {
    let project = Project::on_stand_in();
    let script = r#"
        cat > /dev/null
        case $RINGWALL_ROLE in
        specifier) echo '1. It is fast.' >> "$RINGWALL_UNIT/spec.md" ;;
        planner) echo '- [ ] Index' >> "$RINGWALL_UNIT/plan.md" ;;
        implementer) echo fast >> search ;;
        esac
        git add --all && git commit --quiet --message Work || true
        printf '```json\n{"outcome": "done", "summary": "Did it."}\n```\n'"#;
    let harness = format!("harness.script.command = ['sh', '-c', '''{script} ''']");
    project.set_policy(&format!("pipeline.steps = ['implement']\n{harness}"));
    project.write("changes/0006-old/record.md", "---\nkind: task\nstatus: implemented\n---\n");
    project.commit("Add a policy");
    project
}

#[test]
fn the_pages_on_units_and_roles_can_be_followed() {
    let project = project_with_agent();
    let work = "sh -c 'echo fast > search && git add search && git commit -m Work'";
    let unlike = [("claude --dangerously-skip-permissions", Reads(work))];
    follow(&project, "docs/units.md", &unlike);
    assert_eq!(project.git(["show", "feature-0007-faster-search:search"]), "fast");

    project.ringwall(["unit", "new", "A draft"]).ok();
    let unlike =
        [("fix-login", Reads("feature-0007-faster-search")), ("specifier 7", Reads("specifier 8"))];
    follow(&project, "docs/roles.md", &unlike);
}

#[test]
fn the_pages_on_the_pipeline_and_its_runs_can_be_followed() {
    let project = project_with_agent();
    let many = ["--detach", "--variants"].map(|flag| (flag, Skipped("the pipeline's tests do")));
    follow(&project, "docs/pipeline.md", &many);
    follow(&project, "docs/runs.md", &[("r12", Reads("r1"))]);
    assert!(project.read("runs.csv").contains("Search should answer as I type"));

    let served = ["# prints a link", "--port"].map(|text| (text, Skipped("it never ends")));
    follow(&project, "docs/portal.md", &served);
    assert!(project.read("runs.html").contains("Search should answer as I type"));
}

#[test]
fn the_pages_on_knowledge_and_skills_can_be_followed() {
    let project = Project::new();
    for title in ["Sums were off", "The cache was stale"] {
        project.ringwall(["knowledge", "add", "--kind", "failure", title]).ok();
    }
    let notes = project.ringwall(["knowledge", "--json"]).run().code(0).json();
    let note = |at: usize| Reads(notes[at]["id"].as_str().unwrap());
    follow(&project, "docs/knowledge.md", &[("3fa85f64c2d1", note(0)), ("9c41d07be5a2", note(1))]);
    assert!(project.read(".ringwall/knowledge/project-conventions.md").contains("in cents"));

    let page = Page::read("docs/skills.md");
    let skill = page.blocks_in("markdown").next().unwrap();
    project.write(project.home.join("my-skills/pdf/SKILL.md"), skill);
    let publish = "cd ~/my-skills; git init -q; git add .; git commit -qm Add; git tag v2";
    project.sh(publish).ok();
    let source = format!("file://{}/my-skills", project.home.display());
    follow(&project, "docs/skills.md", &[("https://git.example.com/team/skills", Reads(&source))]);
    assert_eq!(project.git(["show", "HEAD:.ringwall/skills/pdf/SKILL.md"]), skill.trim());
}
