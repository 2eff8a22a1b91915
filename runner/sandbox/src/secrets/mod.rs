//! This module gathers a sandbox's credentials. Secrets' values are read on this machine and go to
//! the proxy alone; the agent gets placeholders.

mod additions;
mod home;
mod host_login;
mod lacking;
pub mod login;
mod login_policy;
mod on_host;
mod preset;
mod refresh;
mod renewal;
mod settings;
mod shape;
mod store;
mod value;
mod without_runner;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_policy::{Policy, Secret, Source};
use ringwall_protocol::page::placeholder;

pub use self::additions::PresetAdditions;
pub use self::home::AgentHome;
use self::host_login::HostLogin;
pub use self::host_login::HostLogins;
pub use self::lacking::MissingCredentials;
use self::preset::Preset;
pub use self::refresh::Logins;
use self::refresh::RefreshingLogin;
pub(crate) use self::renewal::renew_regularly;
pub use self::settings::initial_settings;
use self::store::CredentialStore;
pub use self::value::locate;
use self::value::{Prompts, SecretValue, Shape};
pub use self::without_runner::{PresetKeys, without_runner};
use crate::accept::Snapshot;
use crate::engine::Share;

/// These are the credentials of one sandbox.
#[derive(Default)]
pub struct Secrets {
    values: BTreeMap<String, SecretValue>,
    /// Some values came from these files.
    files: Vec<PathBuf>,
    additions: PresetAdditions,
    host_logins: HostLogins,
}

/// Returns variables that answer any harness's first questions, and that keep the policy's
/// harnesses from calling hosts that the policy would refuse.
pub fn harness_environment(policy: &Policy) -> BTreeMap<String, String> {
    let answers = preset::all().flat_map(|(_, preset)| preset.answer_env.clone());
    answers.chain(preset::in_use(policy).flat_map(|(_, preset)| preset.env.clone())).collect()
}

/// Returns the read-only files, each by its path, that keep any harness from asking a model's API
/// for what `[models]` would refuse.
pub(crate) fn harness_files(
    policy: &Policy,
) -> impl Iterator<Item = (&'static String, &'static String)> {
    let web = policy.models.as_ref().map(|models| models.web.name());
    preset::all().filter_map(move |(_, preset)| preset.web.get(web?)).flatten()
}

impl Secrets {
    /// Reads each secret that the policy declares, and whichever credential the user has for each
    /// of its presets. `root` is the project's folder.
    pub async fn gather(root: &Path, snapshot: &Snapshot) -> Result<Secrets> {
        let mut secrets = Secrets::default();
        for (name, secret) in &snapshot.policy().secrets {
            secrets.add(root, name, secret).await?;
        }
        secrets.add_presets(snapshot)?;
        Ok(secrets)
    }

    async fn add(&mut self, root: &Path, name: &str, secret: &Secret) -> Result<()> {
        let missing =
            || Failure::usage(format!("the secret {name} has no value")).hint(remedy(name, secret));
        let value = self.read(root, name, secret).await.with_context(missing)?;
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    fn add_presets(&mut self, snapshot: &Snapshot) -> Result<()> {
        for (name, preset) in additions::presets_without_key(snapshot)? {
            let unusable = || Failure::usage(format!("cannot use your credential for {name}"));
            self.add_preset(name, preset).with_context(unusable)?;
        }
        Ok(())
    }

    async fn read(&mut self, root: &Path, name: &str, secret: &Secret) -> Result<SecretValue> {
        let shape = Shape::of(secret);
        let value = match &secret.source {
            Source::Environment if secret.is_aws() => SecretValue::of_aws_variables(),
            Source::Environment => {
                SecretValue::of_variable(name)?.context("its variable is not set")
            }
            Source::Command(command_line) => {
                SecretValue::of_command(command_line, shape, Prompts::Allowed).await
            }
            Source::File(file) => {
                let path = locate(root, file)?;
                self.files.push(path.clone());
                SecretValue::of_file(&path, shape)
            }
        }?;
        ensure!(
            !secret.placeholder.as_ref().is_some_and(|shown| shown.contains(value.expose())),
            "its `placeholder` is its real value, which the agent could read"
        );
        Ok(value)
    }

    /// Adds the user's credential for a preset. A variable wins over a stored key, and a stored key
    /// over a refreshing login.
    fn add_preset(&mut self, name: &'static str, preset: &'static Preset) -> Result<()> {
        let store = CredentialStore::of(name)?;
        let variables = preset.keys.iter().map(|key| (key, SecretValue::of_variable(&key.name)));
        let stored = preset.keys.iter().map(|key| (key, store.key(&key.name)));
        for (key, value) in variables.chain(stored) {
            if let Some(value) = value? {
                self.values.insert(key.name.clone(), value);
                self.files.extend(
                    Some(store.folder.join(&key.name)).and_then(|file| file.canonicalize().ok()),
                );
                self.additions.keys.push((name, key));
                return Ok(());
            }
        }
        if let (Some(login), Some(_)) = (&preset.login, store.login()?) {
            self.additions.logins.push((name, login));
            if let Some(description) = &login.on_host {
                self.host_logins.0.push(HostLogin::new(name, description)?);
                self.files.extend(store.folder.canonicalize().ok());
            }
        }
        Ok(())
    }

    /// Refreshes the logins that stay on this machine if they need it, and takes their access tokens.
    pub(crate) async fn take_host_logins(&mut self) -> Result<HostLogins> {
        for login in &mut self.host_logins.0 {
            login.update(false).await?;
            self.values.extend([login.secret()?]);
        }
        Ok(self.host_logins.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn additions(&self) -> PresetAdditions {
        self.additions.clone()
    }

    /// Returns a tar file with one member for each secret, for an engine to hand to the proxy.
    pub fn archive(&self) -> std::io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, value) in &self.values {
            let mut header = tar::Header::new_gnu();
            header.set_size(value.expose().len() as u64);
            header.set_mode(0o400);
            archive.append_data(&mut header, name, value.expose().as_bytes())?;
        }
        archive.into_inner()
    }

    /// Gives each secret's name and value, for an engine to hand to the proxy.
    pub fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }

