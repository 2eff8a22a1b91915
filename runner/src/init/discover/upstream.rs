//! This module finds the machine's own HTTP proxy, which `ringwall init` offers as
//! `upstream_proxy`.

use std::env;

use ringwall_base::host;
use ringwall_policy::Pattern;
use url::Url;

#[derive(Debug, PartialEq)]
pub struct UpstreamProxy {
    /// This is the value for `upstream_proxy`. It never has a login.
    pub url: String,
    /// The machine's setting has a login, so the policy needs `upstream_login`.
    pub has_login: bool,
    /// The upstream proxy listens on the machine's loopback, which no container reaches.
    pub is_loopback: bool,
    /// These are the names in `NO_PROXY`, which become `upstream_except`.
    pub except: Vec<Pattern>,
}

/// Returns the HTTP proxy that `HTTPS_PROXY` names, if there is one.
pub fn upstream_proxy() -> Option<UpstreamProxy> {
    let variable = |names: [&str; 2]| {
        names.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty())
    };
    let except = variable(["no_proxy", "NO_PROXY"]).unwrap_or_default();
    parse(variable(["https_proxy", "HTTPS_PROXY"])?.trim(), &except)
}

fn parse(setting: &str, except: &str) -> Option<UpstreamProxy> {
    let (scheme, rest) = setting.split_once("://").unwrap_or(("http", setting));
    // People leave passwords unescaped, so the login ends at the last `@` wherever that is.
    let address = rest.rsplit('@').next()?;
    let url =
        Url::parse(&format!("{scheme}://{address}")).ok().filter(|url| url.scheme() == "http")?;
    // Clients take a name in `NO_PROXY` to cover all the names below it too.
    let names = except.split([',', ' ']).map(|name| name.trim_start_matches(['*', '.']));
    let patterns =
        names.filter(|name| name.contains('.')).flat_map(|name| [name.into(), format!("*.{name}")]);
    Some(UpstreamProxy {
        url: format!("http://{}:{}", url.host_str()?, url.port_or_known_default()?),
        has_login: address != rest,
        is_loopback: host::is_loopback(&url),
        except: patterns.filter_map(|pattern| pattern.parse().ok()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_proxy_is_offered_without_its_login() {
        let proxy = parse("http://me:p/w@d@Proxy.test:3128/", "localhost, .corp.test,10.0.0.0/8");
        let except = ["corp.test", "*.corp.test"].map(|name| name.parse().unwrap()).into();
        let url = "http://proxy.test:3128".into();
        assert_eq!(proxy, Some(UpstreamProxy { url, has_login: true, is_loopback: false, except }));
        assert!(parse("127.0.0.1:3128", "").unwrap().is_loopback);
        assert_eq!(parse("socks5://proxy.test:1080", ""), None);
    }
}
