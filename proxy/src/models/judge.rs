//! Holds a call's body to its API's grammar and to the policy.
//!
//! A body that passes is forwarded as it came. So it must be one that no two parsers read
//! differently: strict JSON, in which each key that has a meaning is written once, in its one plain
//! spelling.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ringwall_policy::{Billing, Inference, Models, Policy, Web, shown};

use super::fetch;
use super::grammar::{Grammar, Meaning, Needs, Variant, variant_for};
use super::json::Json;
use super::refusal::ModelRefusal;
use super::usage::Usage;

/// No model takes more input than this in one call.
const MAX_CONTEXT_TOKENS: u64 = 1_100_000;

/// A request that sets no limit is taken to have this one, which is the largest that models have.
const DEFAULT_OUTPUT_TOKENS: u64 = 128_000;

/// No provider counts more for one image.
const IMAGE_TOKENS: u64 = 50_000;

/// A provider adds instructions of its own, for tools above all. They are shorter than this.
const ADDED_TOKENS: u64 = 2_000;

/// A model's name is no longer than this.
const MAX_MODEL_BYTES: usize = 256;

/// An API has no more fields that choose a tier.
const MAX_TIERS: usize = 3;

/// A record lists this many of a request's web tools and hosts.
const MAX_LISTED: usize = 32;

/// A model with one of these in its name reaches the web, or has tools, without being asked.
const BROWSING_MARKS: [&str; 6] =
    ["search", ":online", "sonar", "compound", "@preset", "openrouter/"];

/// These tiers cost the model's plain price, or less.
const PLAIN_TIERS: [&str; 7] =
    ["auto", "default", "standard", "standard_only", "global", "flex", "unspecified"];

/// A call that has passed asks for this.
#[derive(Debug, Default)]
pub(crate) struct Asked {
    /// The message only interrupts a reply on the same WebSocket.
    pub(crate) is_interruption: bool,
    /// An interruption has no model, and a count of tokens need not have one.
    pub(crate) model: Option<String>,
    pub(crate) tiers: BTreeSet<String>,
    /// These are the web tools, and the hosts that the provider would fetch from.
    pub(crate) web: BTreeSet<String>,
    pub(crate) is_streamed: bool,
    /// The request holds this much input at most. A token is never less than a byte of text.
    input_tokens: u64,
    /// The request refers to this many things that the provider has stored.
    references: u64,
    output_limit: Option<u64>,
    pub(super) copies: u64,
    searches: u64,
}

struct Judge<'a> {
    policy: &'a Policy,
    models: &'a Models,
    grammar: &'static Grammar,
    asked: Asked,
    /// The fields that have been read limit the tool in which they stand to a search.
    is_limited: bool,
}

/// This is the path from the top of a body to one value.
struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    key: &'a str,
}

type Judged<T = ()> = Result<T, ModelRefusal>;

pub(crate) fn judge(
    policy: &Policy,
    models: &Models,
    route: &Inference,
    body: &[u8],
) -> Judged<Asked> {
    let unreadable =
        |error| ModelRefusal::Unreadable(format!("its body is not plain JSON: {error}"));
    let request = Json::parse(body).map_err(unreadable)?;
    let asked = Asked {
        is_interruption: route.is_streamed
            && request.get("type").text() == Some("response.interrupt"),
        is_streamed: route.is_streamed,
        input_tokens: body.len() as u64 + ADDED_TOKENS,
        copies: 1,
        ..Asked::default()
    };
    let mut judge =
        Judge { policy, models, grammar: Grammar::of(route.dialect), asked, is_limited: false };
    if let Some(model) = &route.model {
        judge.model(model)?;
    }
    let top = Place { parent: None, key: "" };
    let shape = if route.billing == Billing::Searches { "search" } else { "request" };
    judge.object(shape, &request, &top)?;
    let needs_model = route.billing != Billing::Free && !judge.asked.is_interruption;
    if needs_model && judge.asked.model.is_none() {
        return Err(ModelRefusal::Unreadable("it names no model".to_owned()));
    }
    Ok(judge.asked)
}

