//! These tests show that the check against GitHub's description of its API can fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ringwall_lab::{Answer, Api, Program, check_against_github_description};

/// Each row has a request, its body, the reply's status and body, and the fault to be found, if
/// there is one. The status 0 stands for a lost reply.
const EXCHANGES: &str = r#"
GET pulls?state=open&per_page=100 | | 200 | [{"number": 1, "user": null, "head": {"repo": {"id": 1}}}] |
GET pulls/comments | | 200 | [{"path": "a", "reactions": {"+1": 2}}] |
GET rules/branches/fix%2Fa | | 200 | [{"type": "pull_request", "parameters": {"required_approving_review_count": 1}}] |
PUT pulls/1/reviews/2/dismissals | {"message": "Old."} | 200 | {"submitted_at": "2026-01-02T00:00:00Z"} |
POST pulls | {} | 422 | {"errors": []} |
PUT pulls/1/merge | {"merge_method": "squash"} | 0 | |
GET actions/jobs/5/logs | | 200 | A log. |
POST ../../../../graphql | {"query": "{}"} | 200 | {"data": {}} |
GET pulls/1/remarks | | 404 | | GET /repos/acme/app/pulls/1/remarks: there is no such operation
GET pulls/first | | 404 | | GET /repos/acme/app/pulls/first: there is no such operation
DELETE pulls/1 | | 404 | | DELETE /repos/acme/app/pulls/1: there is no such operation
GET pulls?limit=5 | | 200 | [] | query.limit is not a parameter
GET pulls?state=opened | | 200 | [] | query.state is "opened", not Literal['open', 'closed', 'all']
GET pulls?page=last | | 200 | [] | query.page is "last", not int
POST pulls | {} | 201 | {} | POST /repos/{owner}/{repo}/pulls: an empty request was not refused
POST pulls | {"head": "a"} | 422 | | request.base is missing
POST pulls | {"head": "a", "base": "b", "name": "c"} | 201 | {} | request.name is not a field
POST pulls/1/reviews | {"comments": [{"path": "a"}]} | 200 | {} | request.comments[].body is missing
PATCH pulls/1 | {"title": 1} | 200 | {} | request.title is 1, not str
PUT pulls/1/merge | {"merge_method": "ff"} | 0 | | request.merge_method is "ff", not Literal
GET pulls/1 | {"state": "open"} | 200 | {} | the operation takes no body
DELETE issues/comments/1 | | 200 | {} | the operation's reply has no body
GET pulls/1 | | 200 | {"head": {"repo": {"slug": "a"}}} | reply.head.repo.slug is not a field
GET pulls/1 | | 200 | {"state": "merged"} | reply.state is "merged", not Literal
GET pulls/1 | | 200 | {"number": true} | reply.number is true, not int
GET pulls/1 | | 200 | {"draft": null} | reply.draft is null, not bool
GET pulls/1 | | 200 | {"merged_at": "today"} | reply.merged_at is "today", not
GET pulls/1/reviews | | 200 | {} | reply is {}, not list[PullRequestReview]
GET issues/1 | | 200 | {"labels": ["a", {"name": 2}]} | reply.labels[].name is 2, not str
GET rules/branches/main | | 200 | [{"type": "deletion", "parameters": {"required_approving_review_count": 1}}] | /rules/branches/{branch}: reply[].
"#;

/// Makes the exchanges of these rows with a new server.
fn play(rows: &[[&'static str; 5]]) -> Api {
    let answer = |[_, _, status, body, _]: &[&str; 5]| match status.parse().unwrap() {
        0 => Answer::Lost,
        status => Answer::Reply(status, Vec::new(), (*body).to_owned()),
    };
    let mut answers = Vec::from_iter(rows.iter().map(answer)).into_iter();
    let api = Api::start(None, move |_| answers.next().unwrap());
    for [request, body, ..] in rows {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!("{}/api/v3/repos/acme/app/{path}", api.url);
        Program::new("curl").args(["--request", method, "--data", body, &url]).run();
    }
    assert_eq!(api.calls().len(), rows.len());
    api
}

#[test]
fn each_departure_from_githubs_description_is_found_and_sound_exchanges_pass() {
    let rows = EXCHANGES
        .trim()
        .lines()
        .map(|line| <[&str; 5]>::try_from(Vec::from_iter(line.split('|').map(str::trim))).unwrap());
    let (sound, faulty): (Vec<_>, Vec<_>) = rows.partition(|[.., fault]| fault.is_empty());
    check_against_github_description(&play(&sound));

    let api = play(&faulty);
    let failure = catch_unwind(AssertUnwindSafe(|| check_against_github_description(&api)));
    let message = failure.unwrap_err().downcast::<String>().unwrap();
    for [.., fault] in &faulty {
        assert!(message.contains(fault), "expected {fault:?}: {message}");
    }
    assert_eq!(message.lines().skip(1).count(), faulty.len(), "{message}");
}
