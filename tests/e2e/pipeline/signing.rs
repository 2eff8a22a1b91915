//! These tests check `sign` and `signoff`, with real keys. Git itself verifies each signature.

use ringwall_lab::hosted::{Hosted, Issue};
use ringwall_lab::{Program, Project};

use super::{add_units, list, receipt, ringwall, set_agent, steps, text};

const BRANCH: &str = "feature-0001-answer";
const USER: &str = "Lab User <user@lab.test>";
const BOTH: &str = "sign = true\nsignoff = true";

/// Makes a project whose user signs with an ssh key.
fn with_ssh_key() -> Project {
    let project = Project::on_stand_in();
    // OpenSSH refuses a user who has no name.
    let user = format!("user:x:{0}:{0}::{1}:/bin/sh\n", Project::USER, project.home.display());
    project.write(project.scratch("passwd"), user);
    let script = r#"
        ssh-keygen -q -t ed25519 -N '' -f ~/key
        echo "user@lab.test $(cat ~/key.pub)" > ~/signers
        git config --global gpg.format ssh
        git config --global user.signingKey ~/key
        git config --global gpg.ssh.allowedSignersFile ~/signers"#;
    named(&project, project.sh(script)).ok();
    project
}

/// Gives the user of `program` a name.
fn named(project: &Project, program: Program) -> Program {
    program
        .env("LD_PRELOAD", "libnss_wrapper.so")
        .env("NSS_WRAPPER_PASSWD", project.scratch("passwd"))
        .env("NSS_WRAPPER_GROUP", "/etc/group")
}

fn command(project: &Project, line: &str) -> Program {
    named(project, ringwall(project, line))
}

/// Lists the commits of `range` by subject. Each says whether its signature is good, and whether the
/// user is its author, its committer and the one who signed it off.
fn commits(project: &Project, range: &str) -> Vec<String> {
    let describe = |id: &str| {
        let verified = named(project, project.program("git")).args(["verify-commit", id]).run();
        let show = |format: &str| project.git(["log", "-1", &format!("--format={format}"), id]);
        let people = show("%an <%ae>,%cn <%ce>,%(trailers:key=Signed-off-by,valueonly)");
        let signed = if verified.code == 0 { "signed" } else { "unsigned" };
        let off = if people == [USER; 3].join(",") { " and off" } else { "" };
        format!("{}: {signed}{off}", show("%s"))
    };
    let mut all: Vec<_> = project.git(["rev-list", range]).lines().map(describe).collect();
    all.sort();
    all
}

fn signed_and_off(subjects: &[&str]) -> Vec<String> {
    subjects.iter().map(|subject| format!("{subject}: signed and off")).collect()
}

#[test]
fn a_runs_commits_are_signed_before_the_review_and_no_sandbox_is_told_of_the_key() {
    let project = with_ssh_key();
    let script = r#"
        { env; git config --list; } >> "$notes/given"
        case $RINGWALL_ROLE in
        tester) put tests/answer 42 ;;
        implementer) if [ -e answer ]; then put mended 42; else put answer 41; fi ;;
        reviewer)
            git rev-parse HEAD > "$notes/reviewed"
            [ -e mended ] || end '"findings": [{"blocking": true, "summary": "Wrong."}]' ;;
        esac
        end"#;
    let policy = format!("pipeline.steps = ['implement', 'test', 'review']\n[forge]\n{BOTH}");
    set_agent(&project, &policy, &format!("notes={}{script}", project.scratch("").display()));
    project.commit("Add the policy");
    ringwall(&project, "unit new answer").ok();
    ringwall(&project, "unit approve 1").ok();

    // A second runner takes the signed commits up.
    let work = |line| command(&project, line).env("SSH_AUTH_SOCK", project.scratch("agent.socket"));
    work("work 1 --no-pr --step").run().code(3).never_says("clone is kept");
    work("work r1").run().code(0).never_says("clone is kept");
    let subjects = [
        "Add 0001-answer",
        "Join the tests and the implementation",
        "Record the work on 0001-answer",
        "Write answer",
        "Write mended",
        "Write tests/answer",
    ];
    assert_eq!(commits(&project, &format!("main..{BRANCH}")), signed_and_off(&subjects));
    let reviewed = project.read(project.scratch("reviewed"));
    assert_eq!(reviewed.trim(), project.git(["rev-parse", &format!("{BRANCH}^")]));
    let given = project.read(project.scratch("given")).to_lowercase();
    assert!(given.contains("ringwall_role=reviewer"), "{given}");
    for word in ["agent.socket", "signingkey", "gpg.", "/key"] {
        assert!(!given.contains(word), "{word} is in {given}");
    }
}

