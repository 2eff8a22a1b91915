//! A run's receipt says what was done, by whom, in which sandboxes, and at what cost.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use serde::Serialize;

use super::describe;
use crate::harness::Tokens;
use crate::pipeline::{Progress, Step, Tips};
use crate::store::{Finding, RunSummary, Store};
use crate::workspace::KeptClone;

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Receipt<'a> {
    version: u32,
    #[serde(flatten)]
    pub run: RunSummary,
    #[serde(flatten)]
    pub tips: Option<&'a Tips>,
    /// The run's commits, the oldest first. The list is empty if the repository no longer has them.
    pub commits: Vec<CommitSummary>,
    /// The size of the change, unless the repository no longer has the commits.
    pub change: Option<ChangeSize>,
    /// The clones of the run's steps that hold work which the run did not take.
    pub kept: Vec<KeptClone>,
    pub pull_request: Option<&'a str>,
    pub tokens: Option<Tokens>,
    pub steps: &'a [Step],
    pub findings: &'a [Finding],
    pub warnings: &'a [String],
}

#[derive(Clone, Serialize)]
pub struct CommitSummary {
    pub id: String,
    pub subject: String,
}

impl CommitSummary {
    /// Lists a run's commits, the oldest first, unless the repository at `root` does not have them.
    pub fn between(root: &Path, Tips { base, head }: &Tips) -> Option<Vec<CommitSummary>> {
        let list = ["rev-list", "--reverse", "--pretty=oneline", &format!("{base}..{head}")];
        let listed = Repository::around(root).ok()?.git(list).text().ok()?;
        let lines = listed.lines().filter_map(|line| line.split_once(' '));
        Some(
            lines
                .map(|(id, subject)| CommitSummary { id: id.into(), subject: subject.into() })
                .collect(),
        )
    }
}

/// How much a run's commits change in all.
#[derive(Default, Serialize)]
pub struct ChangeSize {
    files: u64,
    lines_added: u64,
    lines_removed: u64,
}

impl ChangeSize {
    fn between(root: &Path, Tips { base, head }: &Tips) -> Option<ChangeSize> {
        let diff = ["diff-tree", "-r", "--numstat", "--no-renames", base.as_str(), head.as_str()];
        let mut size = ChangeSize::default();
        for line in Repository::around(root).ok()?.git(diff).text().ok()?.lines() {
            // A binary file has a dash for each count.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            size.files += 1;
            size.lines_added += counts.next()?;
            size.lines_removed += counts.next()?;
        }
        Some(size)
    }
}

impl fmt::Display for ChangeSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ChangeSize { files, lines_added, lines_removed } = self;
        let noun = if *files == 1 { "file" } else { "files" };
        write!(f, "{files} {noun}, +{lines_added} -{lines_removed} lines")
    }
}

