#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_libc;

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_libc::use_built_in_lookups();
    ringwall::cli::main(ringwall::engine::of_user)
}
