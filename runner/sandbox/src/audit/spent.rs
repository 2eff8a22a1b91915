//! This module adds up what an audit log charges for calls to models.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use ringwall_protocol::audit::{BUDGET_REASON, Record, Spend};
use serde::{Deserialize, Serialize};

use super::AuditReader;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    pub calls: u64,
    /// This count leaves out the tokens that were read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// This is the cost of the calls that have a price, in millionths of a US dollar.
    pub microdollars: u64,
    pub unpriced_calls: u64,
    /// The replies of this many calls did not give their whole usage.
    pub estimated_calls: u64,
    /// A call was refused in these words, since a limit on spending was reached.
    pub limit_reached: Option<String>,
}

impl Spent {
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = AuditReader::open(path);
        let mut spent = Self::default();
        while let Some(record) = reader.next_record()? {
            spent.add(&record);
        }
        Ok(spent)
    }

    pub fn add(&mut self, record: &Record) {
        if let Some(spend) = record.spend() {
            self.add_call(spend);
        } else if let Some(refusal) =
            record.decision().filter(|refusal| refusal.reason == BUDGET_REASON)
        {
            self.limit_reached = refusal.detail.clone().or(self.limit_reached.take());
        }
    }

    pub fn add_call(&mut self, spend: &Spend) {
        for (total, more) in [
            (&mut self.calls, 1),
            (&mut self.input_tokens, spend.input_tokens),
            (&mut self.cached_tokens, spend.cached_tokens),
            (&mut self.output_tokens, spend.output_tokens),
            (&mut self.microdollars, spend.microdollars.unwrap_or(0)),
            (&mut self.unpriced_calls, spend.microdollars.is_none().into()),
            (&mut self.estimated_calls, spend.estimated.into()),
        ] {
            *total = total.saturating_add(more);
        }
    }

    /// Returns this, unless no call is on record.
    pub fn if_any(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    pub fn dollars(&self) -> f64 {
        self.microdollars as f64 / 1e6
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, cached_tokens, output_tokens, unpriced_calls, estimated_calls, .. } =
            self;
        let places = if self.dollars() < 1.0 { 4 } else { 2 };
        match unpriced_calls {
            0 => write!(f, "${:.places$}", self.dollars())?,
            all if all == calls => f.write_str("an unknown cost")?,
            _ => write!(f, "at least ${:.places$}", self.dollars())?,
        }
        let input = self.input_tokens.saturating_add(*cached_tokens);
        let plural = if *calls == 1 { "" } else { "s" };
        write!(
            f,
            " for {calls} call{plural}, {input} tokens in ({cached_tokens} cached) and {output_tokens} out"
        )?;
        for (count, kind) in [(unpriced_calls, "with no price"), (estimated_calls, "estimated")] {
            if *count > 0 {
                write!(f, "; {count} {kind}")?;
            }
        }
        Ok(())
    }
}
