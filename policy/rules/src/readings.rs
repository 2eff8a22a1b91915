//! This module lists the ways in which servers read a path that has more than one meaning.
//!
//! A request passes through any number of gateways and frameworks, and each takes some of the
//! [`STEPS`] in an order of its own. So the readings are all that those steps can lead to.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

/// A path may pass through this many forms. One with a single kind of ambiguity has under ten.
const MAX_FORMS: usize = 64;

/// A path with several readings may have this many bytes, which is what common servers accept.
const MAX_PATH_BYTES: usize = 8 << 10;

/// This is a path on its way through a server.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    segments: Vec<String>,
    is_decoded: bool,
}

/// A step returns `None` where nobody can say what a server would do.
type Step = fn(&Form) -> Option<Form>;

const STEPS: [Step; 8] = [
    decode,
    |form| Some(form.split_at(&['/'])),
    |form| Some(form.split_at(&['/', '\\'])),
    cut_parameters,
    end_at_semicolon,
    merge_slashes,
    skip_authority,
    resolve_dots,
];

/// Returns the decoded segments of each reading, or `None` if the readings cannot be listed.
pub(crate) fn readings(path: &str) -> Option<BTreeSet<Vec<Vec<u8>>>> {
    let has_good_escapes = path.split('%').skip(1).all(is_escape);
    if path.len() > MAX_PATH_BYTES || path.contains('#') || !has_good_escapes {
        return None;
    }
    let segments = path.strip_prefix('/')?.split('/').map(str::to_owned).collect();
    let mut unexplored = vec![Form { segments, is_decoded: false }];
    let mut forms = BTreeSet::new();
    while let Some(form) = unexplored.pop() {
        if !forms.contains(&form) {
            for step in STEPS {
                unexplored.push(step(&form)?);
            }
            forms.insert(form);
        }
        if forms.len() > MAX_FORMS {
            return None;
        }
    }
    let decoded = forms.into_iter().filter(|form| form.is_decoded);
    Some(decoded.map(|form| form.segments.into_iter().map(String::into_bytes).collect()).collect())
}

/// Says whether the text after a percent sign starts with two hexadecimal digits.
pub(crate) fn is_escape(after: &str) -> bool {
    after.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit))
}

impl Form {
    fn with<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self { segments: segments.into_iter().map(str::to_owned).collect(), ..*self }
    }

    fn segments(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map(String::as_str)
    }

    fn split_at(&self, separators: &[char]) -> Self {
        self.with(self.segments().flat_map(|segment| segment.split(separators)))
    }
}

fn decode(form: &Form) -> Option<Form> {
    let decode = |segment| {
        let decoded = percent_decode_str(segment).decode_utf8().ok()?;
        (!decoded.contains(char::is_control)).then(|| decoded.into_owned())
    };
    Some(Form { segments: form.segments().map(decode).collect::<Option<_>>()?, is_decoded: true })
}

/// Servlet containers cut each segment at a semicolon.
fn cut_parameters(form: &Form) -> Option<Form> {
    Some(form.with(form.segments().flat_map(|segment| segment.split(';').next())))
}

/// Some routers take the first semicolon for the start of the query.
fn end_at_semicolon(form: &Form) -> Option<Form> {
    let last = form.segments().position(|segment| segment.contains(';')).unwrap_or(usize::MAX - 1);
    cut_parameters(&form.with(form.segments().take(last + 1)))
}

fn merge_slashes(form: &Form) -> Option<Form> {
    let (last, rest) = form.segments.split_last()?;
    let named = rest.iter().filter(|segment| !segment.is_empty());
    Some(form.with(named.chain([last]).map(String::as_str)))
}

/// A URL parser reads `//host/path` as `/path`.
fn skip_authority(form: &Form) -> Option<Form> {
    match &form.segments[..] {
        [first, _, rest @ ..] if first.is_empty() => Some(match rest {
            [] => form.with([""]),
            _ => form.with(rest.iter().map(String::as_str)),
        }),
        _ => Some(form.clone()),
    }
}

/// Gives up on a path that climbs above the root, which a gateway's prefix would put elsewhere; on
/// one that ends in dots, which may keep or lose its last slash; and on dots that only Windows
/// resolves.
fn resolve_dots(form: &Form) -> Option<Form> {
    let mut resolved = Vec::new();
    for (index, segment) in form.segments().enumerate() {
        let is_last = index + 1 == form.segments.len();
        match segment {
            "." if !is_last => {}
            ".." if !is_last => drop(resolved.pop()?),
            _ if !segment.is_empty() && segment.trim_matches(['.', ' ']).is_empty() => return None,
            _ => resolved.push(segment),
        }
    }
    Some(form.with(resolved))
}
