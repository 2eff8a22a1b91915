use std::process::ExitCode;
use std::sync::Arc;

use ringwall_docker::Docker;

fn main() -> ExitCode {
    ringwall::cli::main(|| Arc::new(Docker::default()))
}