    /// Fails if one of the agent's `shares` would show it a secret's file.
    pub fn check_hidden_from(&self, shares: &[Share]) -> Result<()> {
        for Share { source, target, .. } in shares {
            let source = source.canonicalize().unwrap_or(source.clone());
            if let Some(file) = self.files.iter().find(|file| file.starts_with(&source)) {
                let message = format!(
                    "the agent could read the secret file {} under {target}",
                    file.display()
                );
                bail!(Failure::usage(message).hint("move the file, or mount less"));
            }
        }
        Ok(())
    }

    /// Puts the harnesses' settings and logins in the agent's home. `policy` must already have the
    /// presets' additions.
    pub fn prepare_home(&self, home: &Path, user: User, policy: &Policy) -> Result<Logins> {
        let home = AgentHome::open(home, user)?;
        let mut logins = Vec::new();
        for (name, preset) in preset::all() {
            let Some(file) = preset.login.as_ref().and_then(|login| login.file.as_deref()) else {
                continue;
            };
            let login = RefreshingLogin { store: CredentialStore::of(name)?, file };
            if let Some(on_host) = self.host_logins.0.iter().find(|login| login.harness == name) {
                // Other sandboxes may have this home, so the file is replaced and is never absent.
                login.end_loan(&home)?;
                home.lend(file, on_host.agents_file()?.as_bytes())?;
                continue;
            }
            // A runner that was killed may have left its copy of the login, perhaps with refreshed
            // tokens in it.
            login.withdraw(&home)?;
            if self.additions.logins.iter().any(|(given, _)| *given == name) {
                login.bring(&home)?;
                logins.push(login);
            }
        }
        lend_key_files(&home, policy);
        settings::answer(&home, policy);
        Ok(Logins::new(home, logins))
    }
}

/// Gives a key's placeholder to a harness that reads it from a file. Where the policy does not name
/// that harness, the key may be for the project's own code, and so displaces no login.
fn lend_key_files(home: &AgentHome, policy: &Policy) {
    for (name, preset) in preset::all() {
        let is_in_use = preset::in_use(policy).any(|(used, _)| used == name);
        for key in &preset.keys {
            let Some(secret) = policy.secrets.get(&key.name) else { continue };
            let placeholder = placeholder(&key.name, secret.placeholder.as_deref());
            for (path, text) in key.files.iter().filter(|(path, _)| is_in_use || !home.has(path)) {
                let text = text.replace("{placeholder}", &placeholder);
                if let Err(error) = home.lend(path, text.as_bytes()) {
                    ui::warn(format_args!("{name} will not find {}: {error:#}", key.name));
                }
            }
        }
    }
}

fn remedy(name: &str, secret: &Secret) -> String {
    match secret.source {
        _ if secret.is_aws() => format!(
            "export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give [secret.{name}] \
             command = \"aws configure export-credentials\""
        ),
        Source::Environment => {
            format!("export {name}, or give [secret.{name}] a `file` or a `command`")
        }
        Source::File(_) => {
            "keep the value alone in a file outside the project, such as under ~/.config".into()
        }
        Source::Command(_) => {
            "the command runs in your home folder, and must print the value alone".into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_displaces_a_login_in_the_home_only_if_the_policy_names_its_harness() {
        let file = ".codex/auth.json";
        for (network, has_login, gets_key) in [
            ("allow = ['api.openai.com']", false, true),
            ("allow = ['api.openai.com']", true, false),
            ("presets = ['codex']", true, true),
        ] {
            let top = tempfile::tempdir().unwrap();
            let home = AgentHome::open(top.path(), User::current()).unwrap();
            if has_login {
                home.write(file, b"{}").unwrap();
            }
            let secret = "secret.OPENAI_API_KEY.hosts = ['api.openai.com']";
            let policy = Policy::parse(&format!("version = 1\nnetwork.{network}\n{secret}"));
            lend_key_files(&home, &policy.unwrap());
            let text = String::from_utf8(home.read(file).unwrap().bytes).unwrap();
            assert_eq!(text.contains(&placeholder("OPENAI_API_KEY", None)), gets_key, "{network}");
        }
    }
}
