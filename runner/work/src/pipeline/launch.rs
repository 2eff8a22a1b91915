//! Getting an outcome from an agent: starting its harness as often as that takes, and no more.

use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Result, bail};
use ringwall_base::excerpt::Tail;
use ringwall_base::state::write_whole;
use ringwall_base::user::User;
use ringwall_policy::Detail;
use ringwall_sandbox::Plan;
use ringwall_sandbox::engine::Chunk;

use super::step::{Failed, MAX_OUTPUT_BYTES, Turn};
use super::{RoleAgent, notes, outcome};
use crate::harness::{Activity, Agent, Decoder, Ending, HarnessFault, Launch};
use crate::role::{Brief, Section};
use crate::store::{Cause, Event, Outcome};

/// Waits for a rate limit double from the first to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(15);

/// Longer than the window of any subscription's session or daily limit.
const MOST_WAITING: Duration = Duration::from_hours(24);

/// What a step has used of its retries.
pub(super) struct Retries(pub(super) u32);

/// Ends a harness that would go on trying a key that was refused.
#[derive(Debug, thiserror::Error)]
#[error("the provider refused the key")]
struct KeyRefused;

impl Turn<'_> {
    /// The outcome that is already paid for, or else a new one.
    pub(super) async fn outcome(
        &self,
        role_agent: &RoleAgent,
        plan: &Plan,
        mut brief: Brief,
        retries: &mut Retries,
    ) -> Result<Outcome> {
        if let Some(paid) = self.step()?.outcome {
            return Ok(paid);
        }
        let (mut wait, mut waited) = (FIRST_WAIT, Duration::ZERO);
        let name = &role_agent.agent.name;
        loop {
            let (ending, outcome) = self.launch(&role_agent.agent, plan, &brief.render()?).await?;
            match (ending.fault, outcome) {
                (None, Ok(outcome)) => return Ok(outcome),
                (None, Err(why)) if brief.earlier_reply.is_none() => {
                    self.refuse(format!("its answer has no outcome: {why:#}"))?;
                    let mut end = Tail::new(MAX_OUTPUT_BYTES);
                    end.push(ending.reply.as_bytes());
                    brief.earlier_reply =
                        Some(Section { title: format!("{why:#}"), text: end.text() });
                }
                (None, Err(why)) => {
                    let kept = notes::reply_path(&self.folder, self.step()?.launches);
                    let reason = format!(
                        "asked twice, it gave no outcome: {why:#}. Its reply is in {}",
                        kept.display()
                    );
                    bail!(Failed(Cause::NoOutcome, reason));
                }
                (Some(HarnessFault::RateLimit(_)), _) if waited < MOST_WAITING => {
                    self.run.halts().wait(&format!("the rate limit of {name}"), wait).await?;
                    (waited, wait) = (waited + wait, LONGEST_WAIT.min(wait * 2));
                }
                (Some(HarnessFault::RateLimit(said)), _) => {
                    bail!(Failed(
                        Cause::RateLimit,
                        format!("{name} was still limited after a day: {said}")
                    ));
                }
                (Some(HarnessFault::Login(said)), _) => {
                    let fix = self.how_to_renew(&role_agent.agent).await?;
                    bail!(Failed(
                        Cause::Login,
                        format!("the provider refused {name}: {said}; {fix}")
                    ));
                }
                (Some(HarnessFault::Budget), _) => {
                    bail!(over_budget(self.budget()?.map(|(_, key)| key)))
                }
                (Some(HarnessFault::Provider(said)), _) => {
                    let reason = format!("the provider of {name} failed: {said}");
                    self.retry(retries, Failed(Cause::Provider, reason))?;
                }
                (Some(HarnessFault::Other(said)), _) => {
                    self.retry(retries, Failed(Cause::Harness, format!("{name} failed: {said}")))?;
                }
            }
        }
    }

    /// What mends a refused key. That depends on where it came from: a declared secret wins over a
    /// preset's variable, and that over what `ringwall login` keeps.
    async fn how_to_renew(&self, agent: &Agent) -> Result<String> {
        let (context, role) = (&self.run.batch.context, &self.start.stage.role);
        let declared = context.roles().share(role)?;
        let all = context.roles().with_preset_keys(declared.clone()).await?;
        let (own, of_presets): (Vec<_>, Vec<_>) = (all.policy().secrets.keys())
            .partition(|name| declared.policy().secrets.contains_key(*name));
        let exported = of_presets
            .iter()
            .filter(|name| env::var_os(name).is_some_and(|value| !value.is_empty()));
        let mut ways: Vec<_> = exported.map(|name| format!("export a valid {name}")).collect();
        let presets = &declared.policy().network.presets;
        let preset = agent
            .kind()
            .map(|kind| kind.name())
            .filter(|kind| presets.iter().any(|name| name == kind));
        if ways.is_empty() && (own.is_empty() || !of_presets.is_empty()) {
            ways.extend(preset.map(|preset| format!("run `ringwall login {preset}`")));
        }
        ways.extend(own.iter().map(|name| format!("renew the secret {name}")));
        if ways.is_empty() {
            ways.push(format!("give the {role} its key in a [secret]"));
        }
        Ok(ways.join(", or "))
    }

    /// Uses one retry, or fails the step if there is none.
    pub(super) fn retry(&self, retries: &mut Retries, failure: Failed) -> Result<()> {
        if retries.0 >= self.run.batch.context.pipeline().retries {
            bail!(failure);
        }
        retries.0 += 1;
        self.refuse(failure.1)
    }

    pub(super) fn refuse(&self, reason: String) -> Result<()> {
        self.run.log.record(Event::Refused { step: self.start.step, reason })
    }

    /// One start of the harness, in a sandbox of its own.
    async fn launch(
        &self,
        agent: &Agent,
        plan: &Plan,
        prompt: &str,
    ) -> Result<(Ending, Result<Outcome>)> {
        let (limits, budget) = (self.limits(None)?, self.budget()?);
        if budget.is_some_and(|(dollars, _)| dollars <= 0.0) {
            bail!(over_budget(budget.map(|(_, key)| key)));
        }
        let launch = agent.unattended(budget.map(|(dollars, _)| dollars));
        let number = self.step()?.launches + 1;
        if self.run.batch.context.history.detail >= Detail::Standard {
            write_whole(&self.folder.join(format!("prompt-{number}.md")), prompt)?;
        }

        let occupied = self.occupy(plan).await?;
        let (mut decoder, mut session, started) =
            (Decoder::new(agent.kind()), None, Instant::now());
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
                (Some(cost), Some((most, key))) if cost > most && !decoder.has_answered() => {
                    bail!(over_budget(Some(key)))
                }
                _ => Ok(activities),
            }
        };
        let code = self.watch(&occupied.sandbox, &launch, prompt, &limits, read).await;
        let seconds = started.elapsed().as_secs_f64();
        let ending = decoder.finish(*code.as_ref().unwrap_or(&u8::MAX));
        let outcome = outcome::parse(&ending.reply);

        // The answer is in the log before anything else can go wrong.
        let usage = decoder.usage();
        let noted = write_whole(&notes::reply_path(&self.folder, number), &ending.reply).and(
            self.run.log.record(Event::Paid {
                step: self.start.step,
                usage,
                seconds,
                session,
                outcome: outcome.as_ref().ok().filter(|_| ending.fault.is_none()).cloned(),
            }),
        );
        self.run.batch.spend(usage.cost.unwrap_or(0.0));
        let noted = noted.and(self.record_rest(&mut decoder));
        let ended = match code {
            Err(error) if error.is::<KeyRefused>() => Ok(()),
            Err(error) if error.is::<Failed>() => Err(error),
            Ok(_) if !matches!(ending.fault, Some(HarnessFault::Other(_))) => Ok(()),
            code => self.check_machine(&occupied.sandbox).await.and(code.map(drop)),
        };
        self.leave(occupied).await.and(noted).and(ended)?;
        Ok((ending, outcome))
    }

    /// The dollars that are left under the tightest limit, and its name.
    fn budget(&self) -> Result<Option<(f64, &'static str)>> {
        let context = &self.run.batch.context;
        let (pipeline, role) =
            (context.pipeline(), context.policy().work.roles.get(&self.start.stage.role));
        let limits = [
            (
                role.and_then(|role| role.cost).or(pipeline.step_cost),
                self.step()?.usage.cost,
                "the step's cost limit",
            ),
            (pipeline.run_cost, self.run.log.progress().usage().cost, "`run_cost`"),
            (pipeline.batch_cost, Some(self.run.batch.spend(0.0)), "`batch_cost`"),
        ];
        let left = limits
            .into_iter()
            .filter_map(|(limit, spent, key)| Some((limit? - spent.unwrap_or(0.0), key)));
        Ok(left.min_by(|a, b| a.0.total_cmp(&b.0)))
    }
}

fn over_budget(key: Option<&str>) -> Failed {
    Failed(Cause::Cost, format!("it reached {}", key.unwrap_or("the harness's budget")))
}

/// Makes a home with a harness's settings, and says whether it is new. One that an agent has had
/// may hold links, so nothing is written there.
pub(super) fn make_home(home: &std::path::Path, launch: &Launch, user: User) -> Result<bool> {
    if home.exists() {
        return Ok(false);
    }
    let new = tempfile::tempdir_in(home.parent().unwrap_or(home))?;
    for (path, text) in &launch.home_files {
        let file = new.path().join(path);
        fs::create_dir_all(file.parent().unwrap_or(new.path()))?;
        fs::write(&file, text)?;
        file.ancestors().take_while(|it| *it != new.path()).try_for_each(|it| user.own(it))?;
    }
    user.own(new.path())?;
    fs::rename(new.keep(), home)?;
    Ok(true)
}
