//! This module reads tokens and addresses from the environment.

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use url::Url;

/// Returns a variable's value, without the spaces and line end that pasting can add.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads a variable that holds the address of a server that will be sent a token. The address must
/// use HTTPS or be on loopback, and is returned with a final slash.
pub fn address(name: &str) -> Result<Option<Url>> {
    let Some(value) = variable(name) else { return Ok(None) };
    let scheme = if value.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}/", value.trim_end_matches('/'))).ok();
    let wrong = || Failure::usage(format!("{name} is not an https:// address"));
    url.filter(ringwall_base::https::is_private).map(Some).with_context(wrong)
}
