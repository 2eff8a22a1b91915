//! Names the images that tests run. Each is built once, and then found by the digest of its recipe.
//!
//! No image comes from a registry, because the base is made from the machine's Debian packages.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::sync::LazyLock;
use std::time::Duration;

use ring::digest::{SHA256, digest};

use crate::{Program, binary, docker};

/// This variable makes `ringwall` build its base image rather than pull it.
const LOCAL_BASE: (&str, &str) = ("RINGWALL_BASE_IMAGE", "local");

/// A build may take this long from cold, on a small and busy machine.
pub(crate) const BUILD_PATIENCE: Duration = Duration::from_secs(30 * 60);

const RECIPE: &str = include_str!("../image/Dockerfile");
const SMALL_RECIPE: &str = include_str!("../image/small.Dockerfile");
const WEB_RECIPE: &str = include_str!("../image/web.Dockerfile");

/// Names a minimal Debian image, which has nothing of Ringwall's.
pub fn base() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| build("base"));
    &NAME
}

/// Names the image of the wall and the proxy, with the present binaries in it.
pub fn appliance() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| build("appliance"));
    &NAME
}

/// Names Ringwall's agent image with no harness. It has curl, git, ssh, Python, pip, Node and npm.
pub fn tools() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| build("tools"));
    &NAME
}

/// Names an image that adds Chromium, Java, PostgreSQL, sshd, Squid, `ip` and `nft` to [`tools`].
pub fn full() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| add_to(&build("browser"), RECIPE));
    &NAME
}

/// Names an image that adds only git, curl and busybox to [`base`], so that a node pulls it quickly.
pub fn small() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| add_to(base(), SMALL_RECIPE));
    &NAME
}

/// Names an image that adds Redis and the real Claude Code to [`small`], so that it is quick to push.
pub fn web() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| add_to(small(), &WEB_RECIPE.replace("HARNESSES", harnesses())));
    &NAME
}

fn add_to(base: &str, recipe: &str) -> String {
    let digest = digest(&SHA256, format!("{base}\n{recipe}").as_bytes());
    let tag = hex::encode(&digest.as_ref()[..6]);
    let name = format!("ringwall-lab:{tag}");
    let lock = File::create(env::temp_dir().join(format!("ringwall-lab-{tag}.lock"))).unwrap();
    lock.lock().unwrap();
    if docker(["image", "inspect", &name]).run().code != 0 {
        docker(["build", "--force-rm", "--tag", &name, &format!("--build-arg=BASE={base}"), "-"])
            .input(recipe)
            .patience(BUILD_PATIENCE)
            .ok();
    }
    name
}

/// Names an image that adds the real Claude Code and Codex to [`tools`], at the versions that
/// Ringwall pins.
pub fn harnesses() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        let catalogue: toml_edit::DocumentMut =
            include_str!("../../images/harnesses.toml").parse().unwrap();
        let [claude, codex] = ["claude", "codex"].map(|name| &catalogue[name]["version"]);
        let policy =
            format!("version = 1\nsandbox.harnesses = {{ claude ={claude}, codex ={codex} }}");
        std::fs::write(folder.path().join("ringwall.toml"), policy).unwrap();
        let ringwall = || builder().dir(&folder).env("XDG_STATE_HOME", folder.path().join("state"));
        ringwall().args(["policy", "apply", "--yes"]).ok();
        ringwall().args(["image", "build", "agent"]).ok().trim().to_owned()
    });
    &NAME
}

/// Gives the variables that `ringwall` needs, in a cleared environment, to build an image from the
/// machine's mirrors.
pub(crate) fn build_variables() -> impl Iterator<Item = (OsString, OsString)> {
    let for_mirrors = |name: &str| name == "SSL_CERT_FILE" || name.starts_with("PIP_");
    env::vars_os()
        .filter(move |(name, _)| name.to_str().is_some_and(for_mirrors))
        .chain([(LOCAL_BASE.0.into(), LOCAL_BASE.1.into())])
}

fn build(image: &str) -> String {
    if image == "appliance" {
        binary("ringwall-proxy");
        binary("ringwall-init");
    }
    builder().args(["image", "build", image]).ok().trim().to_owned()
}

/// Prepares `ringwall` to build an image. A build installs packages, so it keeps the caller's
/// variables, which name the mirrors.
fn builder() -> Program {
    let ringwall = Program::new(binary("ringwall"));
    ringwall.envs(env::vars_os()).envs([LOCAL_BASE]).patience(BUILD_PATIENCE)
}
