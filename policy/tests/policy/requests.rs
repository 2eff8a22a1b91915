//! These tests decide on methods and paths.

use ringwall_policy::{Policy, Question};

use crate::{code, policy};

fn expect(policy: &Policy, target: &str, expected: &str, requests: &[&str]) {
    for request in requests {
        let (method, path) = request.split_once(' ').unwrap();
        let question = Question::Request { target: &target.parse().unwrap(), method, path };
        assert_eq!(code(policy.decide(question)), expected, "{request}");
    }
}

fn acme() -> Policy {
    policy(
        "[network]\nallow = ['a.test:8443', 'http://a.test', 'free.test']\n[[network.rule]]\nhost = 'a.test'\n\
         requests = ['GET /repos/acme/**', 'post /repos/acme/app/issues', '* /files/*.json']",
    )
}

#[test]
fn only_listed_methods_and_paths_pass_on_every_port_of_the_name() {
    for target in ["a.test", "a.test:8443", "http://a.test"] {
        expect(
            &acme(),
            target,
            "allowed",
            &[
                "GET /repos/acme/app",
                "GET /repos/acme/a/b?x=../..",
                "GET /repos/%61cme/",
                "POST /repos/acme/app/issues",
                "PUT /files/a.json",
            ],
        );
        expect(
            &acme(),
            target,
            "request-not-listed",
            &[
                "GET /repos/acme",
                "GET /repos/acmex/app",
                "GET /repos/ACME/app",
                "get /repos/acme/app",
                "DELETE /repos/acme/app",
                "POST /repos/acme/app/issues/",
                "POST /repos/acme/app/issues/1",
                "PUT /files/a/b.json",
                "PUT /files/a?.json",
            ],
        );
    }
}

#[test]
fn a_path_with_two_readings_is_refused_only_where_paths_matter() {
    let ambiguous = [
        "GET /repos/acme/../evil",
        "GET /repos/acme/%2e%2E/evil",
        "GET /repos/acme/.%2e/evil",
        "GET /repos/acme/x/..",
        "GET /repos/evil/../acme/x",
        "GET /repos/acme/x//../../evil",
        "GET /repos/acme/a%2fb/../../evil",
        "GET /repos/acme%2fapp",
        "GET /repos/acme/..;/evil",
        "GET /repos/acme/..%20/evil",
        "GET /repos/acme/..%2fevil",
        "GET /repos/acme/..%5cevil",
        "GET /repos/acme/..\\evil",
        "GET /repos//acme/x",
        "PUT /files/a%2fb.json",
        "GET /repos/acme/%252e%252e/evil",
        "GET /repos/acme/%c0%ae%c0%ae/evil",
        "GET /repos/acme/%zz",
        "GET /repos/acme/%00",
        "GET /repos/acme/x?_method=DELETE",
        "GET /repos/acme/x?a&%5Fmethod=PUT",
        "PUT /files/run.sh;.json",
        "OPTIONS *",
    ];
    expect(&acme(), "a.test", "ambiguous-path", &ambiguous);
    expect(&acme(), "free.test", "allowed", &ambiguous);
}

#[test]
fn a_path_is_allowed_when_every_reading_of_it_is() {
    let inside = [
        "GET /repos/acme/./x",
        "GET /repos/acme//x",
        "GET /repos/acme/a%2Fb",
        "GET /repos/acme/a;v=1",
        "GET /repos/acme/a/../b",
        "GET /repos/acme/%2541",
    ];
    expect(&acme(), "a.test", "allowed", &inside);
    let with = |requests| {
        policy(&format!("network.rule = [{{ host = 'a.test', requests = {requests} }}]"))
    };
    for (requests, expected) in [
        ("['GET /**']", "allowed"),
        ("['GET /@team*', 'GET /@team/*']", "allowed"),
        ("['GET /@team*']", "ambiguous-path"),
        ("['GET /@team/*']", "ambiguous-path"),
    ] {
        expect(&with(requests), "a.test", expected, &["GET /@team%2ftiny"]);
    }
    expect(
        &with("['DELETE /projects/*/cache']"),
        "a.test",
        "ambiguous-path",
        &["DELETE /projects/7;/cache"],
    );
    expect(&with("['GET /**']"), "a.test", "allowed", &["GET /%ff/100%/../.."]);
    expect(&with("['GET /**']"), "a.test", "ambiguous-path", &["GET /?_method=PUT", "GET a"]);
}

#[test]
fn an_empty_list_allows_no_request() {
    expect(
        &policy("[[network.rule]]\nhost = 'a.test'\nrequests = []"),
        "a.test",
        "request-not-listed",
        &["GET /"],
    );
}

#[test]
fn repositories_can_be_fetched_and_pushed_to_only_with_push_access() {
    let rule = "[[network.rule]]\nhost = 'git.test'\nrepositories = ['acme/app.git', 'team/*']\n";
    let fetch = [
        "GET /acme/app.git/info/refs?service=git-upload-pack",
        "POST /acme/app/git-upload-pack",
        "POST /team/any.git/git-upload-pack",
        "GET /api/v1/repos/acme/app/issues",
        "POST /acme/app.git/info/lfs/objects/batch?#download",
        "GET /team/any.git/gitlab-lfs/objects/0a1b",
    ];
    let push = [
        "GET /acme/app.git/info/refs?service=git-receive-pack",
        "POST /acme/app.git/git-receive-pack",
        "POST /acme/app.git/info/lfs/objects/batch",
        "POST /acme/app.git/info/lfs/objects/batch?%23download",
        "PUT /acme/app.git/info/lfs/objects/0a1b/12",
    ];
    let never = [
        "GET /acme/other.git/info/refs?service=git-upload-pack",
        "POST /repos/acme/app/issues",
        "POST /acme/apple/git-upload-pack",
        "GET /acme/app.git/info/refs?service=git-upload-pack&service=git-receive-pack",
    ];
    for (access, pushing) in [("", "request-not-listed"), ("access = 'push'", "allowed")] {
        let policy = policy(&format!("{rule}{access}"));
        expect(&policy, "git.test", "allowed", &fetch);
        expect(&policy, "git.test", pushing, &push);
        expect(&policy, "git.test", "request-not-listed", &never);
    }
}
