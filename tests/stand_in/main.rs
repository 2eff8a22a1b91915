//! This program is Ringwall's own command line on the stand-in engine, which confines nothing.
//! Only the lab runs it. See docs/testing.md.

use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use ringwall_sandbox::stand_in::StandIn;

/// The stand-in keeps its sandboxes in memory, so every caller must be given the same one.
static ENGINE: LazyLock<Arc<StandIn>> = LazyLock::new(Arc::default);

fn main() -> ExitCode {
    ringwall::cli::main(|| ENGINE.clone())
}
