//! These tests check what a user sees when a forge refuses, and where a token may go. No sandbox
//! starts.

use ringwall_lab::hosted::{Hosted, Issue};
use ringwall_lab::{Answer, Project};

use super::{branches, ringwall, set_policy};

#[test]
fn issues_are_read_across_pages_and_limits_and_each_refusal_says_what_to_do() {
    let project = Project::new();
    project.git(["remote", "add", "origin", "../none.git"]);
    project.write(project.scratch("ca.pem"), project.hosts.ca.pem());
    for kind in Hosted::KINDS {
        let hosted = Hosted::start(kind, Some(&project.hosts.ca));
        let Hosted { repository, variable, elsewhere, .. } = &hosted;
        let labelled = Issue { labeller: Some("writer"), ..Issue::default() };
        hosted.state().issues = vec![
            Issue { body: "## Tasks\n- jira:APP-1", ..labelled.clone() },
            Issue { blockers: vec![4], ..Issue::default() },
            Issue { children: vec![2, 4], ..labelled },
            Issue::default(),
        ];
        set_policy(&project, "'implement'", &hosted.table());
        let work = |words: &str, answers: Vec<Answer>| {
            answers.into_iter().for_each(|answer| hosted.twist("GET ", answer));
            let work = ringwall(&project, &format!("work {words}")).env(variable, " s3cret\n");
            work.env("SSL_CERT_FILE", project.scratch("ca.pem"))
        };

        let hiccups = vec![Answer::Lost, Answer::refusal(429, "Slow down").with("retry-after", 1)];
        assert_eq!(
            branches(work("--label ringwall", hiccups)),
            "chore/1-item1 chore/4-item4 chore/2-item2"
        );
        work("#1 --dry-run", Vec::new()).run().code(0).says("it is in another tracker");
        work("#2", Vec::new()).run().code(3).says("#2 is blocked by #4");
        work("#77", Vec::new()).run().code(2).says("there is no issue #77");
        work("#1", Vec::new()).env(variable, "").run().code(2).says(&format!("set {variable}"));
        work("#1", Vec::new())
            .env("SSL_CERT_FILE", "/dev/null")
            .run()
            .code(4)
            .says("SSL_CERT_FILE");
        for (answer, code, advice) in [
            (Answer::refusal(401, "Bad credentials: s3cret"), 4, "make a new one"),
            (Answer::refusal(403, "insufficient_scope"), 4, "` scope"),
            (Answer::refusal(404, "Not Found"), 2, "shows this token no acme/"),
            (Answer::refusal(422, "Validation Failed"), 4, "422 Validation Failed"),
            (Answer::refusal(429, "").with("retry-after", 86_400), 4, "again later"),
            (
                Answer::refusal(301, "").with("location", &elsewhere.url),
                4,
                "the token does not follow",
            ),
            (Answer::Reply(200, Vec::new(), "<html>".into()), 4, "no login page"),
        ] {
            work("#1", vec![answer]).run().code(code).says(advice).never_says("s3cret");
        }
        let foreign = format!("{}/{repository}/issues/1", elsewhere.url);
        work(&foreign, Vec::new()).run().code(2).says("is not an issue on");

        // A dry run reads the checkout's policy, which nobody has accepted.
        let accepted = project.read("ringwall.toml");
        project.write("ringwall.toml", accepted.replace(&hosted.api.url, &elsewhere.url));
        work("#1 --dry-run", Vec::new()).run().code(3).says("ringwall policy apply");
        assert!(elsewhere.calls().is_empty());
    }
    assert_eq!(project.git(["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_remote_that_only_claims_to_be_a_forge_gets_no_token_but_its_own_login() {
    let project = Project::new();
    set_policy(&project, "'implement'", "");
    project.git(["remote", "add", "origin", "../none.git"]);
    // As the real ones do, these print a variable's token before a stored one.
    for (program, variable) in [("gh", "GITHUB_TOKEN"), ("glab", "GITLAB_TOKEN")] {
        let script = format!("#!/bin/sh\necho \"${{{variable}:-$STORED}}\"\n");
        project.write(project.scratch("tools").join(program), script);
    }
    for kind in Hosted::KINDS {
        let hosted = Hosted::start(kind, None);
        let Hosted { repository, variable, api, .. } = &hosted;
        let host = hosted.either("GH_HOST", "GITLAB_HOST");
        hosted.state().issues = vec![Issue::default()];
        project.git(["remote", "set-url", "origin", &format!("{}/{repository}.git", api.url)]);
        let path = format!("{}:/usr/bin:/bin", project.scratch("tools").display());
        let work = || ringwall(&project, "work #1").env(variable, "public").env("PATH", &path);
        let last = || api.calls().pop().unwrap().authorization;

        work().run().code(2).says(&format!("{variable} is sent there only if"));
        assert!(api.calls().iter().all(|call| call.authorization.is_none()));
        assert_eq!(branches(work().env("STORED", "own")), "chore/1-item1");
        assert_eq!(last().unwrap(), "Bearer own");
        assert_eq!(branches(work().env(host, &api.url)), "chore/1-item1");
        assert_eq!(last().unwrap(), "Bearer public");
    }
}