impl Judge<'_> {
    fn shape(&mut self, shape: &str, value: &Json, place: &Place) -> Judged {
        let takes_text = || self.grammar.shapes()[shape].iter().any(|variant| variant.takes_text);
        match value {
            Json::List(members) => {
                let was_limited = self.is_limited;
                members.iter().try_for_each(|one| self.shape(shape, one, place))?;
                // A provider could take any one member, so none of them limits the tool around them.
                if self.is_limited == was_limited {
                    Ok(())
                } else {
                    Err(place.has("a list of limits"))
                }
            }
            Json::Text(_) if takes_text() => Ok(()),
            _ => self.object(shape, value, place),
        }
    }

    fn object(&mut self, shape: &str, object: &Json, place: &Place) -> Judged {
        let Json::Object(fields) = object else { return Err(place.has("no object")) };
        let fields = self.spelled_once(fields, place)?;
        let kind = match object.get("type") {
            Json::Null => "",
            kind => kind.text().ok_or_else(|| place.has("a type that is not text"))?,
        };
        let Some(variant) = variant_for(&self.grammar.shapes()[shape], kind) else {
            return self.unknown(kind, format!("the type \"{}\" in {place}", shown(kind)));
        };
        // Only a tool's own fields can limit it, and not those of an object beside or around it.
        let around = variant.needs.map(|_| std::mem::take(&mut self.is_limited));
        for (key, value) in fields {
            if *value != Json::Null && (key != "type" || variant.types.is_empty()) {
                self.field(variant, value, &Place { parent: Some(place), key: &key })?;
            }
        }
        let Some((needs, around)) = variant.needs.zip(around) else { return Ok(()) };
        let web = match (needs, std::mem::replace(&mut self.is_limited, around)) {
            (Needs::Any, false) => Web::Any,
            _ => Web::Search,
        };
        self.web(
            web,
            [kind, place.key, shape].into_iter().find(|name| !name.is_empty()).unwrap_or(shape),
        )
    }

    /// Returns the fields under the grammar's spelling of their keys.
    fn spelled_once<'j>(
        &self,
        fields: &'j [(Cow<str>, Json)],
        place: &Place,
    ) -> Judged<Vec<(Cow<'j, str>, &'j Json<'j>)>> {
        let mut spelled = Vec::with_capacity(fields.len());
        for (key, value) in fields {
            let Cow::Borrowed(key) = key else { return Err(place.has("a key with an escape")) };
            let is_snake = self.grammar.is_camel_case && key.contains('_');
            spelled.push((if is_snake { camel_case(key).into() } else { Cow::from(*key) }, value));
        }
        spelled.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        match spelled.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(place.has(&format!("the key \"{}\" twice", shown(&pair[0].0)))),
            None => Ok(spelled),
        }
    }

    fn field(&mut self, variant: &Variant, value: &Json, place: &Place) -> Judged {
        let lists = |keys: &[String]| keys.iter().any(|key| key == place.key);
        let is_plain = |value: &Json| !matches!(value, Json::List(_) | Json::Object(_));
        if let Some(meaning) = variant.fields.get(place.key) {
            self.meaning(meaning, value, place)
        } else if lists(&variant.text) {
            let is_list = matches!(value, Json::List(members) if members.iter().all(is_plain));
            if is_list || is_plain(value) { Ok(()) } else { Err(place.has("more than text")) }
        } else if lists(&variant.data) || variant.is_open && is_harmless(place.key, value) {
            Ok(())
        } else {
            self.unknown(place.key, place.to_string())
        }
    }

    fn meaning(&mut self, meaning: &Meaning, value: &Json, place: &Place) -> Judged {
        let text = || value.text().ok_or_else(|| place.has("no text"));
        let number = || match value {
            Json::Number(_) => Ok(value.count()),
            _ => Err(place.has("no number")),
        };
        let asked = &mut self.asked;
        match meaning {
            Meaning::Shape(shape) => self.shape(shape, value, place)?,
            Meaning::Model => self.model(text()?)?,
            Meaning::Tier if PLAIN_TIERS.contains(&text()?) => {}
            Meaning::Tier if asked.tiers.len() >= MAX_TIERS => {
                return Err(place.has("one tier too many"));
            }
            Meaning::Tier => drop(asked.tiers.insert(shown(text()?))),
            Meaning::OutputLimit => {
                // Local servers take a limit below 1 for none.
                let limit = Some(number()?).filter(|&limit| limit > 0);
                asked.output_limit = asked.output_limit.max(limit.or(Some(DEFAULT_OUTPUT_TOKENS)));
            }
            Meaning::Copies => asked.copies = asked.copies.max(number()?),
            Meaning::Stream => asked.is_streamed |= *value == Json::Bool(true),
            Meaning::Earlier => asked.references += 1,
            Meaning::Searches => asked.searches += value.members().len() as u64,
            Meaning::Image => self.media(text()?, IMAGE_TOKENS, is_base64(text()?))?,
            Meaning::Document => self.media(text()?, MAX_CONTEXT_TOKENS, is_base64(text()?))?,
            Meaning::ImageUrl => self.media(text()?, IMAGE_TOKENS, false)?,
            Meaning::DocumentUrl => self.media(text()?, MAX_CONTEXT_TOKENS, false)?,
            Meaning::AnyWeb if matches!(value, Json::List(members) if members.is_empty()) => {}
            Meaning::AnyWeb => self.web(Web::Any, place.key)?,
            Meaning::Live => self.is_limited |= *value == Json::Bool(false),
            Meaning::Domains => {
                let is_open = |domain: &Json| {
                    domain.text().is_some_and(|domain| fetch::opens_domain(self.policy, domain))
                };
                let domains = value.members();
                self.is_limited |= !domains.is_empty() && domains.iter().all(is_open);
            }
            Meaning::Refused if *value == Json::Bool(false) => {}
            Meaning::Refused => self.unknown(place.key, place.to_string())?,
        }
        Ok(())
    }

    fn model(&mut self, model: &str) -> Judged {
        let model = model.strip_prefix("models/").unwrap_or(model);
        // A gateway may call each model of a list.
        let is_in_name = |byte: u8| byte.is_ascii_graphic() && byte != b',';
        if model.len() > MAX_MODEL_BYTES || !model.bytes().all(is_in_name) {
            return Err(ModelRefusal::Unreadable(format!("{} is no model's name", shown(model))));
        } else if self.asked.model.replace(model.to_owned()).is_some_and(|other| other != model) {
            return Err(ModelRefusal::Unreadable("it names two models".to_owned()));
        } else if !self.models.allows(model) {
            return Err(ModelRefusal::Model(shown(model)));
        }
        let lower = model.to_ascii_lowercase();
        let browses = BROWSING_MARKS.iter().any(|mark| lower.contains(mark));
        if browses && !self.is_passed(model) { self.web(Web::Any, model) } else { Ok(()) }
    }

    /// Counts an image or a document as `tokens`. Whatever is not inline is taken for a URL, since
    /// some servers fetch one from a field that is meant for data.
    fn media(&mut self, text: &str, tokens: u64, is_inline: bool) -> Judged {
        let input = &mut self.asked.input_tokens;
        *input = input.saturating_sub(text.len() as u64) + tokens;
        let data = text.strip_prefix("data:").and_then(|rest| rest.split_once(','));
        // Gateways have taken text with `http://` anywhere in it for a URL.
        if is_inline || data.is_some_and(|(kind, data)| !kind.contains(':') && is_base64(data)) {
            return Ok(());
        }
        let fetched = match (fetch::check_url(self.policy, text), self.models.web) {
            (Ok(host), Web::Search | Web::Any) => host.to_string(),
            (Ok(host), Web::None) => return self.web(Web::Search, &format!("a URL at {host}")),
            (Err(ModelRefusal::Fetch { url, .. }), Web::Any) => url,
            (Err(refusal), _) => return Err(refusal),
        };
        self.list(fetched);
        Ok(())
    }

    fn web(&mut self, needs: Web, what: &str) -> Judged {
        if needs > self.models.web {
            let does = match needs {
                Web::Any => "reach hosts that the policy may refuse",
                _ => "use the web",
            };
            return Err(ModelRefusal::Web { what: shown(what), does, needs: needs.name() });
        }
        self.list(shown(what));
        Ok(())
    }

    fn list(&mut self, name: String) {
        if self.asked.web.len() < MAX_LISTED {
            self.asked.web.insert(name);
        }
    }

    fn unknown(&self, name: &str, place: String) -> Judged {
        match self.is_passed(name) {
            true => Ok(()),
            false => Err(ModelRefusal::Unknown { place, name: shown(name) }),
        }
    }

    fn is_passed(&self, name: &str) -> bool {
        self.models.pass.iter().any(|own| own == name)
    }
}

