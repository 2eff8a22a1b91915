//! TOML values that know their line, so that each fault can name it.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use toml_edit::{Document, Item, TableLike};

use super::KEYS;
use crate::{Error, Invalid};

/// A table whose keys are all known.
pub(super) struct Table<'a> {
    at: Value<'a>,
    entries: &'a dyn TableLike,
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    file: &'a str,
    offset: usize,
    pub(super) key: &'a str,
    node: Node<'a>,
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Plain(&'a toml_edit::Value),
    Table(&'a toml_edit::Table),
    Tables(&'a toml_edit::ArrayOfTables),
}

/// It reads the file up to `offset`. So no reader may make an [`Error`] only to drop it, or a long
/// file would be read again for each of its values.
pub(super) fn line_at(file: &str, offset: usize) -> usize {
    #[cfg(test)]
    tests::LINES_SOUGHT.set(tests::LINES_SOUGHT.get() + 1);
    file.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// The choice that `word` is most likely a slip for.
pub(super) fn nearest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, choice), choice));
    scored
        .filter(|&(score, _)| score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}

impl<'a> Table<'a> {
    pub(super) fn get(&self, key: &str) -> Option<Value<'a>> {
        self.at.child(self.entries, key)
    }

    /// The value of `key` as `read` makes it, if the key is there.
    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Value<'a>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    /// Each member of the list at `key`, as `read` makes it. None if the key is not there.
    pub(super) fn each<T>(
        &self,
        key: &str,
        read: impl FnMut(Value<'a>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.read(key, Value::list)?.into_iter().flatten().map(read).collect()
    }

    pub(super) fn table(&self, key: &str, path: &str) -> Result<Option<Table<'a>>, Error> {
        self.read(key, |value| value.table(path))
    }

    pub(super) fn require(&self, key: &str, example: &str) -> Result<Value<'a>, Error> {
        self.get(key).ok_or_else(|| {
            self.error(format!("`{key}` is missing"), format!("add {key} = {example}"))
        })
    }

    pub(super) fn error(&self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        self.at.error(cause, fix)
    }
}

impl<'a> Value<'a> {
    pub(super) fn root(document: &'a Document<&str>) -> Self {
        Value { file: document.raw(), offset: 0, key: "", node: Node::Table(document.as_table()) }
    }

    pub(super) fn error(self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        self.locate(Invalid::new(cause, fix))
    }

    pub(super) fn locate(self, invalid: Invalid) -> Error {
        Error { line: line_at(self.file, self.offset), invalid }
    }

    /// Says what the value should have been, with an example of that.
    pub(super) fn expected(self, what: &str, example: &str) -> Error {
        let key = self.key.escape_debug();
        self.error(format!("`{key}` takes {what}"), format!("write it as in {key} = {example}"))
    }

    /// This value as the table that [`KEYS`] lists under `path`.
    pub(super) fn table(self, path: &str) -> Result<Table<'a>, Error> {
        let known = KEYS.iter().find(|(own, _)| *own == path).map_or(&[][..], |(_, keys)| keys);
        self.table_of(path, known)
    }

    /// This value as a table that has no keys but `known`.
    pub(super) fn table_of(self, path: &str, known: &[&str]) -> Result<Table<'a>, Error> {
        match self.pairs()?.into_iter().find(|value| !known.contains(&value.key)) {
            Some(unknown) => Err(unknown.unknown(path, known)),
            None => Ok(Table { at: self, entries: self.entries()? }),
        }
    }

    /// The members of a table whose keys are the user's own.
    pub(super) fn pairs(self) -> Result<Vec<Value<'a>>, Error> {
        let entries = self.entries()?;
        Ok(entries.iter().filter_map(|(key, _)| self.child(entries, key)).collect())
    }

    pub(super) fn list(self) -> Result<Vec<Value<'a>>, Error> {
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

    pub(super) fn plain(self) -> Option<&'a toml_edit::Value> {
        if let Node::Plain(value) = self.node { Some(value) } else { None }
    }

    pub(super) fn text(self) -> Result<&'a str, Error> {
        self.plain()
            .and_then(toml_edit::Value::as_str)
            .ok_or_else(|| self.expected("text in quotes", "\"...\""))
    }

    /// Text that is not blank and has no control characters, without the spaces around it.
    pub(super) fn word(self) -> Result<String, Error> {
        match self.text()?.trim() {
            word if word.is_empty() || word.contains(char::is_control) => {
                Err(self.expected("one line of text", "\"...\""))
            }
            word => Ok(word.to_owned()),
        }
    }

    pub(super) fn parse<T: FromStr<Err = Invalid>>(self) -> Result<T, Error> {
        self.text()?.parse().map_err(|invalid| self.locate(invalid))
    }

    pub(super) fn flag(self) -> Result<bool, Error> {
        self.plain()
            .and_then(toml_edit::Value::as_bool)
            .ok_or_else(|| self.expected("true or false, without quotes", "true"))
    }

    /// What the word stands for among `choices`.
    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Error> {
        let word = self.text().unwrap_or_default().trim();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
            let likely =
                nearest(word, choices.iter().map(|&(name, _)| name)).unwrap_or(choices[0].0);
            self.expected(&names.join(" or "), &format!("{likely:?}"))
        })
    }

    pub(super) fn number(self, least: u64, most: u64, example: &str) -> Result<u64, Error> {
        let number = self
            .plain()
            .and_then(toml_edit::Value::as_integer)
            .and_then(|number| u64::try_from(number).ok());
        number.filter(|number| (least..=most).contains(number)).ok_or_else(|| {
            self.expected(
                &format!("a whole number from {least} to {most}, without quotes"),
                example,
            )
        })
    }

    pub(super) fn port(self) -> Result<u16, Error> {
        self.number(1, u16::MAX.into(), "8080").map(|port| port as u16)
    }

    /// Bytes. A unit of one letter is binary, as Docker reads it: `8g` is `8 GiB`.
    pub(super) fn size(self) -> Result<u64, Error> {
        let most = i64::MAX as u64;
        let number = self.plain().and_then(toml_edit::Value::as_integer);
        let size = number.and_then(|number| u64::try_from(number).ok()).or_else(|| {
            let mut text = self
                .plain()?
                .as_str()?
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .to_lowercase();
            if text.ends_with(['k', 'm', 'g', 't']) {
                text.push_str("ib");
            }
            text.parse::<ByteSize>().ok().map(|size| size.as_u64())
        });
        size.filter(|&size| size <= most)
            .ok_or_else(|| self.expected("a size with its unit", "\"8 GiB\""))
    }

    pub(super) fn duration(self) -> Result<Duration, Error> {
        let parsed = self.text().ok().and_then(|text| humantime::parse_duration(text.trim()).ok());
        parsed
            .filter(|time| !time.is_zero())
            .ok_or_else(|| self.expected("a time with its unit", "\"2m\""))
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
        let home = KEYS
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use crate::Policy;

    thread_local! {
        pub(super) static LINES_SOUGHT: Cell<usize> = const { Cell::new(0) };
    }

    #[test]
    fn more_rules_and_secrets_take_no_more_passes_over_the_file() {
        let passes = |count: usize| {
            let one = |at| {
                format!(
                    "[[network.rule]]\nhost = 'h{at}.test'\nupload_limit = '1 MiB'\nrequests = ['GET /']\n\
                     [secret.S{at}]\nhosts = ['h{at}.test']\ncommand = ['true']\n\
                     [[service]]\nname = 's{at}'\nport = 80\nto = 'host:80'\n\
                     [[gate]]\nname = 'g{at}'\nrun = 'true'\ntime = '1m'\n"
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
