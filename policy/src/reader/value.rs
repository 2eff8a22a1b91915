//! This module wraps TOML values so that they know their line, and reads the simplest of them.

use std::str::FromStr;

use ringwall_rules::Invalid;
use toml_edit::{Document, Item, TableLike};

use super::document::line_at;
use crate::error::Error;

/// A listing is a table's path with the names of its keys.
pub(crate) type Listing = (&'static str, &'static [&'static str]);

/// This is a parsed file that is being read.
pub(crate) struct File<'a> {
    document: Document<&'a str>,
    /// These tables are searched for the right place of a key that is written in the wrong one.
    tables: &'static [Listing],
}

/// This is a table of a file, whose keys are all known.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    at: Value<'a>,
    entries: &'a dyn TableLike,
}

/// This is a value of a file, with the key that it is written under.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    file: &'a File<'a>,
    offset: usize,
    pub(crate) key: &'a str,
    node: Node<'a>,
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Plain(&'a toml_edit::Value),
    Table(&'a toml_edit::Table),
    Tables(&'a toml_edit::ArrayOfTables),
}

/// Returns the choice that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, choice), choice));
    scored
        .filter(|&(score, _)| score > 0.8)
        .max_by(|(score, _), (other, _)| score.total_cmp(other))
        .map(|(_, choice)| choice)
}

impl<'a> File<'a> {
    pub(crate) fn new(document: Document<&'a str>, tables: &'static [Listing]) -> Self {
        Self { document, tables }
    }

    pub(crate) fn root(&self) -> Value<'_> {
        Value { file: self, offset: 0, key: "", node: Node::Table(self.document.as_table()) }
    }
}

impl<'a> Table<'a> {
    /// Returns the key that this table is written under, such as a role's name.
    pub(crate) fn key(&self) -> &'a str {
        self.at.key
    }

    pub(crate) fn get(&self, key: &str) -> Option<Value<'a>> {
        self.at.child(self.entries, key)
    }

    pub(crate) fn error(&self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        self.at.error(cause, fix)
    }
}

impl<'a> Value<'a> {
    pub(crate) fn error(self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        self.locate(Invalid::new(cause, fix))
    }

    pub(crate) fn locate(self, invalid: Invalid) -> Error {
        Error { line: line_at(self.file.document.raw(), self.offset), invalid }
    }

    /// Says what the value should have been, with an example of that.
    pub(crate) fn expected(self, what: &str, example: &str) -> Error {
        let key = self.key.escape_debug();
        self.error(format!("`{key}` takes {what}"), format!("write it as in {key} = {example}"))
    }

