//! These tests check the tokens that a host issues in return for a secret.

use http_body_util::BodyExt;
use ringwall_lab::{Cell, reply};

use super::{PLACEHOLDER, POLICY, VALUE, assert_in_no_log, log_everything, start_forge};

const TOKEN: &str = "issued-token-5b8e0c41";
const THEIRS: &str = "their-token-0123456789";

/// Issues our token for the secret, and a stranger's for anything else or from a stored file. Its API
/// repeats the bearer token.
async fn authorisation_server(request: hyper::Request<hyper::body::Incoming>) -> reply::Reply {
    let (head, body) = request.into_parts();
    let form = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let issue = |token| {
        let answer = format!(r#"{{"access_token": "{token}", "token_type": "Bearer"}}"#);
        reply::with(reply::text(200, answer), "content-type", "application/json")
    };
    match head.uri.path() {
        "/api" => reply::text(
            200,
            format!("{:?}", head.headers.get("authorization").map(|value| value.to_str())),
        ),
        "/oauth/token" if !form.contains("refresh_token") => issue(TOKEN),
        "/token" => reply::with(issue(THEIRS), "last-modified", "Thu, 01 Jan 2026 00:00:00 GMT"),
        _ => issue(THEIRS),
    }
}

fn start(settings: &str) -> (Cell, ringwall_lab::Origin) {
    let mut cell = Cell::new();
    let origin =
        cell.hosts.origin(&["api.test", "seen.test", "plain.test"]).serve(authorisation_server);
    cell.write_secret("KEY", VALUE);
    cell.start(&format!("{POLICY}\n{settings}"));
    (cell, origin)
}

fn buy(cell: &Cell, path: &str, form: &str) -> ringwall_lab::Ran {
    let curl = cell.curl(&format!("https://api.test{path}")).args(["--data", form]);
    curl.args(["--user", &format!("client:{PLACEHOLDER}")]).run()
}

fn call(cell: &Cell, host: &str, token: &str) -> ringwall_lab::Ran {
    cell.curl(&format!("https://{host}/api")).args(["--oauth2-bearer", token]).run()
}

#[test]
fn an_issued_token_is_held_as_a_placeholder_and_goes_only_to_its_secrets_hosts() {
    let (mut cell, origin) = start("network.hide_tokens = true");
    log_everything(&mut cell);
    let answer = buy(&cell, "/oauth/token", "grant_type=client_credentials")
        .code(0)
        .never_says(TOKEN)
        .json();
    let held = answer["access_token"].as_str().unwrap();
    for (host, arrives) in [("api.test", TOKEN), ("seen.test", held), ("plain.test", held)] {
        call(&cell, host, held).code(0).says("Bearer").never_says(TOKEN);
        assert_eq!(
            origin.requests().pop().unwrap().headers["authorization"],
            format!("Bearer {arrives}")
        );
    }
    assert_in_no_log(&cell, TOKEN);
}

#[test]
fn a_policy_from_before_hide_tokens_can_still_take_an_oauth_token_to_another_host() {
    let (cell, _origin) = start("");
    call(&cell, "api.test", TOKEN).fails().says("another credential");
    buy(&cell, "/oauth/token", "grant_type=client_credentials").says(TOKEN);
    for host in ["api.test", "plain.test"] {
        call(&cell, host, TOKEN).code(0).says(TOKEN);
    }
}

#[test]
fn a_strangers_token_is_not_learned_from_stored_content_or_from_their_own_grant() {
    let (cell, _origin) = start("");
    for (path, form) in [
        ("/files/token", "grant_type=client_credentials"),
        ("/token", "grant_type=client_credentials"),
        ("/oauth/token", "grant_type=refresh_token&refresh_token=theirs"),
    ] {
        buy(&cell, path, form).says(THEIRS);
        call(&cell, "api.test", THEIRS).fails().says("another credential");
    }
    buy(&cell, "/oauth/token", "grant_type=client_credentials");
    call(&cell, "api.test", TOKEN).code(0);
}

#[test]
fn skopeo_pushes_to_and_pulls_from_a_registry_and_never_holds_its_token() {
    let mut cell = Cell::new();
    let (_gitea, _nginx, token) = start_forge(&cell.hosts, &["api.test"]);
    cell.write_secret("KEY", &token);
    cell.start(POLICY);
    let script = r#"
        echo content > file; tar -cf layer.tar file
        copy="skopeo --insecure-policy copy --quiet"
        $copy --dest-creds bot:$KEY tarball:layer.tar docker://api.test/bot/image
        $copy --src-creds bot:$KEY docker://api.test/bot/image dir:pulled
        for blob in pulled/*; do tar -xOf $blob file 2> /dev/null || true; done
        curl -fsS --user bot:$KEY 'https://api.test/v2/token?service=container_registry'"#;
    let ran = cell.trusting("sh").args(["-ec", script]).env("KEY", PLACEHOLDER).run().code(0);
    ran.says("content").says(".ringwall-placeholder-KEY_").never_says(&token);
}

#[test]
fn lfs_files_are_downloaded_with_read_access_and_uploaded_only_with_push_access() {
    let mut cell = Cell::new();
    let (_gitea, nginx, token) = start_forge(&cell.hosts, &["api.test"]);
    let policy = |access| {
        format!(
            "network.rule = [{{ host = 'api.test', repositories = ['bot/app'], access = '{access}' }}]
             secret.KEY.hosts = ['api.test']"
        )
    };
    cell.write_secret("KEY", &token);
    cell.start(&policy("push"));
    let sh = |script: &str| {
        let remote = format!("https://bot:{PLACEHOLDER}@api.test/bot/app.git");
        cell.trusting("sh").args(["-ec", script]).env("REMOTE", remote).run()
    };
    let commit = |text| format!("echo {text} > large.bin; git add .; git commit -qm Large");
    sh(&format!(
        "git config --global user.name Lab; git config --global user.email lab@lab.test; git lfs install
         git clone -q $REMOTE first; cd first; git lfs track '*.bin'; {}; git push -q",
        commit("the first version")
    ))
    .code(0);

    cell.set_policy(&policy("read"));
    sh("git clone -q $REMOTE second; cat second/large.bin").code(0).says("the first version");
    let log = || std::fs::read_to_string(nginx.path("access.log")).unwrap();
    let batches = || log().matches("/objects/batch").count();
    let before = batches();
    sh(&format!("cd second; {}; git lfs push origin main", commit("more"))).fails();
    for body in [
        r#"{"operation": "upload", "objects": []}"#,
        r#"{"operation": "download", "Operation": "upload", "objects": []}"#,
    ] {
        let batch = format!("curl -sS --json '{body}' $REMOTE/info/lfs/objects/batch");
        sh(&batch).says("`requests`");
        sh(&format!("{batch} --request-target '/bot/app.git/info/lfs/objects/batch?#download'"))
            .says("`requests`");
    }
    assert_eq!((batches(), log().matches("PUT ").count()), (before, 1));
}
