//! Protected paths, whose change lands only after a person's yes.

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_policy::PathPattern;

use crate::pipeline::{Deliverer, Job, Progress, ProjectContext, Tips, commits};
use crate::store::Phase;

/// This many are enough to decide on. The question names the command that shows the rest.
const MAX_NAMED_PATHS: usize = 20;

/// The protected paths of one job.
#[derive(Clone, Copy)]
pub struct ProtectedPaths<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) job: &'a Job,
    pub(super) deliverer: &'a dyn Deliverer,
}

impl ProtectedPaths<'_> {
    /// Returns the policy's patterns, and then the deliverer's.
    pub(in crate::pipeline) fn patterns(self) -> Result<Vec<PathPattern>> {
        let listed = self.context.pipeline().protected.iter().cloned();
        Ok(listed.chain(self.deliverer.protected_paths(self.job)?).collect())
    }

    /// Returns the question for a person, if the work changes a protected path without their yes.
    /// A yes covers the protected files as they were then, and no later change to them.
    pub fn question(self, progress: &Progress) -> Result<Option<String>> {
        let Tips { base, head } = progress.require_tips()?;
        let patterns = self.patterns()?;
        let changed_since = |from: &Commit| -> Result<Vec<String>> {
            let mut paths = commits::changed(&self.context.repository, from, head)?;
            paths.retain(|path| patterns.iter().any(|pattern| pattern.covers_any_case(path)));
            Ok(paths)
        };
        let mut paths = changed_since(base)?;
        let mut steps = progress.steps.iter();
        let approved = steps.rfind(|step| step.start.stage.phase == Phase::Land && step.has_yes());
        if let Some(step) = approved {
            let since = changed_since(&step.start.commit)?;
            paths.retain(|path| since.contains(path));
        }
        let more = if paths.len() > MAX_NAMED_PATHS { " and more" } else { "" };
        paths.truncate(MAX_NAMED_PATHS);
        Ok((!paths.is_empty()).then(|| {
            format!(
                "May this change to protected paths land? It changes {}{more}. See `git diff {} {}`.",
                paths.join(", "),
                base.short(),
                head.short()
            )
        }))
    }
}
