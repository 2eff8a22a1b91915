//! This module gets an outcome from an agent. It starts the harness as often as that takes, and no
//! more often than the policy allows.

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ringwall_base::excerpt::Tail;
use ringwall_base::state::write_whole;
use ringwall_policy::Detail;
use ringwall_sandbox::Plan;
use ringwall_sandbox::audit::Spent;
use ringwall_sandbox::engine::Chunk;

use super::allowance::{Budget, StepAllowance};
use super::{MAX_OUTPUT_BYTES, RunningStep, StepFailed, StepSandboxes, command, outcome};
use crate::harness::{Activity, Agent, Decoder, Ending, HarnessFault};
use crate::pipeline::status::notes;
use crate::pipeline::{ProjectContext, Roles};
use crate::role::{Brief, BriefSection};
use crate::store::{Cause, Event, Outcome};

/// Waits for a rate limit double from the first to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(15);

/// This is longer than the window of any subscription's session limit or daily limit.
const MOST_WAITING: Duration = Duration::from_hours(24);

/// This error ends a harness that would go on trying a key that was refused.
#[derive(Debug, thiserror::Error)]
#[error("the provider refused the key")]
struct KeyRefused;

/// The attempts of one step's agent, with the retries that they have used.
pub(super) struct Attempts<'a> {
    context: &'a ProjectContext,
    step: &'a RunningStep<'a>,
    sandboxes: StepSandboxes<'a>,
    allowance: StepAllowance<'a>,
    retries: u32,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(
        context: &'a ProjectContext,
        step: &'a RunningStep<'a>,
        sandboxes: StepSandboxes<'a>,
        allowance: StepAllowance<'a>,
    ) -> Attempts<'a> {
        Attempts { context, step, sandboxes, allowance, retries: 0 }
    }

    /// Returns the outcome that is already paid for, or else gets a new one.
    pub(super) async fn outcome(
        &mut self,
        agent: &Agent,
        plan: &Plan,
        mut brief: Brief,
    ) -> Result<Outcome> {
        if let Some(paid) = self.step.logged()?.outcome {
            return Ok(paid);
        }
        let mut wait = FIRST_WAIT;
        let mut waited = Duration::ZERO;
        let name = &agent.name;
        loop {
            let (ending, outcome) = self.launch(agent, plan, &brief.render()?).await?;
            match (ending.fault, outcome) {
                (None, Ok(outcome)) => return Ok(outcome),
                (None, Err(why)) if brief.earlier_reply.is_none() => {
                    self.step.refuse(format!("its answer has no outcome: {why:#}"))?;
                    let mut end = Tail::new(MAX_OUTPUT_BYTES);
                    end.push(ending.reply.as_bytes());
                    brief.earlier_reply =
                        Some(BriefSection { title: format!("{why:#}"), text: end.text() });
                }
                (None, Err(why)) => {
                    let kept = notes::reply_path(&self.step.folder, self.step.logged()?.launches);
                    let reason = format!(
                        "asked twice, it gave no outcome: {why:#}. Its reply is in {}",
                        kept.display()
                    );
                    bail!(StepFailed(Cause::NoOutcome, reason));
                }
                (Some(HarnessFault::RateLimit(_)), _) if waited < MOST_WAITING => {
                    self.sandboxes.halts.wait(&format!("the rate limit of {name}"), wait).await?;
                    waited += wait;
                    wait = LONGEST_WAIT.min(wait * 2);
                }
                (Some(HarnessFault::RateLimit(said)), _) => {
                    bail!(StepFailed(
                        Cause::RateLimit,
                        format!("{name} was still limited after a day: {said}")
                    ));
                }
                (Some(HarnessFault::Login(said)), _) => {
                    let fix =
                        how_to_renew(self.context.roles(), &self.step.start.stage.role, agent)
                            .await?;
                    bail!(StepFailed(
                        Cause::Login,
                        format!("the provider refused {name}: {said}; {fix}")
                    ));
                }
                (Some(HarnessFault::Budget), _) => {
                    bail!(over_budget(self.allowance.budget()?))
                }
                (Some(HarnessFault::Provider(said)), _) => {
                    let reason = format!("the provider of {name} failed: {said}");
                    self.retry(StepFailed(Cause::Provider, reason))?;
                }
                (Some(HarnessFault::Other(said)), _) => {
                    self.retry(StepFailed(Cause::Harness, format!("{name} failed: {said}")))?;
                }
            }
        }
    }

    /// Uses one retry, or fails the step if there is none.
    pub(super) fn retry(&mut self, failure: StepFailed) -> Result<()> {
        if self.retries >= self.context.pipeline().retries {
            bail!(failure);
        }
        self.retries += 1;
        self.step.refuse(failure.1)
    }

    /// Starts the harness once, in a sandbox of its own.
    async fn launch(
        &self,
        agent: &Agent,
        plan: &Plan,
        prompt: &str,
    ) -> Result<(Ending, Result<Outcome>)> {
        let limits = self.allowance.time(None)?;
        let budget = self.allowance.budget()?;
        if budget.is_some_and(|budget| budget.dollars <= 0.0) {
            bail!(over_budget(budget));
        }
        let launch = agent.unattended(budget.map(|budget| budget.dollars));
        let number = self.step.logged()?.launches + 1;
        if self.context.history.detail >= Detail::Standard {
            write_whole(&self.step.folder.join(format!("prompt-{number}.md")), prompt)?;
        }

        let mut plan = plan.clone();
        if let Some(Budget { dollars, .. }) = budget.filter(|_| plan.accepted.has_models()) {
            plan.edit_policy(move |policy| {
                policy["snapshot"]["step_budget"] = toml_edit::value(dollars)
            });
        }
        let running = self.sandboxes.start(&plan).await?;
        let mut decoder = Decoder::new(agent.kind());
        let mut session = None;
        let started = Instant::now();
        let read = |chunk| {
            let activities = match chunk {
                Chunk::Stdout(bytes) => decoder.stdout(&bytes),
                Chunk::Stderr(bytes) => decoder.stderr(&bytes),
            };
            for activity in &activities {
                if let Activity::Session { id, .. } = activity {
                    session = Some(id.clone());
                }
            }
            if decoder.key_is_refused() {
                bail!(KeyRefused);
            }
            match (decoder.usage().cost, budget) {
                (Some(cost), Some(left)) if cost > left.dollars && !decoder.has_answered() => {
                    bail!(over_budget(budget))
                }
                _ => Ok(activities),
            }
        };
        let code = async {
            let process =
                running.sandbox.run_adoptably(command::of(&launch, prompt), number).await?;
            command::follow(self.step, self.sandboxes.halts, process, &limits, read).await
        };
        let code = code.await;
        let seconds = started.elapsed().as_secs_f64();
        let ending = decoder.finish(*code.as_ref().unwrap_or(&u8::MAX));
        let outcome = outcome::parse(&ending.reply);

        // The answer goes into the log before anything else can go wrong.
        // A log that cannot be read fails the step when its sandbox is stopped.
        let spent = Spent::read(&running.sandbox.folder().audit_path()).unwrap_or_default();
        let usage = decoder.usage().measured_as(&spent);
        let noted = write_whole(&notes::reply_path(&self.step.folder, number), &ending.reply).and(
            self.step.log.record(Event::Paid {
                step: self.step.start.step,
                usage,
                seconds,
                session,
                outcome: outcome.as_ref().ok().filter(|_| ending.fault.is_none()).cloned(),
            }),
        );
        self.allowance.spending.add(usage.cost.unwrap_or(0.0));
        let noted = noted.and(self.step.record_activities(decoder.rest()));
        let limit_reached =
            spent.limit_reached.filter(|_| ending.fault.is_some() || outcome.is_err());
        let ended = match code {
            _ if limit_reached.is_some() => Err(match budget {
                Some(left) if usage.cost >= Some(left.dollars) => over_budget(budget),
                _ => StepFailed(Cause::Cost, limit_reached.unwrap_or_default()),
            }
            .into()),
            Err(error) if error.is::<KeyRefused>() => Ok(()),
            Err(error) if error.is::<StepFailed>() => Err(error),
            Ok(_) if !matches!(ending.fault, Some(HarnessFault::Other(_))) => Ok(()),
            code => self.sandboxes.check_machine(&running.sandbox).await.and(code.map(drop)),
        };
        self.sandboxes.stop(running).await.and(noted).and(ended)?;
        Ok((ending, outcome))
    }
}

