//! Questions to the machine that the runner is on.

use std::process::{Command, Stdio};

use url::{Host, Url};

/// What a program prints, or nothing if the machine lacks it. It runs outside the project, whose
/// settings and Python modules an agent may have written.
pub fn output(program: &str, arguments: &[&str]) -> String {
    let run = Command::new(program).args(arguments).current_dir("/").stdin(Stdio::null()).output();
    run.map(|run| String::from_utf8_lossy(&run.stdout).into_owned()).unwrap_or_default()
}

/// Whether `url` is on this machine's loopback, which no container reaches.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
