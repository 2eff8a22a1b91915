//! This module runs one command in a sandbox, under limits on its time, its silence and its output.

use std::time::Duration;

use anyhow::{Result, bail};
use humantime::format_duration;
use ringwall_sandbox::engine::{Chunk, Command, Process};
use tokio::time::{Instant, timeout};

use super::allowance::TimeLimits;
use super::{RunningStep, StepFailed};
use crate::harness::{Activity, Launch};
use crate::pipeline::Halts;
use crate::store::Cause;

/// This is some ten times the output of a long step with many screenshots.
const MAX_PRINTED_BYTES: usize = 128 << 20;

/// A long step makes some hundred tool calls. Activity beyond this count is not kept.
const MAX_ACTIVITIES: usize = 5000;

pub(super) fn of(launch: &Launch, input: &str) -> Command {
    Command { arguments: launch.command.clone(), env: launch.env.clone(), input: input.into() }
}

/// Reads `process` to its end, and returns its exit code. `read` turns its output into activity. After
/// an error the command still runs, so the caller must end the sandbox.
pub(super) async fn follow(
    step: &RunningStep<'_>,
    halts: Halts<'_>,
    mut process: Box<dyn Process>,
    limits: &TimeLimits,
    mut read: impl FnMut(Chunk) -> Result<Vec<Activity>>,
) -> Result<u8> {
    let started = Instant::now();
    // The time that the harness has spent on rate limits does not count.
    let mut excused = Duration::ZERO;
    let mut printed = 0;
    let mut kept = 0;
    let late = || StepFailed(Cause::Time, format!("it reached {}, and was stopped", limits.name));
    let followed = async {
        let mut pause = Duration::ZERO;
        loop {
            let left = (limits.time + excused).checked_sub(started.elapsed()).ok_or_else(late)?;
            let patience = limits.silence.map_or(left, |silence| left.min(silence + pause));
            let chunk = match timeout(patience, process.output()).await {
                Ok(chunk) => chunk?,
                Err(_) if patience == left => bail!(late()),
                Err(_) => {
                    let reason =
                        format!("it was silent for {}, and was stopped", format_duration(patience));
                    bail!(StepFailed(Cause::Silence, reason));
                }
            };
            let Some(chunk) = chunk else {
                let code = timeout(left, process.exit_code()).await;
                return code.map_err(|_| late())?;
            };
            let (Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = &chunk;
            printed += bytes.len();
            if printed > MAX_PRINTED_BYTES {
                let reason = format!(
                    "it printed more than {} MiB, and was stopped",
                    MAX_PRINTED_BYTES >> 20
                );
                bail!(StepFailed(Cause::Output, reason));
            }
            pause = Duration::ZERO;
            for activity in read(chunk)? {
                // Only the agent says how long the delay is, so it may at most double the
                // step's time.
                if let Activity::Retry { rate_limited: true, delay_ms: Some(delay), .. } = activity
                {
                    pause = Duration::from_millis(delay).min(limits.time);
                    excused = (excused + pause).min(limits.time);
                }
                kept += 1;
                if kept <= MAX_ACTIVITIES && !process.is_replaying() {
                    step.record_activity(activity)?;
                }
            }
        }
    };
    halts.unless_halted(followed).await
}
