#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_libc;

use std::process::ExitCode;
use std::sync::Arc;

use ringwall_docker::Docker;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_libc::use_built_in_lookups();
    ringwall::cli::main(|| Arc::new(Docker::default()))
}
