//! This module matches a request against a method and path rule, reading the path as the origin
//! will read it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::invalid::Invalid;
use crate::readings::{is_escape, readings};
use crate::repository::Right;

/// A request rule is written `METHOD /path`.
///
/// A star stands for any method, or for any text inside one segment. A last `**` stands for all
/// that is below. If the rule ends in `?query`, the request's query must be exactly that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestRule {
    text: String,
    method: Option<String>,
    segments: Vec<Segment>,
    open_ended: bool,
    query: Option<String>,
    right: Option<Arc<Right>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Segment {
    Literal(Vec<u8>),
    /// A starred segment holds the text before its star and the text after it.
    Starred(Vec<u8>, Vec<u8>),
}

/// An ambiguity says why two servers might take one path for different resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ambiguity {
    #[error("it does not start with a slash")]
    NotAbsolute,
    #[error("it has a dot segment")]
    DotSegment,
    #[error("it has a doubled slash")]
    DoubledSlash,
    #[error("it has a backslash or an encoded slash")]
    HiddenSlash,
    #[error("it has a broken or doubled percent escape")]
    Escape,
    #[error("it has a control character, a semicolon, or bytes that are not UTF-8")]
    Character,
    #[error("its query overrides the method")]
    MethodOverride,
}

/// Refuses a request unless every way of reading it matches one of `rules`. The error has the
/// reason why there is more than one way, if there is.
pub(crate) fn check(
    rules: &[RequestRule],
    method: &str,
    whole_path: &str,
) -> Result<(), Option<Ambiguity>> {
    let (path, query) = split_query(whole_path);
    check_query(query)?;
    let rules = || rules.iter().filter(|rule| rule.takes(method, query));
    let is_listed = |segments: &Vec<Vec<u8>>| rules().any(|rule| rule.has_path(segments));
    let (is_allowed, ambiguity) = match read_path(path) {
        Ok(segments) => (is_listed(&segments), None),
        Err(Ambiguity::NotAbsolute) => (false, Some(Ambiguity::NotAbsolute)),
        Err(ambiguity) => {
            let is_allowed = rules().any(RequestRule::has_every_path)
                || readings(path).is_some_and(|readings| readings.iter().all(is_listed));
            (is_allowed, Some(ambiguity))
        }
    };
    if is_allowed { Ok(()) } else { Err(ambiguity) }
}

/// Says whether every server reads this path and its query in the same way.
pub fn has_one_reading(whole_path: &str) -> bool {
    let (path, query) = split_query(whole_path);
    check_query(query).is_ok() && read_path(path).is_ok()
}

pub(crate) fn split_query(path: &str) -> (&str, Option<&str>) {
    path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)))
}

/// Says whether `text` is `pattern`, in which one star stands for any text but none.
pub(crate) fn is_like(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, end)) => {
            !text.is_empty() && text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
        }
    }
}

/// Says whether a rule's query takes a request's. Only an ending that the proxy adds can have a star.
pub(crate) fn takes_query(own: &str, query: Option<&str>) -> bool {
    query.is_some_and(|query| own == query || own.starts_with('#') && is_like(own, query))
}

/// Rails, Laravel and others take a `_method` in the query in place of the request's own method.
fn check_query(query: Option<&str>) -> Result<(), Ambiguity> {
    let mut keys =
        query.unwrap_or_default().split(['&', ';']).filter_map(|pair| pair.split('=').next());
    match keys.any(|key| percent_decode_str(key).eq(*b"_method")) {
        true => Err(Ambiguity::MethodOverride),
        false => Ok(()),
    }
}

/// Returns the path's decoded segments. A final slash gives an empty last segment.
fn read_path(path: &str) -> Result<Vec<Vec<u8>>, Ambiguity> {
    let segments = path.strip_prefix('/').ok_or(Ambiguity::NotAbsolute)?.split('/');
    if path.contains("//") {
        return Err(Ambiguity::DoubledSlash);
    }
    segments.map(read_segment).collect()
}

