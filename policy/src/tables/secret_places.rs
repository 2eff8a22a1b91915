//! This module reads the places, besides a whole credential header, where a secret may go.

use std::fmt;

use ringwall_rules::RequestRule;

use crate::error::Error;
use crate::keys::Plain;
use crate::keys::shapes::{defined, list_of, text};
use crate::reader::Value;

/// This stands where the secret goes, in a template or a path.
pub const MARK: &str = "{}";

/// A template is the fixed text around a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    pub before: String,
    pub after: String,
}

/// This is one segment of the path of one kind of request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPlace {
    written: String,
    /// This rule has a star where the secret goes.
    pub request: RequestRule,
    /// This many slashes stand before the segment.
    pub index: usize,
    pub segment: Template,
}

pub(super) const TEMPLATE: Plain<Template> = Plain(text, read_template);
pub(super) const SPECIFIC_REQUEST: Plain<RequestRule> =
    Plain(|| defined("request"), |value| specific(value, value.text()?));
pub(super) const PATH_PLACE: Plain<PathPlace> = Plain(|| defined("request"), read_path_place);
/// This form is a field's name, with the requests in which that field carries the secret.
pub(super) const FIELD_PLACE: Plain<(String, Vec<RequestRule>)> =
    Plain(|| list_of(defined("request")), read_field_place);

impl Template {
    fn split(text: &str) -> Option<Self> {
        let (before, after) = text.split_once(MARK).filter(|(_, after)| !after.contains(MARK))?;
        Some(Self { before: before.to_owned(), after: after.to_owned() })
    }

    /// Returns what `text` has in the secret's place, if the rest of it is this template's.
    pub fn inside<'a>(&self, text: &'a str) -> Option<&'a str> {
        text.strip_prefix(&self.before)?.strip_suffix(&self.after)
    }

    pub fn around(&self, secret: &str) -> String {
        format!("{}{secret}{}", self.before, self.after)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.around(MARK))
    }
}

impl fmt::Display for PathPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}

fn read_template(value: Value) -> Result<Template, Error> {
    // Text with no mark may have the real key in it, so it is not repeated.
    Template::split(&value.line()?).ok_or_else(|| {
        value.error("a template has {} once, for the secret", "write it as in \"Token token={}\"")
    })
}

/// Refuses a rule for every method or every path. Some request would store the secret, and another
/// would read it back.
fn specific(at: Value, text: &str) -> Result<RequestRule, Error> {
    let rule: RequestRule = text.parse().map_err(|invalid| at.locate(invalid))?;
    if !rule.is_specific() {
        return Err(at.error(
            "this must name a method and a path",
            "write it as in \"GET /maps/api/**\", for requests that do not store what they are sent",
        ));
    }
    Ok(rule)
}

fn read_field_place(field: Value) -> Result<(String, Vec<RequestRule>), Error> {
    let requests = field.list()?.into_iter().map(|request| specific(request, request.text()?));
    Ok((field.key.to_owned(), requests.collect::<Result<_, _>>()?))
}

fn read_path_place(value: Value) -> Result<PathPlace, Error> {
    let written = value.line()?;
    let path = written.split('?').next().unwrap_or_default();
    let is_plain = |segment: &str| !segment.contains(['*', '%']);
    let marked = path.split('/').enumerate().skip(1).find(|(_, segment)| segment.contains(MARK));
    let place = marked
        .filter(|(_, segment)| is_plain(segment) && written.matches(MARK).count() == 1)
        .and_then(|(index, segment)| Some((index, Template::split(segment)?)));
    let Some((index, segment)) = place else {
        return Err(value.error(
            "this path must have {} once, in a segment with no star or escape",
            "write it as in \"POST /bot{}/sendMessage\"",
        ));
    };
    Ok(PathPlace {
        request: specific(value, &written.replace(MARK, "*"))?,
        index,
        segment,
        written,
    })
}
