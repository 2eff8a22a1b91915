//! This module changes a policy file, and keeps its comments, layout, line ends and byte-order
//! mark.

use std::collections::HashSet;
use std::fmt::Display;

use ringwall_rules::{Entry, Invalid, Rule};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, RawString, Table, TableLike, Value};

use crate::error::Error;
use crate::policy::Policy;
use crate::presets;
use crate::reader::{VERSION, parse_toml};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Adds to `[network] allow` those of `entries` that the file does not list yet. `None` is a
/// project with no file.
pub fn allow(file: Option<&str>, entries: &[Entry]) -> Result<String, Error> {
    let mut editor = Editor::open(file)?;
    // A preset opens such a host only in part, and only to some sandboxes.
    let is_partly = |rule: &Rule| {
        rule.preset.is_some() && presets::account_hosts().contains_key(rule.entry.pattern.name())
    };
    let rules = editor.policy.network.allow.iter().filter(|rule| !is_partly(rule));
    let mut listed: HashSet<Entry> = rules.map(|rule| rule.entry.clone()).collect();
    editor.append("network.allow", entries.iter().filter(|&entry| listed.insert(entry.clone())))?;
    editor.finish()
}

/// An editor changes a valid policy file or snapshot. It takes dotted keys, as in `network.deny`,
/// and makes any table that is missing.
pub struct Editor {
    document: DocumentMut,
    policy: Policy,
    has_byte_order_mark: bool,
    has_crlf: bool,
}

impl Editor {
    pub fn open(file: Option<&str>) -> Result<Self, Error> {
        let empty = format!("version = {VERSION}\n");
        let text = file.unwrap_or(&empty);
        let bare = text.strip_prefix(BYTE_ORDER_MARK);
        Ok(Self {
            policy: Policy::parse_snapshot(text)?,
            document: parse_toml(bare.unwrap_or(text))?.into_mut(),
            has_byte_order_mark: bare.is_some(),
            has_crlf: text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')),
        })
    }

    /// Returns the policy as it was opened.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Adds text to the end of a list, in the list's own layout.
    pub fn append(
        &mut self,
        key: &str,
        members: impl IntoIterator<Item = impl Display>,
    ) -> Result<(), Error> {
        for member in members {
            let list = self.slot(key)?.or_insert(Item::Value(Array::new().into()));
            push(list.as_array_mut().ok_or_else(|| not_editable(key))?, member.to_string().into());
        }
        Ok(())
    }

    /// Adds a `[[network.rule]]` that allows only `requests` at `entry`.
    pub fn add_rule<'a>(
        &mut self,
        entry: &Entry,
        requests: impl Iterator<Item = &'a str>,
    ) -> Result<(), Error> {
        let mut rule = Table::new();
        rule["host"] = toml_edit::value(entry.to_string());
        rule["requests"] = toml_edit::value(Array::from_iter(requests));
        let rules = self.slot("network.rule")?.or_insert(ArrayOfTables::new().into());
        rules
            .as_array_of_tables_mut()
            .map(|rules| rules.push(rule))
            .ok_or_else(|| not_editable("network.rule"))
    }

    /// Sets a value, keeping the comment beside the old one.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<(), Error> {
        let mut value = value.into();
        let slot = self.slot(key)?.or_insert(Item::Value(false.into()));
        *value.decor_mut() = slot.as_value().ok_or_else(|| not_editable(key))?.decor().clone();
        *slot = Item::Value(value);
        Ok(())
    }

    pub fn has(&self, key: &str) -> bool {
        find(self.document.as_item(), key).is_some()
    }

    /// Returns the new text, or an error if it is not a valid policy.
    pub fn finish(self) -> Result<String, Error> {
        let mut text = self.document.to_string();
        if self.has_crlf {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.has_byte_order_mark {
            text.insert_str(0, BYTE_ORDER_MARK);
        }
        Policy::parse_snapshot(&text).map(|_| text)
    }

    fn slot(&mut self, key: &str) -> Result<toml_edit::Entry<'_>, Error> {
        let (path, last) = key.rsplit_once('.').unwrap_or(("", key));
        // Comments at the end of the file are about what stands above them, not about a new table.
        let trailing = text_of(Some(self.document.trailing())).to_owned();
        let top = path.split('.').next().filter(|top| !top.is_empty());
        if let Some(top) = top.filter(|top| !self.document.contains_key(top)) {
            let mut table = Table::new();
            let above = trailing.trim_end();
            let gap = if above.is_empty() { "\n" } else { "\n\n" };
            table.decor_mut().set_prefix(format!("{above}{gap}"));
            self.document.set_trailing("");
            self.document.insert(top, Item::Table(table));
        }
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for name in path.split('.').filter(|name| !name.is_empty()) {
            let mut new = Table::new();
            new.set_dotted(true);
            let item = table.entry(name).or_insert(Item::Table(new));
            table = item.as_table_like_mut().ok_or_else(|| not_editable(key))?;
        }
        Ok(table.entry(last))
    }
}

