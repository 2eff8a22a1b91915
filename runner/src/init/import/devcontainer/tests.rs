use ringwall_policy::Policy;

use super::*;
use crate::init::files::folder_with;

const FILE: &str = ".devcontainer/devcontainer.json";

fn import(files: &[(&str, &str)], may_build: bool) -> Result<(Policy, Imported)> {
    let project = folder_with(files);
    let imported = read(&ProjectFiles::list(project.path()), &|_| Ok(may_build))?.unwrap();
    let mut policy = "version = 1\n".parse()?;
    imported.apply(&mut policy);
    Ok((Policy::parse(&policy.to_string())?, imported))
}

#[track_caller]
fn assert_left(imported: &Imported, expected: &[&str]) {
    let lines = &imported.left_behind;
    let is_left = |what: &&str| lines.iter().any(|line| line.contains(what));
    assert!(lines.len() == expected.len() && expected.iter().all(is_left), "{lines:#?}");
}

#[test]
fn settings_become_a_policy_however_they_were_saved_and_the_rest_is_listed() {
    let text = r#"{ // As editors write it.
        "name": "Shop", "image": "node:22", "workspaceFolder": "/app",
        "features": { "a.test/devcontainers/features/go:1": {}, "a.test/own/tool:1": {} },
        "containerEnv": { "A": "1", "B": "/app/src:/apples", "TOKEN": "${localEnv:TOKEN}" },
        "remoteEnv": { "A": "${localEnv:A:2}", "PATH": "${containerEnv:PATH}:/a", "C": null },
        "forwardPorts": [3000, "localhost:9229", "db:5432"], "appPort": "8000:80",
        "initializeCommand": "id", "runArgs": ["--privileged"],
        "postCreateCommand": { "a": "make # all", "b": ["touch", "a b"], "c": "echo ${localEnv:KEY}" },
        "onCreateCommand": "ls ${containerWorkspaceFolder} ${HOME}",
    }"#;
    for text in [text, &format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let (policy, imported) = import(&[(FILE, text)], false).unwrap();
        let sandbox = &policy.sandbox;
        assert_eq!(sandbox.image.as_deref(), Some("node:22"));
        assert_eq!(sandbox.packages, ["golang-go"]);
        assert_eq!(sandbox.publish, [80, 3000, 9229]);
        assert_eq!(format!("{:?}", sandbox.env), r#"{"A": "2", "B": "/workspace/src:/apples"}"#);
        assert_eq!(
            Vec::from_iter(imported.commands.iter().map(|(_, line)| line)),
            ["sh -c 'ls /workspace ${HOME}'", "sh -c 'make # all'", "touch 'a b'"]
        );
        let left = "workspaceFolder features/go own/tool TOKEN PATH db:5432 initializeCommand runArgs \
            postCreateCommand";
        assert_left(&imported, &Vec::from_iter(left.split(' ')));
    }
}

#[test]
fn a_dockerfile_is_imported_only_with_consent_and_from_inside_the_project() {
    let dockerfile = |path: &str, may_build| {
        let text = format!(r#"{{"build": {{"dockerfile": "{path}"}}}}"#);
        let files = [(FILE, &*text), (".devcontainer/Dockerfile", ""), ("Dockerfile", "")];
        import(&files, may_build).unwrap().0.sandbox.dockerfile.clone()
    };
    assert_eq!(dockerfile("Dockerfile", false), None, "it would be built unasked");
    assert_eq!(dockerfile("./Dockerfile", true).as_deref(), Some(".devcontainer/Dockerfile"));
    assert_eq!(dockerfile("../Dockerfile", true).as_deref(), Some("Dockerfile"));
    assert_eq!(dockerfile("../../Dockerfile", true), None);
}

#[test]
fn the_other_compose_services_become_copies() {
    let settings = r#"{"dockerComposeFile": ["../compose.yaml", "more.yaml"], "service": "app",
        "forwardPorts": ["search:9200"]}"#;
    let compose = "services:
      app: { image: old, environment: [A=1, 'B=${B:-2}', KEY], ports: ['8080:3000'], volumes: [.:/app] }
      db: { image: 'a.test/postgres:16' }
      replica: { image: postgres }
      search: { image: own }
      mail: { image: own, ports: [{ target: 25 }] }
      worker: { build: . }
      unknown: { image: own }";
    let more = "services: { app: { image: new } }";
    let files = [(FILE, settings), ("compose.yaml", compose), (".devcontainer/more.yaml", more)];
    let (policy, imported) = import(&files, false).unwrap();
    let services =
        policy.services.iter().map(|service| format!("{}:{}", service.name, service.port));
    assert_eq!(Vec::from_iter(services), ["db:5432", "mail:25", "search:9200"]);
    let sandbox = &policy.sandbox;
    assert_eq!(sandbox.compose_files, ["compose.yaml", ".devcontainer/more.yaml"]);
    assert_eq!((sandbox.image.as_deref(), &sandbox.publish[..]), (Some("new"), &[3000, 9200][..]));
    assert_eq!(format!("{:?}", sandbox.env), r#"{"A": "1", "B": "2"}"#);
    assert_left(&imported, &["KEY", "volumes", "replica", "worker", "unknown"]);
}

#[test]
fn a_file_that_does_not_parse_is_named_with_its_line() {
    let error = format!("{:#}", import(&[(FILE, "{\n\"image\" 1")], false).unwrap_err());
    assert!(error.contains(FILE) && error.contains("line 2"), "{error}");
}

#[test]
fn what_could_never_start_is_left_out_and_the_rest_is_imported() {
    let files = [
        (".devcontainer/Dockerfile", "FROM a\nCOPY list.txt /\n"),
        (
            "compose.yaml",
            "services: { app: { environment: ['A=${A:?not-set}', B=a$$b] }, db: { image: postgres, env_file: .env } }",
        ),
    ];
    for (settings, left) in [
        (r#""build": {"dockerfile": "Dockerfile"}"#, &[][..]),
        (r#""build": {"dockerfile": "Dockerfile", "context": ".."}"#, &["would lack"]),
        (r#""image": "a", "dockerFile": "Dockerfile""#, &["both an image and a Dockerfile"]),
        (r#""dockerComposeFile": "absent.yaml""#, &["absent.yaml is missing"]),
        (
            r#""dockerComposeFile": "../compose.yaml", "service": "app""#,
            &["variable A", "env_file"],
        ),
    ] {
        let text = format!(r#"{{{settings}, "onCreateCommand": ["ls", "/workspaces/shop/src"]}}"#);
        let (_, imported) = import(&[&files[..], &[(FILE, &text)]].concat(), true).unwrap();
        assert_left(&imported, left);
        assert_eq!(imported.commands[0].1, "ls /workspace/src");
    }
}
