//! These tests check what `ringwall login` stores. Where a login needs the servers of the harness's
//! maker, a script stands in for the harness.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ringwall_lab::{Project, docker, image, reply, wait_until};
use rustix::process::Signal;

use super::person::Person;
use super::{PAUSE, made_up_key, paused};
use crate::platforms::copies::COPYING;

const STAND_IN: &str = r#"#!/bin/sh
test -z "$(ls -A /workspace)" || exit 9
echo "enter this code"
echo '{"refresh_token": "first", "account_id": "me"}' > ~/.gemini/oauth_creds.json
"#;

#[test]
fn a_refreshing_login_is_copied_in_kept_up_to_date_and_warned_of() {
    let project = Project::new();
    project.hosts.https(&["generativelanguage.googleapis.com"]);
    let label = format!("LABEL lab={}", project.name());
    project
        .write("image/Dockerfile", format!("FROM {}\nCOPY gemini /bin/\n{label}", image::base()));
    project.write("image/gemini", STAND_IN);
    project.set_policy("network.presets = ['gemini']\n[sandbox]\ndockerfile = 'image/Dockerfile'");
    let stored = project.home.join(".local/state/ringwall/logins/gemini/login.json");
    let edit = |from: &str, to: &str| format!("sed -i 's/{from}/{to}/' ~/.gemini/oauth_creds.json");

    project.ringwall(["login", "gemini", "--device"]).run().code(0).says("enter this code");
    assert_eq!(fs::metadata(&stored).unwrap().mode() & 0o777, 0o600);

    let script = format!("{}; {PAUSE}; {}", edit("first", "second"), edit("second", "third"));
    let mut running = paused(project.sandbox(&script));
    wait_until("the refresh to be kept", || project.read(&stored).contains("second"));
    running.send("\n");
    running.finish().code(0).says("the agent can read your gemini login");
    assert!(project.read(&stored).contains("third"));

    // The same holds where the home is a copy in the engine, and no login stays in that copy.
    let script = format!("{}; {PAUSE}; {}", edit("third", "fourth"), edit("fourth", "third"));
    let mut running = paused(project.sandbox(&script).envs([COPYING]));
    wait_until("the copy's refresh to be kept", || project.read(&stored).contains("fourth"));
    running.send("\n");
    running.finish().code(0);
    assert!(project.read(&stored).contains("third"));
    let kept = project.volumes().into_iter().find(|name| name.ends_with("-kept")).unwrap();
    let logins_in_engine = || {
        let search = "cd /kept/*/.gemini && { grep -rl refresh_token /kept | wc -l; }";
        let volume = format!("--volume={kept}:/kept");
        docker(["run", "--rm", "--network=none", &volume, image::base(), "sh", "-c", search]).ok()
    };
    assert_eq!(logins_in_engine(), "0\n");

    // What a killed runner leaves there goes with the rest of its sandbox.
    let running = paused(project.sandbox(PAUSE).envs([COPYING]));
    assert_eq!(logins_in_engine(), "1\n");
    running.signal(Signal::KILL);
    running.finish();
    project.ringwall(["clean", "--force"]).ok();
    assert_eq!(logins_in_engine(), "0\n");

    project.sandbox(&edit("\"me\"", "\"stranger\"")).ok();
    assert!(!project.read(&stored).contains("stranger"));

    let with_key = project
        .sandbox("echo $GEMINI_API_KEY; grep -r third ~ || true")
        .env("GEMINI_API_KEY", "made-up");
    with_key.run().code(0).says("ringwall-placeholder").never_says("third").never_says("can read");

    project.sandbox("grep third ~/.gemini/oauth_creds.json").ok();
    project.ringwall(["login", "gemini", "--forget"]).ok();
    assert_eq!(project.sh("grep -rl refresh_token ~ || true").ok(), "");
}

