//! These tests install harnesses from a company's mirror, which has its own CA and wants a login.
//! The packages are stand-ins that only print a version.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_lab::{Program, Project, docker, image, reply};
use serde_json::{Value, json};

use super::Built;

const PASSWORD: &str = "mirror-password-7f3a";

/// Each step of a build on the agent's image is slow with some storage drivers.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

const MAKE_PACKAGES: &str = r#"
mkdir -p wheel/codex_cli_bin/bin "wheel/openai_codex_cli_bin-$V.dist-info" package simple/openai-codex-cli-bin
printf '#!/bin/sh\necho "stand-in %s"\n' "$V" | tee wheel/codex_cli_bin/bin/codex > package/cli
printf '{"name": "opencode-ai", "version": "%s", "bin": {"opencode": "cli"}}' "$V" > package/package.json
tar -czf opencode.tgz package
# This Node is the image's own, and only claims to be a later one.
mkdir package/bin
cat > package/bin/node <<'NODE'
#!/bin/sh
exec /usr/bin/node --import 'data:text/javascript,Object.defineProperty(process,"version",{value:"v98.0.0"})' "$@"
NODE
chmod +x package/bin/node
printf '{"name": "node-linux-%s", "version": "98.0.0"}' "$ARCH" > package/package.json
tar -czf node.tgz package
printf '#!/usr/bin/env node\nconsole.log("stand-in %s on " + process.version)\n' "$V" > package/cli
printf '{"name": "@google/gemini-cli", "version": "%s", "bin": {"gemini": "cli"}}' "$V" > package/package.json
tar -czf gemini.tgz package/cli package/package.json
cd wheel/openai*
printf 'Metadata-Version: 2.1\nName: openai-codex-cli-bin\nVersion: %s\n' "$V" > METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
touch RECORD
cd ..
wheel=openai_codex_cli_bin-$V-py3-none-any.whl
python3 -m zipfile -c "../$wheel" ./*
echo "<a href='/$wheel'>$wheel</a>" > ../simple/openai-codex-cli-bin/index.html
"#;

/// Starts a mirror with Codex, Gemini CLI and OpenCode at `version`, and points the user's settings at it.
/// Gives the command that builds the agent's image, with `harness` at that version on the host.
fn set_up(project: &Project, version: &str, harness: &str) -> impl Fn() -> Program {
    let address = project.hosts.new_address();
    let root = project.scratch("mirror");
    let publish = |name: &str, version: &str, file: &str, mut release: Value| {
        release["name"] = name.into();
        release["version"] = version.into();
        release["dist"] = json!({ "tarball": format!("https://{address}/{file}.tgz") });
        let package = json!({ "name": name, "dist-tags": { "latest": version }, "versions": { version: release } });
        project.write(root.join(name.replace('/', "%2f")), package.to_string());
    };
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    publish("opencode-ai", version, "opencode", json!({ "bin": { "opencode": "cli" } }));
    let gemini = json!({ "bin": { "gemini": "cli" }, "engines": { "node": "^96 || >=98" } });
    publish("@google/gemini-cli", version, "gemini", gemini);
    publish(&format!("node-linux-{processor}"), "98.0.0", "node", json!({}));
    project.sh(MAKE_PACKAGES).dir(&root).envs([("V", version), ("ARCH", processor)]).ok();

    let logins = [
        format!("Basic {}", BASE64_STANDARD.encode(format!("me:{PASSWORD}"))),
        format!("Bearer {PASSWORD}"),
    ];
    project.hosts.origin(&[&address.to_string()]).at(address).serve(move |request| {
        let sent = request.headers().get("authorization");
        std::future::ready(
            match logins.iter().any(|login| sent.is_some_and(|sent| sent == login)) {
                true => reply::file(&root, request.uri().path()),
                false => reply::text(401, "log in"),
            },
        )
    });

    let npmrc = format!("registry=https://{address}/\n//{address}/:_authToken={PASSWORD}\n");
    project.write(project.home.join(".npmrc"), npmrc);
    project.write(project.scratch("ca.pem"), project.hosts.ca.pem());
    project.write(project.scratch("host").join(harness), format!("#!/bin/sh\necho cli {version}"));
    move || {
        project
            .ringwall(["image", "build", "agent"])
            .env("PATH", format!("{}:/usr/bin:/bin", project.scratch("host").display()))
            .env("PIP_INDEX_URL", format!("https://me:{PASSWORD}@{address}/simple"))
            .env("SSL_CERT_FILE", project.scratch("ca.pem"))
            .env("RINGWALL_BUILD_NETWORK", project.name())
            .patience(PATIENCE)
    }
}

fn accept(project: &Project, harnesses: &str) {
    project.write("ringwall.toml", format!("version = 1\nsandbox.harnesses = {harnesses}"));
    project.ringwall(["policy", "apply", "--yes"]).ok();
}

/// Gives a version that no earlier run of the tests has built.
fn new_version() -> String {
    format!("999.0.{}", std::process::id())
}

#[test]
fn harnesses_follow_the_pin_or_the_host_and_leave_no_login_in_the_image() {
    let (project, version) = (Project::new(), new_version());
    image::tools();
    let build = set_up(&project, &version, "codex");

    accept(&project, "['codex']");
    let of_host = Built::of(&build().run().code(0).never_says(PASSWORD).stdout);
    accept(&project, &format!("{{ codex = '{version}', opencode = '{version}' }}"));
    let pinned = Built::of(&build().run().code(0).never_says(PASSWORD).stdout);

    assert_eq!(of_host.sh("codex"), format!("stand-in {version}\n"));
    assert_eq!(pinned.sh("opencode"), format!("stand-in {version}\n"));
    // The settings travel as a tar file in base64, which starts with its first file's name.
    let packed = BASE64_STANDARD.encode("apt.co");
    let history = docker(["history", "--no-trunc", &pinned.0]).ok();
    for record in [history, docker(["inspect", &pinned.0, &of_host.0]).ok()] {
        assert!(record.contains("install-harness.sh"));
        assert!(!record.contains(PASSWORD) && !record.contains(&packed), "{record}");
    }
    let search = |text: &str| {
        pinned.sh(&format!("grep -rlF {text} /etc /home /opt /root /tmp /usr/local /var || true"))
    };
    assert_ne!(search(&version), "");
    assert_eq!(search(PASSWORD), "");
}

#[test]
fn a_harness_that_needs_a_newer_node_gets_one_and_the_project_keeps_the_images() {
    let (project, version) = (Project::new(), new_version());
    image::tools();
    let build = set_up(&project, &version, "gemini");
    accept(&project, "['gemini']");
    let built = Built::of(&build().run().code(0).never_says("in place of").stdout);
    assert_eq!(built.sh("gemini"), format!("stand-in {version} on v98.0.0\n"));
    assert_ne!(built.sh("node --version"), "v98.0.0\n");
}

#[test]
fn a_hosts_version_that_the_mirror_lacks_gives_way_to_ringwalls_once() {
    let (project, version) = (Project::new(), new_version());
    let ours = image::harnesses();
    let build = set_up(&project, &version, "claude");
    accept(&project, "['claude', 'codex']");

    let ran = build().run().code(0).says(&format!("in place of this machine's claude {version}"));
    assert_eq!(ran.never_says(PASSWORD).stdout.trim(), ours);
    assert_eq!(build().run().code(0).never_says("Building").stdout.trim(), ours);
}
