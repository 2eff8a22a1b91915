//! One command in a sandbox, under limits on its time, its silence and its output.

use std::time::Duration;

use anyhow::{Result, bail};
use humantime::format_duration;
use ringwall_sandbox::Sandbox;
use ringwall_sandbox::engine::{Chunk, Command};
use tokio::time::{Instant, timeout};

use super::step::{Failed, Turn};
use crate::harness::{Activity, Decoder, Launch};
use crate::store::{Cause, Event};

/// Some ten times the stream of a long step with many screenshots.
const MAX_PRINTED_BYTES: usize = 128 << 20;

/// A long step makes some hundred tool calls. Later activity is not kept.
const MAX_ACTIVITIES: usize = 5000;

pub(super) struct Limits {
    pub(super) time: Duration,
    /// Which key set `time`.
    pub(super) key: &'static str,
    pub(super) silence: Option<Duration>,
}

impl Turn<'_> {
    /// The time that is left to this step, given its own limit and the run's.
    pub(super) fn limits(&self, own: Option<Duration>) -> Result<Limits> {
        let (context, progress) = (&self.run.batch.context, self.run.log.progress());
        let (pipeline, role) =
            (context.pipeline(), context.policy().work.roles.get(&self.start.stage.role));
        let left = |limit: Duration, used: f64| limit.saturating_sub(Duration::from_secs_f64(used));
        let gates = progress.steps.iter().flat_map(|step| &step.report).flat_map(|it| &it.gates);
        let used = progress.steps.iter().map(|step| step.seconds).chain(gates.map(|it| it.seconds));
        let step = own.or(role.and_then(|role| role.time)).unwrap_or(pipeline.step_time);
        let (time, key) = (left(step, self.step()?.seconds), "the step's time limit")
            .min((left(pipeline.run_time, used.sum::<f64>().abs()), "`run_time`"));
        if time.is_zero() {
            bail!(Failed(Cause::Time, format!("it reached {key}")));
        }
        let silence = role.and_then(|role| role.silence).unwrap_or(pipeline.step_silence);
        Ok(Limits { time, key, silence: Some(silence) })
    }

    /// After a command has failed: fails with the cause, if the machine is to blame.
    pub(super) async fn check_machine(&self, sandbox: &Sandbox) -> Result<()> {
        self.run.halts().unless_halted(sandbox.check_machine()).await
    }

    /// Records the last lines of a command, which it did not end.
    pub(super) fn record_rest(&self, decoder: &mut Decoder) -> Result<()> {
        let record =
            |activity| self.run.log.record(Event::Activity { step: self.start.step, activity });
        decoder.rest().into_iter().try_for_each(record)
    }

    /// Runs `launch` and gives its exit code. After an error it still runs: end the sandbox.
    pub(super) async fn watch(
        &self,
        sandbox: &Sandbox,
        launch: &Launch,
        input: &str,
        limits: &Limits,
        mut read: impl FnMut(Chunk) -> Result<Vec<Activity>>,
    ) -> Result<u8> {
        let command = Command {
            arguments: launch.command.clone(),
            env: launch.env.clone(),
            input: input.into(),
        };
        let mut process = sandbox.run(command).await?;
        let (started, mut excused, mut printed, mut kept) = (Instant::now(), Duration::ZERO, 0, 0);
        let late = || Failed(Cause::Time, format!("it reached {}, and was stopped", limits.key));
        let watched = async {
            let mut pause = Duration::ZERO;
            loop {
                let left =
                    (limits.time + excused).checked_sub(started.elapsed()).ok_or_else(late)?;
                let patience = limits.silence.map_or(left, |silence| left.min(silence + pause));
                let chunk = match timeout(patience, process.output()).await {
                    Ok(chunk) => chunk?,
                    Err(_) if patience == left => bail!(late()),
                    Err(_) => {
                        let reason = format!(
                            "it was silent for {}, and was stopped",
                            format_duration(patience)
                        );
                        bail!(Failed(Cause::Silence, reason));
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
                    bail!(Failed(Cause::Output, reason));
                }
                pause = Duration::ZERO;
                for activity in read(chunk)? {
                    // The delay is the agent's word, so it can at most double the step's time.
                    if let Activity::Retry { rate_limited: true, delay_ms: Some(delay), .. } =
                        activity
                    {
                        pause = Duration::from_millis(delay).min(limits.time);
                        excused = (excused + pause).min(limits.time);
                    }
                    kept += 1;
                    if kept <= MAX_ACTIVITIES {
                        self.run.log.record(Event::Activity { step: self.start.step, activity })?;
                    }
                }
            }
        };
        self.run.halts().unless_halted(watched).await
    }
}
