//! This module adds up the tokens and the money that harnesses report.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// Usage is what a harness says that it spent. A figure that it did not report is unknown, and not
/// zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: Option<Tokens>,
    /// The cost is in US dollars.
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// This count leaves out the tokens that were read from a cache.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        let tokens = self.tokens.into_iter().chain(other.tokens).reduce(|a, b| Tokens {
            input: a.input.saturating_add(b.input),
            cached: a.cached.saturating_add(b.cached),
            output: a.output.saturating_add(b.output),
        });
        Usage { tokens, cost: self.cost.into_iter().chain(other.cost).reduce(f64::add) }
    }
}
