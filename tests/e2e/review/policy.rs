//! These tests run `policy check` and `policy diff`.

use serde_json::json;

use super::Desk;

#[test]
fn check_names_the_rule_for_each_target_with_no_engine_and_no_git() {
    let desk = Desk::new();
    let check = |args: &str| desk.ringwall(&format!("policy check{args}")).env("PATH", "/nowhere");
    check(" a.test").run().code(1).says("nothing is allowed");

    desk.write_toml(
        "ringwall.toml",
        "network = { allow = ['*.a.test'], deny = ['x.a.test'], rule = [{ host = 'b.test', requests = ['GET /v1/**'] }] }",
    );
    check("").run().code(0).says("is valid");
    check(" Y.a.test. https://b.test/").run().code(0).says("allowed by \"*.a.test\"");
    let answer = check(" --json y.a.test x.a.test y.a.test:9999").run().code(1).json();
    let found = answer["targets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|target| json!([target["verdict"], target["rule"]]));
    assert_eq!(
        json!(Vec::from_iter(found)),
        json!([["allow", "*.a.test"], ["deny", "x.a.test"], ["deny", null]])
    );
    check("").arg("GET https://b.test/v1/items").run().code(0);
    check("").arg("POST https://b.test/v1/items").run().code(1).says("none of the `requests`");
    check(" *.a.test").run().code(2).says("is a wildcard");

    desk.write_toml("other.toml", "network.mode = 'ask'");
    check(" --policy other.toml a.test").run().code(3);
    desk.write_toml("other.toml", "network.alow = []");
    check(" --policy other.toml").run().code(2).says("other.toml, line 2").says("`allow`");
    check(" --policy missing.toml").run().code(2).says("cannot read missing.toml");
}

#[test]
fn diff_compares_files_revisions_and_what_was_accepted() {
    let desk = Desk::new();
    let diff = |args: &str| desk.ringwall(&format!("policy diff{args}")).run();
    let commit = "git add ringwall.toml && git -c user.name=a -c user.email=a@a.test commit -qm x";
    desk.write_toml("ringwall.toml", "network.allow = ['a.test']");
    desk.sh(&format!("git init -q -b main && cp ringwall.toml old.toml && {commit}"));

    diff("").code(1).says("widens   allows a.test");
    desk.ringwall("policy apply --yes").ok();
    diff("").code(0).says("nothing changes");

    desk.write_toml("ringwall.toml", "network.allow = ['a.test', 'tcp://b.test:22']");
    desk.sh(&format!("git checkout -q -b work && {commit}"));
    for wider in [
        "",
        " main",
        " main HEAD",
        " main..",
        " main...work",
        " old.toml",
        " main:ringwall.toml ringwall.toml",
    ] {
        assert_eq!(
            diff(wider).code(1).stdout,
            "widens   allows tcp://b.test:22 (raw TCP, any protocol)\n",
            "{wider}"
        );
    }
    let back = diff(" --json work main").code(0).json();
    assert_eq!(
        back["changes"],
        json!([{ "effect": "narrows", "key": "network.allow", "text": "no longer allows tcp://b.test:22" }])
    );

    diff(" mian").code(2).says("neither a file nor a revision");
    desk.sh("cp ringwall.toml main");
    diff(" main").code(2).says("both a file and a revision");
    diff(" main~0").code(1);
}

#[test]
fn diff_sees_a_change_to_the_dockerfile_that_the_policy_names() {
    let desk = Desk::new();
    desk.write_toml("ringwall.toml", "sandbox.dockerfile = 'Dockerfile'");
    desk.write("Dockerfile", "FROM scratch\n");
    desk.sh("git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm x");
    desk.ringwall("policy diff HEAD").run().code(0);
    desk.write("Dockerfile", "FROM scratch\nRUN true\n");
    desk.ringwall("policy diff HEAD").run().code(1).says("Dockerfile with new contents");
}
