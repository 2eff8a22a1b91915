//! This module adds up the tokens and the money that harnesses report, and that proxies measure.

use std::ops::Add;

use ringwall_sandbox::audit::Spent;
use serde::{Deserialize, Serialize};

/// Usage is what a harness has spent. A figure that nobody reported is unknown, and not zero.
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

impl Usage {
    /// Returns what the proxy measured, in place of this report of a harness. The report counts only
    /// where the proxy saw no call, or lacked a price.
    pub fn measured_as(self, spent: &Spent) -> Usage {
        if spent.calls == 0 {
            return self;
        }
        let tokens = Tokens {
            input: spent.input_tokens,
            cached: spent.cached_tokens,
            output: spent.output_tokens,
        };
        let priced = (spent.unpriced_calls < spent.calls).then(|| spent.dollars());
        let reported = self.cost.filter(|_| spent.unpriced_calls > 0);
        Usage { tokens: Some(tokens), cost: priced.into_iter().chain(reported).reduce(f64::max) }
    }

    /// Returns how much more this is than `counted`.
    pub fn beyond(self, counted: Usage) -> Usage {
        let before = counted.tokens.unwrap_or_default();
        let tokens = self.tokens.map(|all| Tokens {
            input: all.input.saturating_sub(before.input),
            cached: all.cached.saturating_sub(before.cached),
            output: all.output.saturating_sub(before.output),
        });
        let cost = self.cost.map(|all| all - counted.cost.unwrap_or(0.0));
        // A proxy counts in millionths of a dollar, so less is only the rounding of a sum.
        Usage {
            tokens: tokens.filter(|more| *more != Tokens::default()),
            cost: cost.filter(|more| *more > 5e-7),
        }
    }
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
