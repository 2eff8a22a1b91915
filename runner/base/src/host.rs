//! This module asks about the machine that the runner is on.

use std::process::{Command, Stdio};

use url::{Host, Url};

/// Returns what a program prints, or an empty string if the machine lacks the program. It runs
/// outside the project, because an agent may have written settings or Python modules there.
pub fn output(program: &str, arguments: &[&str]) -> String {
    let run = Command::new(program).args(arguments).current_dir("/").stdin(Stdio::null()).output();
    run.map(|run| String::from_utf8_lossy(&run.stdout).into_owned()).unwrap_or_default()
}

/// Returns whether `url` is on this machine's loopback, which no container can reach.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
