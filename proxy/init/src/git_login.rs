//! Makes git offer a secret's placeholder to a host that has that secret.
//!
//! Init is git's credential helper, and asks the proxy's page which placeholder a host has.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, Write};

use crate::environment::Environment;
use crate::page::PageClient;

/// This variable is how git passes on `git -c`. GIT_CONFIG_COUNT would not do, because harnesses
/// drop variables with KEY in their names.
const PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";

/// Adds init as the last of git's credential helpers.
pub(crate) fn add_helper(environment: &mut Environment) -> io::Result<()> {
    let setting = format!("'credential.helper={} git-login'", env::current_exe()?.display());
    let parameters = environment.entry(OsString::from(PARAMETERS)).or_default();
    if !parameters.to_string_lossy().contains(&setting) {
        parameters.push(if parameters.is_empty() { "" } else { " " });
        parameters.push(setting);
    }
    Ok(())
}

/// Answers one call from git, as gitcredentials(7) describes. There is nothing to store or erase.
pub(crate) fn answer(operation: &str) -> anyhow::Result<u8> {
    let lines =
        io::stdin().lock().split(b'\n').map_while(Result::ok).take_while(|line| !line.is_empty());
    let lines: Vec<_> = lines.filter_map(|line| String::from_utf8(line).ok()).collect();
    let field = |name| lines.iter().find_map(|line| line.strip_prefix(name));
    let host = field("host=").and_then(|authority| authority.split(':').next());
    let is_name = |host: &&str| {
        host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    if let ("get", Some("https"), Some(host)) =
        (operation, field("protocol="), host.filter(is_name))
    {
        let login = String::from_utf8(PageClient::find()?.send(
            "GET",
            &format!("/git-login/{host}"),
            "",
        )?)?;
        // A user in the URL is the one that the remote is meant for.
        let is_wanted =
            |line: &&str| field("username=").is_none() || !line.starts_with("username=");
        for line in login.lines().filter(is_wanted) {
            writeln!(io::stdout(), "{line}")?;
        }
    }
    Ok(0)
}
