//! These tests check when a committed Compose file is out of date, and what cannot be committed.

use std::fs;

use ringwall_lab::{Colleague, Project, image, repository};

#[test]
fn policy_check_fails_once_the_committed_file_is_out_of_date() {
    let project = Project::new();
    project.write_policy(&format!("[sandbox]\nimage = '{}'", image::small()));
    project.ringwall(["init", "--yes"]).ok();
    project.share().code(0).never_says("git ignores");
    let written = project.git(["show", "HEAD:compose.yaml"]);
    project.ringwall(["init"]).run().code(0).says("stays as it is");
    project.ringwall(["allow", "a.test"]).run().code(0).never_says("out of date");
    project.share().code(0);
    assert_eq!(project.read("compose.yaml").trim(), written);

    let check =
        || project.ringwall(["policy", "check"]).env("DOCKER_HOST", "unix:///nonexistent").run();
    let skill = "mkdir -p .ringwall/skills/a; printf -- '---\\nname: a\\ndescription: A.\\n---\\n' > .ringwall/skills/a/SKILL.md";
    for (edit, code) in [
        ("echo '# A comment.' >> ringwall.toml", 0),
        ("sed -i 's/$/\\r/' ringwall.toml compose.yaml .ringwall/seccomp.json", 0),
        ("echo 'services: {db: {image: db}}' > compose.override.yaml", 0),
        ("sed -i '/^\\[sandbox]/a publish = [3000]' ringwall.toml", 1),
        ("sed -i 's/read_only: true/read_only: false/' compose.yaml", 1),
        ("echo {} > .ringwall/seccomp.json", 1),
        ("echo 'services: {agent: {privileged: true}}' > compose.override.yaml", 1),
        ("echo 'services: {db: {image: db}}' > docker-compose.yml", 1),
        (skill, 1),
    ] {
        project.sh(edit).ok();
        let ran = check();
        assert_eq!((ran.code, ran.stdout.contains("is out of date")), (code, code == 1), "{edit}");
        project.sh("git checkout -q . && git clean -qfd").ok();
    }
}

#[test]
fn what_a_colleague_could_not_have_is_refused_with_its_reason() {
    let project = Project::new();
    let secret = "network.allow = ['a.test']\nsecret.KEY = { hosts = ['a.test'], ";
    for (rest, image, reason) in [
        (
            format!("{secret}command = 'echo k' }}"),
            image::small(),
            "the `command` of the secret KEY needs the runner",
        ),
        (format!("{secret}file = '~/key' }}"), image::small(), "on your machine alone"),
        (
            "service = [{ name = 'db', port = 1, to = 'host:1' }]".into(),
            image::small(),
            "on the host needs the runner",
        ),
        (String::new(), image::base(), "its image has no git"),
    ] {
        project.write_policy(&format!("{rest}\n[sandbox]\nimage = '{image}'"));
        project.share().code(2).says(reason);
    }
    project.write(".gitignore", "dump.sql\ncompose.override.yml\n");
    project.write("dump.sql", "");
    let copy = "service = [{ name = 'db', port = 1, compose = 'db' }]";
    project.write_policy(&format!("{copy}\n[sandbox]\nimage = '{}'", image::small()));
    for (file, mount, reason) in [
        ("compose.yml", "./ringwall.toml:/tmp/a", "/tmp/a is in /tmp, which starts empty"),
        ("compose.yml", "./dump.sql:/seed.sql", "dump.sql, which git ignores"),
        ("compose.override.yml", "./ringwall.toml:/a", "git ignores compose.override.yml"),
    ] {
        project.write(
            file,
            format!("services: {{db: {{image: '{}', volumes: ['{mount}']}}}}", image::small()),
        );
        project.share().code(2).says(reason);
    }
    project.ringwall(["init", "--shared", "team/images"]).run().code(2).says("need a registry");
    assert!(!project.dir.join(".ringwall/seccomp.json").exists());
}

/// The example is in a folder below the top of its repository, and its images are in no public registry.
#[test]
fn the_committed_example_is_what_init_writes_and_runs() {
    let project = Project::new();
    let example = project.dir.join("compose");
    for file in ["ringwall.toml", "tour.sh", "compose.yaml", ".ringwall/seccomp.json"] {
        project
            .write(example.join(file), fs::read(repository().join("compose").join(file)).unwrap());
    }
    project.ringwall(["policy", "check"]).dir(&example).ok();
    let without_images = || {
        let text = project.read(example.join("compose.yaml"));
        let is_kept = |line: &&str| {
            !["#", "image:", "RINGWALL_REPLACED:", "- \"--digest"]
                .iter()
                .any(|start| line.trim().starts_with(start))
        };
        let lines = text
            .lines()
            .filter(is_kept)
            .map(|line| line.split("--digest").next().unwrap().to_owned());
        (lines.collect::<Vec<_>>(), project.read(example.join(".ringwall/seccomp.json")))
    };
    let committed = without_images();
    let policy = project.read(example.join("ringwall.toml"));
    project.write(
        example.join("ringwall.toml"),
        policy.replace("[sandbox]", &format!("[sandbox]\nimage = '{}'", image::small())),
    );
    project.share_with(|init| init.dir(&example).without_env("RINGWALL_NETWORK")).code(0);
    assert!(without_images() == committed, "run tests/write-example");

    let lab = format!("networks: {{default: {{name: {}, external: true}}}}", project.name());
    project.write(example.join("compose.override.yaml"), lab);
    project.commit("Use the lab's network");
    let colleague = Colleague::new(&project, "colleague", "-clone");
    let compose = |words| {
        colleague
            .compose(words)
            .dir(colleague.dir.join("compose"))
            .env("COMPOSE_PROJECT_NAME", project.name())
    };
    compose("run --rm -T agent ./tour.sh")
        .run()
        .code(0)
        .says("refused: https://unlisted.example/")
        .says("refused: /etc");
    compose("run --rm land").run().code(0).says("no commit that you lack");
}
