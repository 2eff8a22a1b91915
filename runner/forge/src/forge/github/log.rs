//! This module finds the part of a GitHub Actions job's log that shows why the job failed.

use jiff::Timestamp;

const ERROR: &str = "##[error]";

/// The runner writes this before each step that it runs after the job's own.
const CLEANUP: &str = "Post job cleanup.";

/// Returns the log up to the last error of the job's own steps, without the time of each line.
/// What follows that error is the output of post steps and of service containers.
pub(super) fn up_to_failure(log: &str) -> String {
    let lines: Vec<_> = log.trim_start_matches('\u{feff}').lines().map(without_time).collect();
    let is_error = |line: &&str| line.starts_with(ERROR);
    let Some(first) = lines.iter().position(is_error) else { return lines.join("\n") };
    let own = lines[first..].iter().take_while(|line| **line != CLEANUP).count();
    let last = lines[..first + own].iter().rposition(is_error).unwrap_or(first);
    lines[..=last].join("\n")
}

fn without_time(line: &str) -> &str {
    let timed = line.split_once(' ').filter(|(time, _)| time.parse::<Timestamp>().is_ok());
    timed.map_or(line, |(_, text)| text)
}