impl<'a> Receipt<'a> {
    pub fn of(store: &Store, progress: &'a Progress) -> Result<Receipt<'a>> {
        let run = store.run(progress.id)?.context("the run is gone")?;
        let commits =
            progress.tips.as_ref().and_then(|tips| CommitSummary::between(&run.root, tips));
        // `status` reports a clone that cannot be listed, and a receipt must be written regardless.
        let mut kept = KeptClone::idle(&Project::recorded(&run.root)?).unwrap_or_default();
        kept.retain(|kept| kept.run == Some(run.id.to_string()));
        Ok(Receipt {
            change: progress.tips.as_ref().and_then(|tips| ChangeSize::between(&run.root, tips)),
            kept,
            version: VERSION,
            commits: commits.unwrap_or_default(),
            run,
            tips: progress.tips.as_ref(),
            pull_request: progress.pull().map(|(_, url)| url),
            tokens: progress.usage().tokens,
            steps: &progress.steps,
            findings: &progress.findings,
            warnings: &progress.warnings,
        })
    }

    fn table(&self) -> Table<8> {
        let mut table =
            Table::new(["STEP", "STAGE", "ROUND", "HARNESS", "RESULT", "TIME", "COST", "TOKENS"]);
        for step in self.steps {
            let start = &step.start;
            let agent: Vec<_> =
                start.harness.iter().chain(&start.model).map(String::as_str).collect();
            let result = step.verdict().map_or("unfinished", Into::into).replace('_', " ");
            let time = step
                .ended
                .map(|ended| format!("{} s", ended.duration_since(step.started).as_secs()));
            let cost =
                (step.launches > 0).then(|| describe::cost(step.usage.cost, step.unpriced()));
            table.row([
                &start.step,
                &start.stage.name,
                &start.round,
                &agent.join(", "),
                &result,
                &time.unwrap_or_default(),
                &cost.unwrap_or_default(),
                &describe::tokens(step.usage),
            ]);
        }
        table
    }

    fn sandboxes(&self) -> Vec<String> {
        let each = self
            .steps
            .iter()
            .flat_map(|step| step.sandboxes.iter().map(move |egress| (&step.start, egress)));
        let lines = each.map(|(start, egress)| {
            let hosts = |all: &std::collections::BTreeMap<String, u64>| match all.len() {
                0 => "nothing".to_owned(),
                _ => all.keys().cloned().collect::<Vec<_>>().join(", "),
            };
            let proof = egress.proof.as_ref().map_or("not recorded yet", |proof| if proof.ok { "passed" } else { "failed" });
            format!(
                "{} {}{}, in {}: proof {proof}, policy {:.12}, audit head {:.20}\n  contacted {}; refused {}{}",
                start.step,
                start.stage.name,
                if egress.setup { " (setup)" } else { "" },
                egress.sandbox,
                egress.policy_digest.as_deref().unwrap_or("-"),
                egress.audit_head.map_or("-".to_owned(), |head| head.to_string()),
                hosts(&egress.contacted),
                hosts(&egress.refused),
                egress.spent.as_ref().map(|spent| format!("\n  measured {spent}")).unwrap_or_default(),
            )
        });
        let reused = self.steps.iter().flat_map(|Step { start, reused_setups, .. }| {
            let (step, name) = (start.step, &start.stage.name);
            reused_setups.iter().map(move |id| format!("{step} {name} reused the setup of {id}"))
        });
        lines.chain(reused).collect()
    }
}

/// This form is for a terminal, so every text is escaped.
impl fmt::Display for Receipt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunSummary { id, title, branch, state, reason, cost, unpriced, .. } = &self.run;
        writeln!(f, "{id}  {}", escape(title))?;
        writeln!(
            f,
            "{}, on {}. Cost: {}.\n",
            state.name(),
            escape(branch),
            describe::cost(*cost, *unpriced)
        )?;
        write!(f, "{}", self.table())?;
        let reports = || self.steps.iter().flat_map(|step| &step.report);
        let gates = reports()
            .rfind(|report| !report.gates.is_empty())
            .into_iter()
            .flat_map(|report| &report.gates);
        let gates = gates.map(|gate| match gate.passed() {
            true => format!("{}: passed", gate.name),
            false => format!("{}: failed\n{}", gate.name, describe::gate_failure(gate)),
        });
        let choices = reports().flat_map(|report| &report.choices);
        let sections: [(&str, Vec<String>); 11] = [
            ("Why it stopped", reason.iter().cloned().collect()),
            (
                "Commits",
                self.commits
                    .iter()
                    .map(|commit| format!("{:.10} {}", commit.id, commit.subject))
                    .collect(),
            ),
            ("Change", self.change.iter().map(ToString::to_string).collect()),
            ("Kept, and not taken", self.kept.iter().map(ToString::to_string).collect()),
            ("Pull request", self.pull_request.map(str::to_owned).into_iter().collect()),
            ("Gates", gates.collect()),
            ("Findings", self.findings.iter().map(ToString::to_string).collect()),
            (
                "Choices",
                choices
                    .map(|choice| {
                        format!(
                            "{}{}",
                            if choice.flagged { "(flagged) " } else { "" },
                            choice.summary
                        )
                    })
                    .collect(),
            ),
            ("Afterwards", reports().flat_map(|report| report.afterwards.clone()).collect()),
            ("Warnings", self.warnings.to_vec()),
            ("Sandboxes", self.sandboxes()),
        ];
        for (heading, entries) in sections.iter().filter(|(_, entries)| !entries.is_empty()) {
            write!(f, "\n\n{heading}")?;
            for line in entries.iter().flat_map(|entry| entry.lines()) {
                write!(f, "\n  {}", escape(&line.replace('\t', "    ")))?;
            }
        }
        Ok(())
    }
}
