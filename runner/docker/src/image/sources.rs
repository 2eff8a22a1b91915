//! This module finds where this machine gets its packages. A build uses the same mirrors, HTTP
//! proxy and root certificates, since in many companies nothing else is in reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ringwall_base::host::{is_loopback, output};
use ringwall_sandbox::build_context::BuildContext;
use toml_edit::{DocumentMut, Value};

/// The engine's builder keeps these arguments out of an image's history and layers.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];

/// The builder keeps this argument out of the history too, so it carries the settings. See
/// `images/build/with-sources.sh`.
const SETTINGS_ARGUMENT: &str = "FTP_PROXY";

const PIP_KEYS: [&str; 4] = ["index-url", "extra-index-url", "trusted-host", "proxy"];

/// These are this machine's settings for package managers. They may hold logins, so they are never
/// shown or stored.
pub(super) struct PackageSources {
    pub(super) apt: Option<Apt>,
    pip: String,
    npm: String,
    cargo: String,
}

/// These are the mirrors of this machine's own distribution.
pub(super) struct Apt {
    distribution: String,
    pub(super) release: String,
    /// The list has the form of `sources.list`, with `RELEASE` for the release's name.
    list: String,
    pub(super) options: String,
    pub(super) logins: String,
}

impl PackageSources {
    pub(super) fn of_machine() -> PackageSources {
        let mut pip = output("python3", &["-m", "pip", "config", "list"]);
        // Pip's variables apply even on a machine that has no pip of its own.
        for key in PIP_KEYS {
            let value = env::var(format!("PIP_{}", key.to_uppercase().replace('-', "_")));
            pip.extend(value.map(|value| format!("\n:env:.{key}='{value}'")));
        }
        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let cargo = cargo_home.and_then(|home| fs::read_to_string(home.join("config.toml")).ok());
        PackageSources {
            apt: Apt::of_machine(),
            pip: pip_settings(&pip),
            npm: npm_settings(),
            cargo: cargo
                .as_deref()
                .and_then(cargo_mirror)
                .as_deref()
                .map(cargo_settings)
                .unwrap_or_default(),
        }
    }

    /// Returns the build arguments that carry the settings.
    pub(super) fn arguments(&self) -> Result<BTreeMap<String, String>> {
        let mut files = BuildContext::default();
        files.add("pip.conf", self.pip.as_str());
        files.add("npmrc", self.npm.as_str());
        files.add("cargo.toml", self.cargo.as_str());
        if let Some(apt) = &self.apt {
            files.add(&format!("{}.list", apt.distribution), apt.list.as_str());
            files.add("apt.conf", apt.options.as_str());
            files.add("auth.conf", apt.logins.as_str());
        }
        let mut arguments = proxy_arguments();
        arguments.insert(SETTINGS_ARGUMENT.into(), BASE64_STANDARD.encode(files.to_tar()?));
        Ok(arguments)
    }

    /// Says whether a mirror or an HTTP proxy is on this machine's loopback, out of a container's
    /// reach.
    pub(super) fn need_host_network(&self) -> bool {
        let apt = self.apt.iter().flat_map(|apt| [&apt.list, &apt.options]);
        let proxies = proxy_arguments();
        let texts = apt.chain([&self.pip, &self.npm, &self.cargo]).chain(proxies.values());
        let tokens = texts.flat_map(|text| text.split([' ', '\n', '"', '=']));
        tokens.filter_map(|token| url::Url::parse(token).ok()).any(|url| is_loopback(&url))
    }
}

pub(super) fn proxy_arguments() -> BTreeMap<String, String> {
    PROXY_VARIABLES.iter().filter_map(|&name| Some((name.into(), env::var(name).ok()?))).collect()
}

/// Returns the certificates that this machine trusts, as PEM.
pub(super) fn roots() -> String {
    let roots = rustls_native_certs::load_native_certs().certs;
    let blocks: Vec<_> = roots.iter().map(|root| pem::Pem::new("CERTIFICATE", &root[..])).collect();
    pem::encode_many(&blocks)
}

impl Apt {
    fn of_machine() -> Option<Apt> {
        let os = fs::read_to_string("/etc/os-release").ok()?;
        let field = |name| {
            let value = os.lines().find_map(|line| line.strip_prefix(name))?;
            Some(value.trim_matches('"').to_owned())
        };
        let distribution = field("ID=").filter(|id| id == "debian" || id == "ubuntu")?;
        let release = field("VERSION_CODENAME=")?;

        let format = ["indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT) $(ORIGIN)"];
        // Before the first `apt-get update`, apt lists its sources only with `--no-release-info`,
        // which leaves out whose they are.
        let list = [&format[..], &[&format[..], &["--no-release-info"]].concat()]
            .into_iter()
            .map(|arguments| own_mirrors(&output("apt-get", arguments), &distribution, &release))
            .find(|list| !list.is_empty())?;

        let options = output("apt-config", &["dump", "--no-empty", "Acquire"]);
        let options = options.lines().filter(|line| is_portable_option(line));
        let parts = fs::read_dir("/etc/apt/auth.conf.d").into_iter().flatten().flatten();
        let logins = parts.map(|part| part.path()).chain(["/etc/apt/auth.conf".into()]);
        Some(Apt {
            distribution,
            release,
            list,
            options: lines(options),
            logins: lines(logins.filter_map(|path| fs::read_to_string(path).ok())),
        })
    }

