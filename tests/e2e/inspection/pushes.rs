//! These tests push with the real git to a real Gitea.

use ringwall_lab::Cell;
use ringwall_protocol::audit::{Fields, Verdict};

use super::{PLACEHOLDER, start_forge};

#[test]
fn a_push_changes_only_the_listed_branches_and_each_ref_is_logged() {
    let mut cell = Cell::new();
    let (gitea, _site, token) = start_forge(&cell.hosts, &["forge.test"]);
    cell.write_secret("KEY", &token);
    let policy = |branches: &str| {
        format!(
            "secret.KEY.hosts = ['forge.test']
             network.rule = [{{ host = 'forge.test', repositories = ['bot/*'], access = 'push'{branches} }}]"
        )
    };
    cell.start(&policy(", branches = ['agent/*', 'notes']"));
    let git = |script: &str| {
        let identity = ["AUTHOR", "COMMITTER"]
            .map(|who| format!("GIT_{who}_NAME=Lab GIT_{who}_EMAIL=lab@lab.test"));
        cell.trusting("sh").args(["-ec", &format!("export {}; {script}", identity.join(" "))]).run()
    };
    let push = |arguments: &str| git(&format!("cd app; git push {arguments}"));
    let remote = || git("git -C app ls-remote --refs origin").code(0).stdout;
    // A pack of over a mebibyte is sent in chunks, after a request with no ref.
    git(&format!(
        "git clone -q --depth 1 https://bot:{PLACEHOLDER}@forge.test/bot/app.git; cd app
         head -c 3000000 /dev/urandom > large; git add large; git commit -qm Large; git tag v1"
    ))
    .code(0);

    let before = remote();
    for (arguments, said) in [
        (
            "-f origin HEAD:main",
            "[remote rejected] HEAD -> main (Ringwall refused it: it is not one of the policy's `branches`)",
        ),
        ("origin :main", "[remote rejected] main (Ringwall"),
        ("origin v1", "[remote rejected] v1 -> v1 (Ringwall"),
        ("origin HEAD:refs/for/main/topic", "(Ringwall refused it"),
        (
            "origin HEAD:refs/heads/agent HEAD:refs/heads/agent/a",
            "agent/a (Ringwall refused another ref",
        ),
        (
            "origin HEAD:refs/heads/agent/a HEAD:refs/heads/other",
            "HEAD -> other (Ringwall refused it",
        ),
        ("-o repo.private=false origin HEAD:refs/heads/agent/a", "a push option"),
    ] {
        push(arguments).fails().says(said);
    }
    git("cd app; git -c http.version=HTTP/1.1 push origin HEAD:main")
        .fails()
        .says("[remote rejected]");
    assert_eq!(remote(), before);

    push("origin HEAD:refs/heads/agent/a/b HEAD:refs/heads/notes").code(0);
    push("origin :notes").code(0);
    assert!(remote().contains("refs/heads/agent/a/b") && !remote().contains("notes"));
    cell.set_policy(&policy(""));
    push("origin HEAD:main").code(0);
    assert_eq!(
        cell.hosts.namespace.enter(|| gitea.get("branches/main"))["commit"]["message"],
        "Large\n"
    );

    let logged = |verdict| {
        let pushes = cell.audit().into_iter().filter_map(|record| match record.fields {
            Fields::Http(http) if http.decision.verdict == verdict => Some(http.content.refs),
            _ => None,
        });
        let mut names: Vec<_> =
            pushes.flatten().map(|pushed| pushed.name.replace("refs/heads/", "")).collect();
        names.sort();
        names.dedup();
        names.join(" ")
    };
    assert_eq!(logged(Verdict::Allow), "agent/a/b main notes");
    assert_eq!(logged(Verdict::Deny), "agent agent/a main other refs/for/main/topic refs/tags/v1");
}
