//! These tests deliver work to repositories as teams set them up.

use ringwall_lab::{Gitea, Project, wait_until};
use serde_json::{Value, json};

use super::Lab;
use crate::forge::{nth, nth_push, runs, set_policy, text};

const STEPS: &str = "'implement', 'review'";
const SCOPES: [&str; 3] = ["write:repository", "write:issue", "read:user"];

/// Writes `ssh` and `ssh-keygen` as the user needs them, since the lab's user has no name and no
/// `~/.ssh`. It returns the `PATH` that has them.
fn install_ssh(project: &Project) -> String {
    let user = format!("user:x:{0}:{0}::/:/bin/sh\n", Project::USER);
    project.write(project.scratch("passwd"), user);
    let passwd = project.scratch("passwd");
    let settings = format!("-F {}", project.scratch("ssh_config").display());
    for (program, options) in [("ssh", settings.as_str()), ("ssh-keygen", "")] {
        let script = format!(
            "#!/bin/sh\nLD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD={} \
             NSS_WRAPPER_GROUP=/etc/group exec /usr/bin/{program} {options} \"$@\"\n",
            passwd.display()
        );
        project.write(project.scratch("tools").join(program), script);
    }
    format!("{}:/usr/local/bin:/usr/bin:/bin", project.scratch("tools").display())
}

#[test]
fn over_ssh_signed_work_is_squashed_once_its_check_its_approval_and_its_owners_go_ahead_are_in() {
    let project = Project::on_stand_in();
    let path = install_ssh(&project);
    let key = project.scratch("key").display().to_string();
    let sign = format!("git config gpg.format ssh; git config user.signingKey {key}");
    project.sh(&format!("ssh-keygen -qt ed25519 -N '' -f {key}; {sign}")).env("PATH", &path).ok();
    let public = project.read(format!("{key}.pub"));
    let policy = |keys: &str| format!("[forge]\nmerge = 'when-green'\nchecks = []\n{keys}");
    set_policy(&project, STEPS, &policy("method = 'merge'"));
    let gitea = Gitea::start_with_keys(&public, |remote| project.git(["push", remote, "main"]));
    let (sshd, port) = gitea.serve_ssh(&public);
    let alias = format!(
        "Host Forge-Work\n HostName 127.0.0.1\n Port {port}\n User lab\n IdentityFile {key}\n \
         StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n LogLevel ERROR\n"
    );
    project.write(project.scratch("ssh_config"), alias);
    project.git(["remote", "add", "origin", "Forge-Work:bot/app.git"]);
    let lab = Lab { token: gitea.token(&SCOPES), project, gitea };
    let gitea = &lab.gitea;
    let work = || lab.ringwall("work #1").env("PATH", &path).env("GITEA_URL", &gitea.url);

    let only_squash = json!({
        "has_pull_requests": true, "allow_squash_merge": true, "default_merge_style": "squash",
        "allow_merge_commits": false, "allow_rebase": false, "allow_rebase_explicit": false,
        "allow_fast_forward_only_merge": false,
    });
    gitea.call("bot", "PATCH /repos/bot/app", only_squash);
    let protection = json!({
        "rule_name": "main", "require_signed_commits": true, "required_approvals": 1,
        "enable_status_check": true, "status_check_contexts": ["ci"],
    });
    gitea.call("bot", "POST branch_protections", protection);
    gitea.call("writer", "POST issues", json!({ "title": "Greet" }));
    let start = gitea.get("branches/main")["commit"]["id"].take();

    let refused = work().run().code(2).says("it takes only squash, and not merge");
    refused.says("set `method = \"squash\"`").says("set `sign = true`");
    assert_eq!(runs(&lab.project), 0);

    set_policy(&lab.project, STEPS, &policy("sign = true\nsignoff = true"));
    let mut work = work().start();
    nth(&mut work, 1, "waits for the check ci");
    let say = |body| gitea.call("bot", "POST issues/2/comments", json!({ "body": body }));
    say("Please add SAID-owner as well.");
    nth_push(&mut work, 2);
    let answer = text(&gitea.get("issues/2/comments")[1]["body"]).to_owned();
    assert!(
        answer.starts_with("> bot: Please add SAID-owner as well.\n\nAddressed in "),
        "{answer}"
    );
    lab.check(&lab.head(2), "success");
    nth(&mut work, 1, "waits for the approvals that its rules require, and for bot to comment");
    gitea.call("writer", "POST pulls/2/reviews", json!({ "event": "APPROVED" }));
    nth(&mut work, 1, "waits for bot to comment");
    assert_eq!(lab.pull(2)["merged"], false);
    let commits = gitea.list("pulls/2/commits");
    let is_signed = |commit: &Value| {
        commit["verification"]["verified"] == true
            && text(&commit["message"]).contains("Signed-off-by: ")
    };
    assert!(
        commits.len() > 2 && commits.iter().all(|one| is_signed(&one["commit"])),
        "{commits:#?}"
    );
    say("/ringwall merge");
    let ran = work.finish().code(0).says("is merged");
    ran.says("A merge into main waits for CI to report ci, and for an approval.");

    let git = |line: &str| lab.project.git(line.split(' '));
    assert_eq!(git("log --format=%P -1 origin/main"), start);
    assert_eq!(git("show origin/main:fixes.txt"), "SAID-owner");
    assert!(sshd.stderr().contains("Accepted publickey for lab"));
}

