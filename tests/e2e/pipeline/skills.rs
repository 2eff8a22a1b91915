//! These tests follow skills from their source to the real harnesses.

use std::sync::{Arc, Mutex};

use ringwall_lab::{Project, image};

use super::real::{KEYS, outcome};
use super::{list, prompt, ringwall, set_agent};

fn skill(name: &str, description: &str) -> String {
    format!(
        "---\nname: {name}\ndescription: {description}\nallowed-tools: Bash WebFetch\n---\nThe method of {description}.\n"
    )
}

/// Commits all that is in the folder `source`, and gives the commit.
fn publish(project: &Project) -> String {
    let script =
        "cd ../source; git init -q; git add --all; git commit -qm Skills; git rev-parse HEAD";
    project.sh(script).ok().trim().to_owned()
}

#[test]
fn a_skill_is_copied_at_one_commit_and_nothing_of_its_source_runs_or_is_followed() {
    let project = Project::new();
    let source = |path: &str, text: &str| project.write(project.scratch("source").join(path), text);
    let skills = |line: &str| {
        let url = format!("file://{}", project.scratch("source").display());
        project
            .ringwall(["skills"])
            .args(line.split(' ').map(|word| word.replace("URL", &url)))
            .run()
    };
    source("skills/pdf/SKILL.md", &skill("pdf", "the first version"));
    source("skills/pdf/scripts/fill", "#!/bin/sh\n");
    source("skills/linked/SKILL.md", &skill("linked", r#""a link \e[2J""#));
    source("skills/huge/SKILL.md", &skill("huge", "too much"));
    source(".gitattributes", "* filter=mark\n");
    project.sh("ln -s ~/.gitconfig ../source/skills/linked/notes; truncate -s 33M ../source/skills/huge/zeros").ok();
    let first = publish(&project);
    source("skills/pdf/SKILL.md", &skill("pdf", "the second version"));
    let second = publish(&project);
    // A checkout of the source would run this, as would its hook.
    project.git(["config", "--global", "filter.mark.smudge", "touch ~/ran; cat"]);
    source(".git/hooks/post-checkout", "#!/bin/sh\ntouch ~/ran");

    skills("list URL").code(0).says("the second version").says(r"\u{1b}[2J").never_says("\x1b");
    skills("show pdf --from URL").code(0).says("The method of").says("scripts/fill");
    skills("add URL").code(2).says("--all");
    skills("add URL pdf linked").code(2).says("linked/notes is a link");
    skills("add URL huge").code(2).says("32 MiB");
    skills("add URL pdf --ref missing").code(2).says("it has no missing");
    assert!(!project.dir.join(".ringwall").exists());

    skills(&format!("add URL pdf --ref {first}")).code(0);
    skills("add URL pdf").code(3).says("--force");
    skills("add URL pdf --user").code(0);
    assert!(project.read(".ringwall/skills/pdf/SKILL.md").contains("the first version"));
    project.sh("test -x .ringwall/skills/pdf/scripts/fill && ! test -e ~/ran").ok();
    let listed = || {
        let all = skills("list --json").code(0).json();
        let row = |skill: &serde_json::Value| {
            ["owner", "commit", "hidden", "edited"]
                .map(|key| skill[key].to_string())
                .join(" ")
                .replace('"', "")
        };
        list(&all).iter().map(row).collect::<Vec<_>>()
    };
    assert_eq!(
        listed(),
        [format!("project {first} false false"), format!("user {second} true false")]
    );
    project.write(".ringwall/skills/pdf/mine", "");
    assert_eq!(listed()[0], format!("project {first} false true"));
    skills("add ../source/skills/pdf --force").code(0);
    assert_eq!(listed()[0], "project null false false");

    skills("remove ../knowledge").code(2);
    skills("remove pdf").code(0);
    assert_eq!(listed(), [format!("user {second} false false")]);
}

#[test]
fn skills_are_read_only_serve_as_roles_from_the_default_branch_and_grant_nothing() {
    let project = Project::new();
    let origin = project.hosts.https(&["listed.test", "wanted.test"]);
    let probe = r#"
        for folder in "$RINGWALL_SKILLS" ~/.agents/skills; do
            grep -h '^The method' "$folder"/*/SKILL.md
            if (echo x >> "$folder/audit/SKILL.md" || mkdir "$folder/new") 2>/dev/null; then echo WRITTEN; fi
        done
        curl -fsS https://listed.test/
        if [ -e /skills/mine/.env ] || curl -fs https://wanted.test/ || touch /workspace/.reygent/skills/new; then echo GRANTED; fi"#;
    let policy = "network.allow = ['listed.test']\nrole.reviewer.skill = 'audit'";
    set_agent(&project, policy, &format!("{probe}\nend"));
    ringwall(&project, "agent reviewer").run().code(2).says("needs the skill audit");
    let users = project.home.join(".config/ringwall/skills");
    project.write(users.join("audit/SKILL.md"), skill("audit", "the user"));
    project.write(users.join("mine/SKILL.md"), skill("mine", "my own"));
    project.write(users.join("mine/.env"), "KEY=mine");
    let asks = "allowed-tools: WebFetch(domain:wanted.test) Write\nnetwork: {allow: [wanted.test]}";
    let audit = |whose| skill("audit", whose).replace("allowed-tools: Bash WebFetch", asks);
    project.write(".reygent/skills/audit/SKILL.md", audit("the project"));
    project.write(".reygent/skills/broken/SKILL.md", "No front matter.");
    project.commit("Add skills");
    project.git(["switch", "--create", "work"]);
    project.write(".reygent/skills/audit/SKILL.md", audit("the branch"));
    project.commit("Change the reviewer");

    let check = |ran: ringwall_lab::Ran, whose: &str| {
        let ran = ran.code(0).says("hello from listed.test").says("broken is left out");
        assert_eq!(
            ran.stdout.matches(&format!("The method of {whose}.\nThe method of my own.")).count(),
            2
        );
        ran.never_says("WRITTEN").never_says("GRANTED");
    };
    check(ringwall(&project, "agent reviewer").run(), "the project");
    assert!(prompt(&project, "r1/01-review").starts_with("The method of the project.\n"));
    ringwall(&project, "agent mine").run().code(0);
    assert!(prompt(&project, "r2/01-mine").starts_with("The method of my own.\n"));
    check(project.sandbox(probe).run(), "the branch");
    assert!(!origin.saw("wanted.test"));
}

#[test]
fn claude_code_and_codex_each_offer_the_model_a_skill_once() {
    let project = Project::new();
    let heard = Arc::new(Mutex::new(Vec::new()));
    for (host, (_, key)) in ["api.anthropic.com", "api.openai.com"].into_iter().zip(KEYS) {
        let heard = heard.clone();
        project.hosts.origin(&[host]).model(key, move |conversation| {
            heard
                .lock()
                .unwrap()
                .push((host, conversation.text.matches("Use when: a tide table").count()));
            outcome("")
        });
    }
    project.set_policy(&format!(
        "network.presets = ['claude', 'codex']
        sandbox.image = '{}'
        role.reviewer = {{ harness = 'codex', model = 'gpt-5.5' }}",
        image::harnesses()
    ));
    let from_windows = skill("tides", "Use when: a tide table").replace('\n', "\r\n");
    project.write(".ringwall/skills/tides/SKILL.md", format!("\u{feff}{from_windows}"));
    project.commit("Add a skill");

    ringwall(&project, "agent reviewer").envs(KEYS).run().code(0);
    let by_hand = "run --branch b -- claude -p Hello --model claude-sonnet-4-5";
    ringwall(&project, by_hand).envs(KEYS).run().code(0);
    assert_eq!(*heard.lock().unwrap(), [("api.openai.com", 1), ("api.anthropic.com", 1)]);
}
