//! This module imports the settings that a project has for other tools.

pub(super) mod agentrite;
mod compose_values;
pub(super) mod devcontainer;

use std::collections::BTreeMap;

use ringwall_policy::Policy;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, value};

/// These are the settings that were found. Each value has passed the policy's own checks.
#[derive(Debug, Default)]
pub struct Imported {
    /// These files were read. Their paths start at the project's top folder.
    pub files: Vec<String>,
    allow: Vec<String>,
    /// Each harness maps to its pinned version, if it has one.
    harnesses: BTreeMap<String, Option<String>>,
    /// These keys and values go under `[sandbox]`.
    sandbox: Vec<(&'static str, Value)>,
    env: BTreeMap<String, String>,
    packages: Vec<String>,
    services: Vec<Table>,
    /// Each pair is the name and the prompt file of a role that the project wrote itself.
    roles: Vec<(String, String)>,
    /// Each pair is the name of a setting, and its line for `setup`.
    pub commands: Vec<(&'static str, String)>,
    /// Each line names a setting that was not carried over, and says what to do about it.
    pub left_behind: Vec<String>,
}

impl Imported {
    /// Adds the settings to a policy, and keeps what the policy already has.
    pub fn apply(&self, policy: &mut DocumentMut) {
        let network = table(policy.as_table_mut(), "network");
        extend(&mut network["presets"], self.harnesses.keys());
        extend(&mut network["allow"], &self.allow);
        let sandbox = table(policy.as_table_mut(), "sandbox");
        extend(&mut sandbox["packages"], &self.packages);
        for (key, setting) in &self.sandbox {
            sandbox[key] = value(setting);
        }
        for (name, text) in &self.env {
            sandbox["env"].or_insert(toml_edit::table())[name] = value(text);
        }
        if self.harnesses.values().any(Option::is_some) {
            let pins = self
                .harnesses
                .iter()
                .map(|(name, version)| (name, version.as_deref().unwrap_or("host")));
            sandbox["harnesses"] = value(InlineTable::from_iter(pins));
        }
        for service in &self.services {
            let services = policy["service"].or_insert(ArrayOfTables::new().into());
            services.as_array_of_tables_mut().into_iter().for_each(|all| all.push(service.clone()));
        }
        for (name, path) in &self.roles {
            let roles = table(policy.as_table_mut(), "role");
            roles.as_table_mut().into_iter().for_each(|roles| roles.set_implicit(true));
            roles[name].or_insert(toml_edit::table())["prompt"] = value(path);
        }
    }

    /// Adds a `[[service]]`, whose third key says where it leads.
    fn add_service(&mut self, name: &str, port: u16, (key, place): (&str, &str)) {
        let keys = [("name", value(name)), ("port", value(i64::from(port))), (key, value(place))];
        let mut all = ArrayOfTables::from_iter(self.services.iter().cloned());
        all.push(Table::from_iter(keys));
        let line = format!("service = {}", all.clone().into_array());
        if self.accepts(format!("the service {name:?}"), &line) {
            self.services = all.into_iter().collect();
        }
    }

    /// Sets a key under `[sandbox]`, if a policy may have it beside the others.
    fn set(&mut self, what: impl Into<String>, key: &'static str, setting: Value) {
        let all =
            self.sandbox.iter().map(|(key, setting)| (*key, setting)).chain([(key, &setting)]);
        let lines: String =
            all.map(|(key, setting)| format!("sandbox.{key} = {setting}\n")).collect();
        if self.accepts(what, &lines) {
            self.sandbox.push((key, setting));
        }
    }

    /// Returns whether a policy may have `line`. If not, `what` is listed as left behind, with the
    /// reason that the policy's parser gave.
    fn accepts(&mut self, what: impl Into<String>, line: &str) -> bool {
        let refusal =
            Policy::parse(&format!("version = 1\n{line}")).err().map(|error| error.invalid);
        refusal
            .map(|refusal| self.leave(what, format!("{}; {}", refusal.cause, refusal.fix)))
            .is_none()
    }

    fn leave(&mut self, what: impl Into<String>, why: impl AsRef<str>) {
        self.left_behind.push(format!("{}: {}", what.into(), why.as_ref()));
    }
}

fn table<'a>(policy: &'a mut Table, name: &str) -> &'a mut Item {
    policy.entry(name).or_insert(toml_edit::table())
}

/// Adds to a list those of `members` that it lacks. With no members, no list is made.
pub(super) fn extend(list: &mut Item, members: impl IntoIterator<Item: AsRef<str>>) {
    for member in members {
        let Some(list) = list.or_insert(value(Array::new())).as_array_mut() else { return };
        if !list.iter().any(|old| old.as_str() == Some(member.as_ref())) {
            list.push(member.as_ref());
        }
    }
}
