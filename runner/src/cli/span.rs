//! This module parses the flags that limit a command to a period or a project.

use jiff::Timestamp;
use ringwall_base::project::Project;
use ringwall_work::store::analysis::Span;

/// These flags choose the runs that a command covers.
#[derive(clap::Args)]
pub(super) struct SpanFlags {
    /// Only what happened since this long ago, or since this time
    #[arg(long, value_name = "7d|2026-01-31", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Every project, not only this one
    #[arg(long, short)]
    all_projects: bool,
}

impl SpanFlags {
    pub(super) fn span<'a>(&self, project: &'a Project) -> Span<'a> {
        Span { project: Some(project.key()).filter(|_| !self.all_projects), since: self.since }
    }
}

/// Parses a time, or a duration before now. A date alone means the start of that day in UTC, which
/// is the log's time zone.
pub(super) fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = humantime::parse_duration(text).ok();
    ago.and_then(|ago| Timestamp::now().checked_sub(ago).ok())
        .or_else(|| text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok())
        .ok_or(
            "write a time ago, as in 2h; a date; or a time with its zone, as in 2026-01-31T09:00Z",
        )
}
