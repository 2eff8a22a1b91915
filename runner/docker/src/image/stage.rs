//! This module supplies the build that compiles the proxy and init in the engine, for when this
//! machine has no copies that the engine can run.

use std::env;

use anyhow::{Result, ensure};
use ringwall_base::error::Failure;
use ringwall_sandbox::build_context::BuildContext;

use super::base;
use super::builder::Builder;

const VARIABLE: &str = "RINGWALL_RUST_IMAGE";
const PUBLIC: &str = concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), "-slim");

macro_rules! carried {
    ($path:literal) => {
        ($path, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $path)))
    };
}

/// These are the paths and contents of the files that `build.rs` lists.
const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// Of the crates in these folders, only the manifests are carried.
const NOT_COMPILED: [&str; 2] = ["runner/", "tests/"];

/// Returns the name of the image that has the compiler.
pub(super) fn rust_image() -> String {
    env::var(VARIABLE).ok().filter(|name| !name.is_empty()).unwrap_or_else(|| PUBLIC.into())
}

pub(super) fn add_sources(files: &mut BuildContext) {
    for &(path, content) in CARRIED {
        files.add(&format!("source/{path}"), content);
        // Cargo loads no workspace with a library that is missing, even one that it will not compile.
        if NOT_COMPILED.iter().any(|folder| path.starts_with(folder)) {
            files.add(&format!("source/{}", path.replace("Cargo.toml", "src/lib.rs")), "");
        }
    }
}

impl Builder<'_> {
    /// Gets the Rust image called `name`, and returns its id.
    pub(super) async fn compiler(&self, name: &str) -> Result<String> {
        if base::asks_no_registry() {
            ensure!(
                self.client.image(name).await?.is_some(),
                Failure::system(format!("the engine lacks {name}, and a local base pulls nothing"))
                    .hint(format!("pull or load an image with Rust, and name it in {VARIABLE}"))
            );
        }
        self.pulled(name).await?;
        self.id(name).await
    }
}
