//! Turns usage into money, in whole millionths of a US dollar.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ringwall_policy::{Models, Price};
use serde::Deserialize;

use super::judge::Asked;
use super::usage::Usage;

const MILLION: u128 = 1_000_000;

/// Anthropic and OpenAI take this many dollars for a thousand searches.
const USUAL_SEARCHES: f64 = 10.0;

/// The dollars for a million tokens, in the order of the counts of [`Usage`].
type Rates = [f64; 5];

/// This is what one model costs. `prices.toml` explains the fields.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tariff {
    rates: Rates,
    long: Option<(u64, Rates)>,
    searches: Option<f64>,
}

static KNOWN: LazyLock<BTreeMap<String, Tariff>> =
    LazyLock::new(|| toml_edit::de::from_str(include_str!("prices.toml")).expect("valid prices"));

pub(crate) fn microdollars(dollars: f64) -> u64 {
    (dollars * MILLION as f64).round() as u64
}

impl Tariff {
    /// Finds the price of what was `asked`. The error is the name under which a policy can give one.
    pub(crate) fn of(models: &Models, asked: &Asked) -> Result<Self, String> {
        let model = asked.model.as_deref().unwrap_or_default();
        let tiers: String = asked.tiers.iter().map(|tier| format!(" ({tier})")).collect();
        let [exact, usual] = [model, &usual_name(model)].map(|name| format!("{name}{tiers}"));
        let known = KNOWN.get(&exact.replace('.', "-")).or_else(|| KNOWN.get(&usual)).copied();
        match models.prices.get(&exact) {
            Some(&Price { input, output, cached, cache_write }) => {
                let written = cache_write.unwrap_or(input);
                let rates = [input, cached.unwrap_or(input), written, written, output];
                Ok(Self { rates, long: None, ..known.unwrap_or_default() })
            }
            None => known.ok_or(exact),
        }
    }

    /// Returns the cost, rounded up.
    pub(crate) fn cost(&self, usage: Usage) -> u64 {
        let long = self.long.filter(|&(start, _)| usage.all_input() > start);
        let rates = long.map_or(self.rates, |(_, rates)| rates);
        let Usage { input, cached, written, written_long, output, searches } = usage;
        let counts = [input, cached, written, written_long, output, searches];
        let rates = rates
            .into_iter()
            .chain([self.searches.unwrap_or(USUAL_SEARCHES) * 1000.0])
            .map(microdollars);
        let parts =
            counts.into_iter().zip(rates).map(|(count, rate)| u128::from(count) * u128::from(rate));
        parts.fold(0, u128::saturating_add).div_ceil(MILLION).try_into().unwrap_or(u64::MAX)
    }

    /// Returns the cost of `usage` if all of its input turned out to be of the dearest kind.
    pub(crate) fn most_cost(&self, usage: Usage) -> u64 {
        self.cost(usage).max(self.cost(Usage { input: 0, written_long: usage.input, ..usage }))
    }
}

/// Returns a name without its vendor and its date, and with a hyphen for each dot.
fn usual_name(model: &str) -> String {
    let vendors = ["anthropic/", "openai/", "google/"];
    let name = vendors.iter().find_map(|vendor| model.strip_prefix(vendor)).unwrap_or(model);
    let mut name = name.strip_suffix("-latest").unwrap_or(name).replace('.', "-");
    let shape = name.replace(|letter: char| letter.is_ascii_digit(), "0");
    let dates = ["-00000000", "@00000000", "-0000-00-00"];
    name.truncate(dates.iter().find_map(|date| shape.strip_suffix(date)).unwrap_or(&shape).len());
    name
}