pub(crate) fn find<'a>(root: &'a Item, key: &str) -> Option<&'a Item> {
    key.split('.').try_fold(root, |item, name| item.get(name))
}

fn not_editable(key: &str) -> Error {
    let cause = format!("`{key}` is not written in a form that can be edited");
    Error { line: 1, invalid: Invalid::new(cause, "change it by hand") }
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

fn push(list: &mut Array, value: Value) {
    // What follows the last member is held by that member, or by the list if a comma follows it.
    let mut tail = String::new();
    let mut indent = None;
    if let Some(last) = list.len().checked_sub(1).and_then(|last| list.get_mut(last)) {
        let prefix = text_of(last.decor().prefix());
        indent = prefix.rsplit_once('\n').map(|(_, indent)| indent.to_owned());
        tail.push_str(text_of(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    tail.push_str(text_of(Some(list.trailing())));
    let (comments, end) = tail.split_at(tail.rfind('\n').unwrap_or(0));
    let comments = comments.trim_end_matches('\r');
    let prefix = match indent {
        Some(indent) => format!("{comments}\n{indent}"),
        None if end.starts_with('\n') => format!("{comments}\n  "),
        None if list.is_empty() => String::new(),
        None => " ".to_owned(),
    };
    list.set_trailing_comma(end.starts_with('\n'));
    list.set_trailing(end);
    list.push_formatted(value.decorated(prefix, ""));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_b(file: &str) -> String {
        allow(Some(file), &["b.test".parse().unwrap()]).unwrap()
    }

    #[test]
    fn an_entry_joins_the_list_in_its_layout_and_comments_stay_where_they_were() {
        for (before, after) in [
            ("[]", r#"["b.test"]"#),
            ("['a.test'] # why", r#"['a.test', "b.test"] # why"#),
            ("[\n    'a.test', # why\n]", "[\n    'a.test', # why\n    \"b.test\",\n]"),
            ("[\n  'a.test' # why\n]", "[\n  'a.test', # why\n  \"b.test\",\n]"),
            ("[\n  # none yet\n]", "[\n  # none yet\n  \"b.test\",\n]"),
            ("['https://B.test/']", "['https://B.test/']"),
        ] {
            let file = |list| format!("# top\nversion = 1\n\n[network]\nallow = {list}\n# end\n");
            assert_eq!(with_b(&file(before)), file(after));
            let windows = |list| format!("\u{feff}{}", file(list).replace('\n', "\r\n"));
            assert_eq!(with_b(&windows(before)), windows(after));
        }
    }

    #[test]
    fn the_list_is_made_however_the_table_is_written() {
        for file in [
            "version = 1",
            "version = 1\n# end",
            "version = 1\nnetwork.mode = 'ask'\n",
            "version = 1\nnetwork = { mode = 'ask' }\n",
            "version = 1\n[[network.rule]]\nhost = 'a.test'\n[sandbox]\ncpus = 1\n",
        ] {
            let (old, new) = (Policy::parse(file).unwrap(), Policy::parse(&with_b(file)).unwrap());
            assert_eq!(
                crate::diff::Diff::between(&old, &new).to_string(),
                "widens   allows b.test"
            );
        }
        let made = allow(None, &["b.test".parse().unwrap()]).unwrap();
        assert_eq!(made, "version = 1\n\n[network]\nallow = [\"b.test\"]\n");
    }

    #[test]
    fn a_value_is_replaced_beside_its_comment_and_a_bad_one_is_refused() {
        let set = |mode| {
            let mut editor = Editor::open(Some("version = 1\n[network]\nmode = 'ask' # why\n"))?;
            editor.set("network.mode", mode)?;
            editor.set("snapshot.warnings.hosts", "none")?;
            editor.finish()
        };
        assert!(set("enforce").unwrap().contains("mode = \"enforce\" # why\n"));
        assert_eq!(set("open").unwrap_err().line, 3);
    }
}