fn over_budget(budget: Option<Budget>) -> StepFailed {
    StepFailed(
        Cause::Cost,
        format!("it reached {}", budget.map_or("the harness's budget", |budget| budget.name)),
    )
}

/// Tells the user how to mend a refused key. That depends on where the key came from: a
/// declared secret wins over a preset's variable, and that wins over what `ringwall login`
/// keeps.
async fn how_to_renew(roles: Roles<'_>, role: &str, agent: &Agent) -> Result<String> {
    let declared = roles.share(role)?;
    let all = roles.with_preset_keys(declared.clone()).await?;
    let (own, of_presets): (Vec<_>, Vec<_>) = (all.policy().secrets.keys())
        .partition(|name| declared.policy().secrets.contains_key(*name));
    let exported =
        of_presets.iter().filter(|name| env::var_os(name).is_some_and(|value| !value.is_empty()));
    let mut ways: Vec<_> = exported.map(|name| format!("export a valid {name}")).collect();
    let presets = &declared.policy().network.presets;
    let preset =
        agent.kind().map(|kind| kind.name()).filter(|kind| presets.iter().any(|name| name == kind));
    if ways.is_empty() && (own.is_empty() || !of_presets.is_empty()) {
        ways.extend(preset.map(|preset| format!("run `ringwall login {preset}`")));
    }
    ways.extend(own.iter().map(|name| format!("renew the secret {name}")));
    if ways.is_empty() {
        ways.push(format!("give the {role} its key in a [secret]"));
    }
    Ok(ways.join(", or "))
}
