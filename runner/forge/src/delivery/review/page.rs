//! This module words a review as it is posted. Whatever an agent wrote is made inert, so that the
//! forge shows it as plain text.

use anyhow::Result;
use minijinja::context;
use ringwall_base::git::Repository;
use ringwall_work::pipeline::stages::SECURITY;
use ringwall_work::pipeline::{Progress, Tips, commits};
use ringwall_work::store::{Finding, Phase, Standing};

use super::head_key;
use crate::delivery::pull::proposal::render;
use crate::forge::markdown::{code, inert};
use crate::forge::{Forge, InlineComment, NewReview, Pull};

/// Posts the reviews of a run on the run's own pull request.
pub(in crate::delivery) fn post_own_review(
    forge: &Forge,
    repository: &Repository,
    progress: &Progress,
    number: u64,
) -> Result<()> {
    let Some(last) = progress.steps.iter().rfind(|step| step.start.stage.phase == Phase::Review)
    else {
        return Ok(());
    };
    let pull = forge.require_pull(number)?;
    let page = ReviewPage { runs: std::slice::from_ref(progress), tips: progress.require_tips()? };
    page.post(forge, repository, &pull, &head_key(&last.start.commit))
}

/// The page shows the latest review of each reviewer in these runs.
pub(super) struct ReviewPage<'a> {
    pub(super) runs: &'a [Progress],
    pub(super) tips: &'a Tips,
}

impl ReviewPage<'_> {
    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.runs.iter().flat_map(|run| {
            let is_reviewers =
                |finding: &&Finding| run.stages.iter().any(|stage| stage.name == finding.source);
            let stands = |finding: &&Finding| finding.standing != Standing::Closed;
            run.findings.iter().filter(is_reviewers).filter(stands)
        })
    }

    pub(super) fn post(
        &self,
        forge: &Forge,
        repository: &Repository,
        pull: &Pull,
        key: &str,
    ) -> Result<()> {
        let is_public = forge.about.is_public;
        let shown: Vec<_> =
            self.findings().filter(|finding| !is_public || finding.source != SECURITY).collect();
        if !forge.posted(pull.number)?.iter().any(|own| own == key) {
            self.post_new(forge, repository, pull, key, &shown)?;
        }
        if pull.head != self.tips.head || self.findings().any(Finding::blocks) {
            return Ok(());
        }
        forge.lift_own_objections(pull, key)
    }

    fn post_new(
        &self,
        forge: &Forge,
        repository: &Repository,
        pull: &Pull,
        key: &str,
        shown: &[&Finding],
    ) -> Result<()> {
        let is_public = forge.about.is_public;
        let earlier: Vec<_> =
            forge.threads(pull.number)?.into_iter().flat_map(|thread| thread.comments).collect();
        let mut inline = Vec::new();
        let mut rest = Vec::new();
        for finding in shown {
            let body = finding_text(finding);
            let is_repeat = earlier
                .iter()
                .any(|comment| forge.key_of(comment).is_some() && comment.body.starts_with(&body));
            match added_line(repository, self.tips, finding)?.filter(|_| !is_repeat) {
                Some((path, line)) => inline.push(InlineComment { path, line, body }),
                None => rest.push(*finding),
            }
        }
        let posting = NewReview {
            commit: self.tips.head.clone(),
            requests_changes: shown.iter().any(|finding| finding.blocks()),
            body: self.body(&rest, inline.len(), is_public)?,
            inline,
        };
        forge.review(pull, key, &posting, &self.body(shown, 0, is_public)?)
    }

    pub(super) fn body(
        &self,
        findings: &[&Finding],
        inline: usize,
        is_public: bool,
    ) -> Result<String> {
        let stages =
            self.runs.iter().flat_map(|run| run.stages.iter().map(move |stage| (run, stage)));
        let stages: Vec<_> = stages.filter(|(_, stage)| stage.phase == Phase::Review).collect();
        let is_withheld = |name: &str| is_public && name == SECURITY;
        let reviewers = stages.iter().filter(|(_, stage)| !is_withheld(&stage.name)).filter_map(|(run, stage)| {
            let (step, report) = run.ended(&stage.name).next()?;
            let agent: Vec<_> = step.start.harness.iter().chain(&step.start.model).map(|name| inert(name)).collect();
            Some(context! { role => inert(&stage.role), agent => agent.join(", "), summary => inert(&report.summary) })
        });
        let listed = findings.iter().map(|finding| {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place =
                finding.path.as_ref().map(|path| format!("{} ", code(&format!("{path}{line}"))));
            format!("{}{}", place.unwrap_or_default(), finding_text(finding))
        });
        let values = context! {
            commit => self.tips.head.to_string(),
            reviewers => reviewers.collect::<Vec<_>>(),
            findings => listed.collect::<Vec<_>>(),
            inline,
            // The page says this whether or not there are security findings, so that it gives
            // nothing away.
            withheld => stages.iter().any(|(_, stage)| is_withheld(&stage.name)),
        };
        render(include_str!("review.md.jinja"), values)
    }
}

fn finding_text(finding: &Finding) -> String {
    let is_outside = finding.standing == Standing::Dropped;
    let weight = match finding.blocking {
        _ if is_outside => "Outside the change",
        true => "Blocking",
        false => "Advice",
    };
    let severity = finding.severity.map(|severity| format!(", {severity}")).unwrap_or_default();
    let reason =
        finding.reason.as_ref().filter(|_| !is_outside && finding.standing != Standing::Open);
    let standing = reason
        .map(|reason| format!(" ({}: {})", finding.standing, inert(reason)))
        .unwrap_or_default();
    format!("**{weight}{severity}:** {}{standing}", inert(&finding.summary))
}

/// Returns a finding's file and line, if the change adds that line. Every forge takes a comment on
/// such a line.
fn added_line(
    repository: &Repository,
    Tips { base, head }: &Tips,
    finding: &Finding,
) -> Result<Option<(String, u32)>> {
    let (Some(path), Some(line)) = (&finding.path, finding.line) else { return Ok(None) };
    if !commits::changed(repository, base, head)?.contains(path) {
        return Ok(None);
    }
    let diff = repository.git(["diff-tree", "-r", "-p", "-U0", "--no-ext-diff", "--no-textconv"]);
    let patch =
        diff.args([base.as_str(), head.as_str(), "--", &format!(":(literal){path}")]).text()?;
    let added = |header: &str| {
        let new = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
        let (start, count) = new.split_once(',').unwrap_or((new, "1"));
        let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
        Some(start..start + count)
    };
    Ok(patch
        .lines()
        .filter_map(added)
        .any(|lines| lines.contains(&line))
        .then(|| (path.clone(), line)))
}
