//! This module writes the entry of `~/.ssh/config` that leads to a project's sandbox.

use std::path::Path;

use anyhow::{Result, ensure};
use ringwall_base::error::Failure;
use ringwall_base::git::shell_word;
use ringwall_sandbox::engine::utf8;

/// The server is the `ProxyCommand` itself, so there is no host whose key could be checked. It refuses
/// remote forwarding, which `ClearAllForwardings` could turn off only together with an editor's own
/// local ports.
const SETTINGS: &str = "  User agent
  ForwardAgent no
  ForwardX11 no
  ExitOnForwardFailure no
  PermitRemoteOpen none
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR";

/// Gives the host's name and its entry. `program` is this one, and `target` is as for `connect`.
pub fn entry(program: &Path, root: &Path, target: Option<&str>) -> Result<(String, String)> {
    let folder = root.file_name().unwrap_or_default().to_string_lossy();
    let name = [&*folder].into_iter().chain(target).collect::<Vec<_>>().join("-").to_lowercase();
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let host = format!(
        "{}.ringwall",
        Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("project")
    );

    let words = [utf8(program)?, "-C", utf8(root)?, "ssh-serve", "--"].into_iter().chain(target);
    let command = words.map(shell_word).collect::<Vec<_>>().join(" ");
    ensure!(
        !command.contains(char::is_control),
        Failure::usage("ssh's settings cannot hold a path or a name with a control character")
    );
    let entry = format!("Host {host}\n  ProxyCommand {}\n{SETTINGS}", command.replace('%', "%%"));
    Ok((host, entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_name_stays_text() {
        let entry = |root: &str| entry(Path::new("/bin/ringwall"), Path::new(root), Some("fix/a"));
        let (host, text) = entry("/My App; 100%h").unwrap();
        assert_eq!(host, "my-app--100-h-fix-a.ringwall");
        assert!(text.contains(" -C '/My App; 100%%h' ssh-serve -- fix/a\n"), "{text}");
        assert!(entry("/a\n  LocalCommand id").is_err());
    }
}