#[test]
fn an_agent_gets_no_name_header_or_signature_of_its_choice_signed() {
    let project = with_ssh_key();
    let script = r#"
        put answer 42
        boss='Boss <boss@lab.test> 1000 +0100'
        forged=$(printf '%s\n' "tree $(git rev-parse HEAD^{tree})" "parent $(git rev-parse HEAD^)" \
            "author $boss" "committer $boss" 'approved-by FORGED' 'mergetag object FORGED' \
            'gpgsig -----BEGIN SSH SIGNATURE-----' ' FORGED' ' -----END SSH SIGNATURE-----' \
            '' 'Answer' | git hash-object -t commit -w --stdin)
        git reset --quiet --hard "$forged"
        end"#;
    let policy = |forge| format!("pipeline.steps = ['implement']\n[forge]\n{forge}");
    set_agent(&project, &policy(BOTH), script);
    add_units(&project, &["answer", "plain"]);
    let object = |branch: &str| project.git(["cat-file", "commit", &format!("{branch}^")]);

    command(&project, "work 1 --no-pr").run().code(0);
    let signed = object(BRANCH);
    assert!(!signed.contains("FORGED") && !signed.contains("Boss"), "it signed {signed}");
    assert_eq!(commits(&project, &format!("main..{BRANCH}^")), signed_and_off(&["Answer"]));
    assert_eq!(project.git(["show", &format!("{BRANCH}:answer")]), "42");

    // Without the two keys, the agent's commit lands as it is, whatever git's settings say.
    set_agent(&project, &policy(""), script);
    project.git(["config", "--global", "commit.gpgSign", "true"]);
    command(&project, "work 2 --no-pr").run().code(0);
    assert!(object("feature-0002-plain").contains("approved-by FORGED"));
    let plain = commits(&project, "main..feature-0002-plain");
    assert_eq!(plain, ["Answer: unsigned", "Record the work on 0002-plain: unsigned"]);
}

#[test]
fn what_is_pushed_is_signed_and_other_peoples_commits_are_left_as_they_are() {
    let project = with_ssh_key();
    let hosted = Hosted::start("github", None);
    let script = r#"
        [ $RINGWALL_ROLE = implementer ] || end
        if told 'Merge main'; then git merge --quiet --no-ff -m 'Merge main' main; fi
        put "answer-$(git rev-list --count HEAD)" 42
        end"#;
    let policy =
        |forge| format!("pipeline.steps = ['implement']\n{}wait = '1s'\n{forge}", hosted.table());
    set_agent(&project, &policy(""), "end '' failed");
    project.commit("Add the policy");
    let publish = "git init -q --bare ../origin.git; git remote add origin ../origin.git
        git push -q origin main; git clone -q ../origin.git ../theirs";
    project.sh(publish).ok();
    hosted.state().bare = Some(project.scratch("origin.git"));
    hosted.state().issues = vec![Issue::default()];
    let forge = |line| command(&project, line).env(hosted.variable, Hosted::TOKEN);
    let push = |branch: &str, subject: &str| {
        let script = format!(
            "git fetch -q; git checkout -q origin/{branch}; echo 1 > {subject}; git add .
            git -c user.name=Ana commit -qm {subject}; git push -q origin HEAD:refs/heads/{branch}"
        );
        project.sh(&script).dir(project.scratch("theirs")).ok();
    };

    // The issue becomes a unit before the policy asks for signatures.
    forge("work #1").run().code(1).says("it gave up");
    set_agent(&project, &policy(BOTH), script);
    forge("work #1 --restart").run().code(0);
    let branch = hosted.state().pulls[0].branch.clone();

    push("main", "Upstream");
    push(&branch, "Colleague");
    hosted.state().say(101, "writer", "Merge main", Some(("answer-3", 1)));
    forge("address 101 --yes").run().code(0);

    let pushed = hosted.state().head(101);
    let expected = [
        "Add 0001-item1: signed and off",
        "Colleague: unsigned",
        "Merge main: signed and off",
        "Record the work on 0001-item1: signed and off",
        "Record the work on 0001-item1: signed and off",
        "Upstream: unsigned",
        "Write answer-3: signed and off",
        "Write answer-8: signed and off",
    ];
    assert_eq!(commits(&project, &format!("main..{pushed}")), expected);
    let fix = project.git(["rev-parse", &format!("{pushed}^")]);
    assert_eq!(hosted.state().posted(101, &format!("Addressed in {fix}")).len(), 1);
}

