use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Response;

use super::invariants::{Sent, TestHost, read_request};

const HOLDER: &str = "ringwall-placeholder-KEY";
const THEIRS: &str = "their-key-0123456789";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

fn host(settings: &str) -> TestHost {
    let policy = format!(
        "version = 1\nnetwork.hide_tokens = true\nsecret.OTHER.hosts = ['other.test']
         [secret.KEY]\nhosts = ['a.test', 'api.test']\n{settings}"
    );
    TestHost::new(&policy, "real/value")
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

/// Sends a request that is written as its first line, its headers and its body, each after a `|`.
/// The error is the refusal's text.
fn send_to(host: &TestHost, name: &str, request: &str) -> Result<Sent, String> {
    let mut parts: Vec<_> = request.split('|').collect();
    let body = if parts.len() > 1 { parts.pop().unwrap() } else { "" };
    let headers: String = parts[1..].iter().map(|header| format!("{header}\r\n")).collect();
    let raw = format!("{} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n", parts[0], body.len());
    let (head, _) = read_request(raw.as_bytes()).unwrap();
    host.send(name, head, body.as_bytes()).map_err(|error| error.to_string())
}

fn send(host: &TestHost, request: &str) -> Result<Sent, String> {
    send_to(host, "a.test", request)
}

#[track_caller]
fn assert_refused(host: &TestHost, request: &str, text: &str) {
    let refusal = send(host, request).err().unwrap_or_else(|| panic!("{request} was sent"));
    assert!(refusal.contains(text) && !refusal.contains(THEIRS), "{request}: {refusal}");
}

/// Returns the header as the origin gets it, or `None` if the request is refused.
fn header(host: &TestHost, name: &str, value: &str) -> Option<String> {
    let sent = send(host, &format!("GET /|{name}: {value}|")).ok()?;
    Some(sent.head.headers[name].to_str().unwrap().to_owned())
}

/// Returns what the agent gets for the origin's answer to a request.
fn answered(
    host: &TestHost,
    request: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<String, String> {
    let Some(exchange) = send(host, request)?.injection.exchange else {
        return Ok(body.to_owned());
    };
    let response = headers
        .iter()
        .fold(Response::builder(), |response, &(name, value)| response.header(name, value));
    let is_challenge = headers.iter().any(|(name, _)| *name == "www-authenticate");
    let (head, ()) =
        response.status(if is_challenge { 401 } else { 200 }).body(()).unwrap().into_parts();
    if !exchange.read_head(&host.tokens, &head) {
        return Ok(body.to_owned());
    }
    let shown = exchange.read_body(&host.tokens, &head, body.to_owned().into())?;
    Ok(String::from_utf8(shown.into()).unwrap())
}

#[test]
fn a_placeholder_is_swapped_where_it_is_a_whole_credential() {
    let host = host("header = 'x-own'");
    for (name, template) in [
        ("authorization", "Bearer {}"),
        ("authorization", "token {}"),
        ("x-api-key", "{}"),
        ("x-own", "{}"),
    ] {
        let swapped = header(&host, name, &template.replace("{}", HOLDER));
        assert_eq!(swapped, Some(template.replace("{}", "real/value")));
    }
    for login in
        ["x-access-token:{}", "somebody.with.a.long.name.1@a.test:{}", "{}:", "{}:x-oauth-basic"]
    {
        let swapped = header(&host, "authorization", &basic(&login.replace("{}", HOLDER)));
        assert_eq!(swapped, Some(basic(&login.replace("{}", "real/value"))));
    }
}

#[test]
fn anywhere_else_it_stays_as_it_is() {
    let cookie = format!("session={HOLDER}");
    let uri = format!("/{HOLDER}?key={HOLDER}");
    for (name, value) in [
        ("user-agent", HOLDER),
        ("cookie", &cookie),
        ("x-api-key", "ringwall-placeholder-OTHER"),
        ("x-api-key", ""),
    ] {
        let request = format!("GET {uri}|Authorization: Bearer {HOLDER}|{name}: {value}|");
        let Sent { head, .. } = send(&host(""), &request).unwrap();
        assert_eq!(
            (head.uri.to_string(), head.headers[name].to_str().unwrap()),
            (uri.clone(), value)
        );
    }
}

#[test]
fn another_credential_is_refused_wherever_an_api_would_take_it() {
    let host =
        host("header = 'x-own'\ntemplate = 'Token token={}'\nuser = 'deploy-token-0123456789'");
    for (name, value) in [
        ("authorization", "Bearer theirs".to_owned()),
        ("authorization", format!("Bearer theirs {HOLDER}")),
        ("authorization", format!("Bearer {HOLDER},theirs")),
        ("authorization", format!("Token token=theirs, token={HOLDER}")),
        ("authorization", basic("them:theirs")),
        ("authorization", basic("theirs:")),
        ("authorization", basic(&format!("{HOLDER}:theirs"))),
        ("authorization", basic(&format!("tok_0123456789abcdefghij:{HOLDER}"))),
        ("x_api_key", "theirs".to_owned()),
        ("x-own", "theirs".to_owned()),
        ("cookie", "session=theirs".to_owned()),
    ] {
        assert_eq!(header(&host, name, &value), None, "{name}: {value}");
    }
    for name in [
        "key",
        "a=1&ACCESS%5Ftoken",
        "$key",
        "private_token[]",
        "a=1;api.key",
        "[token]",
        "token]",
        "api[key",
    ] {
        assert_refused(&host, &format!("GET /?{name}={THEIRS}"), "plain_query");
    }
    assert!(send(&host, "GET /?beta=true&key=colour&token=page2").is_ok());
}

#[test]
fn each_refusal_names_a_setting_with_which_the_request_goes_through() {
    let uuid = "3f2504e0-4f89-11d3-9a0c-0305e82c3301";
    let login = |user| format!("GET /|Authorization: {}|", basic(&format!("{user}:{HOLDER}")));
    for (request, named, setting) in [
        (login(uuid), "`user`", &*format!("user = '{uuid}'")),
        (login("gitlab+deploy-token-42"), "`user`", "user = 'gitlab+deploy-token-42'"),
        (
            format!("GET /|Authorization: Token token={HOLDER}|"),
            "template",
            "template = 'Token token={}'",
        ),
        (
            format!("GET /|Authorization: Bearer pk-{HOLDER}|"),
            "template",
            "template = 'Bearer pk-{}'",
        ),
        (
            format!("GET /|Cookie: id={HOLDER}|"),
            "`template`",
            "header = 'Cookie'\ntemplate = 'id={}'",
        ),
        (
            format!("GET /|X-Api-Key: {HOLDER}|").replace('/', &format!("/?token={THEIRS}")),
            "",
            r#"plain_query = ["token"]"#,
        ),
        (format!("GET /|X-Own: {HOLDER}|"), "", r#"header = "x-own""#),
        (format!("GET /maps?q=1&appid={HOLDER}"), "", r#"query."appid" = ["GET /maps"]"#),
        (format!("POST /bot{HOLDER}/send"), "", r#"path = ["POST /bot{}/send"]"#),
        (format!("POST /login|{FORM}|a=1&pass={HOLDER}"), "", r#"form."pass" = ["POST /login"]"#),
    ] {
        assert_refused(&host(""), &request, if named.is_empty() { setting } else { named });
        assert_eq!(send(&host(setting), &request).unwrap().injection.used, ["KEY"], "{request}");
    }
}

#[test]
fn a_secret_goes_into_a_named_field_of_a_named_request_and_no_other() {
    let host =
        host("query.key = ['GET /maps/**']\nform.pass = ['POST /login']\npath = ['POST /bot{}/*']");
    let sent = |request: &str| {
        let Sent { head, body, .. } = send(&host, &request.replace("{}", HOLDER))?;
        Ok::<_, String>(format!("{} {}", head.uri, body.escape_ascii()).replace(HOLDER, "{}"))
    };
    assert_eq!(sent("GET /maps/{}?q={}&key={}").unwrap(), "/maps/{}?q={}&key=real%2Fvalue ");
    assert_eq!(sent("POST /bot{}/{}?key={}").unwrap(), "/botreal%2Fvalue/{}?key={} ");
    assert_eq!(
        sent(&format!("POST /login|{FORM}|note={{}}&pass={{}}")).unwrap(),
        "/login note={}&pass=real%2Fvalue"
    );
    // No server can take the form for JSON with the secret in a note.
    let both = sent(&format!(r#"POST /login|{FORM}|["note&pass={{}}&"]"#));
    assert_eq!(both.unwrap(), "/login %5B%22note=&pass=real%2Fvalue&%22%5D=");
    for request in [
        "POST /maps/a?key={}",
        "GET /notes?key={}",
        "GET /maps/../notes?key={}",
        "GET /maps/a?key={}&_method=PUT",
        "GET /maps/a?key={}|X-HTTP-Method-Override: PUT|",
        "PUT /bot{}/send",
        "POST /files/bot{}",
        &format!("POST /bot{{}}/send|{FORM}|Expect: 100-continue|_method=PUT"),
        &format!("GET /bot{THEIRS}/other/call"),
        &format!("POST /notes|{FORM}|pass={{}}"),
        &format!("POST /login|{FORM}|pass={{}}&_method=PUT"),
        &format!("POST /login|{FORM}|pass={THEIRS}"),
        &format!("POST /bot{THEIRS}/send"),
    ] {
        assert!(sent(request).is_err(), "{request}: {:?}", sent(request));
    }
}

#[test]
fn a_link_in_which_the_secret_was_masked_can_be_followed() {
    let host = host("query.key = ['GET /maps']");
    let Sent { head, injection, .. } = send(&host, &format!("GET /maps?key={HOLDER}")).unwrap();
    let link = String::from_utf8(injection.masks.masked(head.uri.to_string().as_bytes()).unwrap())
        .unwrap();
    assert!(!link.contains("real"), "{link}");
    assert_eq!(send(&host, &format!("GET {link}")).unwrap().head.uri, head.uri);
}

#[test]
fn a_chosen_placeholder_stands_for_the_secret() {
    let host = host("placeholder = 'sk-made-up-0000000000'");
    assert_eq!(header(&host, "x-api-key", "sk-made-up-0000000000").as_deref(), Some("real/value"));
    assert_eq!(header(&host, "x-api-key", "sk-made-up-0000000001"), None);
}

const JSON: (&str, &str) = ("content-type", "application/json");
const ANSWER: &str = r#"{"access_token":"their-key-0123456789"}"#;

fn with_login(first_line: &str, form: &str) -> String {
    let content_type = if form.is_empty() { "Accept: */*" } else { FORM };
    format!("{first_line}|Authorization: {}|{content_type}|{form}", basic(&format!("id:{HOLDER}")))
}

fn token_in(answer: &str, field: &str) -> String {
    serde_json::from_str::<serde_json::Value>(answer).unwrap()[field].as_str().unwrap().to_owned()
}

#[test]
fn an_issued_token_is_hidden_works_at_its_secrets_hosts_alone_and_can_be_refreshed() {
    let host = host("");
    let request = with_login("POST /oauth/token", "grant_type=client_credentials");
    let answer =
        r#"{"access_token":"eyJh.eyJl.signature-1","refresh_token":"refresh-1","expires_in":60}"#;
    let shown = answered(&host, &request, &[JSON], answer).unwrap();
    assert!(
        !shown.contains("-1") && shown.contains("eyJh.eyJl.") && shown.contains(":60"),
        "{shown}"
    );
    let held = token_in(&shown, "access_token");
    let arrives = |host, name| {
        let sent = send_to(host, name, &format!("GET /|Authorization: Bearer {held}|")).unwrap();
        sent.head.headers["authorization"].to_str().unwrap().to_owned()
    };
    assert_eq!(arrives(&host, "api.test"), "Bearer eyJh.eyJl.signature-1");
    // Another secret's host, and a proxy that has forgotten the token, send a bare placeholder.
    assert!(arrives(&host, "other.test").starts_with("Bearer ringwall-placeholder-KEY_"));
    assert!(arrives(&self::host(""), "api.test").starts_with("Bearer ringwall-placeholder-KEY_"));

    let form =
        format!("grant_type=refresh_token&refresh_token={}", token_in(&shown, "refresh_token"));
    let refresh = |path| send(&host, &format!("POST {path}|{FORM}|{form}")).unwrap().body;
    assert_eq!(refresh("/oauth/token"), "grant_type=refresh_token&refresh_token=refresh-1");
    assert_eq!(refresh("/notes"), form);
}

#[test]
fn no_token_is_learned_from_stored_content_or_with_another_credential() {
    let grant = "grant_type=client_credentials";
    let stored = ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT");
    let bearer = format!("POST /oauth/token|Authorization: Bearer {HOLDER}|{FORM}|{grant}");
    for (request, headers, is_learned) in [
        (with_login("POST /oauth/token", grant), &[JSON][..], true),
        (with_login("POST /oauth/token", grant), &[JSON, stored], false),
        (with_login("POST /oauth/token", grant), &[("content-type", "text/plain")], false),
        (with_login("POST /files/token", grant), &[JSON], false),
        (with_login("GET /token?service=a&scope=b", ""), &[JSON], false),
        (format!("POST /oauth/token|{FORM}|{grant}"), &[JSON], false),
        (bearer, &[JSON], false),
        (
            with_login("POST /oauth/token", grant).replace("Authorization", "X-Api-Key"),
            &[JSON],
            false,
        ),
        (
            with_login("POST /oauth/token", "grant_type=refresh_token&[refresh_token]=theirs"),
            &[JSON],
            false,
        ),
        (with_login("POST /oauth/token", &format!("{grant}&scope={THEIRS}")), &[JSON], false),
        (with_login("POST /oauth/token", &format!("{grant}&client_secret=theirs")), &[JSON], false),
        (with_login("POST /oauth/token?client.secret=theirs", grant), &[JSON], false),
        (
            with_login("POST /oauth/token", "grant_type=refresh_token&refresh_token=theirs"),
            &[JSON],
            false,
        ),
        (
            with_login("POST /oauth/token", "grant_type=authorization_code&code=theirs"),
            &[JSON],
            false,
        ),
        (
            with_login("POST /oauth/token", &format!("{grant}&grant_type=device_code")),
            &[JSON],
            false,
        ),
    ] {
        // With tokens in the agent's sight, no refusal of the exchange itself can pass for the check.
        let host = TestHost::new("version = 1\nsecret.KEY.hosts = ['a.test']", "real/value");
        assert_eq!(answered(&host, &request, headers, ANSWER).as_deref(), Ok(ANSWER));
        assert_eq!(
            header(&host, "x-api-key", THEIRS).is_some(),
            is_learned,
            "{request} {headers:?}"
        );
    }
}

#[test]
fn with_hide_tokens_an_exchange_that_cannot_be_read_gives_the_agent_nothing() {
    let host = host("");
    let request = with_login("POST /oauth/token", "grant_type=client_credentials");
    assert!(!answered(&host, &request, &[JSON], ANSWER).unwrap().contains(THEIRS));
    assert!(answered(&host, &request, &[], &format!("access_token={THEIRS}")).is_err());
    assert_refused(
        &host,
        &request.replace(FORM, "Content-Type: application/json"),
        "`hide_tokens`",
    );
    assert_refused(
        &host,
        &with_login("GET /v2/token", ""),
        r#"token_requests = ["GET /v2/token"]"#,
    );
    let encoded_already =
        format!("POST /oauth/token|Authorization: Basic {HOLDER}|{FORM}|grant_type=password");
    assert!(!answered(&host, &encoded_already, &[JSON], ANSWER).unwrap().contains(THEIRS));
}

#[test]
fn a_registrys_token_is_learned_only_where_its_challenge_or_the_policy_points() {
    let request = with_login("GET /auth?service=a", "");
    let challenge = [("www-authenticate", r#"Bearer service="a",realm="https://a.test/auth""#)];
    let is_hidden =
        |host: &TestHost| !answered(host, &request, &[JSON], ANSWER).unwrap().contains(THEIRS);
    let [challenged, stranger, named] = ["", "", "token_requests = ['GET /auth']"].map(host);
    answered(&challenged, "GET /v2/", &challenge, "").unwrap();
    answered(&stranger, "GET /files/v2/", &challenge, "").unwrap();
    assert_eq!([&challenged, &stranger, &named].map(is_hidden), [true, false, true]);
}

#[test]
fn a_batchs_tokens_are_hidden_where_they_are_for_the_secrets_hosts() {
    let host = host("");
    let action = |name| {
        format!(
            r#"{{"href":"https://{name}/1","header":{{"Authorization":"RemoteAuth for-{name}"}}}}"#
        )
    };
    let answer = format!(
        r#"{{"objects":[{{"actions":{{"upload":{},"verify":{}}}}}]}}"#,
        action("bucket.test"),
        action("api.test")
    );
    let batch = with_login("POST /r.git/info/lfs/objects/batch", "");
    let request = format!(r#"{batch}{{"objects": []}}"#);
    for echoed in [format!("{batch}{answer}"), request.replace("/r.git", "/echo;")] {
        assert_eq!(answered(&host, &echoed, &[JSON], &answer), Ok(answer.clone()));
        assert_eq!(header(&host, "authorization", "RemoteAuth for-api.test"), None);
    }
    let shown =
        answered(&host, &request, &[("content-type", "application/vnd.git-lfs+json")], &answer)
            .unwrap();
    assert!(shown.contains("for-bucket.test") && !shown.contains("for-api.test"), "{shown}");
    let shown: serde_json::Value = serde_json::from_str(&shown).unwrap();
    let held =
        shown["objects"][0]["actions"]["verify"]["header"]["Authorization"].as_str().unwrap();
    assert_eq!(header(&host, "authorization", held).as_deref(), Some("RemoteAuth for-api.test"));
}

#[test]
fn a_call_that_issues_aws_credentials_is_not_signed_in_any_protocol_or_spelling() {
    let policy = "version = 1\n[secret.AWS]\nhosts = ['a.test']\naws_regions = ['r']
        aws_services = ['sts', 'iam', 'ecr', 's3', 'codeartifact']";
    let host = TestHost::new(policy, "");
    for (service, first_line, rest, is_signed) in [
        ("sts", "POST /", "Action=GetCallerIdentity", true),
        ("sts", "POST /", "Action=GetCallerIdentity&Action=AssumeRole", false),
        ("sts", "GET /?Action=SomeLaterCall", "", false),
        ("iam", "POST /", "Action=PutUserPolicy&PolicyDocument=iam%3ACreateAccessKey", true),
        ("iam", "POST /", "%41ction=createaccess%4Bey", false),
        ("iam", "POST /", "Content-Encoding: gzip|bytes", false),
        ("iam", "GET /?Action=CreateAccessKey", "", false),
        ("ecr", "POST /", "X-Amz-Target: Registry_V1.ListImages|{}", true),
        ("ecr", "POST /", "X-Amz-Target: Registry_V1.GetAuthorizationToken|{}", false),
        ("ecr", "POST /service/Registry/operation/GetAuthorizationToken", "", false),
        ("s3", "GET /bucket/session", "", true),
        ("s3", "GET /bucket?session", "", false),
        ("codeartifact", "POST /v1/packages", "", true),
        ("codeartifact", "POST //v1/x/../authorization%2Dtoken/", "", false),
    ] {
        let request = format!(
            "{first_line}|Authorization: AWS4-HMAC-SHA256 \
             Credential=ringwall-placeholder-AWS/20260101/r/{service}/aws4_request, SignedHeaders=host, Signature=0|{rest}"
        );
        match is_signed {
            true => assert_eq!(send(&host, &request).unwrap().injection.used, ["AWS"]),
            false => assert_refused(&host, &request, "issues credentials"),
        }
    }
}

#[test]
fn a_password_that_only_looks_like_a_placeholder_logs_nobody_in() {
    let login = |user| basic(&format!("{user}:ringwall-placeholder-THEIRS"));
    assert_eq!(header(&host(""), "authorization", &login("stranger")), Some(login("")));
}

#[test]
fn a_token_that_two_secrets_buy_goes_only_where_both_may() {
    let policy =
        "version = 1\nsecret.KEY.hosts = ['a.test']\nsecret.OTHER.hosts = ['a.test', 'other.test']";
    let host = TestHost::new(policy, "real/value");
    let request = format!(
        "POST /r.git/info/lfs/objects/batch|Authorization: Bearer {HOLDER}|\
         X-Api-Key: ringwall-placeholder-OTHER|{{\"objects\": []}}"
    );
    let echo = r#"{"objects":[{"actions":{"download":{"href":"https://a.test/1","header":{"Authorization":"real/value"}}}}]}"#;
    let shown: serde_json::Value =
        serde_json::from_str(&answered(&host, &request, &[JSON], echo).unwrap()).unwrap();
    let held =
        shown["objects"][0]["actions"]["download"]["header"]["Authorization"].as_str().unwrap();
    let arrives = |name| {
        send_to(&host, name, &format!("GET /|X-Api-Key: {held}|")).unwrap().head.headers["x-api-key"].clone()
    };
    assert_eq!(["a.test", "other.test"].map(arrives), ["real/value", held]);
}

#[test]
fn a_url_that_the_signer_could_not_escape_is_refused() {
    let policy = "version = 1\nsecret.AWS = { hosts = ['a.test'], aws_services = ['s3'], aws_regions = ['r'] }";
    let host = TestHost::new(policy, "");
    let signed = |stars| {
        let scope = "ringwall-placeholder-AWS/20260101/r/s3/aws4_request";
        let stars = "*".repeat(stars);
        send(
            &host,
            &format!(
                "GET /?a={stars}|Authorization: AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host|"
            ),
        )
    };
    assert!(signed(16_000).is_ok() && signed(22_000).is_err());
}
