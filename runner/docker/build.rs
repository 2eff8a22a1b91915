//! Lists the sources of the proxy and init, which the runner carries for an engine that must
//! compile them. See `src/image/stage.rs`.

#![expect(clippy::disallowed_macros, reason = "a build script talks to cargo on stdout")]

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use walkdir::WalkDir;

/// Files and whole folders. The lockfile holds only for the whole workspace, so each member's
/// manifest is here.
const CARRIED: &[&str] = &[
    ".cargo/config.toml",
    "Cargo.lock",
    "Cargo.toml",
    "policy",
    "proxy/Cargo.toml",
    "proxy/ferry",
    "proxy/fuzz/Cargo.toml",
    "proxy/init",
    "proxy/link_static.rs",
    "proxy/pod",
    "proxy/protocol",
    "proxy/src",
    "proxy/wall",
    "runner/Cargo.toml",
    "runner/base/Cargo.toml",
    "runner/docker/Cargo.toml",
    "runner/forge/Cargo.toml",
    "runner/kubernetes/Cargo.toml",
    "runner/sandbox/Cargo.toml",
    "runner/work/Cargo.toml",
    "tests/Cargo.toml",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for top in CARRIED {
        println!("cargo::rerun-if-changed=../../{top}");
        let walk = WalkDir::new(Path::new("../..").join(top)).sort_by_file_name().into_iter();
        // Editors keep their swap files and locks under hidden names.
        for entry in
            walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let entry = entry?;
            if entry.file_type().is_file() {
                let path = entry.path().strip_prefix("../..")?;
                list += &format!("carried!({path:?}),\n");
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("carried.rs"), format!("&[{list}]"))?)
}
