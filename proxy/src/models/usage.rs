//! Reads the usage that each API reports.

use ringwall_policy::Api;

use super::json::Json;

/// Each token is in exactly one of these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) input: u64,
    /// These tokens were read from a cache.
    pub(crate) cached: u64,
    /// These tokens were written to a cache for the usual time, and for the longer time.
    pub(crate) written: u64,
    pub(crate) written_long: u64,
    pub(crate) output: u64,
    pub(crate) searches: u64,
}

impl Usage {
    /// Returns the usage in one event or one whole reply, if it has any.
    pub(super) fn in_event(api: Api, event: &Json) -> Option<Self> {
        let key = if api == Api::Gemini { "usageMetadata" } else { "usage" };
        let holders = [event, event.get("message"), event.get("response")];
        let usage = holders.into_iter().map(|holder| holder.get(key));
        let usage = usage.into_iter().find(|usage| matches!(usage, Json::Object(_)))?;
        Some(match api {
            Api::Anthropic => {
                // The figures at the top leave out a compaction, which only the iterations show.
                let iterations = usage.get("iterations").members().iter().map(Self::of_anthropic);
                let sum =
                    iterations.fold(Self::default(), |sum, one| sum.zip(one, u64::saturating_add));
                Self::of_anthropic(usage).zip(sum, u64::max)
            }
            Api::OpenAi => Self::of_openai(usage),
            Api::Gemini => Self::of_gemini(usage),
        })
    }

    /// Takes in a later report. Anthropic's may leave out any figure that has not changed.
    pub(super) fn updated(self, api: Api, later: Self) -> Self {
        match api {
            Api::OpenAi | Api::Gemini if later.all_input() > 0 => later,
            _ => {
                // Only the first report says for how long the input was written to the cache.
                let written = later.written.saturating_sub(match later.written_long {
                    0 => self.written_long,
                    _ => 0,
                });
                self.zip(Self { written, ..later }, |old, new| if new > 0 { new } else { old })
            }
        }
    }

    pub(crate) fn all_input(self) -> u64 {
        [self.cached, self.written, self.written_long]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    pub(crate) fn tokens(self) -> u64 {
        self.all_input().saturating_add(self.output)
    }

    fn of_anthropic(usage: &Json) -> Self {
        let written_long = usage.get("cache_creation").get("ephemeral_1h_input_tokens").count();
        Self {
            input: usage.get("input_tokens").count(),
            cached: usage.get("cache_read_input_tokens").count(),
            written: usage.get("cache_creation_input_tokens").count().saturating_sub(written_long),
            written_long,
            output: usage.get("output_tokens").count(),
            searches: usage.get("server_tool_use").get("web_search_requests").count(),
        }
    }

    /// Responses and Chat Completions have the same figures under different names.
    fn of_openai(usage: &Json) -> Self {
        let either = |one, other| usage.get(one).count().max(usage.get(other).count());
        let details = ["input_tokens_details", "prompt_tokens_details"].map(|key| usage.get(key));
        let detail = |key: &'static str| details.map(|details| details.get(key)).into_iter();
        let most = |key| detail(key).map(Json::count).max().unwrap_or(0);
        let input = either("input_tokens", "prompt_tokens");
        let cached = most("cached_tokens");
        let written = most("cache_write_tokens");
        let long =
            detail("cache_write_tokens_details").map(|by_time| by_time.get("ttl_12h_tokens"));
        let written_long = long.map(Json::count).max().unwrap_or(0).min(written);
        // Some gateways count thinking only in the total.
        let rest = usage.get("total_tokens").count().saturating_sub(input);
        Self {
            input: input.saturating_sub(cached).saturating_sub(written),
            cached,
            written: written - written_long,
            written_long,
            output: either("output_tokens", "completion_tokens").max(rest),
            searches: 0,
        }
    }

    fn of_gemini(usage: &Json) -> Self {
        let sum = |one, other| usage.get(one).count().saturating_add(usage.get(other).count());
        let cached = usage.get("cachedContentTokenCount").count();
        Self {
            input: sum("promptTokenCount", "toolUsePromptTokenCount").saturating_sub(cached),
            cached,
            output: sum("candidatesTokenCount", "thoughtsTokenCount"),
            ..Self::default()
        }
    }

    fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            cached: join(self.cached, other.cached),
            written: join(self.written, other.written),
            written_long: join(self.written_long, other.written_long),
            output: join(self.output, other.output),
            searches: join(self.searches, other.searches),
        }
    }
}
