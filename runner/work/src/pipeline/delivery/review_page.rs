//! A review as it is posted. Agents' words stay text.

use anyhow::Result;
use minijinja::context;
use ringwall_base::git::Repository;

use super::Case;
use super::proposal::render;
use crate::forge::markdown::{code, inert};
use crate::forge::{Forge, InlineComment, NewReview, Pull};
use crate::pipeline::stages::SECURITY;
use crate::pipeline::{Progress, Tips, history};
use crate::store::{Finding, Phase, Standing};

impl Case<'_> {
    pub(super) fn post_own_review(&self, number: u64) -> Result<()> {
        let mut steps = self.progress.steps.iter();
        let Some(last) = steps.rfind(|step| step.start.stage.phase == Phase::Review) else {
            return Ok(());
        };
        let (pull, key) =
            (self.forge.require_pull(number)?, format!("review-{}", last.start.commit));
        let page = ReviewPage { runs: std::slice::from_ref(self.progress), tips: self.tips()? };
        page.post(self.forge, &self.crew.repository, &pull, &key)
    }
}

/// The latest review of each reviewer in these runs.
pub(super) struct ReviewPage<'a> {
    pub(super) runs: &'a [Progress],
    pub(super) tips: &'a Tips,
}

impl ReviewPage<'_> {
    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.runs.iter().flat_map(|run| {
            let is_reviewers =
                |finding: &&Finding| run.stages.iter().any(|it| it.name == finding.source);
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
        if forge.posted(pull.number)?.iter().any(|own| own == key) {
            return Ok(());
        }
        let is_public = forge.about.is_public;
        let shown: Vec<_> =
            self.findings().filter(|it| !is_public || it.source != SECURITY).collect();
        let earlier: Vec<_> =
            forge.threads(pull.number)?.into_iter().flat_map(|it| it.comments).collect();
        let (mut inline, mut rest) = (Vec::new(), Vec::new());
        for finding in &shown {
            let body = told(finding);
            let is_repeat =
                earlier.iter().any(|it| forge.key_of(it).is_some() && it.body.starts_with(&body));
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
        forge.review(pull, key, &posting, &self.body(&shown, 0, is_public)?)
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
            let agent: Vec<_> = step.start.harness.iter().chain(&step.start.model).map(|it| inert(it)).collect();
            Some(context! { role => inert(&stage.role), agent => agent.join(", "), summary => inert(&report.summary) })
        });
        let listed = findings.iter().map(|finding| {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place =
                finding.path.as_ref().map(|path| format!("{} ", code(&format!("{path}{line}"))));
            format!("{}{}", place.unwrap_or_default(), told(finding))
        });
        let values = context! {
            commit => self.tips.head.to_string(),
            reviewers => reviewers.collect::<Vec<_>>(),
            findings => listed.collect::<Vec<_>>(),
            inline,
            // It is said whether there are any or not, so that it tells nothing.
            withheld => stages.iter().any(|(_, stage)| is_withheld(&stage.name)),
        };
        render(include_str!("review.md.jinja"), values)
    }
}

fn told(finding: &Finding) -> String {
    let is_outside = finding.standing == Standing::Dropped;
    let weight = match finding.blocking {
        _ if is_outside => "Outside the change",
        true => "Blocking",
        false => "Advice",
    };
    let severity = finding.severity.map(|severity| format!(", {severity}")).unwrap_or_default();
    let reason =
        finding.reason.as_ref().filter(|_| !is_outside && finding.standing != Standing::Open);
    let standing =
        reason.map(|it| format!(" ({}: {})", finding.standing, inert(it))).unwrap_or_default();
    format!("**{weight}{severity}:** {}{standing}", inert(&finding.summary))
}

/// A finding's place, if it is on a line that the change adds. Every forge takes a comment there.
fn added_line(
    repository: &Repository,
    Tips { base, head }: &Tips,
    finding: &Finding,
) -> Result<Option<(String, u32)>> {
    let (Some(path), Some(line)) = (&finding.path, finding.line) else { return Ok(None) };
    if !history::changed(repository, base, head)?.contains(path) {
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