/// Google gives any account its tokens, and refuses a personal one only when they are used.
const GEMINI_STAND_IN: &str = r#"#!/bin/sh
if [ $# = 0 ]; then echo '{"refresh_token": "google"}' > ~/.gemini/oauth_creds.json
else test "$GOOGLE_CLOUD_PROJECT" = paid || exit 41
fi
"#;

/// Reads the one file that is stored for `harness`.
fn kept(project: &Project, harness: &str) -> String {
    project.sh(&format!("cat ~/.local/state/ringwall/logins/{harness}/*")).ok()
}

#[test]
fn a_wrapped_token_is_joined_and_a_cut_one_replaces_nothing() {
    let project = Project::new();
    let token = made_up_key("sk-ant-oat01-");
    let login = |text: &str| project.ringwall(["login", "claude"]).input(text).run();

    login(&token[..80]).code(2).says("80 characters").never_says("made-up");
    login(&format!(" {}\r\n {}\r\n", &token[..79], &token[79..])).code(0);
    assert_eq!(kept(&project, "claude"), token);
    login(&token[..80]).code(2);

    for (keys, question, answer, code) in [
        (&token[..80], "Paste the rest", "\r", 2),
        (&token[..80], "Paste the rest", "\x03", 130),
        (&token[80..], "Keep it?", "\r", 1),
    ] {
        let mut person = Person::runs(&project, 80, "ringwall login claude");
        person.sees("Paste a key");
        person.presses(&format!("{keys}\r"));
        person.sees(question);
        person.presses(answer);
        person.waits().code(code).never_says("made-up");
    }
    assert_eq!(kept(&project, "claude"), token);

    // Both lines are in one paste, and none of it is left for the shell.
    let other = made_up_key("sk-ant-api03-");
    let mut person =
        Person::runs(&project, 80, "ringwall login claude; read -r left; echo \"[$left]\"");
    person.sees("Paste a key");
    person.presses(&format!("{}\r{}\r", &other[..80], &other[80..]));
    person.sees("ANTHROPIC_API_KEY");
    person.presses("typed\r");
    person.waits().code(0).says("[typed]");
    assert_eq!(kept(&project, "claude"), other);

    login("a-gateways-own-key").code(0).says("warning");
    assert_eq!(kept(&project, "claude"), "a-gateways-own-key");
}

#[test]
fn without_device_codes_codex_takes_a_login_that_was_made_on_the_host() {
    let project = Project::new();
    let refuse = |_| std::future::ready(reply::text(404, ""));
    project.hosts.origin(&["api.openai.com", "auth.openai.com", "chatgpt.com"]).serve(refuse);
    let image = image::harnesses();
    project.set_policy(&format!("network.presets = ['codex']\nsandbox.image = '{image}'"));
    let login = |text: &str| project.ringwall(["login", "codex"]).input(text).run();
    login("sk-made-up").code(0);

    let ran = project.ringwall(["login", "codex", "--device"]).run().code(1);
    let [advice, refusal] = ["CODEX_HOME=", "is not enabled"].map(|text| ran.stderr.find(text));
    assert!(advice.is_some() && advice < refusal, "{ran}");
    login(r#"{"tokens":null}"#).code(2).says("no login");
    assert_eq!(kept(&project, "codex"), "sk-made-up");

    // This runs the command that was advised, with a script in the place of the browser login.
    let made = "{\n  \"tokens\": {\"refresh_token\": \"mine\"}\n}\n";
    project.write(
        project.scratch("tools/codex"),
        format!("#!/bin/sh\nprintf '{made}' > $CODEX_HOME/auth.json"),
    );
    let advised = ran.stderr.lines().find(|line| line.contains("CODEX_HOME=")).unwrap();
    let line = format!("PATH={}:$PATH; {advised}", project.scratch("tools").display());
    Person::runs(&project, 80, &line).waits().code(0).says("stay on this machine");
    assert_eq!(kept(&project, "codex"), made);
}

#[test]
fn logins_that_cannot_work_say_beforehand_what_will_and_are_not_kept() {
    let project = Project::new();
    project.hosts.https(&["generativelanguage.googleapis.com"]);
    for (harness, advice) in [("gemini", "personal"), ("opencode", "api.githubcopilot.com")] {
        let mut person = Person::runs(&project, 80, &format!("ringwall login {harness}"));
        person.sees("Paste a key");
        person.presses("made-up\r");
        person.sees("Keep it?");
        person.presses("y\r");
        person.waits().code(0).says(advice);
    }

    let label = format!("LABEL lab={}", project.name());
    project
        .write("image/Dockerfile", format!("FROM {}\nCOPY gemini /bin/\n{label}", image::base()));
    project.write("image/gemini", GEMINI_STAND_IN);
    let policy = "network.presets = ['gemini']\n[sandbox]\ndockerfile = 'image/Dockerfile'";
    project.set_policy(policy);
    project.ringwall(["login", "gemini", "--device"]).run().code(1).says("code 41");
    assert_eq!(kept(&project, "gemini"), "made-up");

    project.set_policy(&format!("{policy}\nenv.GOOGLE_CLOUD_PROJECT = 'paid'"));
    project.ringwall(["login", "gemini", "--device"]).ok();
    assert!(kept(&project, "gemini").contains("google"));
}