#[test]
fn nothing_starts_unless_the_users_own_program_can_sign_in_their_name() {
    let project = with_ssh_key();
    let policy = "pipeline.steps = ['implement']\nforge.sign = true";
    set_agent(&project, policy, "put answer 42; end");
    project.write("sign", "#!/bin/sh\ntouch ~/ran\nexec ssh-keygen \"$@\"\n");
    project.write("settings", "[gpg \"ssh\"]\nprogram = /bin/true\n");
    add_units(&project, &["answer"]);

    let save = "cp ~/.gitconfig ../global; cp .git/config ../local";
    let restore = "cp ../global ~/.gitconfig; cp ../local .git/config";
    project.sh(&format!("{save}; cp sign ~/sign")).ok();
    let locked =
        "ssh-keygen -q -t ed25519 -N secret -f ~/locked; git config user.signingKey ~/locked";
    for (change, message) in [
        ("git config user.signingKey ~/missing", "git cannot sign"),
        (locked, "git cannot sign"),
        ("git config --global --unset user.signingKey", "name no key"),
        ("git config --global --unset user.email", "lacks your name or email"),
        ("git config gpg.ssh.program ~/sign", "in the repository's settings"),
        ("git config --global include.path $PWD/settings", "in the repository's settings"),
        ("git config --global gpg.ssh.program ./sign", "which an agent could write"),
    ] {
        named(&project, project.sh(change)).ok();
        command(&project, "work 1 --no-pr").run().code(2).says(message).says("hint:");
        project.sh(restore).ok();
    }
    assert!(!project.home.join("ran").exists(), "the repository chose the program");
    assert!(list(&ringwall(&project, "status --json").run().code(0).json()["runs"]).is_empty());

    project.sh("git config --global gpg.ssh.program ~/sign").ok();
    command(&project, "work 1 --no-pr").run().code(0);
    assert!(project.home.join("ran").exists());
    let signed = commits(&project, &format!("main..{BRANCH}"));
    assert_eq!(signed, ["Record the work on 0001-answer: signed", "Write answer: signed"]);
}

#[test]
fn work_whose_signing_failed_is_signed_later_and_is_not_paid_for_again() {
    let project = with_ssh_key();
    let home = project.home.display();
    let policy = format!("pipeline.steps = ['implement']\n[forge]\n{BOTH}");
    set_agent(&project, &policy, &format!("put answer 42; mv {home}/key {home}/away; end"));
    add_units(&project, &["answer"]);

    command(&project, "work 1 --no-pr").run().code(4).says("cannot sign a commit");
    assert!(commits(&project, &format!("main..{BRANCH}")).is_empty());
    project.sh("mv ~/away ~/key").ok();
    command(&project, "work 1").run().code(0);
    let run = receipt(&project, "r1");
    assert_eq!(steps(&run), "implement:passed land:passed");
    let subjects = ["Record the work on 0001-answer", "Write answer"];
    let range = format!("main..{}", text(&run["head"]));
    assert_eq!(commits(&project, &range), signed_and_off(&subjects));
}

#[test]
fn a_step_with_very_many_commits_is_refused_and_tried_again() {
    let project = Project::on_stand_in();
    let script = r#"
        put answer 42
        if told 'at most 500 are signed'; then end; fi
        for from in "from $(git rev-parse HEAD)" $(seq 499); do
            printf 'commit %s\ncommitter A <a@lab.test> 1 +0000\ndata 0\n' "$(git symbolic-ref HEAD)"
            case $from in from*) echo "$from" ;; esac
        done | git fast-import --quiet
        end"#;
    set_agent(&project, "pipeline.steps = ['implement']\nforge.signoff = true", script);
    add_units(&project, &["answer"]);
    ringwall(&project, "work 1 --no-pr").run().code(0).says("at most 500 are signed");
    let subjects = ["Record the work on 0001-answer", "Write answer"];
    let signed_off = subjects.map(|subject| format!("{subject}: unsigned and off"));
    assert_eq!(commits(&project, &format!("main..{BRANCH}")), signed_off);
}

#[test]
fn gpg_signs_too_and_so_does_a_change_of_status_on_a_units_branch() {
    let project = Project::on_stand_in();
    set_agent(&project, &format!("[forge]\n{BOTH}"), "put answer 42; end");
    add_units(&project, &["answer"]);
    let generate = format!("gpg --batch --passphrase '' --quick-generate-key '{USER}' ed25519");
    project.sh(&generate).ok();

    let worked = ringwall(&project, "agent implementer 1").run();
    let completed = ringwall(&project, "unit complete 1").run();
    project.sh("gpgconf --kill gpg-agent").ok();
    worked.code(0);
    completed.code(0);
    let subjects = ["Complete 0001-answer", "Record the work on 0001-answer", "Write answer"];
    assert_eq!(commits(&project, &format!("main..{BRANCH}")), signed_and_off(&subjects));
}