fn read_segment(raw: &str) -> Result<Vec<u8>, Ambiguity> {
    // Some servers have read overlong UTF-8 as dots and slashes.
    let decoded = percent_decode_str(raw).decode_utf8().map_err(|_| Ambiguity::Character)?;
    if !raw.split('%').skip(1).all(is_escape) || decoded.split('%').skip(1).any(is_escape) {
        Err(Ambiguity::Escape)
    } else if decoded.contains(['/', '\\']) {
        Err(Ambiguity::HiddenSlash)
    } else if !decoded.is_empty() && decoded.trim_matches(['.', ' ']).is_empty() {
        // Windows servers drop the dots and spaces that end a segment.
        Err(Ambiguity::DotSegment)
    } else if raw.contains('#') || decoded.contains(|c: char| c.is_control() || c == ';') {
        // Servlet containers cut a segment at a semicolon, so `..;` climbs and `x;.json` is `x`.
        Err(Ambiguity::Character)
    } else {
        Ok(decoded.into_owned().into_bytes())
    }
}

impl RequestRule {
    /// Says whether this rule matches a request that every server reads in the same way. The path
    /// includes the query.
    pub fn matches_exactly(&self, method: &str, whole_path: &str) -> bool {
        let (path, query) = split_query(whole_path);
        self.takes(method, query)
            && check_query(query).is_ok()
            && read_path(path).is_ok_and(|segments| self.has_path(&segments))
    }

    /// Says whether this rule names a method, and less than every path.
    pub fn is_specific(&self) -> bool {
        self.method.is_some() && !self.has_every_path()
    }

    /// Returns the right that this rule is a part of, if it came from `repositories`.
    pub fn right(&self) -> Option<&Right> {
        self.right.as_deref()
    }

    pub(crate) fn standing_for(self, right: Arc<Right>) -> Self {
        Self { right: Some(right), ..self }
    }

    /// Says whether this rule allows a request that can change something, whatever its path starts
    /// with.
    pub fn writes_anywhere(&self) -> bool {
        !self.only_reads() && self.text.contains(" /*")
    }

    pub fn only_reads(&self) -> bool {
        match self.right() {
            Some(right) => right.access == crate::Access::Read,
            None => matches!(self.method.as_deref(), Some("GET" | "HEAD")),
        }
    }

    fn takes(&self, method: &str, query: Option<&str>) -> bool {
        self.method.as_ref().is_none_or(|own| own == method)
            && self.query.as_deref().is_none_or(|own| takes_query(own, query))
    }

    fn has_path(&self, segments: &[Vec<u8>]) -> bool {
        let has_length = match self.open_ended {
            true => segments.len() > self.segments.len(),
            false => segments.len() == self.segments.len(),
        };
        has_length && self.segments.iter().zip(segments).all(|(own, segment)| own.matches(segment))
    }

    fn has_every_path(&self) -> bool {
        self.open_ended && self.segments.is_empty()
    }
}

impl Segment {
    fn matches(&self, segment: &[u8]) -> bool {
        match self {
            Self::Literal(text) => text == segment,
            Self::Starred(start, end) => {
                !segment.is_empty()
                    && segment.strip_prefix(&start[..]).is_some_and(|rest| rest.ends_with(end))
            }
        }
    }
}

impl FromStr for RequestRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let wrong = |cause: &dyn fmt::Display| {
            Invalid::new(
                format!("{text:?} is not a request rule: {cause}"),
                "write it as in \"GET /repos/acme/**\"",
            )
        };
        let [method, whole_path] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(wrong(&"it is not one method and one path"));
        };
        if method != "*" && !method.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err(wrong(&"its method is not one word or a star"));
        }
        let method = method.to_ascii_uppercase();
        let (path, query) = split_query(whole_path);
        let mut parts = read_path(path).map_err(|ambiguity| wrong(&ambiguity))?;
        let open_ended = parts.pop_if(|last| last == b"**").is_some();
        let segments =
            parts.iter().map(
                |part| match part.split(|&byte| byte == b'*').collect::<Vec<_>>()[..] {
                    [text] => Ok(Segment::Literal(text.to_vec())),
                    [start, end] => Ok(Segment::Starred(start.to_vec(), end.to_vec())),
                    _ => Err(wrong(&"a segment has one star at most, and ** comes only last")),
                },
            );
        Ok(Self {
            text: format!("{method} {whole_path}"),
            segments: segments.collect::<Result<_, _>>()?,
            method: (method != "*").then_some(method),
            open_ended,
            query: query.map(str::to_owned),
            right: None,
        })
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
