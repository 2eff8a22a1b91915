//! This module reads YAML that an agent may have written, within limits.
//!
//! Like Compose, the parser accepts a flow collection or a quoted text whose later lines are
//! indented less than the standard asks.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use granit_parser::{Event, Parser, ScalarStyle, Tag};

/// Aliases of aliases can grow without bound. Real files expand to a few thousand values.
const MAX_VALUES: u64 = 1_000_000;

/// Code that reads an alias copies its text, so a text counts as one more value for each time that
/// it has this many bytes.
const BYTES_PER_VALUE: u64 = 64;

/// Dropping a value recurses once for each level. Real files have fewer than ten levels.
const MAX_DEPTH: usize = 100;

/// This is a YAML value in which aliases and `<<` keys have been resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    Null,
    /// This is a scalar without quotes, as it was written. It may stand for a number or a boolean.
    Bare(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Yaml]>),
    /// A mapping leaves out any entry whose key is not a scalar.
    Mapping(Rc<[(Rc<str>, Yaml)]>),
    /// This is a value with a program's own tag, such as Compose's `!reset`. The methods ignore the
    /// tag.
    Tagged(Rc<str>, Rc<Yaml>),
}

impl Yaml {
    pub fn untagged(&self) -> &Yaml {
        if let Yaml::Tagged(_, value) = self { value } else { self }
    }

    /// Returns the text of a scalar, as it was written.
    pub fn text(&self) -> Option<&str> {
        if let Yaml::Bare(text) | Yaml::Text(text) = self.untagged() { Some(text) } else { None }
    }

    pub fn list(&self) -> Option<&[Yaml]> {
        if let Yaml::List(members) = self.untagged() { Some(members) } else { None }
    }

    /// Returns a mapping's entries. Any other value has none.
    pub fn entries(&self) -> &[(Rc<str>, Yaml)] {
        if let Yaml::Mapping(entries) = self.untagged() { entries } else { &[] }
    }

    /// Returns a mapping's value for `key`, or else null.
    pub fn get(&self, key: &str) -> &Yaml {
        self.entries().iter().find(|(own, _)| **own == *key).map_or(&Yaml::Null, |(_, value)| value)
    }
}

/// This is a value with the size and the depth that it expands to.
#[derive(Clone)]
struct MeasuredValue {
    value: Yaml,
    values: u64,
    depth: usize,
}

/// This is a list or a mapping whose end has not been read yet.
struct OpenCollection {
    anchor: usize,
    tag: Option<Rc<str>>,
    members: Vec<Yaml>,
    values_before: u64,
    depth: usize,
}

/// Parses `text`, and returns its first document.
pub fn load(text: &str) -> Result<Yaml> {
    Ok(documents(text)?.into_iter().next().unwrap_or(Yaml::Null))
}

pub fn documents(text: &str) -> Result<Vec<Yaml>> {
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let mut documents = Vec::new();
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut anchors: HashMap<usize, MeasuredValue> = HashMap::new();
    let mut total = 0;
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event?;
        let at_line = || format!("at line {}", span.start.line());
        let (anchor, finished) = match event {
            Event::SequenceStart { anchor_id: anchor, tag, .. }
            | Event::MappingStart { anchor_id: anchor, tag, .. } => {
                let tag = own_tag(tag.as_deref());
                open.push(OpenCollection {
                    anchor,
                    tag,
                    members: Vec::new(),
                    values_before: total,
                    depth: 0,
                });
                ensure!(open.len() <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let ended = open.pop().context("it ends what it did not start")?;
                let value = match event {
                    Event::MappingEnd { .. } => mapping(&ended.members)?,
                    _ => Yaml::List(ended.members.into()),
                };
                let values = total - ended.values_before + 1;
                total = ended.values_before;
                let value = tagged(ended.tag, value);
                (ended.anchor, MeasuredValue { value, values, depth: ended.depth + 1 })
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let values = 1 + value.len() as u64 / BYTES_PER_VALUE;
                let value = tagged(own_tag(tag.as_deref()), scalar(&value, style, tag.as_deref()));
                (anchor_id, MeasuredValue { value, values, depth: 0 })
            }
            Event::Alias { anchor_id, .. } => {
                let inside_itself = || format!("an alias {} is inside its own anchor", at_line());
                (0, anchors.get(&anchor_id).with_context(inside_itself)?.clone())
            }
            _ => continue,
        };
        total += finished.values;
        ensure!(total <= MAX_VALUES, "it expands to more than {MAX_VALUES} values");
        ensure!(
            open.len() + finished.depth <= MAX_DEPTH,
            "it is nested more than {MAX_DEPTH} deep"
        );
        // The parser numbers anchors from 1.
        if anchor > 0 {
            anchors.insert(anchor, finished.clone());
        }
        match open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(finished.depth);
                parent.members.push(finished.value);
            }
            None => documents.push(finished.value),
        }
    }
    Ok(documents)
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Yaml {
    let is_bare = matches!(style, ScalarStyle::Plain { .. })
        && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
    match text {
        _ if matches!(style, ScalarStyle::Plain { implicit: true, .. }) => Yaml::Null,
        "" | "~" | "null" | "Null" | "NULL" if is_bare => Yaml::Null,
        _ if is_bare => Yaml::Bare(text.into()),
        _ => Yaml::Text(text.into()),
    }
}

fn own_tag(tag: Option<&Tag>) -> Option<Rc<str>> {
    tag.filter(|tag| tag.is_custom()).map(|tag| tag.suffix().into())
}

fn tagged(tag: Option<Rc<str>>, value: Yaml) -> Yaml {
    match tag {
        Some(tag) => Yaml::Tagged(tag, value.into()),
        None => value,
    }
}

/// Builds a mapping from `members`, in which keys and values alternate. The mapping's own keys win
/// over those that it inherits through `<<`.
fn mapping(members: &[Yaml]) -> Result<Yaml> {
    let mut entries = Vec::new();
    let mut bases = Vec::new();
    let mut keys = HashSet::new();
    for [key, value] in members.as_chunks().0 {
        match key.text() {
            Some("<<") => bases.extend(value.list().unwrap_or(std::slice::from_ref(value))),
            Some(key) if !keys.insert(key) => bail!("it has the key {key:?} twice in one mapping"),
            Some(key) => entries.push((key.into(), value.clone())),
            None => {}
        }
    }
    let inherited = bases.into_iter().flat_map(Yaml::entries);
    entries.extend(inherited.filter(|(key, _)| keys.insert(key)).cloned());
    Ok(Yaml::Mapping(entries.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_that_multiply_are_refused_before_they_are_expanded() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10));
        let text = |levels| format!("a0: &a0 [x]\n{}", (1..=levels).map(level).collect::<String>());
        assert!(load(&text(2)).is_ok());
        assert!(load(&text(12)).unwrap_err().to_string().contains("expands"));
    }

    #[test]
    fn nesting_counts_through_aliases() {
        let nested = |levels, inner| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
        let text = |levels| format!("a: &a {}\nb: {}", nested(50, "x"), nested(levels, "*a"));
        assert!(load(&text(49)).is_ok());
        assert!(load(&text(50)).unwrap_err().to_string().contains("nested more than 100"));
        assert!(load("a: &a [*a]").is_err());
    }
}