impl Asked {
    /// Returns the most that the call can use. `largest_context` is that of any earlier call, and
    /// `with_tools` counts what the provider's own tools may add to the input.
    pub(crate) fn most(&self, billing: Billing, largest_context: u64, with_tools: bool) -> Usage {
        let earlier = self.references.saturating_mul(largest_context).min(MAX_CONTEXT_TOKENS);
        let added = if with_tools && !self.web.is_empty() { MAX_CONTEXT_TOKENS } else { 0 };
        let output = self.output_limit.unwrap_or(DEFAULT_OUTPUT_TOKENS).saturating_mul(self.copies);
        match billing {
            Billing::Tokens => Usage {
                input: self.input_tokens.saturating_add(earlier + added).min(MAX_CONTEXT_TOKENS),
                output,
                ..Usage::default()
            },
            Billing::Searches => Usage { searches: self.searches.max(1), ..Usage::default() },
            Billing::Free => Usage::default(),
        }
    }
}

/// Says whether an unknown field can be no other spelling of a known one, and can name no host.
fn is_harmless(key: &str, value: &Json) -> bool {
    let is_plain_key = key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    is_plain_key
        && match value {
            Json::Null | Json::Bool(_) | Json::Number(_) => true,
            Json::Text(text) => is_base64(text) && !text.starts_with('/'),
            Json::List(members) => members.is_empty(),
            // An empty object is how several APIs switch a tool on.
            Json::Object(_) => false,
        }
}

/// Says whether `text` has only characters of either base64 alphabet, and white space. It then has
/// no dot or colon, and so no URL.
fn is_base64(text: &str) -> bool {
    let is_foreign = |byte: u8| !byte.is_ascii() | matches!(byte, b'.' | b':' | b'%' | b'\\');
    // A fold has no early exit, so the compiler can check many bytes at once.
    !text.bytes().fold(false, |found, byte| found | is_foreign(byte))
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.push(letters.next().map_or('_', |first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}

impl Place<'_> {
    fn has(&self, fault: &str) -> ModelRefusal {
        ModelRefusal::Unreadable(format!("{self} has {fault}"))
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.parent {
            None => f.write_str("the body"),
            Some(Place { parent: None, .. }) => f.write_str(&shown(self.key)),
            Some(parent) => write!(f, "{parent}.{}", shown(self.key)),
        }
    }
}
