//! Builds and finds the programs under test.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};

use crate::Program;
use crate::image::BUILD_PATIENCE;

/// Gives the path of `ringwall`, `ringwall-proxy` or `ringwall-init`, built from the present
/// sources.
///
/// `cargo test` does not build another package's programs, so they could be missing or stale.
pub fn binary(name: &'static str) -> PathBuf {
    static BUILDS: Mutex<BTreeMap<&str, Arc<Once>>> = Mutex::new(BTreeMap::new());
    let once = Arc::clone(BUILDS.lock().unwrap().entry(name).or_insert_with(|| Once::new().into()));
    once.call_once(|| build("--bin", name));
    profile_folder().join(name)
}

/// Gives the path of the program in `tests/stand_in`, built from the present sources.
pub(crate) fn stand_in_runner() -> PathBuf {
    const NAME: &str = "ringwall-on-stand-in";
    static BUILD: Once = Once::new();
    BUILD.call_once(|| build("--example", NAME));
    profile_folder().join("examples").join(NAME)
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Prepares a program that is cargo or runs cargo. It keeps the caller's variables, so that what is
/// already built stays fresh.
pub fn build_tool(program: impl AsRef<OsStr>) -> Program {
    // Build scripts watch the variables that cargo and tests/start set for a test, and would all
    // run again.
    let set_for_tests = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR", "RUSTC_BOOTSTRAP"];
    let variables = env::vars_os().filter(|(name, _)| {
        !set_for_tests.iter().any(|start| name.to_string_lossy().starts_with(start))
    });
    Program::new(program).dir(repository()).envs(variables).patience(BUILD_PATIENCE)
}

fn build(kind: &str, name: &str) {
    let release = profile_folder().ends_with("release").then_some("--release");
    build_tool(env!("CARGO")).args(["build", "--workspace", kind, name]).args(release).ok();
}

fn profile_folder() -> PathBuf {
    let program = env::current_exe().unwrap();
    program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().to_owned()
}
