//! This module reads `ringwall.toml`. Every key is known and every value is checked, or the file
//! is refused.

use ringwall_rules::Index;

use crate::error::Error;
use crate::keys::{Declared, Keys};
use crate::policy::Policy;
use crate::reader::{File, Table, check_version, parse_toml};
use crate::settings::Settings;
use crate::tables::network::{NetworkKeys, check_tcp_rules};
use crate::tables::root::{KEYS, RootKeys, UserOnlyKeys};
use crate::tables::sandbox::SandboxKeys;
use crate::tables::secret::check_placeholders;
use crate::tables::setup;
use crate::tables::snapshot::SnapshotKeys;
use crate::work::Work;

impl Policy {
    /// Reads a project's file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let file = open(text)?;
        let root = policy_root(&file)?;
        if let Some(snapshot) = RootKeys::new(root, &Declared::default()).snapshot().written() {
            let cause = "[snapshot] is written by Ringwall when a policy is accepted";
            return Err(snapshot.error(cause, "remove it"));
        }
        read_tables(root)
    }

    /// Reads a snapshot as the whole accepted policy, whichever sandbox it was narrowed for.
    pub fn parse_whole_snapshot(text: &str) -> Result<Self, Error> {
        let mut policy = read_tables(policy_root(&open(text)?)?)?;
        policy.settings.snapshot.role = None;
        policy.settings.snapshot.setup = false;
        Ok(policy)
    }

    /// Reads a project's file or an accepted snapshot, which may also have a `[snapshot]` table.
    /// If that table names a role or setup, the result is the policy of that sandbox.
    pub fn parse_snapshot(text: &str) -> Result<Self, Error> {
        let policy = read_tables(policy_root(&open(text)?)?)?.without_closed_hosts();
        if policy.snapshot.setup {
            return Ok(policy.for_setup());
        }
        let Some(role) = policy.snapshot.role.clone() else { return Ok(policy) };
        Ok(policy.for_role(&role))
    }
}

/// Parses a policy or a user's defaults, and checks its version.
pub(crate) fn open(text: &str) -> Result<File<'_>, Error> {
    let document = parse_toml(text)?;
    // A newer file is told by its version, not by the first key that this release does not know.
    check_version(&document)?;
    Ok(File::new(document, KEYS))
}

fn policy_root<'a>(file: &'a File) -> Result<Table<'a>, Error> {
    let mut values = file.root().pairs()?.into_iter();
    if let Some(value) = values.find(|value| UserOnlyKeys::NAMES.contains(&value.key)) {
        return Err(value.error(
            format!("`{}` is a user's setting, which holds for all of their projects", value.key),
            "move it to ~/.config/ringwall/config.toml",
        ));
    }
    file.root().table(RootKeys::PATH, RootKeys::NAMES)
}

/// Reads the tables in an order in which each refers only to those before it.
fn read_tables(root: Table) -> Result<Policy, Error> {
    let mut declared = Declared::default();
    let mut settings = Settings::default();

    let snapshot = RootKeys::new(root, &declared).snapshot();
    settings.snapshot = snapshot.read()?;
    if let Some(table) = snapshot.written() {
        let rules = SnapshotKeys::open(table, &declared)?.preset_hosts().read()?;
        declared.accepted_preset_rules = rules;
    }

    settings.network = RootKeys::new(root, &declared).network().read()?;
    declared.presets = settings.network.presets.clone();
    declared.upstream_login =
        settings.network.upstream.as_ref().and_then(|upstream| upstream.login.clone());

    // A snapshot of release 0.1.0 keeps its meaning, so that a report on its log stays true.
    let is_current = declared.accepted_preset_rules.is_none() || settings.snapshot.own_accounts;
    if let Some(table) = RootKeys::new(root, &declared).network().written().filter(|_| is_current) {
        settings.restrict_preset_hosts(&NetworkKeys::open(table, &declared)?.allow().read()?);
    }

    settings.services = RootKeys::new(root, &declared).service().read()?;
    let models = RootKeys::new(root, &declared).models();
    settings.models = models.read()?;
    if let Some(table) = models.written() {
        settings.restrict_model_hosts().map_err(|invalid| table.locate(invalid))?;
    }
    declared.services = settings.services.iter().map(|service| service.name.clone()).collect();

    let secrets = RootKeys::new(root, &declared).secret();
    settings.secrets = secrets.read()?;
    secrets.written().map(check_placeholders).transpose()?;
    if let Some(login) = &declared.upstream_login {
        // The login needs no table of its own if it comes from the runner's variable.
        settings.secrets.entry(login.clone()).or_default();
    }
    declared.secrets = settings.secrets.keys().cloned().collect();

    let sandbox = RootKeys::new(root, &declared).sandbox();
    settings.sandbox = sandbox.read()?;
    if let Some(table) = sandbox.written() {
        settings.setup = setup::read(SandboxKeys::open(table, &declared)?, &mut settings.secrets)?;
        declared.secrets.retain(|name| settings.secrets.contains_key(name));
    }

    settings.proof = RootKeys::new(root, &declared).proof().read()?;
    // No later table has a network rule, so this index is the policy's own.
    declared.index = Index::new(settings.rules());

    settings.work = Work::read(root, &mut declared)?;
    let keys = RootKeys::new(root, &declared);
    settings.forge = keys.forge().read()?;
    if let Some(table) = keys.network().written() {
        check_tcp_rules(NetworkKeys::open(table, &declared)?, &declared.index)?;
    }
    Ok(Policy { settings, index: declared.index })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::LINES_SOUGHT;

    #[test]
    fn more_rules_and_secrets_take_no_more_passes_over_the_file() {
        let passes = |count: usize| {
            let one = |number| {
                format!(
                    "[[network.rule]]\nhost = 'h{number}.test'\nupload_limit = '1 MiB'\nrequests = ['GET /']\n\
                     [secret.S{number}]\nhosts = ['h{number}.test']\ncommand = ['true']\n\
                     [[service]]\nname = 's{number}'\nport = 80\nto = 'host:80'\n\
                     [[gate]]\nname = 'g{number}'\nrun = 'true'\ntime = '1m'\n"
                )
            };
            LINES_SOUGHT.set(0);
            Policy::parse(&format!("version = 1\n{}", (0..count).map(one).collect::<String>()))
                .unwrap();
            LINES_SOUGHT.get()
        };
        assert_eq!(passes(20), passes(2));
        let before = LINES_SOUGHT.get();
        assert_eq!(
            Policy::parse("version = 1\nnetwork.upload_limit = 'much'").unwrap_err().line,
            2
        );
        assert_eq!(LINES_SOUGHT.get(), before + 1);
    }
}
