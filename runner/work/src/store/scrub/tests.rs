use super::*;

#[test]
fn keys_addresses_and_homes_are_removed_and_the_rest_of_the_message_stays() {
    let github = format!("ghp_{}", "made0up".repeat(5));
    for (text, wanted) in [
        ("401 for sk-ant-api03-made-up-51.", "401 for [secret]."),
        (&format!("remote: {github} expired"), "remote: [secret] expired"),
        ("id AKIAMADEUPMADEUP0000!", "id [secret]!"),
        ("jwt eyJtYWRlIjoxfQ.eyJ1cCI6Mn0.c2ln end", "jwt [secret] end"),
        ("Authorization: Basic bWU6cHc=\nnext", "Authorization: [secret]\nnext"),
        ("sent token 0123456789abcdef0123 twice", "sent token [secret] twice"),
        (
            r#"{\"password\":\"pw\",\"key\":\"a1b2c3d4e5\"}"#,
            r#"{\"password\":\"[secret]\",\"key\":\"[secret]\"}"#,
        ),
        (r"a\nsk-made-up-made-up\n10.1.2.3", r"a\n[secret]\n[ip]"),
        (
            "password: horse, DB_PASS=x --password y",
            "password: [secret] DB_PASS=[secret] --password [secret]",
        ),
        ("a: bW/FkZQ\n-----END PRIVATE KEY-----", "a: [secret]"),
        ("got q7Zk2LmX9vRt4/BnW8cYp1HsD6f/Gj3AeU5oKi0x", "got [secret]"),
        ("DB_PASSWORD=hunter make", "DB_PASSWORD=[secret] make"),
        (r#"{"api_key": "a1b2c3d4e5", "n": 1}"#, r#"{"api_key": "[secret]", "n": 1}"#),
        ("GET /x?access_token=a1b2c3d4e5&page=2", "GET /x?access_token=[secret]&page=2"),
        ("curl -u 'pat:correct horse' -s", "curl -u '[secret]' -s"),
        ("curl -u pat:hor$e:1 https://a.test", "curl -u [secret] https://a.test"),
        (
            "curl -fsSupat:pw --user 'key:' -U :pw",
            "curl -fsSu[secret] --user '[secret]' -U [secret]",
        ),
        (r#"["curl","--proxy-user","pat:pw"]"#, r#"["curl","--proxy-user","[secret]"]"#),
        ("postgres://app:p@ss@db.test/x", "postgres://[secret]@db.test/x"),
        (
            "a\n-----BEGIN EC PRIVATE KEY-----\nbWFkZQ\n-----END EC PRIVATE KEY-----\nb",
            "a\n[secret]\nb",
        ),
        ("cut -----BEGIN PRIVATE KEY-----\nbWFkZQ", "cut [secret]"),
        ("got q7Zk2LmX9vRt4BnW8cYp1HsD6fGj3AeU", "got [secret]"),
        ("by <first.last+ci@mail.example.com>.", "by <[email]>."),
        ("dial 10.1.2.3:5432, then 203.0.113.9.", "dial [ip]:5432, then [ip]."),
        ("inet addr:192.168.0.7/24", "inet addr:[ip]/24"),
        ("[2001:db8::1]:443 fe80::1%eth0 fd00::1: refused", "[[ip]]:443 [ip]%eth0 [ip]: refused"),
        ("peer:2001:db8::7 and ::ffff:10.0.0.1", "peer:[ip] and [ip]"),
        ("to \x1b[31m10.1.2.3\x1b[0m", "to [ip]"),
        ("at /home/pat/app/a.js:3 (/Users/pat)", "at ~/app/a.js:3 (~)"),
        (r"file:///home/pat/x /root/.npm C:\Users\pat\x", r"file://~/x ~/.npm ~\x"),
    ] {
        assert_eq!(scrub(text), wanted);
        assert_eq!(scrub(wanted), wanted);
    }
}

#[test]
fn what_only_looks_like_them_is_kept() {
    for text in [
        "std::fs::read at src/a.rs:10:5, in u8::MAX or f32::EPSILON, at 12:30:45",
        "react@18.2.0 needs 1.2.3, not v1.2.3.4 or 1.2.3.4.5 or 300.1.2.3",
        "commit 7b14e45d0c6a4b1f8e2d9c3a5b7f6e1d2c4a8b90 is not a task-0001-a-long-branch-name",
        "unexpected token: identifier; KeyError: 'name'; Token::Ident2024x; the secret: none",
        "TestHttp2ServerHandlesVeryLargeFrames failed in /workspace/src/home/index.ts",
        "docker run -u 1000:1000 --user app:app",
        "curl -u pat --url https://a.test --user-agent a:b | sort -u -k1:2",
        "x[::2] == a[1::2], in Password::new",
        "GET /users/42 and /rooted, with API_KEY=ringwall-placeholder-API_KEY",
        "\x1b[31mfailed\x1b[0m: é 日本",
    ] {
        assert_eq!(scrub(text), text);
    }
}
