//! Unwanted dependencies are kept out: of the workspace by `deny.toml`, and of init and the wall by
//! the tests here, since cargo-deny cannot ban a crate from one member of a workspace alone.

use std::collections::BTreeSet;

use ringwall_lab::{Program, build_tool, repository};

// A crate belongs to one of these kinds if its name contains one of the kind's fragments.
const ASYNC_RUNTIME: &[&str] = &["tokio", "mio", "futures", "async", "smol"];
const TLS: &[&str] = &["tls", "ssl"];
const HTTP: &[&str] = &["http", "hyper", "h2", "ureq", "curl"];
const DNS: &[&str] = &["dns", "hickory", "resolv"];

/// This script makes an app, and the packages that it could depend on.
const WORKSPACE: &str = r#"
    package() {
        mkdir -p "$1/src" && touch "$1/src/lib.rs"
        printf '[package]\nname = "%s"\nversion = "%s"\nlicense = "%s"\n[dependencies]\n' \
            "$2" "$3" "$4" > "$1/Cargo.toml"
    }
    package app app 1.0.0 MIT
    package one part 1.0.0 MIT
    package two part 2.0.0 MIT
    package copyleft copyleft 1.0.0 GPL-3.0-only
    package cloned cloned 1.0.0 MIT
    cd cloned && git init --quiet && git add --all
    git -c user.name=Lab -c user.email=lab@lab.test commit --quiet --message Start
"#;

#[test]
fn another_licence_an_unknown_source_and_a_second_version_are_each_refused() {
    let folder = tempfile::tempdir().unwrap();
    Program::new("sh").args(["-ec", WORKSPACE]).dir(&folder).ok();
    let manifest = folder.path().join("app/Cargo.toml");
    std::fs::copy(repository().join("deny.toml"), manifest.with_file_name("deny.toml")).unwrap();
    let start = std::fs::read_to_string(&manifest).unwrap();
    let check = |dependency: &str| {
        let text = format!("{start}one = {{ package = 'part', path = '../one' }}\n{dependency}");
        std::fs::write(&manifest, text).unwrap();
        build_tool("cargo-deny")
            .dir(folder.path().join("app"))
            .env("CARGO_HOME", folder.path().join("cargo"))
            .args(["--color=never", "check", "licenses", "sources", "bans"])
            .run()
    };

    check("").code(0).says("bans ok, licenses ok, sources ok");
    check("copyleft.path = '../copyleft'").fails().says("bans ok, licenses FAILED, sources ok");
    let cloned = format!("cloned.git = 'file://{}/cloned'", folder.path().display());
    check(&cloned).fails().says("bans ok, licenses ok, sources FAILED");
    let second = "two = { package = 'part', path = '../two' }";
    check(second).fails().says("bans FAILED, licenses ok, sources ok");
}

#[test]
fn init_depends_on_no_async_runtime() {
    assert_has_none("ringwall-init", &[ASYNC_RUNTIME]);
}

#[test]
fn the_wall_depends_on_no_tls_http_dns_or_async_runtime() {
    assert_has_none("ringwall-wall", &[TLS, HTTP, DNS, ASYNC_RUNTIME]);
}

/// Asserts that `package` depends on no crate of these kinds. The proxy needs every kind, so finding
/// each among its dependencies shows that the search works.
fn assert_has_none(package: &str, kinds: &[&[&str]]) {
    let [own, of_proxy] = [package, "ringwall-proxy"].map(dependencies);
    for fragments in kinds {
        let is_of_kind = |name: &&String| fragments.iter().any(|fragment| name.contains(fragment));
        assert!(of_proxy.iter().any(|name| is_of_kind(&name)), "the proxy lacks {fragments:?}");
        let found: Vec<_> = own.iter().filter(is_of_kind).collect();
        assert!(found.is_empty(), "{package} depends on {found:?}");
    }
}

/// Gives the names of the crates that `package` is built from when it is built alone.
fn dependencies(package: &str) -> BTreeSet<String> {
    let tree = build_tool(env!("CARGO"))
        .args(["tree", "--locked", "--offline", "--edges=normal", "--prefix=none"])
        .args(["--package", package])
        .ok();
    tree.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect()
}