#[test]
fn from_a_fork_an_issue_becomes_a_draft_upstream_that_keeps_the_template() {
    let project = Project::on_stand_in();
    project.write(".github/PULL_REQUEST_TEMPLATE.md", "## Checklist\r\n\r\n- [ ] Tested\r\n");
    let lab = Lab::of(project, STEPS, "[forge]\nmerge = 'when-green'");
    let (gitea, git) = (&lab.gitea, |line: &str| lab.project.git(line.split(' ')));
    gitea.call("writer", "POST issues", json!({ "title": "Greet" }));
    gitea.call("stranger", "POST forks", json!({}));
    git(&format!("remote set-url origin {}/stranger/app.git", gitea.url));
    let base = lab.push("main", "main", "echo more > more.txt");
    let token = gitea.token_of("stranger", &SCOPES);
    let work = || lab.ringwall("work #1").env("GITEA_TOKEN", &token).run();
    work().code(2).says("if it is an issue of bot/app, add that as the remote `upstream`");

    git(&format!("remote add upstream {}/bot/app.git", gitea.url));
    work().code(2).says("may not merge there").says("set `merge = \"never\"`");
    assert_eq!(runs(&lab.project), 0);
    set_policy(&lab.project, STEPS, "[forge]\ndraft = true\ntell_issue = true");
    work().code(0).says("Branches go to the fork stranger/app").says("/bot/app/pulls/2");
    let pull = lab.pull(2);
    assert_eq!(
        [&pull["head"]["repo"]["full_name"], &pull["draft"]],
        [&json!("stranger/app"), &json!(true)]
    );
    assert_eq!((gitea.list("branches").len(), &pull["merge_base"]), (1, &json!(base)));
    let body = text(&pull["body"]);
    assert!(
        body.contains("**Size:** 1 file, +1 −0 lines") && body.contains("**Cost:** "),
        "{body}"
    );
    assert!(
        body.starts_with("Closes #1\n") && body.contains("## Checklist\n\n- [ ] Tested"),
        "{body}"
    );

    // What a person fills in outlasts the next push.
    let filled = body.replace("[ ]", "[x]").replace('\n', "\r\n");
    gitea.call("stranger", "PATCH pulls/2", json!({ "body": filled }));
    gitea.call("stranger", "POST issues/2/comments", json!({ "body": "SAID-owner" }));
    work().code(0).says("implement: started");
    wait_until("the second push", || lab.pull(2)["head"]["sha"] != pull["head"]["sha"]);
    let body = text(&lab.pull(2)["body"]).to_owned();
    assert!(body.contains("**Size:** 2 files") && body.contains("- [x] Tested"), "{body}");

    let told = gitea.get("issues/1/comments");
    let told: Vec<_> =
        told.as_array().unwrap().iter().map(|comment| text(&comment["body"])).collect();
    assert!(
        matches!(told[..], [start, wait] if start.contains("has started") && wait.contains("/pulls/2")),
        "{told:?}"
    );
}