    /// Returns this value as a table that has no keys but `known`.
    pub(crate) fn table(self, path: &str, known: &[&str]) -> Result<Table<'a>, Error> {
        match self.pairs()?.into_iter().find(|value| !known.contains(&value.key)) {
            Some(unknown) => Err(unknown.unknown(path, known)),
            None => Ok(Table { at: self, entries: self.entries()? }),
        }
    }

    /// Returns the members of a table whose keys are the user's own.
    pub(crate) fn pairs(self) -> Result<Vec<Value<'a>>, Error> {
        let entries = self.entries()?;
        Ok(entries.iter().filter_map(|(key, _)| self.child(entries, key)).collect())
    }

    pub(crate) fn list(self) -> Result<Vec<Value<'a>>, Error> {
        let member = |span: Option<std::ops::Range<usize>>, node| Value {
            offset: span.map_or(self.offset, |span| span.start),
            node,
            ..self
        };
        match self.node {
            Node::Plain(toml_edit::Value::Array(values)) => {
                Ok(values.iter().map(|value| member(value.span(), Node::Plain(value))).collect())
            }
            Node::Tables(tables) => {
                Ok(tables.iter().map(|table| member(table.span(), Node::Table(table))).collect())
            }
            Node::Table(_) => {
                let header = if self.key == "rule" { "network.rule" } else { self.key };
                Err(self.error(
                    format!("`{}` takes a list", self.key),
                    format!("write [[{header}]], with doubled brackets"),
                ))
            }
            Node::Plain(toml_edit::Value::Integer(one)) => {
                Err(self.expected("a list", &format!("[{}]", one.value())))
            }
            Node::Plain(one) => {
                Err(self.expected("a list", &format!("[{:?}]", one.as_str().unwrap_or("..."))))
            }
        }
    }

    pub(crate) fn plain(self) -> Option<&'a toml_edit::Value> {
        if let Node::Plain(value) = self.node { Some(value) } else { None }
    }

    pub(crate) fn text(self) -> Result<&'a str, Error> {
        self.plain()
            .and_then(toml_edit::Value::as_str)
            .ok_or_else(|| self.expected("text in quotes", "\"...\""))
    }

    /// Reads one line of text that is not blank, and trims the spaces around it.
    pub(crate) fn line(self) -> Result<String, Error> {
        match self.text()?.trim() {
            line if line.is_empty() || line.contains(char::is_control) => {
                Err(self.expected("one line of text", "\"...\""))
            }
            line => Ok(line.to_owned()),
        }
    }

    pub(crate) fn parse<T: FromStr<Err = Invalid>>(self) -> Result<T, Error> {
        self.text()?.parse().map_err(|invalid| self.locate(invalid))
    }

    pub(crate) fn flag(self) -> Result<bool, Error> {
        self.plain()
            .and_then(toml_edit::Value::as_bool)
            .ok_or_else(|| self.expected("true or false, without quotes", "true"))
    }

    /// Reads a word, and returns what it stands for among `choices`.
    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Error> {
        let word = self.text().unwrap_or_default().trim();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
            let likely =
                nearest(word, choices.iter().map(|&(name, _)| name)).unwrap_or(choices[0].0);
            self.expected(&names.join(" or "), &format!("{likely:?}"))
        })
    }

    /// Returns the value if it is a whole number that is not negative.
    pub(crate) fn unsigned(self) -> Option<u64> {
        self.plain()?.as_integer()?.try_into().ok()
    }

    fn entries(self) -> Result<&'a dyn TableLike, Error> {
        match self.node {
            Node::Table(table) => Ok(table),
            Node::Plain(toml_edit::Value::InlineTable(table)) => Ok(table),
            Node::Tables(_) => Err(self.error(
                format!("`{}` is one table", self.key.escape_debug()),
                "use single brackets",
            )),
            Node::Plain(_) => Err(self.expected("a table", "{ key = \"value\" }")),
        }
    }

    fn child(self, entries: &'a dyn TableLike, key: &str) -> Option<Value<'a>> {
        let (key, item) = entries.get_key_value(key)?;
        let node = match item {
            Item::None => return None,
            Item::Value(value) => Node::Plain(value),
            Item::Table(table) => Node::Table(table),
            Item::ArrayOfTables(tables) => Node::Tables(tables),
        };
        Some(Value {
            file: self.file,
            offset: key.span().map_or(self.offset, |span| span.start),
            key: key.get(),
            node,
        })
    }

    fn unknown(self, path: &str, known: &[&str]) -> Error {
        let key = self.key.escape_debug();
        let home = self
            .file
            .tables
            .iter()
            .find(|(own, keys)| !own.starts_with("snapshot") && keys.contains(&self.key));
        let fix = match (home, nearest(self.key, known.iter().copied())) {
            (Some(("", _)), _) => "move it to the top of the file".to_owned(),
            (Some((home @ ("service" | "network.rule" | "gate"), _)), _) => {
                format!("move it under [[{home}]]")
            }
            (Some((home, _)), _) => format!("move it under [{home}]"),
            (None, Some(near)) => format!("write `{near}`"),
            (None, None) => format!("use one of: {}", known.join(", ").replace(", snapshot", "")),
        };
        let place = if path.is_empty() {
            "at the top of the file".to_owned()
        } else {
            format!("in [{path}]")
        };
        self.error(format!("unknown key `{key}` {place}"), fix)
    }
}