    /// Returns the mirrors as a `sources.list` for this machine's own release.
    pub(super) fn sources_list(&self) -> String {
        self.list.replace(" RELEASE", &format!(" {}", self.release))
    }
}

/// Lists the distribution's own mirrors. Other vendors' repositories are left out, since the image
/// lacks their keys.
fn own_mirrors(targets: &str, distribution: &str, release: &str) -> String {
    let mirror = |target: &str| {
        let [url, suite, component, origin] = *target.splitn(4, ' ').collect::<Vec<_>>() else {
            return None;
        };
        let pocket = suite.strip_prefix(release)?;
        (url.starts_with("http")
            && ["", "-updates", "-security"].contains(&pocket)
            && ["main", "universe"].contains(&component)
            && (origin.eq_ignore_ascii_case(distribution) || origin == "$(ORIGIN)"))
            .then(|| format!("deb {url} RELEASE{pocket} {component}"))
    };
    lines(targets.lines().filter_map(mirror).collect::<BTreeSet<_>>())
}

/// Says whether an apt option tells how to reach a mirror, and names no file or program of this
/// machine.
fn is_portable_option(line: &str) -> bool {
    let key = line.split(' ').next().unwrap_or(line).to_ascii_lowercase();
    key.split("::").any(|part| ["proxy", "check-valid-until", "check-date"].contains(&part))
}

/// Makes a `pip.conf` from what `pip config list` prints. The environment wins over files.
fn pip_settings(listing: &str) -> String {
    let setting = |key| {
        let value = [":env:", "install", "global"].iter().find_map(|section| {
            let prefix = format!("{section}.{key}='");
            listing.lines().find_map(|line| line.strip_prefix(&prefix)?.strip_suffix('\''))
        })?;
        Some(format!("{key} = {}", value.replace("\\n", " ").trim()))
    };
    format!("[global]\n{}", lines(PIP_KEYS.into_iter().filter_map(setting)))
}

/// Makes an `npmrc` with the user's default registry, and with that registry's login alone.
fn npm_settings() -> String {
    let file = env::home_dir().and_then(|home| fs::read_to_string(home.join(".npmrc")).ok());
    let in_file = || {
        let mut settings = file.as_ref()?.lines().filter_map(|line| line.split_once('='));
        Some(settings.rfind(|(key, _)| key.trim() == "registry")?.1.to_owned())
    };
    let registry = env::var("NPM_CONFIG_REGISTRY").ok().or_else(in_file);
    let registry =
        registry.unwrap_or_else(|| output("npm", &["config", "get", "registry", "--global"]));
    let Ok(registry) = url::Url::parse(registry.trim()) else { return String::new() };
    let scope = format!("//{}/", &registry[url::Position::BeforeHost..url::Position::AfterPort]);
    let logins = file.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with(&scope));
    format!("registry={registry}\n{}", lines(logins))
}

/// Returns the index that a cargo `config.toml` puts in place of the default registry.
pub fn cargo_mirror(config: &str) -> Option<String> {
    let config: DocumentMut = config.parse().ok()?;
    let setting = |table, name, key| config.get(table)?.get(name)?.get(key)?.as_str();
    let name = setting("source", "crates-io", "replace-with")?;
    setting("source", name, "registry").or(setting("registries", name, "index")).map(str::to_owned)
}

/// Returns cargo's settings with that mirror, and nothing else.
pub fn cargo_settings(mirror: &str) -> String {
    let index = Value::from(mirror);
    format!("source.crates-io.replace-with = \"mirror\"\nsource.mirror.registry = {index}\n")
}

fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_distributions_own_mirrors_are_used() {
        let targets = "http://mirror.test/debian/ bookworm main Debian\n\
                       http://mirror.test/debian/ bookworm main Debian\n\
                       http://mirror.test/debian/ bookworm-backports main Debian Backports\n\
                       http://mirror.test/security/ bookworm-security main Debian\n\
                       https://vendor.test/ bookworm main Vendor\n";
        assert_eq!(
            own_mirrors(targets, "debian", "bookworm"),
            "deb http://mirror.test/debian/ RELEASE main\n\
             deb http://mirror.test/security/ RELEASE-security main\n"
        );
    }

    #[test]
    fn cargos_mirror_is_used_and_its_tokens_and_local_folders_stay_behind() {
        let settings = |mirror: &str| {
            cargo_mirror(&format!("source.crates-io.replace-with = 'corp'\n{mirror}"))
        };
        let expected = "sparse+https://a.test/";
        for mirror in [
            "source.corp.registry = 'sparse+https://a.test/'",
            "[registries.corp]\nindex = 'sparse+https://a.test/'\ntoken = 'secret'",
        ] {
            assert_eq!(settings(mirror).as_deref(), Some(expected));
        }
        assert_eq!(settings("source.corp.directory = '/vendor'"), None);
    }

    #[test]
    fn pips_environment_wins_and_its_local_paths_stay_behind() {
        let listing = ":env:.find-links='/wheels'\n:env:.index-url='https://b.test/simple'\n\
                       global.index-url='https://a.test/simple'\n\
                       global.extra-index-url='\\nhttps://c.test\\nhttps://d.test'\n";
        assert_eq!(
            pip_settings(listing),
            "[global]\nindex-url = https://b.test/simple\n\
             extra-index-url = https://c.test https://d.test\n"
        );
    }
}
