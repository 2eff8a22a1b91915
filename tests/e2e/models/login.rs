//! These tests check a ChatGPT login, whose tokens stay on the host.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ringwall_lab::{Compose, PYTHON, Program, Project, Running, Site, wait_until};
use serde_json::{Value, json};

use super::harnesses::{CODEX, project};
use super::told;
use crate::pipeline::PATIENCE;

/// Every real token has this in it.
const REAL: &str = "made-up-real";

/// Stores a login whose access token ends at `expiry`, and gives that token.
fn log_in(project: &Project, expiry: u64) -> String {
    let token =
        |claims: Value| format!("e30.{}.{REAL}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let account = json!({ "chatgpt_account_id": "mine", "chatgpt_plan_type": "pro" });
    let access = token(json!({ "exp": expiry }));
    let login = json!({
        "OPENAI_API_KEY": format!("sk-{REAL}"),
        "auth_mode": "chatgpt",
        "last_refresh": "2026-01-01T00:00:00Z",
        "tokens": {
            "id_token": token(json!({ "https://api.openai.com/auth": account })),
            "access_token": access,
            "refresh_token": format!("{REAL}-refresh-0"),
            "account_id": "mine",
        },
    });
    project
        .ringwall(["login", "codex"])
        .input(login.to_string())
        .run()
        .code(0)
        .says("stay on this machine");
    access
}

/// Starts a server whose access tokens live for `seconds`, and gives it with the variable that names it.
fn token_server(provider: &Site, seconds: &str) -> (Running, [(&'static str, String); 1]) {
    let script = Program::new(PYTHON).args(["-c", include_str!("token_server.py")]);
    let mut server = script.arg(provider.path("keys")).arg(seconds).start();
    server.wait_for("/oauth/token\n");
    let variable = [("CODEX_REFRESH_TOKEN_URL_OVERRIDE", server.stdout().trim().to_owned())];
    (server, variable)
}

#[test]
fn eight_sandboxes_share_one_chatgpt_login_that_is_refreshed_once_and_that_none_can_read() {
    let (project, provider) = project("codex", "");
    project.commit("Add the policy");
    log_in(&project, 1);
    let (server, variable) = token_server(&provider, "4");
    // The first Codex has the token that its sandbox started with, or a later one. Each later request
    // shows which token the proxy has by then.
    let script = format!(
        "{CODEX} WRITE < /dev/null; cat hello.txt; echo paused; read -r _
         curl -fsS -H \"Authorization: Bearer $CHATGPT_LOGIN\" https://chatgpt.com/backend-api/codex/models"
    );
    let start = |number| {
        let run = project.ringwall([
            "run",
            "--branch",
            &format!("work-{number}"),
            "--",
            "sh",
            "-ec",
            &script,
        ]);
        run.envs(variable.clone()).patience(PATIENCE).interactive().start()
    };
    let mut all: Vec<_> = (0..8).map(start).collect();
    all.iter_mut().for_each(|running| running.wait_for("hello\npaused"));

    let containers = project.containers();
    let search = |name: &str| {
        let parts = containers.iter().map(|container| container.inspect());
        let parts = parts.filter(|part| part["Name"].as_str().unwrap().ends_with(name));
        let found = parts.map(|part| {
            let places = "tmp var/tmp dev/shm run home workspace etc/codex proc/[0-9]*/environ proc/[0-9]*/cmdline";
            let script = format!("cd /proc/{}/root && grep -rlF {REAL} {places}", part["State"]["Pid"]);
            Program::new("sh").args(["-c", &script]).run().stdout
        });
        found.collect::<Vec<_>>()
    };
    assert_eq!(search("agent"), [""; 8]);
    assert!(
        search("proxy").iter().any(|found| found.contains("run/secrets/CHATGPT_LOGIN")),
        "the search can find one"
    );

    let grants = || server.stdout().matches("granted").count();
    let at_the_start = grants();
    wait_until("three more refreshes", || grants() >= at_the_start + 3);
    let earlier = told(&provider, "key").len();
    all.iter_mut().for_each(|running| running.send("\n"));
    for running in all {
        running
            .finish()
            .code(0)
            .never_says(REAL)
            .never_says("can read")
            .never_says("cannot refresh");
    }
    assert!(!server.stdout().contains("reused"), "{}", server.stdout());
    let number =
        |key: &Value| key.as_str().unwrap().rsplit('-').next().unwrap().parse::<usize>().unwrap();
    let later: Vec<_> = told(&provider, "key")[earlier..].iter().map(number).collect();
    assert!(later.len() == 8 && later.iter().all(|&number| number > 1), "{later:?}");
    assert!(told(&provider, "host").iter().all(|host| host == "chatgpt.com"));
}

#[test]
fn a_token_that_the_provider_refuses_is_refreshed_and_a_failed_refresh_stops_no_sandbox() {
    let (project, provider) = project("codex", "");
    let first = log_in(&project, 4_000_000_000);
    let (server, variable) = token_server(&provider, "86400");
    let ask = "curl -fsS -H \"Authorization: Bearer $CHATGPT_LOGIN\" https://chatgpt.com/backend-api/codex/models";
    project
        .sandbox(&format!("{ask} --retry 60 --retry-delay 1 --retry-all-errors"))
        .envs(variable)
        .ok();
    let keys = told(&provider, "key");
    assert!(keys[0] == first && *keys.last().unwrap() == format!("{REAL}-access-1"), "{keys:?}");
    assert_eq!(server.stdout().matches("granted").count(), 1);

    log_in(&project, 1);
    project
        .sandbox("true")
        .run()
        .code(0)
        .says("cannot refresh your codex login")
        .says("ringwall login codex");
}

#[test]
fn with_no_runner_a_chatgpt_login_is_refused() {
    let (project, provider) = project("codex", "");
    provider.write("keys", log_in(&project, 4_000_000_000));
    let ask = "curl -sS -H \"Authorization: Bearer $CHATGPT_LOGIN\" https://chatgpt.com/backend-api/codex/models";
    project.sandbox(&format!("{ask} --fail")).ok();

    project.ringwall(["init"]).run().code(0).says("your codex login is refused here");
    let script = format!("cat ~/.codex/auth.json; {ask}");
    let ran =
        project.compose(Compose::Plugin, ["run", "--rm", "-T", "agent", "sh", "-c", &script]).run();
    ran.fails()
        .says("your codex login is refused here")
        .says("Could not resolve host")
        .never_says("access_token");
    assert_eq!(told(&provider, "host").len(), 1);
}
