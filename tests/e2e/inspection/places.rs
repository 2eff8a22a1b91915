//! These tests check each place, besides a whole credential header, that a secret can name.

use http_body_util::BodyExt;
use ringwall_lab::{Cell, Origin, reply};

use super::{PLACEHOLDER, VERSIONS, assert_in_no_log, log_everything};

/// The value has characters that a URL must escape, and its middle shows it in any such form.
const VALUE: &str = "r/7f3a91c2d4e5+=";
const MIDDLE: &str = "7f3a91c2d4e5";

/// Starts an origin for `api.test` and `seen.test` that repeats all of a request, in a header and in
/// its body. The channel gives each request as it arrived.
fn start(settings: &str) -> (Cell, Origin, std::sync::mpsc::Receiver<String>) {
    let mut cell = Cell::new();
    let (sender, arrivals) = std::sync::mpsc::channel();
    let origin = cell.hosts.origin(&["api.test", "seen.test"]).serve(move |request| {
        let sender = sender.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let own = ["authorization", "x-note"].iter().filter_map(|&name| head.headers.get(name));
            let own: String = own.map(|value| value.to_str().unwrap()).collect();
            let whole =
                format!("{} {own}{}", head.uri.path_and_query().unwrap(), body.escape_ascii());
            let decoded =
                percent_encoding::percent_decode_str(&whole).decode_utf8_lossy().into_owned();
            sender.send(whole.replace(PLACEHOLDER, "{}")).unwrap();
            reply::with(reply::text(200, format!("{whole} {decoded}")), "x-echo", &whole)
        }
    });
    cell.write_secret("KEY", VALUE);
    cell.start(&format!("{}\n{settings}", super::POLICY));
    log_everything(&mut cell);
    (cell, origin, arrivals)
}

/// Sends each request, which is curl's flags and a URL with `{}` for the placeholder. It must arrive
/// as the text beside it says, or be refused with that text if the text starts with `!`.
#[track_caller]
fn check(settings: &str, cases: &[(&[&str], &str, &str)]) {
    let (cell, _origin, arrivals) = start(settings);
    for version in VERSIONS {
        for (flags, url, expected) in cases {
            let curl = cell.curl(&format!("https://{}", url.replace("{}", PLACEHOLDER)));
            let curl = curl.args(flags.iter().map(|flag| flag.replace("{}", PLACEHOLDER)));
            let ran = curl.args([version, "--include", "--path-as-is"]).run();
            let arrived = arrivals.try_recv().ok();
            assert_eq!(
                arrived.as_deref(),
                Some(*expected).filter(|text| !text.starts_with('!')),
                "{url}"
            );
            ran.never_says(MIDDLE).says(expected.strip_prefix('!').unwrap_or("x-echo"));
        }
    }
    assert_in_no_log(&cell, MIDDLE);
}

#[test]
fn a_secret_in_a_query_goes_nowhere_else_and_is_masked_and_not_logged() {
    check(
        "secret.KEY.query.key = ['GET /maps/**']",
        &[
            (&[], "api.test/maps/a?q={}&key={}", "/maps/a?q={}&key=r%2F7f3a91c2d4e5%2B%3D "),
            (&[], "api.test/maps/a?key=colour", "/maps/a?key=colour "),
            (&[], "seen.test/maps/a?key={}", "/maps/a?key={} "),
            (&[], "api.test/notes?key={}", r#"!query."key" = ["GET /notes"]"#),
            (&["-X", "PUT"], "api.test/maps/a?key={}", "![secret.KEY]"),
            (&[], "api.test/maps/../notes?key={}", "![secret.KEY]"),
            (&[], "api.test/maps/a?key=their-key-0123456789", "!another credential"),
        ],
    );
}

#[test]
fn a_secret_in_a_path_goes_nowhere_else_and_is_masked_and_not_logged() {
    check(
        "secret.KEY.path = ['GET /bot{}/*']",
        &[
            (&[], "api.test/bot{}/{}", "/botr%2F7f3a91c2d4e5%2B%3D/{} "),
            (&[], "seen.test/bot{}/send", "/bot{}/send "),
            (&[], "api.test/files/bot{}", r#"!path = ["GET /files/bot{}"]"#),
            (&["-X", "PUT"], "api.test/bot{}/send", "![secret.KEY]"),
            (&[], "api.test/bottheir-key-0123456789/send", "!another credential"),
        ],
    );
}

#[test]
fn a_secret_in_a_form_goes_nowhere_else_and_is_masked_and_not_logged() {
    let form = ["--data", "note={}&pass={}"];
    let waiting = ["-H", "Expect: 100-continue", "--expect100-timeout", "600", "--data", "pass={}"];
    check(
        "secret.KEY.form.pass = ['POST /login']",
        &[
            (&form, "api.test/login", "/login note={}&pass=r%2F7f3a91c2d4e5%2B%3D"),
            (&waiting, "api.test/login", "/login pass=r%2F7f3a91c2d4e5%2B%3D"),
            (&form, "seen.test/login", "/login note={}&pass={}"),
            (&["--json", "&pass={}&"], "api.test/login", "/login &pass={}&"),
            (&["--data", "pass={}"], "api.test/notes", r#"!form."pass" = ["POST /notes"]"#),
            (&["--data", "pass=their-key-0123456789"], "api.test/login", "!another credential"),
        ],
    );
}

#[test]
fn a_secret_inside_a_headers_text_goes_nowhere_else_and_is_masked_and_not_logged() {
    let ours = "Authorization: Token token={}";
    check(
        "secret.KEY.template = 'Token token={}'",
        &[
            (&["-H", ours], "api.test/", "/ Token token=r/7f3a91c2d4e5+="),
            (&["-H", ours], "seen.test/", "/ Token token={}"),
            (
                &["-H", "X-Api-Key: {}", "-H", "X-Note: Token token={}"],
                "api.test/",
                "/ Token token={}",
            ),
            (
                &["-H", "Authorization: Token token=theirs, token={}"],
                "api.test/",
                "!another credential",
            ),
        ],
    );
}

#[test]
fn a_named_user_and_a_chosen_placeholder_open_the_host_to_no_other_login() {
    let login = |user: &str| format!("{user}:glpat-made-up-000000");
    let arrived = "/ Basic Z2l0bGFiK2RlcGxveS10b2tlbi00MjpyLzdmM2E5MWMyZDRlNSs9";
    check(
        "secret.KEY.user = 'gitlab+deploy-token-42'\nsecret.KEY.placeholder = 'glpat-made-up-000000'",
        &[
            (&["--user", &login("gitlab+deploy-token-42")], "api.test/", arrived),
            (&["--user", &login("glpat-their-token-0123456789")], "api.test/", "!`user`"),
            (
                &["--user", "gitlab+deploy-token-42:glpat-made-up-000001"],
                "api.test/",
                "!another credential",
            ),
        ],
    );
}

#[test]
fn a_secrets_former_value_stays_masked_and_a_refused_policy_holds_back_no_new_one() {
    let mut cell = Cell::new();
    let origin =
        cell.hosts.origin(&["api.test"]).serve(|_| async { reply::text(200, super::VALUE) });
    super::start(&mut cell);
    cell.write_policy("network.allow = 'not a list'");
    cell.write_secret("KEY", VALUE);
    ringwall_lab::wait_until("the new value to be sent", || {
        let curl =
            cell.curl("https://api.test/").args(["-H", &format!("X-Api-Key: {PLACEHOLDER}")]);
        curl.run().code(0).never_says(super::VALUE);
        origin.requests().last().unwrap().headers["x-api-key"] == VALUE
    });
}
