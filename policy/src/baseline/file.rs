//! This module reads a baseline's file, which is a policy with a `[baseline]` table.

use std::collections::HashSet;
use std::ops::Range;

use ringwall_rules::{Invalid, Pattern};
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::error::Error;
use crate::policy::Policy;
use crate::reader::{check_version, error_at, parse_toml};
use crate::tables::root::KEYS as POLICY_KEYS;

const NAME: &str = "name";
const LOCKED: &str = "locked";
const FREE: &str = "free";
const LEARN: &str = "learn";

/// These are the keys of `[baseline]`.
pub const KEYS: &[&str] = &[NAME, LOCKED, FREE, LEARN];

#[derive(Clone, Debug)]
pub(super) struct BaselineFile {
    pub(super) name: Option<String>,
    pub(super) widest: Policy,
    /// Some keys are bound only if they are written, which the policy alone does not tell.
    pub(super) written: DocumentMut,
    pub(super) locked: Vec<String>,
    pub(super) free: Vec<String>,
    pub(super) may_learn: bool,
}

pub(super) fn read(text: &str) -> Result<BaselineFile, Error> {
    let document = parse_toml(text)?;
    check_version(&document)?;
    let none = Table::new();
    let table = match document.get("baseline") {
        None => BaselineTable { text, table: &none },
        Some(Item::Table(table)) if !table.is_dotted() => BaselineTable { text, table },
        Some(other) => {
            let fix = "write a line [baseline], with its keys below it";
            return Err(error(text, other.span(), "`baseline` is a table of its own", fix));
        }
    };
    table.check_keys()?;

    let mut settings = (*Policy::parse(&table.policy_text())?).clone();
    // A baseline's presets say which hosts may be allowed. Its `[models]` says how they are guarded.
    settings.open_preset_hosts();
    // What must be proved blocked must be denied, or a grant could open it after the proof.
    let mut denied: HashSet<_> = settings.network.deny.iter().cloned().collect();
    for host in &settings.proof.blocked {
        let pattern = Pattern::Exact(host.clone());
        if denied.insert(pattern.clone()) {
            settings.network.deny.push(pattern);
        }
    }
    Ok(BaselineFile {
        name: table.read(NAME, "\"Example Ltd\"", |value| value.as_str().map(str::to_owned))?,
        may_learn: table.read(LEARN, "false", Value::as_bool)?.unwrap_or(true),
        locked: table.policy_keys(LOCKED)?,
        free: table.policy_keys(FREE)?,
        widest: Policy::new(settings),
        written: document.clone().into_mut(),
    })
}

/// This is the `[baseline]` table, with the text of its file.
struct BaselineTable<'a> {
    text: &'a str,
    table: &'a Table,
}

impl BaselineTable<'_> {
    fn check_keys(&self) -> Result<(), Error> {
        match self.table.iter().find(|(key, item)| !KEYS.contains(key) || !item.is_value()) {
            None => Ok(()),
            Some((key, _)) => Err(error(
                self.text,
                self.table.key(key).and_then(|key| key.span()),
                format!("unknown key `{}` in [baseline]", key.escape_debug()),
                format!("use one of: {}", KEYS.join(", ")),
            )),
        }
    }

    /// Returns the file without this table, and with every other line where it was.
    fn policy_text(&self) -> String {
        let pairs = self
            .table
            .iter()
            .filter_map(|(key, item)| Some(self.table.key(key)?.span()?.start..item.span()?.end));
        let spans: Vec<_> = pairs.chain(self.table.span()).collect();
        let is_kept = |&(offset, character): &(usize, char)| {
            character == '\n' || !spans.iter().any(|span| span.contains(&offset))
        };
        self.text.char_indices().filter(is_kept).map(|(_, character)| character).collect()
    }

    fn read<T>(
        &self,
        key: &str,
        example: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.table.get(key).and_then(Item::as_value) else { return Ok(None) };
        read(value).map(Some).ok_or_else(|| {
            let fix = format!("write it as in {key} = {example}");
            error(self.text, value.span(), format!("`{key}` has a value of the wrong kind"), fix)
        })
    }

    fn policy_keys(&self, key: &str) -> Result<Vec<String>, Error> {
        let members = self.read(key, "[\"sandbox.image\"]", |value| value.as_array().cloned())?;
        let read = |member: &Value| match member.as_str().map(str::trim) {
            Some(name) if is_policy_key(name) => Ok(name.to_owned()),
            name => Err(error(
                self.text,
                self.table.get(key).and_then(Item::span),
                format!("{:?} in `{key}` is not a key of the policy", name.unwrap_or_default()),
                "name a table or a key, as in \"service\" or \"sandbox.image\"",
            )),
        };
        members.iter().flatten().map(read).collect()
    }
}

fn is_policy_key(name: &str) -> bool {
    let (table, key) = name.rsplit_once('.').unwrap_or(("", name));
    let has_it = |&(path, keys): &(&str, &[&str])| {
        path.trim_end_matches(".NAME") == table && keys.contains(&key)
    };
    !name.starts_with("snapshot") && POLICY_KEYS.iter().any(has_it)
}

fn error(
    text: &str,
    span: Option<Range<usize>>,
    cause: impl Into<String>,
    fix: impl Into<String>,
) -> Error {
    error_at(text, span, Invalid::new(cause, fix))
}
