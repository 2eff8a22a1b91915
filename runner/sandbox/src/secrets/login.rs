//! This module holds what `ringwall login` does with each kind of credential.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_policy::presets;
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::home::{Home, MAX_LOGIN_BYTES};
use super::preset::{self, Preset};
use super::shape;
pub use super::shape::is_cut;
use super::store::Store;
pub use super::value::MAX_BYTES;
use crate::accept::Snapshot;

pub struct Harness {
    name: &'static str,
    preset: &'static Preset,
    store: Store,
}

/// This says what kind of credential was stored.
pub enum Kept {
    /// A long-lived key was stored. The variable with this name will hold its placeholder.
    Key(&'static str),
    /// A refreshing login was stored.
    Login,
}

/// Returns the names that `ringwall login` takes.
pub fn names() -> Vec<&'static str> {
    preset::all().map(|(name, _)| name).collect()
}

/// Returns the policy of the sandbox that a harness logs in from. It keeps the project's image and
/// way to the network. Its only hosts are those of presets, and the harness gets no credential.
pub fn policy(harness: &str, accepted: &Snapshot) -> Result<Snapshot> {
    let project = accepted.policy();
    let presets = project.network.presets.iter().map(String::as_str).chain([harness]);
    let rules = presets.filter(|name| names().contains(name)).filter_map(presets::rules).flatten();
    let hosts: BTreeSet<_> = rules.map(|rule| rule.entry.to_string()).collect();
    let proxy_login = project.network.upstream.as_ref().and_then(|it| it.login.as_deref());
    let is_own_image = project.sandbox.image.is_some() || project.sandbox.dockerfile.is_some();
    let pin = project.sandbox.harnesses.as_ref().and_then(|pins| pins.get(harness).cloned()?);
    let login =
        preset::all().find(|(name, _)| *name == harness).and_then(|(_, own)| own.login.as_ref());
    let variables: InlineTable = (login.iter().flat_map(|login| &login.variables))
        .filter_map(|name| Some((name, project.sandbox.env.get(name)?)))
        .collect();

    accepted.edit(|document| {
        document.retain(|key, _| {
            ["version", "network", "sandbox", "secret", "snapshot"].contains(&key)
        });
        retain(document, "secret", |name| Some(name) == proxy_login);
        retain(document, "network", |key| !["presets", "allow", "rule", "mode"].contains(&key));
        retain(document, "snapshot", |key| key != "preset_hosts");
        retain(document, "sandbox", |key| {
            ["image", "dockerfile", "harnesses", "landlock"].contains(&key)
        });
        document["network"]["allow"] = value(Array::from_iter(hosts));
        document["proof"]["hosts"] = value("warn");
        if !variables.is_empty() {
            document["sandbox"]["env"] = value(variables);
        }
        if !is_own_image {
            document["sandbox"]["harnesses"] = match pin {
                Some(version) => value(InlineTable::from_iter([(harness, version)])),
                None => value(Array::from_iter([harness])),
            };
        }
    })
}

fn retain(document: &mut DocumentMut, table: &str, keep: impl Fn(&str) -> bool) {
    let Some(table) = document.get_mut(table).and_then(Item::as_table_like_mut) else { return };
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys.iter().filter(|key| !keep(key)) {
        table.remove(key);
    }
}

impl Harness {
    pub fn find(name: &str) -> Result<Harness> {
        let found = preset::all().find(|(known, _)| *known == name);
        let (name, preset) =
            found.with_context(|| Failure::usage(format!("there is no harness {name}")))?;
        Ok(Harness { name, preset, store: Store::of(name)? })
    }

