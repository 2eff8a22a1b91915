//! Reads the files in `grammars/`, which say what each field of a request means.
//!
//! A file names its *shapes*. Each `[[shape]]` table is one variant of that shape, and a list of
//! values has the shape of its members. A variant has these keys:
//!
//! | Key | Means |
//! |---|---|
//! | `types` | The variant is for objects with one of these as `type`. `""` is for one with none, and a last `_*` stands for a date. |
//! | `text` | These fields hold plain values, or lists of them, which the provider does not act on. |
//! | `data` | These fields hold any JSON that the provider does not act on, such as a tool's schema. |
//! | `fields` | Each of these has a [`Meaning`], or another shape. |
//! | `is_open` | An unknown field passes if its value is plain and could name no host. |
//! | `takes_text` | Text may stand in place of the object. |
//! | `needs` | The object needs this much of `web`, unless one of its fields limits it to less. |

use std::collections::BTreeMap;
use std::sync::OnceLock;

use ringwall_policy::Dialect;
use serde::Deserialize;

pub(super) struct Grammar {
    source: &'static str,
    /// Google reads a key in snake case as the same key in camel case.
    pub(super) is_camel_case: bool,
    shapes: OnceLock<BTreeMap<String, Vec<Variant>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Variant {
    pub(super) types: Vec<String>,
    pub(super) text: Vec<String>,
    pub(super) data: Vec<String>,
    pub(super) fields: BTreeMap<String, Meaning>,
    pub(super) is_open: bool,
    pub(super) takes_text: bool,
    pub(super) needs: Option<Needs>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Needs {
    Search,
    Any,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Meaning {
    Model,
    /// The field chooses a speed or a place that has a price of its own.
    Tier,
    OutputLimit,
    /// The field asks for this many replies.
    Copies,
    Stream,
    /// The field names an earlier reply, which is then part of the input.
    Earlier,
    /// The field holds an image, or a document, a sound or a video, in base64.
    Image,
    Document,
    /// The field holds the same as a `data:` URL, or else a URL that the provider would fetch.
    ImageUrl,
    DocumentUrl,
    /// Each member of the field is one search.
    Searches,
    /// The field needs `web = "any"`.
    AnyWeb,
    /// The tool reaches only the domains in this field, and the names below them.
    Domains,
    /// If this field is false, the tool reads only the provider's own copy of the web.
    Live,
    /// The field refers to what the account has stored, or hides a cost. Only `pass` permits it.
    Refused,
    #[serde(untagged)]
    Shape(String),
}

pub(super) static ANTHROPIC: Grammar = Grammar::new(include_str!("grammars/anthropic.toml"), false);
pub(super) static RESPONSES: Grammar = Grammar::new(include_str!("grammars/responses.toml"), false);
pub(super) static CHAT: Grammar = Grammar::new(include_str!("grammars/chat.toml"), false);
pub(super) static GEMINI: Grammar = Grammar::new(include_str!("grammars/gemini.toml"), true);

impl Grammar {
    const fn new(source: &'static str, is_camel_case: bool) -> Self {
        Self { source, is_camel_case, shapes: OnceLock::new() }
    }

    pub(super) fn of(dialect: Dialect) -> &'static Self {
        match dialect {
            Dialect::Messages => &ANTHROPIC,
            Dialect::Responses => &RESPONSES,
            Dialect::Chat => &CHAT,
            Dialect::Gemini => &GEMINI,
        }
    }

    pub(super) fn shapes(&self) -> &BTreeMap<String, Vec<Variant>> {
        self.shapes.get_or_init(|| toml_edit::de::from_str(self.source).expect("a valid grammar"))
    }
}

/// Finds the variant for an object whose `type` is `kind`. An exact name wins over one with a star.
pub(super) fn variant_for<'v>(variants: &'v [Variant], kind: &str) -> Option<&'v Variant> {
    let named = |name: &str| variants.iter().find(|own| own.types.iter().any(|own| own == name));
    let dated = || {
        let (stem, date) = kind.rsplit_once('_')?;
        let is_date = date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit());
        named(&format!("{stem}_*")).filter(|_| is_date)
    };
    let only = variants.first().filter(|first| first.types.is_empty());
    only.or_else(|| named(kind).filter(|_| !kind.contains('*'))).or_else(dated)
}
