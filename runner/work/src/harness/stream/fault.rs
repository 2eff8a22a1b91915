//! This module classifies the reasons why a harness gives no reply.

/// A fault says why a harness gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HarnessFault {
    Login(String),
    RateLimit(String),
    Budget,
    /// The provider answered with an error of its own, which may be temporary.
    Provider(String),
    Other(String),
}

impl HarnessFault {
    /// Classifies an error from the provider by its HTTP status.
    pub(super) fn from_provider(status: Option<u64>, message: String) -> HarnessFault {
        match status.or_else(|| status_in(&message)) {
            Some(401 | 403) => HarnessFault::Login(message),
            // Anthropic answers with 529 when it is overloaded.
            Some(429 | 529) => HarnessFault::RateLimit(message),
            Some(500..=599) => HarnessFault::Provider(message),
            _ => HarnessFault::Other(message),
        }
    }
}

/// Finds the HTTP status in an error message, since some harnesses give it only there.
pub(super) fn status_in(message: &str) -> Option<u64> {
    let lower = message.to_lowercase();
    [("401 unauthorized", 401), ("403 forbidden", 403), ("429 too many", 429)]
        .into_iter()
        .chain([("500 internal server", 500), ("502 bad gateway", 502)])
        .chain([("503 service unavailable", 503), ("504 gateway time", 504)])
        .chain([("rate limit", 429), ("usage limit", 429), ("not logged in", 401)])
        .find_map(|(phrase, status)| lower.contains(phrase).then_some(status))
}