    /// Returns what the user should know before the harness's own login, if it has one.
    pub fn advice(&self) -> Option<&'static str> {
        Some(&self.preset.login.as_ref()?.advice)
    }

    /// Returns the command of the harness's own login, followed by the command that checks it, if
    /// there is one.
    pub fn command(&self) -> Result<Vec<String>> {
        let login = self.preset.login.as_ref().context("it has no login of its own")?;
        if login.check.is_empty() {
            return Ok(login.command.clone());
        }
        let line = |words: &[String]| shlex::try_join(words.iter().map(String::as_str));
        let script = format!("{} && {}", line(&login.command)?, line(&login.check)?);
        Ok(vec!["sh".to_owned(), "-c".to_owned(), script])
    }

    /// Returns the file that the login's command leaves in the home. If there is none, the command
    /// prints a key.
    pub fn file(&self) -> Option<&'static str> {
        self.preset.login.as_ref()?.file.as_deref()
    }

    /// Stores what `input` holds: a key, or the file of a login that was made elsewhere.
    pub fn keep_input(&self, input: impl Read) -> Result<Kept> {
        let mut bytes = Vec::new();
        input.take(MAX_LOGIN_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_LOGIN_BYTES,
            Failure::usage(format!("stdin is longer than {} KiB", MAX_LOGIN_BYTES >> 10))
        );
        let text = str::from_utf8(&bytes).context(Failure::usage("stdin is not UTF-8 text"))?;
        let text = text.trim_start_matches('\u{feff}');
        if self.file().is_some() && text.trim_start().starts_with('{') {
            self.keep_checked_login(text.as_bytes(), Failure::usage("stdin holds no login"))
        } else {
            self.keep_key(text)
        }
    }

    /// Stores a long-lived key. A key that does not start as the provider's do may be a gateway's
    /// or a mistake, so the user is asked if there is a terminal.
    pub fn keep_key(&self, text: &str) -> Result<Kept> {
        let value = shape::key(self.name, text)?;
        if let Err(doubt) = self.check_start(value.expose()) {
            ui::warn(format_args!("{doubt}, so it is of use only if it is a gateway's"));
            if ui::confirm("Keep it?")? == Some(false) {
                bail!(Failure::no("nothing was kept"));
            }
        }
        let key = self.preset.keys.iter().find(|key| value.expose().starts_with(&key.prefix));
        let name = &key.context(Failure::usage("that is not a key of this harness"))?.name;
        self.store.keep_key(name, &value)?;
        Ok(Kept::Key(name))
    }

    /// Stores the key that the harness's own login printed, which must start as the provider's keys
    /// do.
    pub fn keep_printed_key(&self, text: &str) -> Result<Kept> {
        self.check_start(text)?;
        self.keep_key(text)
    }

    fn check_start(&self, key: &str) -> Result<()> {
        let starts = &self.preset.key_starts;
        ensure!(
            starts.iter().any(|start| key.starts_with(start)),
            Failure::usage(format!("it does not start with {}", starts.join(" or ")))
        );
        Ok(())
    }

    /// Stores the login that the harness's command left at `file` in `home`.
    pub fn keep_login(&self, home: &Path, file: &str, user: User) -> Result<Kept> {
        let missing = || Failure::no(format!("the harness left no login in ~/{file}"));
        let login = Home::open(home, user)?.read(file).with_context(missing)?;
        self.keep_checked_login(&login.bytes, missing())
    }

    fn keep_checked_login(&self, bytes: &[u8], otherwise: Failure) -> Result<Kept> {
        let tokens = self.preset.login.as_ref().map_or(&[][..], |login| &login.tokens);
        shape::check_login(bytes, tokens).context(otherwise)?;
        self.store.keep_login(bytes)?;
        Ok(Kept::Login)
    }

    /// Deletes the stored credential, and says whether there was one.
    pub fn forget(&self) -> Result<bool> {
        self.store.forget()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_keeps_the_way_out_and_nothing_else_of_the_project() {
        let file = "version = 1\n[network]\npresets = ['github']\nallow = ['a.test']\n\
            upstream_proxy = 'http://proxy.test:3128'\nupstream_login = 'LOGIN'\n\
            [secret]\nLOGIN.file = '~/login'\nKEY.hosts = ['a.test']\n\
            [sandbox]\nharnesses = { codex = '1.2.3', claude = '4.5.6' }\nsetup = 'make'";
        let accepted = Snapshot::parse(ringwall_policy::snapshot(Some(file)).unwrap()).unwrap();
        let login = policy("codex", &accepted).unwrap();
        let login = login.policy();
        let own = presets::rules("codex").unwrap();
        assert_eq!(login.network.allow.len(), own.len());
        assert!(login.network.allow.iter().all(|rule| own.iter().any(|it| it.entry == rule.entry)));
        assert_eq!(login.network.upstream, accepted.policy().network.upstream);
        assert_eq!(login.secrets.keys().collect::<Vec<_>>(), ["LOGIN"]);
        assert_eq!(login.sandbox.harnesses, Some([("codex".into(), Some("1.2.3".into()))].into()));
        assert!(login.setup.is_none() && login.network.presets.is_empty());
    }
}
